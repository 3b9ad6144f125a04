"""The population that a result is about. Every metric, threshold, interval and test takes its weights from here."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ptpattern.data.out_of_fold import OutOfFold


@dataclass(frozen=True, eq=False)
class Population:
    """The population that a metric is about.

    Rows count with their own weights. If priors are declared, the weights are rescaled so that the classes have those
    shares.

    >>> Population(torch.tensor([0.5, 0.5])).weights(torch.tensor([0, 0, 0, 1]), torch.tensor([1.0, 1, 2, 4]))
    tensor([1., 1., 2., 4.])
    >>> Population(torch.tensor([0.25, 0.75])).weights(torch.tensor([0, 1]), torch.tensor([1.0, 1]))
    tensor([0.5000, 1.5000])
    """

    priors: Tensor | None = None  # (C,), which need not add up to 1

    @classmethod
    def from_json(cls, priors: list[float] | None) -> "Population":
        return cls(None if priors is None else torch.tensor(priors, dtype=torch.float64, device="cpu"))

    def to_json(self) -> list[float] | None:
        return None if self.priors is None else (self.priors / self.priors.sum()).tolist()

    def weights(self, y: Tensor, weight: Tensor) -> Tensor:
        """Return the weights with which some rows stand for the population. Their sum stays the same.

        Classes that the rows lack are left out of the priors. A class that training never saw, -1, keeps its weight.
        """
        if self.priors is None:
            return weight
        is_known = y >= 0
        totals = y[is_known].bincount(weight[is_known], len(self.priors))
        priors = self.priors.to(totals) * (totals > 0)
        if not priors.any():
            return weight
        factor = priors / priors.sum() * totals.sum() / totals.clamp(min=1e-300)
        return torch.where(is_known, weight * factor[y], weight)

    def of(self, rows: OutOfFold) -> OutOfFold:
        """Return held-out rows with the weights that `weights` gives them."""
        return rows if self.priors is None else replace(rows, weight=self.weights(rows.y, rows.weight))

    def among(self, y: Tensor) -> "Population":
        """Return the population without the classes that `y` lacks, whose priors become 0."""
        if self.priors is None:
            return self
        is_present = y[y >= 0].bincount(minlength=len(self.priors)) > 0
        return Population(self.priors * is_present.to(self.priors))

"""The Bayes decision: priors, costs and the option to reject."""

import math
import os
from collections.abc import Sequence
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.core import NonNegative, Part, by_value, check_option
from ptpattern.decisions.reading import read_costs, read_priors
from ptpattern.errors import caution, listing, option

_VANISHED = 0.02  # of a class's share in training


class Decision(Part, name="decision"):
    """Takes the options of `Classifier`, in which classes go by name, and is fitted to the classes.

    It then has `priors_` (C,), or None to keep the shares of the training rows, and `costs_` (C, C), true class by
    decided class, or None for 1 for each error.
    """

    priors: Any = None
    costs: Any = None
    reject_cost: float | None = None

    def fit(self, classes: Sequence[str]) -> Self:
        self.forget()
        self.classes_ = list(classes)
        self.priors_ = None if self.estimates_priors else read_priors(self.priors, classes)
        self.costs_ = None if self.costs is None else read_costs(self.costs, classes)
        return self

    def check(self) -> None:
        check_option(option("reject_cost"), self.reject_cost, NonNegative | None)

    @property
    def estimates_priors(self) -> bool:
        """Whether the priors are estimated from the rows being decided."""
        return isinstance(self.priors, str) and self.priors == "estimate"

    def with_priors(self, priors: Tensor | None) -> "Decision":
        """Return a copy with these (C,) priors, or with those of the training rows."""
        other = Decision(priors, self.costs, self.reject_cost)
        other.classes_, other.priors_, other.costs_ = self.classes_, priors, self.costs_
        return other

    def portable(self, classes: Sequence[str]) -> "Decision":
        """Return a copy that a model file can hold: a file of costs may not travel with it."""
        other = self.with_priors(self.priors_)
        other.priors = self.priors.to_dict() if isinstance(self.priors, pd.Series) else self.priors
        if isinstance(self.costs, str | os.PathLike | pd.DataFrame) and self.costs_ is not None:
            other.costs = pd.DataFrame(self.costs_.numpy(), classes, classes).to_dict("index")
        return other

    def _priors_for(self, log_posterior: Tensor, counts: Tensor) -> Tensor | None:
        return self.estimated_priors(log_posterior, counts) if self.estimates_priors else self.priors_

    def estimated_priors(self, log_posterior: Tensor, counts: Tensor) -> Tensor:
        """Return the (C,) shares that make the rows likeliest, with a caution if they all but rule a class out."""
        priors = estimated_priors(log_posterior, counts)
        trained = _shares(counts.to(priors)).reshape(-1, len(priors)).mean(0)
        if vanished := list(compress(self.classes_, (priors < _VANISHED * trained).tolist())):
            caution(
                f"{option('priors', 'estimate')} finds next to no rows of {listing(vanished)}, which will hardly ever "
                "be predicted. Too few rows, or poor probabilities, have that effect too. Give the priors if you can."
            )
        return priors

    def cost_matrix(self, like: Tensor) -> Tensor:
        """Return the (C, C) costs in float64, for (N, C) scores."""
        if self.costs_ is None:
            return 1 - torch.eye(like.shape[1], dtype=torch.float64, device=like.device)
        return self.costs_.to(like.device)

    def posterior(self, log_posterior: Tensor, counts: Tensor) -> Tensor:
        """Exchange the priors of training, the shares of `counts` (C,) or (N, C), for those of the decision."""
        priors = self._priors_for(log_posterior, counts)
        if priors is None:
            return log_posterior
        counts = counts.to(log_posterior.device)
        shift = torch.where(priors.to(counts) > 0, (priors.to(counts) / _shares(counts)).log(), -1e32)
        adjusted = (log_posterior + torch.where(counts > 0, shift, 0)).log_softmax(1)
        return adjusted.to(log_posterior.dtype)

    def best(self, log_posterior: Tensor) -> np.ndarray:
        """Return the (N,) classes of least risk. NumPy is the quicker for few rows, and torch for many."""
        if self.costs_ is not None:
            return self.choose(log_posterior)[0].numpy()
        return log_posterior.numpy().argmax(1) if log_posterior.shape[0] < 1000 else log_posterior.max(1)[1].numpy()

    def choose(self, log_posterior: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the class of least risk R(j | x) = sum_i costs[i, j] P(i | x), that risk, and whether to reject."""
        if self.costs_ is None:
            peak, decided = log_posterior.max(1)
            risk = 1 - peak.double().exp()
        else:
            risk, decided = (log_posterior.double().exp() @ self.costs_.to(log_posterior.device)).min(1)
        # A risk that equals the cost but for rounding, as a share of votes may, does not exceed it.
        return decided, risk, risk > (math.inf if self.reject_cost is None else self.reject_cost * (1 + 1e-6))

    def charged(self, y: Tensor, decided: Tensor, rejected: Tensor) -> Tensor:
        """Return what each decision really cost. A class that training never saw, -1, costs the worst error."""
        cost = (y != decided).double()
        if self.costs_ is not None:
            cost = torch.where(y < 0, self.costs_.max(), self.costs_[y, decided])
        return cost if self.reject_cost is None else torch.where(rejected, self.reject_cost, cost)

    def likelihood_ratio(self, log_posterior: Tensor, counts: Tensor) -> tuple[Tensor, float]:
        """Return log p(x | second class) / p(x | first) from the model's own posteriors, and the threshold.

        The second class, which of numerals is the greater, is decided where the ratio exceeds the threshold.
        """
        priors = self._priors_for(log_posterior, counts)
        priors = counts if priors is None else priors.to(counts)
        costs = self.cost_matrix(log_posterior)
        regret = torch.stack([costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]]).clamp(min=0).to(counts)
        ratio = log_posterior.double().diff()[:, 0] - float(counts.log().diff())
        sign = 1 if by_value(self.classes_) == [0, 1] else -1
        return sign * ratio, -sign * float((priors * regret).log().diff())


def _shares(counts: Tensor) -> Tensor:
    return counts / counts.sum(-1, keepdim=True)


def estimated_priors(log_posterior: Tensor, counts: Tensor) -> Tensor:
    """Return the class shares that make the rows likeliest, by EM (Saerens, Latinne and Decaestecker, 2002)."""
    trained = _shares(counts.to(log_posterior.device))
    likelihood = torch.where(trained > 0, log_posterior.double().exp() / trained, 0)
    priors = trained.reshape(-1, trained.shape[-1]).mean(0)
    for _ in range(50):
        for _ in range(20):
            before, evidence = priors, likelihood @ priors
            priors = priors * (likelihood.T @ evidence.reciprocal()) / len(likelihood)
        if (priors - before).abs().max() < 1e-8:
            break
    return priors.clamp(min=1e-12)

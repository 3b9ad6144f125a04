"""What later rows look like if nothing has changed.

They may come as the training rows came, or as the population that those stand for: in their weights, or in the
declared priors. Each of these is a reference for drift.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from ptpattern.data import OutOfFold, Population, Rows
from ptpattern.errors import note
from ptpattern.training_summary.distributions import Distributions
from ptpattern.training_summary.sample_design import Strata, classes_as_events, design_effect, weights_matter
from ptpattern.training_summary.summary import TrainingSummary

_CERTAIN = 1e9  # rows, for shares that are declared


@dataclass(frozen=True)
class Shares:
    """The shares of the classes, and the number of independent rows that would tell them as well."""

    shares: np.ndarray  # (C,)
    rows: float

    @classmethod
    def of(cls, y: np.ndarray, weight: np.ndarray, classes: int) -> "Shares":
        total = max(weight.sum(), 1e-300)
        return cls(np.bincount(y, weight, classes) / total, total**2 / max(np.square(weight).sum(), 1e-300))


def shares_of(rows: Rows, classes: int) -> Iterator[Shares]:
    """Yield the shares of some labelled rows as they come, and in their weights if those matter."""
    y = rows.y.numpy()
    weight = rows.weights.numpy()
    yield Shares.of(y, np.ones(len(y)), classes)
    if weights_matter(classes_as_events(y, classes), weight):
        yield Shares.of(y, weight, classes)


@dataclass(frozen=True)
class UsualRows:
    summary: TrainingSummary | None
    counts: np.ndarray  # (C,), the classes' weights in training
    population: Population

    @property
    def _is_weighted(self) -> bool:
        design = self.summary and self.summary.design
        return bool(design and design.weighted_)

    @property
    def _priors(self) -> np.ndarray | None:
        priors = self.population.to_json()
        return None if priors is None else np.array(priors)

    @property
    def group_effect(self) -> float:
        design = self.summary and self.summary.design
        return design.of_classes_ if design else 1.0

    def group_effect_on(self, held_out: OutOfFold, decided: np.ndarray) -> float:
        """Return the design effect of the groups on the shares of the decisions.

        The decisions for the rows of a group may be more alike than their labels are.
        """
        effect = design_effect(classes_as_events(decided, len(self.counts)), held_out.unit.numpy()).max()
        repeats = len(held_out) / held_out.rows
        return max(self.group_effect, float(effect) / repeats)

    def _as_drawn(self) -> Shares:
        """Return the shares of the classes among the training rows, without weights.

        The classes' weights are their numbers of rows, unless training had weights.
        """
        design = self.summary and self.summary.design
        if design and design.class_rows_:
            rows = np.pad(design.class_rows_, (0, len(self.counts) - len(design.class_rows_)))
            return Shares(rows / rows.sum(), rows.sum())
        return Shares(self.counts / self.counts.sum(), self.summary.rows if self.summary else self.counts.sum())

    def labels(self) -> Iterator[Shares]:
        """Yield the shares in which the classes may come."""
        as_drawn = self._as_drawn()
        yield as_drawn
        if self._is_weighted:
            assert self.summary and self.summary.design and self.summary.design.weighted_
            shares = self.counts / self.counts.sum()
            strata = self.summary.design.weighted_
            yield Shares(shares, strata.mixed(strata.totals_.numpy())[1])
        if self._priors is not None:
            yield Shares(self._priors, _CERTAIN)

    def predictions(self, held_out: OutOfFold, decided: np.ndarray) -> Iterator[Shares]:
        """Yield the shares of the decisions for each of those, given the decisions on some held-out rows."""
        classes = len(self.counts)
        y = held_out.y.numpy()
        for number, labels in enumerate(self.labels()):
            weight = held_out.weight.numpy() if number and self._is_weighted else np.ones(len(y))
            strata = Strata().fit(classes_as_events(decided, classes), y, weight, classes)
            shares, rows = strata.mixed(labels.shares)
            yield Shares(shares[:, 0], rows)

    def columns(self, later_shares: Callable[[], np.ndarray]) -> Iterator[Distributions]:
        """Yield the distributions that the columns may have, given the classes' shares in the later rows.

        Rows that do not come in the priors are not set beside those, as a rare class makes that reference vague.
        """
        assert self.summary is not None
        distributions = self.summary.distributions
        design = self.summary.design
        yield distributions
        if design and design.weighted_:
            yield _mixed(distributions, design.weighted_, design.weighted_.totals_.numpy())
        if self._priors is None:
            return
        shares = later_shares()
        if abs(shares - self._priors).sum() > abs(shares - self._as_drawn().shares).sum():
            return
        if design and design.as_drawn_:
            strata = design.weighted_ or design.as_drawn_
            yield _mixed(distributions, strata, self._priors[: len(strata.totals_)])
        else:
            note("this model keeps no distributions by class, so rows in the shares of its priors may count as drift.")


def _mixed(distributions: Distributions, strata: Strata, class_shares: np.ndarray) -> Distributions:
    shares, rows = strata.mixed(class_shares)
    mixed = copy.deepcopy(distributions)
    mixed.counts_ = torch.from_numpy(shares * rows)
    mixed.rows_ = rows
    return mixed

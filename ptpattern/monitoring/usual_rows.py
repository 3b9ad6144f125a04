"""What later rows look like if nothing has changed.

Later rows may be distributed as the training rows were, as the weighted training rows were, or with the classes in the
declared priors. Each of these three is a reference for drift, and rows that match any of them have not drifted.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from ptpattern.data import OutOfFold, Population, Rows
from ptpattern.errors import note
from ptpattern.training_data_summary.distributions import Distributions
from ptpattern.training_data_summary.sample_design import Strata, classes_as_events, design_effect, weights_matter
from ptpattern.training_data_summary.summary import TrainingSummary

_SIZE_OF_DECLARED_PRIORS = 1e9  # the sample size given to declared priors, which have no sampling error


@dataclass(frozen=True)
class Shares:
    """The shares of the classes, and the effective sample size behind them."""

    shares: np.ndarray  # (C,)
    effective_size: float

    @classmethod
    def of(cls, y: np.ndarray, weight: np.ndarray, n_classes: int) -> "Shares":
        total = max(weight.sum(), 1e-300)
        return cls(np.bincount(y, weight, n_classes) / total, total**2 / max(np.square(weight).sum(), 1e-300))


def shares_of(rows: Rows, n_classes: int) -> Iterator[Shares]:
    """Yield the unweighted class shares of labelled rows, and the weighted ones too if the weights matter."""
    y = rows.y.numpy()
    weight = rows.weights.numpy()
    yield Shares.of(y, np.ones(len(y)), n_classes)
    if weights_matter(classes_as_events(y, n_classes), weight):
        yield Shares.of(y, weight, n_classes)


@dataclass(frozen=True)
class UsualRows:
    """The references for drift: the distributions that labels, predictions and columns may have without any."""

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
        """The design effect of the groups on the shares of the labels."""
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

        `counts` are the classes' numbers of rows, unless training had sample weights.
        """
        design = self.summary and self.summary.design
        if design and design.class_rows_:
            class_sizes = np.pad(design.class_rows_, (0, len(self.counts) - len(design.class_rows_)))
            return Shares(class_sizes / class_sizes.sum(), class_sizes.sum())
        return Shares(self.counts / self.counts.sum(), self.summary.rows if self.summary else self.counts.sum())

    def labels(self) -> Iterator[Shares]:
        """Yield the class shares that later labels may have: unweighted first, then weighted, then the priors."""
        as_drawn = self._as_drawn()
        yield as_drawn
        if self._is_weighted:
            assert self.summary and self.summary.design and self.summary.design.weighted_
            shares = self.counts / self.counts.sum()
            strata = self.summary.design.weighted_
            _, effective_size = strata.mixed(strata.totals_.numpy())
            yield Shares(shares, effective_size)
        if self._priors is not None:
            yield Shares(self._priors, _SIZE_OF_DECLARED_PRIORS)

    def predictions(self, held_out: OutOfFold, decided: np.ndarray) -> Iterator[Shares]:
        """Yield the shares of the predictions for each reference of `labels`, from the held-out rows' decisions."""
        n_classes = len(self.counts)
        y = held_out.y.numpy()
        for number, labels in enumerate(self.labels()):
            uses_weights = number > 0 and self._is_weighted  # the first reference is the unweighted one
            weight = held_out.weight.numpy() if uses_weights else np.ones(len(y))
            strata = Strata().fit(classes_as_events(decided, n_classes), y, weight, n_classes)
            shares, effective_size = strata.mixed(labels.shares)
            yield Shares(shares[:, 0], effective_size)

    def columns(self, later_shares: Callable[[], np.ndarray]) -> Iterator[Distributions]:
        """Yield the distributions that the columns may have. `later_shares` returns the later rows' class shares.

        The reference under the priors is left out if those shares are nearer to training's than to the priors. A class
        that was rare in training makes that reference so vague that it could hide real drift.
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
    """Return a copy of `distributions` with the counts that the classes would give in `class_shares`."""
    shares, effective_size = strata.mixed(class_shares)
    mixed = copy.deepcopy(distributions)
    mixed.counts_ = torch.from_numpy(shares * effective_size)
    mixed.rows_ = effective_size
    return mixed

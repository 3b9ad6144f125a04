"""How the training rows were sampled, from which the drift test takes its null hypothesis.

That covers their classes, weights, groups and times. An event is a condition on one cell, such as "age is at most 42"
or "colour is brown". It is passed as an (N, D) mask, as `Distributions.events` yields them.
"""

from collections.abc import Iterable
from itertools import chain
from typing import Self

import numpy as np
import torch

from ptpattern.base import BaseModule
from ptpattern.data import Rows
from ptpattern.training_data_summary.distributions import Distributions

_MOST_STRATA = 4096  # classes times columns; beyond that, counts by class would take more bytes than a model
_Z_THRESHOLD = 4.5  # standard errors


class Strata(BaseModule, name="strata"):
    """For each class, its total weight and the share of that weight that falls in each event."""

    def fit(self, events: Iterable[np.ndarray], y: np.ndarray, weight: np.ndarray, n_classes: int) -> Self:
        """Learn each class's weight and its share in each event, which is an (N, D) mask."""
        weight_by_class = (y == np.arange(n_classes)[:, None]) * weight
        totals = weight_by_class.sum(1)
        weight_by_class /= totals.clip(min=1e-300)[:, None]
        self.totals_ = torch.from_numpy(totals)
        # `rows_` (C,) is each class's effective sample size, by Kish's formula.
        self.rows_ = torch.from_numpy((totals > 0) / np.square(weight_by_class).sum(1).clip(min=1e-300))
        shares = np.stack([weight_by_class @ mask for mask in events], 2)  # (C, D, events)
        self.shares_ = torch.from_numpy(shares).float()
        return self

    def mixed(self, class_shares: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the events' shares if the classes come in `class_shares`, and that mix's effective sample size."""
        effective_sizes = self.rows_.numpy()
        class_shares = class_shares * (effective_sizes > 0)
        class_shares = class_shares / class_shares.sum()
        shares = np.tensordot(class_shares, self.shares_.double().numpy(), 1).clip(0, 1)
        return shares, float(1 / (class_shares / effective_sizes.clip(min=1)).max())


def weights_matter(events: Iterable[np.ndarray], weight: np.ndarray) -> bool:
    """Say whether weights change the share of any event by more than weights drawn at random would."""
    if len(np.unique(weight)) < 2:
        return False
    excess = weight / weight.mean() - 1
    for mask in events:
        share = mask.mean(0)
        standard_error = np.sqrt(np.square(excess).sum() * share * (1 - share))
        # One heavy row may fall in a rare event, so the error is also estimated from the rows' own residuals.
        standard_error = np.maximum(standard_error, np.sqrt(np.square(excess) @ np.square(mask - share)))
        if (np.abs(excess @ mask) > _Z_THRESHOLD * standard_error + 1e-9).any():
            return True
    return False


def design_effect(events: Iterable[np.ndarray], group: np.ndarray) -> np.ndarray:
    """Return (D,): the factor by which sampling whole groups raises the variance of each column's event shares."""
    order = np.argsort(group, kind="stable")
    starts = np.unique(group[order], return_index=True)[1]
    group_variance = 0.0
    row_variance = 0.0
    for mask in events:
        residuals = mask[order] - mask.mean(0)
        group_variance += np.square(np.add.reduceat(residuals, starts)).sum(0)
        row_variance += np.square(residuals).sum(0)
    small_sample_correction = len(starts) / max(1, len(starts) - 1)
    return np.maximum(1, small_sample_correction * group_variance / np.maximum(row_variance, 1e-300))


def classes_as_events(y: np.ndarray, n_classes: int) -> list[np.ndarray]:
    """Return the labels as a single (N, C) event mask, so that the functions of events also serve class shares."""
    return [y[:, None] == np.arange(n_classes)]


class SampleDesign(BaseModule, name="sample_design"):
    """How the training rows were sampled, and so what later rows may look like if nothing has changed.

    - `class_rows_` has the number of rows in each class, if the rows have weights.
    - `as_drawn_` has the columns' unweighted distributions in each class, unless classes times columns are too many.
    - `weighted_` has the weighted distributions, if the weights make a difference.
    - `of_columns_` (D,) and `of_classes_` are the groups' design effects on the shares of events and of classes. Later
      rows are assumed to have the same design effects.
    - `advancing_` lists the date columns, and the other columns that rise with time.
    """

    def fit(self, rows: Rows, total: int, distributions: Distributions, dates: list[int]) -> Self:
        """Learn the design from `rows`, which are a sample of `total` rows."""
        x = rows.x.numpy()
        y = rows.y.numpy()
        weight = rows.weights.numpy()
        n_classes = int(y.max()) + 1
        class_events = classes_as_events(y, n_classes)
        is_weighted = weights_matter(chain(class_events, distributions.events(x)), weight)
        self.class_rows_ = np.bincount(y).tolist() if (weight != 1).any() else None
        is_by_class = n_classes * x.shape[1] <= _MOST_STRATA
        strata, n_strata = (y, n_classes) if is_by_class else (np.zeros_like(y), 1)
        ones = np.ones(len(y))
        self.as_drawn_ = Strata().fit(distributions.events(x), strata, ones, n_strata) if is_by_class else None
        self.weighted_ = Strata().fit(distributions.events(x), strata, weight, n_strata) if is_weighted else None

        def scaled_to_all_rows(effect: np.ndarray) -> np.ndarray:
            return 1 + (effect - 1) * total / len(y)  # a sample has only part of each group

        column_effects = np.ones(x.shape[1])
        self.of_classes_ = 1.0
        if rows.group is not None:
            column_effects = scaled_to_all_rows(design_effect(distributions.events(x), rows.group.numpy()))
            self.of_classes_ = float(scaled_to_all_rows(design_effect(class_events, rows.group.numpy())).max())
        self.of_columns_ = torch.from_numpy(column_effects)
        rising = [] if rows.time is None else _rising_with(x, rows.time.numpy())
        self.advancing_ = sorted({*dates, *rising})
        return self


def _rising_with(x: np.ndarray, time: np.ndarray) -> list[int]:
    """Return the columns that never fall, and sometimes rise, as `time` goes on."""
    steps = np.diff(x[np.argsort(time)], axis=0)
    return np.flatnonzero((steps >= 0).all(0) & (steps > 0).any(0)).tolist()

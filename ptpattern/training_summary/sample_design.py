"""How the training rows were drawn: their classes, weights, groups and times, which say what is no drift."""

from collections.abc import Iterable
from itertools import chain
from typing import Self

import numpy as np
import torch

from ptpattern.base import BaseModule
from ptpattern.data import Rows
from ptpattern.training_summary.distributions import Distributions

_MOST_STRATA = 4096  # classes times columns, beyond which the classes' own counts would outweigh a model
_CHANCE = 4.5  # standard errors


class Strata(BaseModule, name="strata"):
    """Each class's weight, and the share of that which is in each of some events."""

    def fit(self, events: Iterable[np.ndarray], y: np.ndarray, weight: np.ndarray, classes: int) -> Self:
        """Learn each class's weight and its share in each event, which is an (N, D) mask."""
        of_class = (y == np.arange(classes)[:, None]) * weight
        totals = of_class.sum(1)
        of_class /= totals.clip(min=1e-300)[:, None]
        self.totals_ = torch.from_numpy(totals)
        self.rows_ = torch.from_numpy((totals > 0) / np.square(of_class).sum(1).clip(min=1e-300))  # Kish's
        self.shares_ = torch.from_numpy(np.stack([of_class @ mask for mask in events], 2)).float()  # (C, D, events)
        return self

    def mixed(self, class_shares: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the events' shares if the classes come in these, and how many independent rows tell as much."""
        rows = self.rows_.numpy()
        class_shares = class_shares * (rows > 0)
        class_shares = class_shares / class_shares.sum()
        shares = np.tensordot(class_shares, self.shares_.double().numpy(), 1).clip(0, 1)
        return shares, float(1 / (class_shares / rows.clip(min=1)).max())


def weights_matter(events: Iterable[np.ndarray], weight: np.ndarray) -> bool:
    """Say whether weights change the share of any event by more than weights drawn at random would."""
    if len(np.unique(weight)) < 2:
        return False
    excess = weight / weight.mean() - 1
    for mask in events:
        share = mask.mean(0)
        chance = np.sqrt(np.square(excess).sum() * share * (1 - share))
        # One heavy row may fall in a rare event, so that is judged by its own rows too.
        chance = np.maximum(chance, np.sqrt(np.square(excess) @ np.square(mask - share)))
        if (np.abs(excess @ mask) > _CHANCE * chance + 1e-9).any():
            return True
    return False


def design_effect(events: Iterable[np.ndarray], group: np.ndarray) -> np.ndarray:
    """Return (D,): how many times the groups raise the variance of the shares of each column's events."""
    order = np.argsort(group, kind="stable")
    starts = np.unique(group[order], return_index=True)[1]
    of_groups = 0.0
    of_rows = 0.0
    for mask in events:
        residuals = mask[order] - mask.mean(0)
        of_groups += np.square(np.add.reduceat(residuals, starts)).sum(0)
        of_rows += np.square(residuals).sum(0)
    few_groups = len(starts) / max(1, len(starts) - 1)
    return np.maximum(1, few_groups * of_groups / np.maximum(of_rows, 1e-300))


def classes_as_events(y: np.ndarray, classes: int) -> list[np.ndarray]:
    return [y[:, None] == np.arange(classes)]


class SampleDesign(BaseModule, name="sample_design"):
    """How the training rows were sampled, and so what later rows may look like if nothing has changed.

    - `class_rows_` has the classes' numbers of rows, if the rows have weights.
    - `as_drawn_` has the columns' distributions in each class, if there is room. `weighted_` has them in the rows'
      weights, if those matter.
    - `of_columns_` (D,) and `of_classes_` are the design effects of the groups. Later rows are taken to have such too.
    - `advancing_` has the columns that rise with the time.
    """

    def fit(self, rows: Rows, total: int, distributions: Distributions, dates: list[int]) -> Self:
        """Learn the design from `rows`, which are a sample of `total` rows."""
        x = rows.x.numpy()
        y = rows.y.numpy()
        weight = rows.weights.numpy()
        classes = int(y.max()) + 1
        of_classes = classes_as_events(y, classes)
        matter = weights_matter(chain(of_classes, distributions.events(x)), weight)
        self.class_rows_ = np.bincount(y).tolist() if (weight != 1).any() else None
        has_room = classes * x.shape[1] <= _MOST_STRATA
        strata, count = (y, classes) if has_room else (np.zeros_like(y), 1)
        ones = np.ones(len(y))
        self.as_drawn_ = Strata().fit(distributions.events(x), strata, ones, count) if has_room else None
        self.weighted_ = Strata().fit(distributions.events(x), strata, weight, count) if matter else None

        def in_all_rows(effect: np.ndarray) -> np.ndarray:
            return 1 + (effect - 1) * total / len(y)  # a sample has only part of each group

        of_columns = np.ones(x.shape[1])
        self.of_classes_ = 1.0
        if rows.group is not None:
            of_columns = in_all_rows(design_effect(distributions.events(x), rows.group.numpy()))
            self.of_classes_ = float(in_all_rows(design_effect(of_classes, rows.group.numpy())).max())
        self.of_columns_ = torch.from_numpy(of_columns)
        self.advancing_ = sorted({*dates, *([] if rows.time is None else _rising_with(x, rows.time.numpy()))})
        return self


def _rising_with(x: np.ndarray, time: np.ndarray) -> list[int]:
    steps = np.diff(x[np.argsort(time)], axis=0)
    return np.flatnonzero((steps >= 0).all(0) & (steps > 0).any(0)).tolist()

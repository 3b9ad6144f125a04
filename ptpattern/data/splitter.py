"""The one way in which rows are divided, for validation and inside a fit. It knows classes, groups, copies and time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from typing import Self

import numpy as np

from ptpattern.data.copies import copy_groups
from ptpattern.data.rows import Rows
from ptpattern.errors import InputError, option, quiet

Pair = tuple[np.ndarray, np.ndarray]  # the positions to learn from, and those to test

_FEW_GROUPS = 100  # Up to this many groups, the folds are balanced by each group's size and classes.
# Groups are ordered by their size times a random factor. With this many groups per fold, the factor is 0.5 to 1.
_JITTER_SCALE = 12
_MOST_TRIMMED = 10  # the most rows of a class that `_with_equal_counts` takes from a fold's training rows
# Where each period of `parts_in_time` after the first starts, in 32nds of the rows. The first period is small, as it
# has no earlier rows to learn from.
_PERIOD_STARTS = (1, 3, 8, 16, 24)


def periods(time: np.ndarray, count: int) -> np.ndarray:
    """Return each row's period, of up to `count` of about equal size. The earliest is 0, and equal times share one.

    >>> periods(np.array([7, 1, 3, 3, 3, 9]), 3).tolist()
    [2, 0, 1, 1, 1, 2]
    """
    ordered = np.sort(time)
    # The rows of one time span a range of the sorted order, and the middle of that range decides their period.
    twice_the_middle = ordered.searchsorted(time) + ordered.searchsorted(time, "right")
    return twice_the_middle * count // (2 * len(time))


def parts_in_time(time: np.ndarray) -> np.ndarray:
    """Return each row's period, of the few unequal ones that `Splitter.cross_fits` scores in turn."""
    return np.digitize(periods(time, 32), _PERIOD_STARTS)


@dataclass(frozen=True)
class Splitter:
    """The classes, groups and times of some rows, and the ways to divide the rows by them."""

    y: np.ndarray
    group: np.ndarray | None = None  # rows with the same number stay together: the user's groups, or copies
    time: np.ndarray | None = None  # ranks

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Return the splitter of some rows. Rows that have neither groups nor times are searched for copies."""
        y = rows.y.numpy(force=True)
        group, time = (None if part is None else part.numpy(force=True) for part in (rows.group, rows.time))
        if group is None and time is None:
            group = copy_groups(rows.x.numpy(force=True), y)
        return cls(y, group, time)

    @property
    def group_count(self) -> int:
        """The number of groups, or of rows if there are none."""
        return len(self.y if self.group is None else np.unique(self.group))

    def fold_masks(self, count: int, seed: int) -> Iterator[np.ndarray]:
        """Yield masks of up to `count` folds that hold each row once: stratified, or periods from the latest back."""
        if self.time is not None:
            period = periods(self.time, count)
            return (period == number for number in np.unique(period)[::-1])
        if self.group is None:
            return _stratified(self.y, count, seed)
        group_ids, group = np.unique(self.group, return_inverse=True)
        if len(group_ids) <= min(_FEW_GROUPS, len(group) / 2):
            fold = _balanced_folds(self.y, group, min(count, len(group_ids)), seed)
            return (fold == number for number in np.unique(fold))
        # Many groups are stratified by the rarest class in each. The two argsorts rank the classes, the rarest first.
        rarity = np.bincount(self.y).argsort(stable=True).argsort()
        rarest_class = np.full(len(group_ids), len(rarity))
        np.minimum.at(rarest_class, group, rarity[self.y])
        return (group_mask[group] for group_mask in _stratified(rarest_class, count, seed))

    def folds(self, count: int, seed: int) -> list[Pair]:
        """Return the training and test positions of each fold.

        Rows with times are cut into `count` + 1 periods, since the earliest has no past and so is never tested.
        """
        if self.time is not None:
            later = list(self.fold_masks(count + 1, seed))[:-1]
            return [self._forward(tested) for tested in later] or self.hold_out(1 / (count + 1), seed)
        tests = [test for test in self.fold_masks(count, seed) if test.any()]
        trains = self._with_equal_counts([np.flatnonzero(~test) for test in tests], seed)
        return list(zip(trains, map(np.flatnonzero, tests), strict=True))

    def hold_out(self, share: float, seed: int) -> list[Pair]:
        """Return one split, which tests as near to `share` of the rows as it can: with times, the latest."""
        if self.time is not None:
            share_after = 1 - np.bincount(self.time).cumsum()[:-1] / len(self.time)
            return [self._forward(self.time > np.abs(share_after - share).argmin())]
        # The share is approximated by a fraction k / count, and k of `count` folds are tested.
        count = min(
            self.group_count, Fraction(share).limit_denominator(math.ceil(20 / min(share, 1 - share))).denominator
        )
        tested = np.any(list(islice(self.fold_masks(count, seed), max(1, round(share * count)))), 0)
        return [(np.flatnonzero(~tested), np.flatnonzero(tested))]

    def cross_fits(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield pairs of masks: the rows to fit a blend or a calibration to, and the rows that this fit then scores.

        Each row is scored once. With times that includes the earliest rows, for which there are no rows to fit to.
        """
        if self.time is None:
            return ((~part, part) for part in self.fold_masks(count, seed=0))
        part = parts_in_time(self.time)
        return ((part < number, part == number) for number in np.unique(part))

    def _forward(self, tested: np.ndarray) -> Pair:
        """Return the split that tests the rows of a mask, and learns from the earlier rows of other groups."""
        assert self.time is not None
        earlier = self.time < self.time[tested].min()
        if self.group is not None:
            earlier &= ~np.isin(self.group, self.group[tested])
        if not earlier.any():
            cause = "every group of the past has later rows too, so none is left to learn from"
            raise InputError(f"{cause}. Leave out {option('groups')} if the model is to meet the same groups again.")
        return np.flatnonzero(earlier), np.flatnonzero(tested)

    def _with_equal_counts(self, trains: list[np.ndarray], seed: int) -> list[np.ndarray]:
        """Leave a few rows out of training, so that every fold learns from as many rows of a class.

        Otherwise the fold that tests more of a class has learnt less of it, and pooled scores fall below chance.
        """
        counts = np.array([np.bincount(self.y[train], minlength=self.y.max() + 1) for train in trains])
        fewest = counts.min(0)
        is_affordable = (fewest > 0) & (np.ptp(counts, 0) <= np.clip(fewest / 4, 1, _MOST_TRIMMED))
        generator = np.random.default_rng(seed)
        trimmed = []
        for train, surplus in zip(trains, (counts - fewest) * is_affordable, strict=True):
            is_kept = np.ones(len(train), bool)
            for c in np.flatnonzero(surplus):
                is_kept[generator.choice(np.flatnonzero(self.y[train] == c), surplus[c], replace=False)] = False
            trimmed.append(train[is_kept])
        return trimmed


def _balanced_folds(y: np.ndarray, group: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return each row's fold. Each group, roughly the largest first, joins the fold that has least of its classes.

    scikit-learn's `StratifiedGroupKFold` keeps a strict order, so unequal groups get the same folds for any seed.
    """
    generator = np.random.default_rng(seed)
    counts = np.zeros((group.max() + 1, y.max() + 1))
    np.add.at(counts, (group, y), 1)
    shares = counts / counts.sum(0).clip(min=1)  # (groups, C), each group's share of each class's rows
    # Among many groups, a slight jitter of the order is enough to change the folds.
    least_factor = len(shares) / (len(shares) + _JITTER_SCALE * count)
    sizes = np.linalg.norm(shares, axis=1) * generator.uniform(least_factor, 1, len(shares))
    fold_shares = np.zeros((count, shares.shape[1]))
    fold = np.empty(len(shares), int)
    for each in np.argsort(-sizes):
        overlap = fold_shares @ shares[each]
        fold[each] = np.lexsort((fold_shares.sum(1), overlap))[0]  # A tie goes to the emptiest fold.
        fold_shares[fold[each]] += shares[each]
    # The folds are renumbered at random, or a hold-out, which takes the first folds, would always get a large group.
    return generator.permutation(count)[fold][group]


def _stratified(y: np.ndarray, count: int, seed: int) -> Iterator[np.ndarray]:
    """Yield the test masks of up to `count` stratified folds."""
    from sklearn.model_selection import StratifiedKFold

    count = min(count, len(y))
    if count < 2:
        yield np.ones(len(y), bool)
        return
    # scikit-learn refuses to stratify if every class has fewer rows than there are folds.
    strata = y if np.bincount(y).max() >= count else np.zeros_like(y)
    pairs = StratifiedKFold(count, shuffle=True, random_state=seed % 2**32).split(strata, strata)
    for _ in range(count):
        with quiet(UserWarning):  # scikit-learn warns of a class with fewer rows than there are folds.
            test = next(pairs)[1]
        yield np.bincount(test, minlength=len(y)) > 0

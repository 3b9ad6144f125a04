"""Finding the bands of values that lie far outside a column's bulk, and what each says of the class."""

import math
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.special import chdtrc, rel_entr

from ptpattern.data import Dataset
from ptpattern.features.scaling import Range
from ptpattern.kernels.tails import Breaks, may_break

Treatment = Literal["clipped", "missing", "apart"]

_SCREENED_ROWS = 4096  # of a sample, in which every column is looked at
_CELLS_AT_ONCE = 2**20
_SUSPECT_CELLS = 2**22  # that are read of the columns which have a break in that sample
_FEWEST_ROWS = 12
_END = sys.float_info.max  # of the outermost band, as JSON has no infinity
# The rows of the bulk that are next to a band.
_EDGE_SHARE = 0.03
_FEWEST_AT_EDGE = 20
# So few far rows hardly change a variance once they are clipped.
_FEW_SHARE = 0.01
_FEW_ROWS = 2
_LEVEL = 0.005  # of the tests of whether two sets of rows differ in their classes
_TOO_FEW_TO_TEST = 8  # rows that could hardly reach that, and cost little if they mislead
_LEVEL_FOR_FEW = 0.05
_OUTSIDE = 3.5  # standard deviations


@dataclass(frozen=True, kw_only=True)
class Band:
    """The values of one column from `start` to under `stop`. Training had `rows` of them, from `low` to `high`."""

    start: float
    stop: float
    low: float
    high: float
    rows: int
    edge: float  # the nearest value of the bulk
    treatment: Treatment

    @property
    def is_above(self) -> bool:
        return self.low > self.edge

    @property
    def limit(self) -> float:
        """Its end on the side of the bulk."""
        return self.start if self.is_above else self.stop

    def mirrored(self) -> "Band":
        """Return the band of the negated values."""
        start = math.nextafter(-self.stop, math.inf)
        stop = math.nextafter(-self.start, math.inf)
        return replace(self, start=start, stop=stop, low=-self.high, high=-self.low, edge=-self.edge)


def far_bands(data: Dataset, columns: list[int]) -> dict[int, list[Band]]:
    """Return the bands, from the lowest to the highest, of those of some columns of numbers that have any."""
    if len(data) < _FEWEST_ROWS or not columns:
        return {}
    x = _sample(data, columns, _SCREENED_ROWS)[0]
    width = max(1, _CELLS_AT_ONCE // len(x))
    has_break = np.concatenate([_has_break(x[:, start : start + width]) for start in range(0, len(columns), width)])
    suspects = [columns[at] for at in np.flatnonzero(has_break)]
    if not suspects:
        return {}

    x, y, weight = _sample(data, suspects, max(_SCREENED_ROWS, _SUSPECT_CELLS // len(suspects)))
    directions = data.directions
    found = {}
    for column, values in zip(suspects, x.T, strict=True):
        upper = _Side(values, y, weight, len(data.classes), is_monotone=bool(directions[column]))
        lower = replace(upper, values=-values)
        bands = [band.mirrored() for band in reversed(lower.bands())] + upper.bands()
        if bands:
            found[column] = bands
    return found


def _sample(data: Dataset, columns: list[int], size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return some rows, their classes and their weights, whose mean is 1.

    Each column's two ends are always there, if need be in rows of no weight.
    """
    if len(columns) < data.width:
        data = data.through(lambda x: x[:, columns], data.columns.take(columns))
    rows = data.sample(size)
    x = rows.x.double().numpy(force=True)
    y = rows.y.numpy(force=True)
    weight = (rows.weights / rows.weights.mean()).numpy(force=True)
    if len(rows) == len(data):
        return x, y, weight
    whole = Range.of(data)
    ends = np.stack([whole.low.numpy(force=True), whole.high.numpy(force=True)])
    ends[(x[:, None] == ends).any(0)] = np.nan  # the sample has that one already
    return np.concatenate([x, ends]), np.append(y, [0, 0]), np.append(weight, [0, 0])


def _ordered(x: np.ndarray) -> np.ndarray:
    """Return the columns sorted, with ordinary values in the place of the missing ones.

    Those come from the middle half of the distinct values, since most of the cells that are there may be a code.
    """
    ordered = np.sort(np.ascontiguousarray(x.T))  # NaN goes last
    for column in np.flatnonzero(np.isnan(ordered[:, -1])):
        values = ordered[column]
        is_missing = np.isnan(values)
        distinct = np.zeros(1) if is_missing.all() else np.unique(values[~is_missing])
        levels = (np.arange(is_missing.sum()) + 0.5) / is_missing.sum() / 2 + 0.25
        values[is_missing] = distinct[np.rint(levels * (len(distinct) - 1)).astype(int)]
        values.sort()
    return ordered.T


def _has_break(x: np.ndarray) -> np.ndarray:
    ordered = _ordered(x)
    found = np.zeros(x.shape[1], dtype=bool)
    for side in (ordered, -ordered[::-1]):
        suspects = np.flatnonzero(may_break(side))
        found[suspects] |= Breaks.of(side.T[suspects].T).either.any(0)  # in which each column is contiguous
    return found


@dataclass(frozen=True)
class _Side:
    """The upper side of one column, with its rows' classes and weights."""

    values: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    classes: int
    is_monotone: bool

    @cached_property
    def _sorted(self) -> np.ndarray:
        return _ordered(self.values[:, None])[:, 0]

    def bands(self) -> list[Band]:
        firsts = self._firsts()
        if not firsts:
            return []
        edge = float(self.values[self.values < firsts[0]].max())
        bulk, at_edge = self._counts_below(firsts[0])
        bands: list[Band] = []
        for first, following in pairwise([*firsts, math.inf]):
            is_inside = (self.values >= first) & (self.values < following)
            last = float(self.values[is_inside].max())
            treatment = _treatment(self._counts(is_inside), bulk, at_edge, is_one_value=first == last)
            start = bands[-1].high / 2 + first / 2 if bands else self._beyond(edge, first)
            if bands:
                bands[-1] = replace(bands[-1], stop=start)
            rows = int(is_inside.sum())
            bands.append(Band(start=start, stop=_END, low=first, high=last, rows=rows, edge=edge, treatment=treatment))
        return bands

    def _beyond(self, edge: float, first: float) -> float:
        """Return where the first band starts. New rows may pass the edge by the bulk's length, and be ordinary."""
        lesser = self.values[self.values < edge]
        reach = edge - min(float(np.median(self._sorted)), float(lesser.max()) if len(lesser) else edge)
        return math.nextafter(edge + min(2 * reach, (first - edge) / 2), math.inf)

    def _firsts(self) -> list[float]:
        """Return the least value of each band."""
        breaks = Breaks.of(self._sorted[:, None])
        greatest = self._sorted[len(self._sorted) - len(breaks.far) :, None]
        firsts = greatest[breaks.either].tolist()
        if self.classes == 1:  # with no labels, more than a few far rows are a cluster
            firsts = [first for first in firsts if np.count_nonzero(self.values >= first) <= _FEW_ROWS]
        while firsts and firsts[0] not in greatest[breaks.far] and not self._is_code(firsts[0]):
            del firsts[0]
        return firsts[:1] if self.is_monotone else firsts

    def _is_code(self, value: float) -> bool:
        """Say whether a spike's rows are unlike their neighbours, and like any others or else against the trend."""
        own = self._counts(self.values == value)
        bulk, at_edge = self._counts_below(value)
        if not _differ(own, at_edge, _LEVEL):
            return False
        if not _differ(own, bulk, _LEVEL):
            return True
        usual = bulk / bulk.sum()
        is_against_trend = (own / own.sum() - usual) @ (at_edge / at_edge.sum() - usual) < 0
        others = self.values[self.values < value]
        return bool(is_against_trend and value - others.mean() > _OUTSIDE * others.std())

    def _counts(self, is_chosen: np.ndarray) -> np.ndarray:
        return np.bincount(self.y[is_chosen], self.weight[is_chosen], self.classes)

    def _counts_below(self, value: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the class counts of all rows below a value, and of the greatest of them."""
        is_below = self.values < value
        below = self.values[is_below]
        count = min(len(below), max(_FEWEST_AT_EDGE, int(_EDGE_SHARE * len(below))))
        is_at_edge = is_below & (self.values >= np.partition(below, -count)[-count])
        return self._counts(is_below), self._counts(is_at_edge)


def _treatment(own: np.ndarray, bulk: np.ndarray, at_edge: np.ndarray, is_one_value: bool) -> Treatment:
    """Choose for a band, by the class counts of its rows, of the bulk and of the bulk's edge."""
    is_few = own.sum() <= max(_FEW_ROWS, _FEW_SHARE * bulk.sum())
    is_code = is_one_value and not is_few
    level = _LEVEL_FOR_FEW if own.sum() < _TOO_FEW_TO_TEST else _LEVEL
    if not is_code and not _differ(own, at_edge, level):
        return "clipped"
    return "apart" if _differ(own, bulk, level) else "missing"


def _differ(first: np.ndarray, second: np.ndarray, level: float) -> bool:
    """Say whether two sets of rows, given by their class counts, differ beyond chance: a G-test of each class's share.

    One test of all classes at once would miss a few rows that are all of one class among many.
    """
    counts = np.stack([first, second])[:, first + second > 0]
    if counts.shape[1] < 2 or not first.any() or not second.any():
        return False
    sizes = counts.sum(1, keepdims=True)
    table = np.stack([counts, (sizes - counts).clip(min=0)])  # (class or not, set, class)
    expected = table.sum(1, keepdims=True) * sizes / sizes.sum()
    statistics = 2 * rel_entr(table, expected).sum((0, 1))
    return bool(chdtrc(1, max(0, statistics.max())) * (counts.shape[1] - 1) < level)

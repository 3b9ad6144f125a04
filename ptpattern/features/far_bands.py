"""Finding the bands of values that lie far outside a column's bulk, and what each says of the class.

The bulk is a column's ordinary values, and its edge is the one nearest to the far values. A band is a range of far
values that are treated alike. A code is a number such as 999 that stands for something else, such as "unknown".
"""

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

_SCREENED_ROWS = 4096  # the size of the first sample, in which every column is checked for a break
_CELLS_AT_ONCE = 2**20
_SUSPECT_CELLS = 2**22  # the cells of the second sample, which has only the columns with a break
_FEWEST_ROWS = 12
_END = sys.float_info.max  # where the outermost band stops, as JSON has no infinity
# The rows "at the edge" are this share of the bulk that is nearest to a band, and at least this many.
_EDGE_SHARE = 0.03
_FEWEST_AT_EDGE = 20
# Far rows count as few up to this share of the bulk, or this number. Once clipped, they hardly change a variance.
_FEW_SHARE = 0.01
_FEW_ROWS = 2
_LEVEL = 0.005  # the significance level of the tests of whether two sets of rows differ in their classes
_TOO_FEW_TO_TEST = 8  # fewer rows could hardly reach that level, and a wrong choice for them costs little
_LEVEL_FOR_FEW = 0.05
_Z_THRESHOLD = 3.5  # a code that goes against the trend must lie this many standard deviations above the mean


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
        """The band's end on the side of the bulk."""
        return self.start if self.is_above else self.stop

    def mirrored(self) -> "Band":
        """Return the band of the negated values."""
        start = math.nextafter(-self.stop, math.inf)
        stop = math.nextafter(-self.start, math.inf)
        return replace(self, start=start, stop=stop, low=-self.high, high=-self.low, edge=-self.edge)


def far_bands(data: Dataset, columns: list[int]) -> dict[int, list[Band]]:
    """Return the bands of each of `columns`, from the lowest to the highest. Columns with no band are left out."""
    if len(data) < _FEWEST_ROWS or not columns:
        return {}
    x, _, _ = _sample(data, columns, _SCREENED_ROWS)
    width = max(1, _CELLS_AT_ONCE // len(x))
    has_break = np.concatenate([_has_break(x[:, start : start + width]) for start in range(0, len(columns), width)])
    suspects = [columns[at] for at in np.flatnonzero(has_break)]
    if not suspects:
        return {}

    x, y, weight = _sample(data, suspects, max(_SCREENED_ROWS, _SUSPECT_CELLS // len(suspects)))
    directions = data.directions
    found = {}
    for column, values in zip(suspects, x.T, strict=True):
        upper = _UpperTail(values, y, weight, len(data.classes), is_monotone=bool(directions[column]))
        lower = replace(upper, values=-values)
        bands = [band.mirrored() for band in reversed(lower.bands())] + upper.bands()
        if bands:
            found[column] = bands
    return found


def _sample(data: Dataset, columns: list[int], size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a sample of some columns' rows, with their classes, and their weights scaled to a mean of 1.

    Each column's least and greatest value are always included, if need be in two extra rows of weight 0.
    """
    if len(columns) < data.width:
        data = data.through(lambda x: x[:, columns], data.columns.take(columns))
    rows = data.sample(size)
    x = rows.x.double().numpy(force=True)
    y = rows.y.numpy(force=True)
    weight = (rows.weights / rows.weights.mean()).numpy(force=True)
    if len(rows) == len(data):
        return x, y, weight
    full_range = Range.of(data)
    extremes = np.stack([full_range.low.numpy(force=True), full_range.high.numpy(force=True)])
    extremes[(x[:, None] == extremes).any(0)] = np.nan  # the sample already has these
    return np.concatenate([x, extremes]), np.append(y, [0, 0]), np.append(weight, [0, 0])


def _filled_and_sorted(x: np.ndarray) -> np.ndarray:
    """Return the columns sorted, with ordinary values in the place of the missing ones.

    The fillers come from the middle half of the distinct values, since most of the observed values may be one code.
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
    """Return (D,): whether either tail of each column breaks away from its bulk."""
    ordered = _filled_and_sorted(x)
    found = np.zeros(x.shape[1], dtype=bool)
    for side in (ordered, -ordered[::-1]):
        suspects = np.flatnonzero(may_break(side))
        found[suspects] |= Breaks.of(side.T[suspects].T).either.any(0)  # transposing keeps each column contiguous
    return found


@dataclass(frozen=True)
class _UpperTail:
    """Finds the bands above the bulk of one column. For those below it, the values are negated."""

    values: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    n_classes: int
    is_monotone: bool

    @cached_property
    def _sorted(self) -> np.ndarray:
        return _filled_and_sorted(self.values[:, None])[:, 0]

    def bands(self) -> list[Band]:
        lows = self._least_values()
        if not lows:
            return []
        edge = float(self.values[self.values < lows[0]].max())
        bulk, at_edge = self._counts_below(lows[0])
        bands: list[Band] = []
        for low, next_low in pairwise([*lows, math.inf]):
            is_inside = (self.values >= low) & (self.values < next_low)
            high = float(self.values[is_inside].max())
            treatment = _treatment(self._counts(is_inside), bulk, at_edge, is_one_value=low == high)
            if bands:
                start = bands[-1].high / 2 + low / 2
                bands[-1] = replace(bands[-1], stop=start)
            else:
                start = self._first_start(edge, low)
            n_rows = int(is_inside.sum())
            bands.append(Band(start=start, stop=_END, low=low, high=high, rows=n_rows, edge=edge, treatment=treatment))
        return bands

    def _first_start(self, edge: float, low: float) -> float:
        """Return where the first band starts, given the bulk's edge and the band's least value.

        A new value may pass the edge by about the length of the bulk, and still be ordinary.
        """
        lesser = self.values[self.values < edge]
        reach = edge - min(float(np.median(self._sorted)), float(lesser.max()) if len(lesser) else edge)
        return math.nextafter(edge + min(2 * reach, (low - edge) / 2), math.inf)

    def _least_values(self) -> list[float]:
        """Return the least value of each band."""
        breaks = Breaks.of(self._sorted[:, None])
        greatest = self._sorted[len(self._sorted) - len(breaks.far) :, None]
        lows = greatest[breaks.either].tolist()
        if self.n_classes == 1:  # with no labels, more than a few far rows are a cluster
            lows = [low for low in lows if np.count_nonzero(self.values >= low) <= _FEW_ROWS]
        while lows and lows[0] not in greatest[breaks.far] and not self._is_code(lows[0]):
            del lows[0]
        return lows[:1] if self.is_monotone else lows

    def _is_code(self, value: float) -> bool:
        """Say whether a repeated value at the end of the tail is a code.

        The classes of its rows must differ from those at the edge. They must also either be like those of the whole
        bulk, or go against the trend from the bulk to its edge while the value lies far out.
        """
        own = self._counts(self.values == value)
        bulk, at_edge = self._counts_below(value)
        if not _differ(own, at_edge, _LEVEL):
            return False
        if not _differ(own, bulk, _LEVEL):
            return True
        bulk_shares = bulk / bulk.sum()
        is_against_trend = (own / own.sum() - bulk_shares) @ (at_edge / at_edge.sum() - bulk_shares) < 0
        others = self.values[self.values < value]
        return bool(is_against_trend and value - others.mean() > _Z_THRESHOLD * others.std())

    def _counts(self, is_chosen: np.ndarray) -> np.ndarray:
        """Return the weight of each class among some rows."""
        return np.bincount(self.y[is_chosen], self.weight[is_chosen], self.n_classes)

    def _counts_below(self, value: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the class counts of all rows below a value, and of those among them that are at the edge."""
        is_below = self.values < value
        below = self.values[is_below]
        count = min(len(below), max(_FEWEST_AT_EDGE, int(_EDGE_SHARE * len(below))))
        is_at_edge = is_below & (self.values >= np.partition(below, -count)[-count])
        return self._counts(is_below), self._counts(is_at_edge)


def _treatment(own: np.ndarray, bulk: np.ndarray, at_edge: np.ndarray, is_one_value: bool) -> Treatment:
    """Choose a band's treatment, from the class counts of its own rows, of the bulk and of the bulk's edge."""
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

"""Finding the bands of values that lie far outside a column's bulk, and what each says of the class."""

import math
import sys
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.special import chdtrc, xlogy

from ptpattern.data import Dataset
from ptpattern.features.scaling import Range
from ptpattern.kernels.tails import Breaks

Treatment = Literal["clipped", "missing", "apart"]

_SCREENED_ROWS = 4096  # of a sample, in which every column is looked at
_CELLS_AT_ONCE = 2**20
_SUSPECT_CELLS = 2**22  # that are read of the columns which have a break in that sample
_FEWEST_ROWS = 12
_END = sys.float_info.max  # of the outermost band, as JSON has no infinity
_EDGE_SHARE, _FEWEST_AT_EDGE = 0.03, 20  # of the bulk's rows: those next to a band
_FEW_SHARE, _FEW_ROWS = 0.01, 2  # so few far rows hardly change a variance once they are clipped
_LEVEL = 0.005  # of the tests of whether two sets of rows differ in their classes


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
    x, _ = _sample(data, columns, _SCREENED_ROWS)
    width = max(1, _CELLS_AT_ONCE // len(x))
    has_break = np.concatenate([_has_break(x[:, start : start + width]) for start in range(0, len(columns), width)])
    suspects = [columns[at] for at in np.flatnonzero(has_break)]
    if not suspects:
        return {}

    x, y = _sample(data, suspects, max(_SCREENED_ROWS, _SUSPECT_CELLS // len(suspects)))
    directions = data.columns.directions
    found = {}
    for column, values in zip(suspects, x.T, strict=True):
        upper = _Side(values, y, len(data.classes), is_monotone=bool(directions[column]))
        lower = replace(upper, values=-values)
        bands = [band.mirrored() for band in reversed(lower.bands())] + upper.bands()
        if bands:
            found[column] = bands
    return found


def _sample(data: Dataset, columns: list[int], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return some rows and their classes. A column's two ends are always there, if need be in rows of the class -1."""
    if len(columns) < data.width:
        data = data.through(lambda x: x[:, columns], data.columns.take(columns))
    rows = data.sample(size)
    x = rows.x.double().numpy(force=True)
    y = rows.y.numpy(force=True)
    if len(rows) == len(data):
        return x, y
    whole = Range.of(data)
    ends = np.stack([whole.low.numpy(force=True), whole.high.numpy(force=True)])
    ends[(x[:, None] == ends).any(0)] = np.nan  # the sample has that one already
    return np.concatenate([x, ends]), np.append(y, [-1, -1])


def _ordered(x: np.ndarray) -> np.ndarray:
    """Return the columns sorted, with the median in the place of each missing value."""
    ordered = np.sort(np.ascontiguousarray(x.T))  # NaN goes last
    is_missing = np.isnan(ordered)
    if is_missing.any():
        middle = np.count_nonzero(~is_missing, axis=1, keepdims=True) // 2
        median = np.nan_to_num(np.take_along_axis(ordered, middle, axis=1))
        ordered = np.sort(np.where(is_missing, median, ordered))
    return ordered.T


def _has_break(x: np.ndarray) -> np.ndarray:
    ordered = _ordered(x)
    above, below = Breaks.of(ordered), Breaks.of(-ordered[::-1])
    return np.count_nonzero(above.either | below.either, axis=0) > 0


@dataclass(frozen=True)
class _Side:
    """The upper side of one column, with its rows' classes."""

    values: np.ndarray
    y: np.ndarray
    classes: int
    is_monotone: bool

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
            if bands:
                start = bands[-1].high / 2 + first / 2
                bands[-1] = replace(bands[-1], stop=start)
            elif treatment == "clipped":
                start = edge  # or a value in the gap would overtake the greater ones
            else:
                start = self._beyond(edge, first)
            rows = int(is_inside.sum())
            bands.append(Band(start=start, stop=_END, low=first, high=last, rows=rows, edge=edge, treatment=treatment))
        return bands

    def _beyond(self, edge: float, first: float) -> float:
        """Return where the first band starts. New rows may pass the edge a little, and still be ordinary."""
        lesser = self.values[self.values < edge]
        reach = edge - min(float(np.nanmedian(self.values)), float(lesser.max()) if len(lesser) else edge)
        return math.nextafter(edge + min(2 * reach, (first - edge) / 2), math.inf)

    def _firsts(self) -> list[float]:
        """Return the least value of each band."""
        ordered = _ordered(self.values[:, None])
        breaks = Breaks.of(ordered)
        greatest = ordered[len(ordered) - len(breaks.far) :]
        firsts = greatest[breaks.either].tolist()
        while firsts and firsts[0] not in greatest[breaks.far] and not self._is_code(firsts[0]):
            del firsts[0]
        return firsts[:1] if self.is_monotone else firsts

    def _is_code(self, value: float) -> bool:
        """Say whether the rows of a spike are like any others in their classes, and unlike their neighbours."""
        own = self._counts(self.values == value)
        bulk, at_edge = self._counts_below(value)
        return _differ(own, at_edge) and not _differ(own, bulk)

    def _counts(self, is_chosen: np.ndarray) -> np.ndarray:
        return np.bincount(self.y[is_chosen & (self.y >= 0)], minlength=self.classes)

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
    if len(own) == 1:  # with no labels, many far rows are a cluster
        return "clipped" if is_few else "apart"
    is_code = is_one_value and not is_few
    if not is_code and not _differ(own, at_edge):
        return "clipped"
    return "apart" if _differ(own, bulk) else "missing"


def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    """Say whether two sets of rows, given by their class counts, differ beyond chance: the G-test."""
    table = np.stack([first, second])[:, first + second > 0]
    if table.shape[1] < 2 or not first.any() or not second.any():
        return False
    expected = np.outer(table.sum(1), table.sum(0)) / table.sum()
    statistic = 2 * xlogy(table, table / expected).sum()
    return bool(chdtrc(table.shape[1] - 1, statistic) < _LEVEL)

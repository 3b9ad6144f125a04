"""Where the upper tail of each column breaks away from its bulk. A lower tail is the upper one of the negatives.

Every length is measured in the column's own bulk, so units and offsets change nothing.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

_FAR_SHARE = 0.15  # of the rows: a tenth, with room for a fold that has more than its part
_FEWEST_IN_BULK = 10  # values that differ from the median. Fewer say little of what is ordinary,
_HUGE = 100  # so then a gap must be this many times the bulk's length.
_FEWEST_IN_SPIKE = 5  # rows
_GAP = 3  # lengths of the tail before it
_LONG = 30  # distances from the median to the upper quartile
_SOME_VARIANCE = 0.15  # that far values must add, as a multiple of the others'
_MOST_VARIANCE = 3  # the same for an unbroken tail


@dataclass(frozen=True)
class Breaks:
    """For the K greatest values of each column in rising order, (K, D): whether a band of values starts there."""

    far: np.ndarray  # after a wide gap, or where an unbroken tail has nearly all of the variance
    spike: np.ndarray  # one repeated value at the end of the tail, which may be a code as well as a measurement

    @classmethod
    def of(cls, ordered: np.ndarray) -> Self:
        """Take (N, D) with each column sorted, and no value missing."""
        rows = len(ordered)
        count = int(_FAR_SHARE * rows)
        centred = ordered - ordered[rows // 2]
        value = centred[rows - count :]
        before = centred[rows - count - 1 : -1]
        gap = value - before
        from_here = np.arange(count, 0, -1)[:, None]  # the number of values

        squares = np.square(np.maximum(centred, centred[count]))  # without the other tail, which may be wild too
        inner = squares.cumsum(0)[rows - count - 1 : -1]
        outer = squares[rows - count :][::-1].cumsum(0)[::-1]
        unit = _unit(centred)
        in_bulk = np.count_nonzero(centred, axis=0) - from_here
        is_huge = (in_bulk >= 2) & (gap > _HUGE * np.maximum(before, unit))
        matters = ((in_bulk >= _FEWEST_IN_BULK) | is_huge) & (outer > _SOME_VARIANCE * inner)

        middle_half = centred[rows // 4 : 3 * rows // 4 + 1]
        quartile = middle_half[-1]
        spread = np.maximum(quartile - middle_half[0], unit)
        tail = before - quartile
        is_detached = gap > _GAP * np.maximum(tail, spread)

        fence = _LONG * np.maximum(quartile, unit)
        is_long = (before <= fence) & (value > fence) & (outer > _MOST_VARIANCE * inner)

        usual_gap = np.diff(middle_half, axis=0).max(0)
        usual_gap = np.where(usual_gap > 0, usual_gap, unit)
        is_repeated = _is_repeated(value)
        is_after_gap = gap > 2 * usual_gap
        is_far_spike = is_repeated & is_after_gap & (gap > np.maximum(tail / 2, spread))
        is_spike = is_repeated & (is_after_gap | ((gap > 0) & (value > _GAP * spread)))
        return cls(matters & (is_detached | is_long | is_far_spike), matters & is_spike)

    @property
    def either(self) -> np.ndarray:
        return self.far | self.spike


def may_break(ordered: np.ndarray) -> np.ndarray:
    """Return (D,): False for most of the sorted columns that have no `Breaks`, from their tails and quartiles alone."""
    rows = len(ordered)
    median = ordered[rows // 2]
    tail = ordered[rows - int(_FAR_SHARE * rows) - 1 :] - median
    gap = np.diff(tail, axis=0)
    quartile = ordered[3 * rows // 4] - median
    spread = quartile - (ordered[rows // 4] - median)
    has_spike = (_is_repeated(tail[1:]) & (gap > 0)).any(0)
    return has_spike | (gap > _GAP * spread).any(0) | (tail[-1] > _LONG * quartile)


def _is_repeated(tail: np.ndarray) -> np.ndarray:
    """Say of each of the (K, D) greatest values whether its copies are most of those from there on, and not few."""
    count = len(tail)
    is_mostly_copies = tail == tail[(np.arange(count) + count) // 2]
    return is_mostly_copies & (np.arange(count, 0, -1)[:, None] >= _FEWEST_IN_SPIKE)


def _unit(centred: np.ndarray) -> np.ndarray:
    """Return (D,): the lower quartile of the distances from the median that are not 0.

    That is a length of the bulk even where most values are equal, and most of the others are a code.
    """
    distances = np.sort(np.abs(centred), axis=0)
    zeros = np.count_nonzero(distances == 0, axis=0)
    place = np.minimum(zeros + (len(distances) - zeros) // 4, len(distances) - 1)
    return np.take_along_axis(distances, place[None], axis=0)[0]

"""Where the upper tail of each column breaks away from its bulk, the ordinary values.

For the lower tail, negate the column. A gap is the distance between two consecutive sorted values. Every length is
compared with one of the column's own bulk, so units and offsets change nothing.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

_FAR_SHARE = 0.15  # the most rows that can be far: a tenth, with a margin for a fold that has more than its part
# With fewer values that differ from the median, little is known of what is ordinary. A gap then counts only if it is
# `_HUGE_GAP` times the length of the bulk.
_FEWEST_IN_BULK = 10
_HUGE_GAP = 100
_FEWEST_IN_SPIKE = 5  # rows
_WIDE_GAP = 3  # a gap is wide at this many times the tail before it, or the interquartile range if that is longer
_LONG_TAIL = 30  # a tail is long at this many times the distance from the median to the upper quartile
_SOME_VARIANCE = 0.15  # far values matter if their sum of squares is over this multiple of the other values'
_MOST_VARIANCE = 3  # the same, for a tail with no gap


@dataclass(frozen=True)
class Breaks:
    """Two (K, D) masks over the K greatest values of each column, in rising order: whether outliers start there."""

    far: np.ndarray  # after a wide gap, or where an unbroken tail has nearly all of the variance
    spike: np.ndarray  # one repeated value at the end of the tail, which may be a code, such as 999

    @classmethod
    def of(cls, ordered: np.ndarray) -> Self:
        """Find the breaks of (N, D) values, with each column sorted and no value missing."""
        n_rows = len(ordered)
        n_tail = int(_FAR_SHARE * n_rows)
        centred = ordered - ordered[n_rows // 2]
        value = centred[n_rows - n_tail :]
        before = centred[n_rows - n_tail - 1 : -1]
        gap = value - before
        n_from_here = np.arange(n_tail, 0, -1)[:, None]

        squares = np.square(np.maximum(centred, centred[n_tail]))  # without the other tail, which may be wild too
        squares_below = squares.cumsum(0)[n_rows - n_tail - 1 : -1]
        squares_from_here = squares[n_rows - n_tail :][::-1].cumsum(0)[::-1]
        scale = _bulk_scale(centred)
        n_in_bulk = np.count_nonzero(centred, axis=0) - n_from_here
        is_huge = (n_in_bulk >= 2) & (gap > _HUGE_GAP * np.maximum(before, scale))
        matters = ((n_in_bulk >= _FEWEST_IN_BULK) | is_huge) & (squares_from_here > _SOME_VARIANCE * squares_below)

        middle_half = centred[n_rows // 4 : 3 * n_rows // 4 + 1]
        quartile = middle_half[-1]
        interquartile_range = np.maximum(quartile - middle_half[0], scale)
        tail_length = before - quartile
        is_detached = gap > _WIDE_GAP * np.maximum(tail_length, interquartile_range)

        fence = _LONG_TAIL * np.maximum(quartile, scale)
        is_long = (before <= fence) & (value > fence) & (squares_from_here > _MOST_VARIANCE * squares_below)

        usual_gap = np.diff(middle_half, axis=0).max(0)
        usual_gap = np.where(usual_gap > 0, usual_gap, scale)
        is_repeated = _is_repeated(value)
        is_after_gap = gap > 2 * usual_gap
        is_far_spike = is_repeated & is_after_gap & (gap > np.maximum(tail_length / 2, interquartile_range))
        is_spike = is_repeated & (is_after_gap | ((gap > 0) & (value > _WIDE_GAP * interquartile_range)))
        return cls(matters & (is_detached | is_long | is_far_spike), matters & is_spike)

    @property
    def either(self) -> np.ndarray:
        return self.far | self.spike


def may_break(ordered: np.ndarray) -> np.ndarray:
    """Return (D,): whether each sorted column might have `Breaks`. This cheap test rules out most that have none."""
    n_rows = len(ordered)
    median = ordered[n_rows // 2]
    tail = ordered[n_rows - int(_FAR_SHARE * n_rows) - 1 :] - median
    gap = np.diff(tail, axis=0)
    quartile = ordered[3 * n_rows // 4] - median
    interquartile_range = quartile - (ordered[n_rows // 4] - median)
    has_spike = (_is_repeated(tail[1:]) & (gap > 0)).any(0)
    return has_spike | (gap > _WIDE_GAP * interquartile_range).any(0) | (tail[-1] > _LONG_TAIL * quartile)


def _is_repeated(tail: np.ndarray) -> np.ndarray:
    """Say of each of the (K, D) greatest values whether it fills over half of the tail from there on.

    That rest of the tail must have at least `_FEWEST_IN_SPIKE` values.
    """
    count = len(tail)
    is_mostly_copies = tail == tail[(np.arange(count) + count) // 2]
    return is_mostly_copies & (np.arange(count, 0, -1)[:, None] >= _FEWEST_IN_SPIKE)


def _bulk_scale(centred: np.ndarray) -> np.ndarray:
    """Return (D,): the lower quartile of the distances from the median that are not 0.

    This measures the bulk even where most values are equal, and most of the others are a code such as 999.
    """
    distances = np.sort(np.abs(centred), axis=0)
    zeros = np.count_nonzero(distances == 0, axis=0)
    position = np.minimum(zeros + (len(distances) - zeros) // 4, len(distances) - 1)
    return np.take_along_axis(distances, position[None], axis=0)[0]

"""The values that a tree library is given in place of a column's own, and the way back from its thresholds.

The libraries compare in float32, where an offset, a huge value or a tiny one would make different values equal. So they
get float32 stand-ins in the same order, and each threshold that they choose is turned back into the user's units.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

Spacing = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (distinct values, their counts) -> stand-ins

_RANK_SHARE = 0.2  # how much of a forest's spacing goes by rank; the rest goes by distance
_MASS_SHARE = 0.75  # how much of the binning goes by the number of rows; the rest goes by distance


@dataclass(frozen=True)
class StandIns:
    """For each column, a map from its training values to their stand-ins."""

    values: list[np.ndarray]  # the distinct values of each column, in rising order
    codes: list[np.ndarray]  # the stand-in of each of those values; they never decrease

    @classmethod
    def of(cls, x: Tensor, spacing: Spacing) -> Self:
        values = []
        codes = []
        for column in x.numpy(force=True).T:
            distinct, counts = np.unique(column.astype(np.float64), return_counts=True)
            values.append(distinct)
            codes.append(spacing(distinct, counts).astype(np.float32))
        return cls(values, codes)

    @property
    def varying(self) -> int:
        """The number of columns that have more than one value."""
        return sum(len(values) > 1 for values in self.values)

    def __call__(self, x: Tensor) -> np.ndarray:
        """Return the (N, D) stand-ins of training rows."""
        result = np.empty(x.shape, np.float32, order="F")
        for position, column in enumerate(x.numpy(force=True).T):
            result[:, position] = self.codes[position][np.searchsorted(self.values[position], column)]
        return result

    def thresholds(self, columns: np.ndarray, code_thresholds: np.ndarray) -> np.ndarray:
        """Convert thresholds on the stand-ins to thresholds in the columns' units that split the training rows alike.

        Between two neighbouring values there is only one possible threshold for each unit between their stand-ins. So
        thresholds repeat, and a model file compresses well.
        """
        result = np.empty(len(columns))
        order = np.argsort(columns, kind="stable")
        used, starts = np.unique(columns[order], return_index=True)
        for column, of_column in zip(used, np.split(order, starts[1:]), strict=False):
            values = self.values[column]
            codes = self.codes[column].astype(np.float64)
            above = np.searchsorted(codes, code_thresholds[of_column], side="right")
            below = above - 1
            gap = codes[above] - codes[below]
            steps = gap.round().clip(min=1)
            share = (np.floor(steps * (code_thresholds[of_column] - codes[below]) / gap) + 0.5) / steps
            between = values[below] + share * (values[above] - values[below])
            result[of_column] = np.minimum(between, np.nextafter(values[above], -np.inf))
        return result


def _gap_shares(values: np.ndarray) -> np.ndarray:
    """Return the gaps between consecutive values, as shares of 1. Each is capped at the range of the middle 80 %."""
    tenth = len(values) // 10
    gaps = np.diff(values).clip(max=values[-1 - tenth] - values[tenth])
    return gaps / gaps.sum()


def spread_out(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return a forest's stand-ins, spaced like the values but with a least step.

    A random threshold then mostly falls where there are few rows.
    """
    steps = (1 - _RANK_SHARE) * (len(values) - 1) * _gap_shares(values) + _RANK_SHARE
    return np.append(0, steps.cumsum())


def in_bins(thresholds: int, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return boosting's stand-ins: each value's bin. The bins are a blend of equal-frequency and equal-width bins.

    With equal frequencies alone, a rare class would share its bin with others, however far it lay from them.
    """
    if len(values) <= thresholds + 1:
        return np.arange(len(values))
    mass = counts.clip(max=2 * counts.sum() / thresholds)  # or one common value would take many bins
    between = mass[:-1] + mass[1:]
    steps = _MASS_SHARE * between / between.sum() + (1 - _MASS_SHARE) * _gap_shares(values)
    return np.minimum(np.append(0, steps.cumsum()) * (thresholds + 1), thresholds).astype(int)

"""What a library that grows trees is given in the place of a column, and the way back from its thresholds.

The libraries compare in float32, where an offset, a wild value or a tiny one would make different values equal. So
they get float32 stand-ins in the same order, and each threshold that they choose is turned back into the user's units.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

Spacing = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from a column's distinct values and their counts

_RANK_SHARE = 0.2  # of a forest's spacing
_MASS_SHARE = 0.75  # of the bins


@dataclass(frozen=True)
class StandIns:
    values: list[np.ndarray]  # the distinct values of each column, in rising order
    places: list[np.ndarray]  # their stand-ins, which never fall

    @classmethod
    def of(cls, x: Tensor, spacing: Spacing) -> Self:
        values = []
        places = []
        for column in x.numpy(force=True).T:
            distinct, counts = np.unique(column.astype(np.float64), return_counts=True)
            values.append(distinct)
            places.append(spacing(distinct, counts).astype(np.float32))
        return cls(values, places)

    @property
    def varying(self) -> int:
        """The number of columns that have more than one value."""
        return sum(len(values) > 1 for values in self.values)

    def __call__(self, x: Tensor) -> np.ndarray:
        """Return the (N, D) stand-ins of training rows."""
        result = np.empty(x.shape, np.float32, order="F")
        for at, column in enumerate(x.numpy(force=True).T):
            result[:, at] = self.places[at][np.searchsorted(self.values[at], column)]
        return result

    def thresholds(self, columns: np.ndarray, among_places: np.ndarray) -> np.ndarray:
        """Return thresholds in the units of their columns, which part the training values as these part the places.

        Two neighbouring values have one threshold for each unit between their places, so that thresholds repeat.
        """
        result = np.empty(len(columns))
        order = np.argsort(columns, kind="stable")
        used, starts = np.unique(columns[order], return_index=True)
        for column, own in zip(used, np.split(order, starts[1:]), strict=False):
            values = self.values[column]
            places = self.places[column].astype(np.float64)
            above = np.searchsorted(places, among_places[own], side="right")
            below = above - 1
            gap = places[above] - places[below]
            steps = gap.round().clip(min=1)
            share = (np.floor(steps * (among_places[own] - places[below]) / gap) + 0.5) / steps
            between = values[below] + share * (values[above] - values[below])
            result[own] = np.minimum(between, np.nextafter(values[above], -np.inf))
        return result


def _lengths(values: np.ndarray) -> np.ndarray:
    """Return the distance of each value from the one before, as shares of 1. No wild value gets more than the bulk."""
    tenth = len(values) // 10
    gaps = np.diff(values).clip(max=values[-1 - tenth] - values[tenth])
    return gaps / gaps.sum()


def spread_out(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Space values as they lie, but for a least step. A random threshold then mostly falls where few rows are."""
    steps = (1 - _RANK_SHARE) * (len(values) - 1) * _lengths(values) + _RANK_SHARE
    return np.append(0, steps.cumsum())


def in_bins(thresholds: int, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Number each value's bin. Most bins hold equally many rows, and the others equal lengths.

    By the rows alone, a rare class would share its bin with others, however far it lay from them.
    """
    if len(values) <= thresholds + 1:
        return np.arange(len(values))
    mass = counts.clip(max=2 * counts.sum() / thresholds)  # or one common value would take many bins
    between = mass[:-1] + mass[1:]
    steps = _MASS_SHARE * between / between.sum() + (1 - _MASS_SHARE) * _lengths(values)
    return np.minimum(np.append(0, steps.cumsum()) * (thresholds + 1), thresholds).astype(int)

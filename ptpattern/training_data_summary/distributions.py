"""The distribution of each column on its own, as counts with which later rows can be compared."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ptpattern.base import BaseModule
from ptpattern.data import Columns

_QUANTILES = np.array([0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1])
CUTS = len(_QUANTILES)
TYPICAL_ROWS = 16
_MIN_ROWS_PER_SLICE = 3  # so that no slice's mean reveals a training row


class Distributions(BaseModule, name="distributions"):
    """How many rows fall in each of K + 1 events of each column.

    An event is a condition on one cell, such as "age is at most 42", "colour is brown" or "age is missing". `cuts_` (D,
    K) defines the first K events, where K is `CUTS`, and the last event is always a missing value.

    - In a numeric column, event k is `x <= cuts_[column, k]`. The cuts are quantiles, and the first lies just below the
      minimum.
    - In a categorical column, the first K - 1 cuts are the codes of the commonest categories, and the next event is any
      other category.

    `counts_` is (D, K + 1), `rows_` is the number of rows, and `symbolic_` lists the categorical columns.
    """

    def fit(self, x: np.ndarray, columns: Columns) -> Self:
        cuts = np.full((x.shape[1], CUTS), np.nan)
        cuts[columns.numbers] = _quantile_cuts(x[:, columns.numbers])
        for column in columns.symbolic:
            codes, sizes = np.unique(x[~np.isnan(x[:, column]), column], return_counts=True)
            commonest = codes[np.argsort(-sizes, kind="stable")[: CUTS - 1]]
            cuts[column, : len(commonest)] = commonest
        self.cuts_ = torch.from_numpy(cuts)
        self.symbolic_ = columns.symbolic
        self.rows_: float = len(x)
        self.counts_ = torch.from_numpy(self.count(x)).int()
        return self

    def events(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """Yield, for each of the K + 1 events, an (N, D) mask that says which cells of the encoded rows x are in it."""
        cuts = self.cuts_.numpy()
        symbolic = self.symbolic_
        is_missing = np.isnan(x)
        codes = x[:, symbolic]
        is_other = ~is_missing[:, symbolic]
        for number, cut in enumerate(cuts.T, 1):
            mask = x <= cut
            mask[:, symbolic] = is_other if number == CUTS else codes == cut[symbolic]
            is_other &= ~mask[:, symbolic]
            yield mask
        yield is_missing

    def count(self, x: np.ndarray) -> np.ndarray:
        """Return (D, K + 1): how many of the encoded rows x are in each event of each column."""
        return np.stack([mask.sum(0) for mask in self.events(x)], 1)


def _quantile_cuts(x: np.ndarray) -> np.ndarray:
    """Return the (D, K) cuts of the columns at their quantiles.

    Each cut lies a little off its quantile, so that rounding to float32 moves no value across it. A cut that repeats
    the one before it is NaN.
    """
    n_present = (~np.isnan(x)).sum(0)
    values = np.take_along_axis(np.sort(x, 0), (_QUANTILES[:, None] * (n_present - 1)).astype(int), 0).T
    width = values[:, -1:] - values[:, :1]
    margin = np.minimum(2e-7 * abs(values), np.where(width > 0, 1e-4 * width, np.inf)) + 1e-300
    cuts = values + margin * np.where(_QUANTILES > 0, 1, -1)
    return np.where(np.diff(cuts, prepend=-np.inf) > 0, cuts, np.nan)


def typical_rows(x: np.ndarray, columns: Columns) -> Tensor:
    """Return a few synthetic rows that have the means, and roughly the category shares, of the shuffled rows x.

    Each sorted column is cut into equal slices, and a slice gives its mean, or its middle category. The slices are then
    put in the rank order that the first rows of x have in that column, which keeps the columns' correlations.
    """
    ordered = np.sort(x, 0)
    n_present = (~np.isnan(x)).sum(0)
    middle_ranks = ((np.arange(TYPICAL_ROWS)[:, None] + 0.5) / TYPICAL_ROWS * n_present).astype(int)
    middle = np.take_along_axis(ordered, middle_ranks, 0)
    centred = np.nan_to_num(ordered - middle[TYPICAL_ROWS // 2])
    n_slices = TYPICAL_ROWS
    while n_slices > 1 and len(x) < _MIN_ROWS_PER_SLICE * n_slices:
        n_slices //= 2
    slice_size = n_present / n_slices
    rank = np.arange(len(x))[:, None]
    slices = np.empty_like(middle[:n_slices])
    # Each slice is summed separately: in a running sum, one extreme value would swallow the other slices' digits.
    for number in range(n_slices):
        start = number * slice_size
        stop = (number + 1) * slice_size
        part_in_slice = (np.minimum(rank + 1, stop) - np.maximum(rank, start)).clip(min=0)
        slices[number] = middle[TYPICAL_ROWS // 2] + (part_in_slice * centred).sum(0) * n_slices / n_present.clip(min=1)
    slices = slices.repeat(TYPICAL_ROWS // n_slices, 0)
    slices[:, columns.symbolic] = middle[:, columns.symbolic]
    # The argsort of an argsort gives each value's rank.
    ranks = x[np.arange(TYPICAL_ROWS) % len(x)].argsort(0, kind="stable").argsort(0)
    return torch.from_numpy(np.take_along_axis(slices, ranks, 0))

"""The distribution of each column on its own, as counts that later rows can be set beside."""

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
_FEWEST_IN_A_SLICE = 3  # rows, so that no mean gives one away


class Distributions(BaseModule, name="distributions"):
    """How many of some rows are in each of a few events of each column.

    `cuts_` (D, K) define the events. A number's are to be at most each of its quantiles, and first below them all. A
    category's are to be each of the commonest, and last any other. `counts_` (D, K + 1) end with the missing values.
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
        """Yield, for each of the K + 1 events, the (N, D) mask of the cells of some encoded rows that are in it."""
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
        """Return the (D, K + 1) counts of some encoded rows."""
        return np.stack([mask.sum(0) for mask in self.events(x)], 1)


def _quantile_cuts(x: np.ndarray) -> np.ndarray:
    """Return the cuts of each column at its quantiles.

    Each cut is a little off its value, so that the value counts alike in float32. A repeated one is NaN.
    """
    filled = (~np.isnan(x)).sum(0)
    values = np.take_along_axis(np.sort(x, 0), (_QUANTILES[:, None] * (filled - 1)).astype(int), 0).T
    width = values[:, -1:] - values[:, :1]
    margin = np.minimum(2e-7 * abs(values), np.where(width > 0, 1e-4 * width, np.inf)) + 1e-300
    cuts = values + margin * np.where(_QUANTILES > 0, 1, -1)
    return np.where(np.diff(cuts, prepend=-np.inf) > 0, cuts, np.nan)


def typical_rows(x: np.ndarray, columns: Columns) -> Tensor:
    """Return a few made-up rows that stand for shuffled rows x, with their means and their categories' shares.

    Each column is cut into equal slices, and a slice gives its mean, or its middle category. The slices are dealt in
    the order that the first rows of x have in that column, which keeps the columns' correlations.
    """
    ordered = np.sort(x, 0)
    filled = (~np.isnan(x)).sum(0)
    middle_ranks = ((np.arange(TYPICAL_ROWS)[:, None] + 0.5) / TYPICAL_ROWS * filled).astype(int)
    middle = np.take_along_axis(ordered, middle_ranks, 0)
    centred = np.nan_to_num(ordered - middle[TYPICAL_ROWS // 2])
    count = TYPICAL_ROWS
    while count > 1 and len(x) < _FEWEST_IN_A_SLICE * count:
        count //= 2
    size = filled / count
    rank = np.arange(len(x))[:, None]
    slices = np.empty_like(middle[:count])
    for number in range(count):  # each is summed alone, or a wild value would swallow the others' digits
        share = (np.minimum(rank + 1, (number + 1) * size) - np.maximum(rank, number * size)).clip(min=0)
        slices[number] = middle[TYPICAL_ROWS // 2] + (share * centred).sum(0) * count / filled.clip(min=1)
    slices = slices.repeat(TYPICAL_ROWS // count, 0)
    slices[:, columns.symbolic] = middle[:, columns.symbolic]
    ranks = x[np.arange(TYPICAL_ROWS) % len(x)].argsort(0, kind="stable").argsort(0)
    return torch.from_numpy(np.take_along_axis(slices, ranks, 0))

"""What training saw in each column, and the check of later rows against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from ptpattern.data.magnitudes import extremes
from ptpattern.schema.arrays import refuse_infinity
from ptpattern.schema.cells import Values, filled
from ptpattern.schema.field import Field
from ptpattern.schema.unseen_values import MoreMissing, MoreMissingMedia, NewlyMissing, OutOfRange

LINE = "line"  # the name of the index of a table that a command has read

_FAR = 5  # A value is far if it lies outside the training range by more than this many times the range's width.
_LARGEST = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class UsualValues:
    """The ranges of some columns in training, and their shares of missing values."""

    fields: Sequence[Field]

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    @cached_property
    def _missing_shares(self) -> np.ndarray:
        return np.array([field.gaps for field in self.fields], dtype=float)

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The limits beyond which each column's values are far. They are finite, so infinity is always beyond them."""
        low, high = np.array([(field.low, field.high) for field in self.fields], dtype=float).T
        with np.errstate(over="ignore"):
            margin = np.where(high > low, _FAR * (high - low), np.nan)
            return np.fmax(low - margin, -_LARGEST), np.fmin(high + margin, _LARGEST)

    def cover(self, values: np.ndarray) -> bool:
        """Say whether all values are within the bounds, and so none is missing."""
        floor, ceiling = self._bounds
        return np.count_nonzero((values >= floor) & (values <= ceiling)) == values.size

    def check(self, X: Any, rows: Tensor, unseen: dict[int, np.ndarray]) -> None:
        """Refuse infinity in the encoded rows of X, and warn of far and missing values.

        `unseen` marks the cells of unseen categories, by column. Those are NaN too, but not missing.
        """
        low, high, missing_counts = extremes(rows)
        self._check_range(rows, low, high)
        self._check_missing(X, rows, missing_counts, unseen)

    def check_media(self, X: pd.DataFrame, cells: Sequence[Values]) -> None:
        """Warn of missing images, sounds or texts, given the cells of each column."""
        missing_counts = np.array([each.null_count for each in cells])
        MoreMissingMedia(self._names, self._missing_shares, missing_counts, len(X)).tell()
        newly_missing = {self._names[at]: ~filled(cells[at]) for at in self._no_longer_complete(missing_counts)}
        _tell_of_newly_missing(newly_missing, X)

    def _check_range(self, rows: Tensor, low: np.ndarray, high: np.ndarray) -> None:
        floor, ceiling = self._bounds
        if np.count_nonzero(low < floor) or np.count_nonzero(high > ceiling):
            refuse_infinity(rows, self._names)
            values = rows.numpy(force=True)
            far = ((values < floor) | (values > ceiling)).sum(0)
            OutOfRange(int(far.sum()), {self._names[at]: [] for at in np.flatnonzero(far)}).tell()

    def _check_missing(self, X: Any, rows: Tensor, missing_counts: np.ndarray, unseen: dict[int, np.ndarray]) -> None:
        for at, is_unseen in unseen.items():
            missing_counts[at] -= is_unseen.sum()
        MoreMissing(self._names, self._missing_shares, missing_counts, len(rows)).tell()
        newly_missing = {}
        for at in self._no_longer_complete(missing_counts):
            is_nan = rows[:, at].isnan().numpy(force=True)
            newly_missing[self._names[at]] = is_nan & ~unseen[at] if at in unseen else is_nan
        _tell_of_newly_missing(newly_missing, X)

    def _no_longer_complete(self, missing_counts: np.ndarray) -> list[int]:
        """Return the columns that have missing values now, and had none in training."""
        return np.flatnonzero((self._missing_shares == 0) & (missing_counts > 0)).tolist()


def _tell_of_newly_missing(is_missing: dict[str, np.ndarray], X: Any) -> None:
    """Warn of missing values in columns that had none in training, given a mask of rows for each column."""
    if not is_missing:
        return
    index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(next(iter(is_missing.values()))))
    rows = {name: index[cells].tolist() for name, cells in is_missing.items()}
    NewlyMissing(rows, LINE if index.name == LINE else "row").tell()

"""Rows that were copied, as opposed to rows that are equal because their columns have few values."""

import numpy as np
import pandas as pd

from ptpattern.data.hashing import row_hashes

_FEWEST_ROWS = 50  # of a class, to tell whether it was oversampled
_SKEWED = 1.7  # the mean number of copies over their median
_SCARCE = 1.3  # times fewer distinct rows than chance gives, beside another class


def copy_groups(x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Give each row the position of the first row that it is a copy of, or its own. None means that none is a copy."""
    hashes = row_hashes(x)
    if not _repeats(hashes):
        return None
    _, first, pattern, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    classes = y[first]  # of the distinct rows
    if _few_values_explain(x, y, pattern, counts, classes) and not _has_oversampled_class(x, y, pattern):
        return None
    # A default row, such as all zeros, is too common for one fold. A tiny class that was oversampled is not that.
    is_whole_class = np.bincount(classes)[classes] == 1
    stands_out = is_whole_class | (_beside_its_class(counts, classes) > 3)
    is_default_row = stands_out & (counts > max(2, len(x) / 10))
    return np.where(is_default_row[pattern], np.arange(len(x)), first[pattern])


def _beside_its_class(counts: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Divide counts by their class's lower median, as oversampling copies each class at a rate of its own."""
    return counts / pd.Series(counts).groupby(classes).transform("quantile", interpolation="lower").to_numpy()


def _repeats(values: np.ndarray) -> int:
    """Count the values that equal an earlier one."""
    return len(values) - 1 - int(np.count_nonzero(np.diff(np.sort(values))))


def _few_values_explain(
    x: np.ndarray, y: np.ndarray, pattern: np.ndarray, counts: np.ndarray, classes: np.ndarray
) -> bool:
    if any(len(np.unique(column)) > len(x) / 4 for column in x.T):
        return False
    shuffled = np.random.default_rng(0).permuted(x, axis=0)
    if 2 * _repeats(row_hashes(shuffled)) >= len(x) - len(counts):
        return True
    # Columns that depend on one another repeat more than shuffled ones do. Unlike after copying, a few rows are
    # then very common, or equal rows differ in their class.
    repeated = counts[counts > 1]
    is_skewed = _beside_its_class(repeated, classes[counts > 1]).mean() > _SKEWED
    clashes = len(np.unique(pattern * (y.max() + 1) + y)) - len(counts)
    return bool(is_skewed or clashes > len(repeated) / 10) and (counts == 1).mean() > 0.05


def _has_oversampled_class(x: np.ndarray, y: np.ndarray, pattern: np.ndarray) -> bool:
    """Say whether one class repeats its rows evenly, and far more than its columns explain, where another does not.

    Such a class hides among the natural repeats of the whole table.
    """
    generator = np.random.default_rng(0)
    classes = [np.flatnonzero(y == label) for label in np.flatnonzero(np.bincount(y) >= _FEWEST_ROWS)]
    counts = [np.unique(pattern[rows], return_counts=True)[1] for rows in classes]
    shuffled = [len(np.unique(row_hashes(generator.permuted(x[rows], axis=0)))) for rows in classes]
    scarcity = [expected / len(own) for expected, own in zip(shuffled, counts, strict=True)]  # of distinct rows
    for rows, own, own_scarcity in zip(classes, counts, scarcity, strict=True):
        if own_scarcity < _SCARCE * min(scarcity) or own.mean() > _SKEWED * np.median(own):
            continue
        # A class that follows a rule has few distinct rows too. Where other classes have those rows, they also repeat
        # by nature within the class, and copying then spreads their numbers more than chance does.
        others = np.delete(pattern, rows)
        others_counts = np.unique(others, return_counts=True)[1]
        is_shared = np.isin(np.unique(pattern[rows]), others)
        is_spread = own.var() > _SCARCE * own.mean()
        is_repeated_more = own.mean() > _SCARCE * others_counts.mean()
        if is_spread if is_shared.mean() > 0.8 else is_repeated_more:
            return True
    return False

"""Rows that were copied, as opposed to rows that are equal because their columns have few values."""

import numpy as np
import pandas as pd

from ptpattern.data.hashing import row_hashes

_FEWEST_ROWS = 50  # A smaller class is not tested for oversampling.
# Natural repeats are skewed: their mean count is over this many times their median. Oversampling repeats rows evenly.
_SKEW_RATIO = 1.7
# In the test for oversampling, one quantity is clearly greater than another if it is this many times as great.
_CLEAR_RATIO = 1.3


def copy_groups(x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Return (N,): for each row, the position of the first row that it is a copy of, or else its own position.

    Return None if no rows are equal, or if the equal ones are explained by columns with few values.
    """
    hashes = row_hashes(x)
    if not _count_repeats(hashes):
        return None
    # A pattern is a distinct row. `pattern` (N,) says which one each row is, and `counts` how often each occurs.
    _, first, pattern, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    classes = y[first]  # the class of each pattern's first row
    if _few_values_explain(x, y, pattern, counts, classes) and not _has_oversampled_class(x, y, pattern):
        return None
    # A default row, such as all zeros, is too common to keep in one fold, so its repeats do not count as copies. The
    # rows of a tiny class that was oversampled are common too, but do not stand out within their class.
    is_alone_in_class = np.bincount(classes)[classes] == 1
    stands_out = is_alone_in_class | (_relative_to_class(counts, classes) > 3)
    is_default_row = stands_out & (counts > max(2, len(x) / 10))
    return np.where(is_default_row[pattern], np.arange(len(x)), first[pattern])


def _relative_to_class(counts: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Divide counts by their class's lower median, as oversampling copies each class at a rate of its own."""
    return counts / pd.Series(counts).groupby(classes).transform("quantile", interpolation="lower").to_numpy()


def _count_repeats(values: np.ndarray) -> int:
    """Count the values that equal an earlier one."""
    return len(values) - 1 - int(np.count_nonzero(np.diff(np.sort(values))))


def _few_values_explain(
    x: np.ndarray, y: np.ndarray, pattern: np.ndarray, counts: np.ndarray, classes: np.ndarray
) -> bool:
    """Say whether the equal rows are natural repeats, which arise because every column has few values."""
    if any(len(np.unique(column)) > len(x) / 4 for column in x.T):
        return False
    shuffled = np.random.default_rng(0).permuted(x, axis=0)
    if 2 * _count_repeats(row_hashes(shuffled)) >= len(x) - len(counts):
        return True
    # Columns that depend on one another repeat more than shuffled ones do. Unlike after copying, a few rows are
    # then very common, or equal rows differ in their class.
    repeated = counts[counts > 1]
    is_skewed = _relative_to_class(repeated, classes[counts > 1]).mean() > _SKEW_RATIO
    n_label_conflicts = len(np.unique(pattern * (y.max() + 1) + y)) - len(counts)
    return bool(is_skewed or n_label_conflicts > len(repeated) / 10) and (counts == 1).mean() > 0.05


def _has_oversampled_class(x: np.ndarray, y: np.ndarray, pattern: np.ndarray) -> bool:
    """Say whether one class repeats its rows evenly, and far more than its columns explain, where another does not.

    Such a class hides among the natural repeats of the whole table.
    """
    generator = np.random.default_rng(0)
    rows_by_class = [np.flatnonzero(y == label) for label in np.flatnonzero(np.bincount(y) >= _FEWEST_ROWS)]
    counts = [np.unique(pattern[rows], return_counts=True)[1] for rows in rows_by_class]
    distinct_by_chance = [len(np.unique(row_hashes(generator.permuted(x[rows], axis=0)))) for rows in rows_by_class]
    # A class's scarcity is how many times fewer distinct rows it has than it would with its columns shuffled.
    scarcity = [expected / len(class_counts) for expected, class_counts in zip(distinct_by_chance, counts, strict=True)]
    for rows, class_counts, class_scarcity in zip(rows_by_class, counts, scarcity, strict=True):
        if class_scarcity < _CLEAR_RATIO * min(scarcity) or class_counts.mean() > _SKEW_RATIO * np.median(class_counts):
            continue
        # A class that follows a rule has few distinct rows too, so a second sign is needed. If other classes share its
        # patterns, the patterns repeat naturally, and the sign is that their counts vary more than Poisson counts do.
        # Otherwise the sign is that they repeat more than the other classes' patterns.
        others = np.delete(pattern, rows)
        others_counts = np.unique(others, return_counts=True)[1]
        is_shared = np.isin(np.unique(pattern[rows]), others)
        is_overdispersed = class_counts.var() > _CLEAR_RATIO * class_counts.mean()
        is_repeated_more = class_counts.mean() > _CLEAR_RATIO * others_counts.mean()
        is_oversampled = is_overdispersed if is_shared.mean() > 0.8 else is_repeated_more
        if is_oversampled:
            return True
    return False

"""The range of each column, and the limits within which sums of squares do not overflow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from ptpattern.errors import InputError

LARGEST_NUMBER = 1e120
LARGEST_WEIGHT = 1e30


def extremes(x: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the minimum, the maximum and the count of missing values of each column of (N, D).

    The minimum and maximum of a column with no values are NaN.
    """
    x = x.detach()
    if not x.is_cpu:
        is_missing = x.isnan()
        ends = x.masked_fill(is_missing, np.inf).amin(0), x.masked_fill(is_missing, -np.inf).amax(0)
        low, high = (end.masked_fill(is_missing.all(0), np.nan).cpu().numpy() for end in ends)
        return low, high, is_missing.sum(0).cpu().numpy()
    values = x.numpy()
    low, high = _reduced(values, np.minimum, np.maximum)
    if not np.isnan(low).any():
        return low, high, np.zeros(len(low), dtype=np.int64)
    return *_reduced(values, np.fmin, np.fmax), np.isnan(values).sum(0)


def _reduced(values: np.ndarray, least: Any, greatest: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's minimum and maximum, by the ufuncs `least` and `greatest`."""
    width = values.shape[1]
    # NumPy reduces a narrow array slowly, so each run of consecutive rows is viewed as one wide row.
    run_length = max(1, 512 // width)
    n_rows_in_runs = len(values) // run_length * run_length
    runs = values[:n_rows_in_runs].reshape(-1, run_length * width)
    rest = values[n_rows_in_runs:]
    # A block is small enough to be still in the cache for the second of the two reductions.
    blocks = [runs[start : start + 256] for start in range(0, len(runs), 256)]
    ends = [end.reduce(block).reshape(run_length, width) for block in blocks for end in (least, greatest)]
    candidates = np.concatenate([rest, *ends])
    return least.reduce(candidates), greatest.reduce(candidates)


def require_moderate(low: np.ndarray, high: np.ndarray, names: Sequence[object], is_float32: bool = False) -> None:
    """Refuse a column whose variance, or the inverse of its variance, would overflow."""
    limit, remedy = (1e30, "Rescale it, or pass float64") if is_float32 else (LARGEST_NUMBER, "Rescale it")
    low = low.astype(float)
    high = high.astype(float)
    huge = np.fmax(-low, high) > limit
    if huge.any():
        at = int(huge.argmax())
        found = f"column {str(names[at])!r} holds {max(low[at], high[at], key=abs):.3g}, and the limit is ±{limit:g}"
        raise InputError(f"{found}. {remedy}. If that number stands for a missing value, make it one.")
    tiny = (low < high) & (high - low < 1 / limit)
    if tiny.any():
        at = int(tiny.argmax())
        found = f"column {str(names[at])!r} varies by only {high[at] - low[at]:.3g}, and the limit is {1 / limit:g}"
        raise InputError(f"{found}. {remedy}, or leave it out.")

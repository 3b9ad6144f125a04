"""The range of each column, and the magnitudes whose squares can still be summed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from ptpattern.errors import InputError

LARGEST_NUMBER = 1e120
LARGEST_WEIGHT = 1e30


def extremes(x: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the least and greatest value of each column of (N, D), NaN if it has none, and how many are missing."""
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
    width = values.shape[1]
    run = max(1, 512 // width)  # rows that are read as one, as a reduction is slow across few columns
    whole = len(values) // run * run
    runs = values[:whole].reshape(-1, run * width)
    rest = values[whole:]
    blocks = [runs[start : start + 256] for start in range(0, len(runs), 256)]  # both ends find one in the cache
    ends = [end.reduce(block).reshape(run, width) for block in blocks for end in (least, greatest)]
    candidates = np.concatenate([rest, *ends])
    return least.reduce(candidates), greatest.reduce(candidates)


def require_moderate(low: np.ndarray, high: np.ndarray, names: Sequence[object], is_float32: bool = False) -> None:
    """Refuse a column whose variance, or one over it, would overflow."""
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

"""The order of rows in time."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data import find_column
from ptpattern.errors import InputError, listing, option, quiet
from ptpattern.schema.dates import periods
from ptpattern.schema.schema import Schema


def time_ranks(time: Any, X: Any, size: int) -> Tensor | None:
    """Number the distinct times from 0. `time` has a number or a date for each row, or names a column of X.

    >>> time_ranks(["2024-03-01", "2023-12-31", "2024-03-01"], None, 3).tolist()
    [1, 0, 1]
    """
    if time is None:
        return None
    if isinstance(time, str) and isinstance(X, pd.DataFrame):
        time = X.iloc[:, find_column(time, list(map(str, X)), option("time"))]
    if np.shape(time) != (size,):
        raise InputError(f"{option('time')} has the shape {np.shape(time)}. Give a time to each of {size} rows.")
    series = pd.Series(time.numpy(force=True) if isinstance(time, Tensor) else time)
    if series.isna().any():
        raise InputError(f"{option('time')} is missing in row {series.isna().argmax()}. Give each row its time.")
    is_ordered = series.dtype.kind in "fiumM" or getattr(series.dtype, "ordered", False)
    ranks = pd.factorize(series if is_ordered else _as_read(series), sort=True)[0]
    if not ranks.any():
        raise InputError(f"all rows have the same time, so none comes after another. Check {option('time')}.")
    return torch.from_numpy(ranks.astype(np.int64))


def _as_read(series: pd.Series) -> np.ndarray:
    """Read texts as a column of a table would be read."""
    months = periods(series)
    if months is not None:
        return months
    frame = series.to_frame("time")
    with quiet():
        schema = Schema.infer(frame, keep=["time"])
    values = schema.encode(frame, warn=False)[:, 0]
    if values.isnan().any() or schema.columns.symbolic:
        found = f"{option('time')} has {listing(series.unique(), 3)}, which are not all dates or numbers"
        raise InputError(f"{found}. Write the times as in 2024-03-31, or number them.")
    return values.numpy()

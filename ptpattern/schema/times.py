"""The order of rows in time."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data import find_column
from ptpattern.errors import InputError, option
from ptpattern.schema.arrays import column_of
from ptpattern.schema.read_options import ReadOptions
from ptpattern.schema.reading import read_times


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
    times = series if is_ordered else read_times(column_of("time", series), ReadOptions())
    ranks = pd.factorize(times, sort=True)[0]
    if not ranks.any():
        raise InputError(f"all rows have the same time, so none comes after another. Check {option('time')}.")
    return torch.from_numpy(ranks.astype(np.int64))

"""Whatever a caller passes as X, as either a matrix of floats or a DataFrame."""

import datetime
import math
import numbers
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from ptpattern.errors import InputError, caution
from ptpattern.runtime import require_memory
from ptpattern.schema.cells import Column

CELL_TYPES = (str, numbers.Real, Decimal, np.bool_, datetime.date, datetime.time, pd.Period, pd.Interval)
_READ_CELL_BY_CELL = (
    *(pa.types.is_nested, pa.types.is_decimal, pa.types.is_binary, pa.types.is_time),
    lambda kind: isinstance(kind, pa.BaseExtensionType),
)


def as_rows(X: Any) -> Tensor | pd.DataFrame:
    """Return a numeric array as a row-major float tensor, sharing memory if it can, and other tables as a frame."""
    if type(X) is np.ndarray:
        return _from_array(X)
    if isinstance(X, Tensor):
        return _from_tensor(X)
    if isinstance(X, pd.DataFrame):
        _require_shape(X.shape)
        return X
    return as_rows(_converted(X))


def flattened(X: Any) -> Any:
    """Return rows that are arrays, such as images, as vectors."""
    return (X if isinstance(X, Tensor) else np.asarray(X)).reshape(len(X), math.prod(np.shape(X)[1:]))


def _from_array(X: np.ndarray) -> Tensor | pd.DataFrame:
    kind = X.dtype.kind
    if kind == "c":
        raise _complex_error()
    if kind == "V":
        return as_rows(pd.DataFrame(X))
    _require_shape(X.shape)
    if kind not in "fiub":
        return pd.DataFrame(X, dtype=object if kind in "OSU" else None)
    array = np.ascontiguousarray(X, np.float32 if kind == "f" and X.itemsize <= 4 else np.float64)
    if min(array.strides) < 0:  # numpy calls an axis of length 1 contiguous whatever its stride
        array = array.copy()
    # Unlike `from_numpy`, `from_dlpack` does not warn of a read-only array.
    return torch.from_numpy(array) if array.flags.writeable else torch.from_dlpack(array)


def _converted(X: Any) -> np.ndarray | pd.DataFrame:
    """Return any other kind of table, such as a sparse matrix or a list of dicts, as an array or a frame."""
    if hasattr(X, "toarray"):
        require_memory(
            16 * math.prod(X.shape), f"the sparse X of the shape {X.shape}, made dense,", "Use fewer columns."
        )
        return X.toarray()
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan, X.data if X.dtype.kind in "fiub" else X.data.astype(object))
    if hasattr(X, "to_pandas"):
        return X.to_pandas()
    if isinstance(X, dict) and all(map(pd.api.types.is_scalar, X.values())):
        return pd.DataFrame([X])
    if isinstance(X, dict) or (isinstance(X, list) and X and isinstance(X[0], dict)):
        return pd.DataFrame(X)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError("the rows of X differ in length. Fill the short ones with None.") from error
    return np.array(X, dtype=object) if array.dtype.kind in "SU" and isinstance(X, list | tuple) else array


def _from_tensor(X: Tensor) -> Tensor:
    if X.layout != torch.strided:
        require_memory(16 * X.numel(), f"the sparse X of the shape {tuple(X.shape)}, made dense,", "Use fewer columns.")
        X = X.to_dense()
    if X.is_complex():
        raise _complex_error()
    _require_shape(tuple(X.shape))
    if X.dtype not in (torch.float32, torch.float64):
        X = X.float() if X.is_floating_point() else X.double()
    return X.contiguous()


def _complex_error() -> InputError:
    return InputError("Complex data not supported. Pass the real and imaginary parts as columns of their own.")


def _require_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        of_vector = "X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row"
        remedy = f"Reshape your data: {'X.reshape(len(X), -1)' if len(shape) > 2 else of_vector}."
        raise InputError(f"X must be a table of rows and columns, but its shape is {shape}. {remedy}")
    if 0 in shape:
        what = "feature(s)" if shape[0] else "sample(s)"
        raise InputError(f"X has 0 {what} (shape={shape}) while a minimum of 1 is required. Pass a table with data.")


def names_of(rows: Tensor | pd.DataFrame) -> list[str] | None:
    """Return the names of the columns, or None if they are only numbered."""
    if isinstance(rows, Tensor) or pd.api.types.is_integer_dtype(rows.columns):
        return None
    if rows.columns.has_duplicates:
        raise InputError(f"X has two columns named {rows.columns[rows.columns.duplicated()][0]!r}. Rename one.")
    return [str(name) for name in rows.columns.tolist()]


def column_of(name: str, series: pd.Series) -> Column:
    """Return a frame's column as a `Column`, as a file's reader gives it. Cells of mixed types become text."""
    if series.dtype.kind == "c":
        raise _complex_error()
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.CategoricalDtype):
        categories = column_of(name, pd.Series(series.cat.categories.tolist(), dtype=object)).values.cast(pa.string())
        codes = series.cat.codes.to_numpy()
        return Column(name, pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), categories))
    try:
        values = pa.array(series, from_pandas=True)
        if pa.types.is_duration(values.type):
            return column_of(name, pd.to_timedelta(series))
        if not any(is_kind(values.type) for is_kind in _READ_CELL_BY_CELL):
            return Column(name, values)
    except (pa.ArrowException, OverflowError):
        pass
    return Column(name, _as_text(name, series))


def _as_text(name: str, series: pd.Series) -> pa.Array:
    cells = series.astype(object).where(series.notna(), None).tolist()
    if any(isinstance(cell, complex) for cell in cells):
        raise _complex_error()
    cells = [cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell for cell in cells]
    unreadable = [cell for cell in cells if cell is not None and not isinstance(cell, CELL_TYPES)]
    if unreadable:
        kind = type(unreadable[0]).__name__
        caution(f"column {name!r} has {len(unreadable):,} cells of no number, text or date, but {kind}: now missing.")
    return pa.array([str(cell) if isinstance(cell, CELL_TYPES) else None for cell in cells], pa.string())


def refuse_infinity(x: Tensor, names: tuple[str, ...] | list[str]) -> None:
    places = x.isinf().nonzero()
    if len(places):
        row, column = places[0].tolist()
        raise InputError(f"X, row {row}, column {names[column]!r}: infinity cannot be used. Make it a number or NaN.")

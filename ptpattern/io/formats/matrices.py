"""Files of named arrays, from numpy and MATLAB: one matrix of features, and vectors beside it."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ptpattern.data import normalized_name
from ptpattern.errors import InputError, listing, note, option, quiet, suggest
from ptpattern.io.formats.request import LABEL_NAMES, ReadRequest
from ptpattern.runtime import require_memory
from ptpattern.schema.cells import Cells, require_width

SAVE_AS_PARQUET = "Save it as Parquet, which can be read in blocks."


def read_npz(request: ReadRequest) -> Iterator[Cells]:
    if not zipfile.is_zipfile(request.path):
        yield _table({"X": np.load(request.path, mmap_mode="r", allow_pickle=False)}, request)
        return
    with np.load(request.path, allow_pickle=False) as archive:
        require_memory(3 * sum(member.file_size for member in archive.zip.infolist()), request.name, SAVE_AS_PARQUET)
        arrays = {}
        for name in archive:
            try:
                arrays[name] = archive[name]
            except ValueError as error:
                raise InputError(
                    f"{request.name}: the array {name!r} is damaged or holds pickled objects, which could run code. "
                    "Save it again, with text as .astype(str)."
                ) from error
    yield _table(arrays, request)


def read_mat(request: ReadRequest) -> Iterator[Cells]:
    import scipy.io

    with request.path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            raise InputError(f"{request.name} is in MATLAB's format 7.3, which is not read. Save it with -v7.")
        with suppress(TypeError):  # whosmat fails on an object, which has no shape
            sizes = [math.prod(shape) for _, shape, _ in scipy.io.whosmat(file)]
            require_memory(24 * sum(sizes), request.name, SAVE_AS_PARQUET)
        with quiet(scipy.io.matlab.MatReadWarning):  # it gives all objects one name
            variables = scipy.io.loadmat(file)
    named = {_matlab_name(name, value): value for name, value in variables.items() if name[:2] != "__"}
    yield _table({name: _from_matlab(value) for name, value in named.items()}, request)


def _matlab_name(name: str, value: Any) -> str:
    """Return the name of a MATLAB variable.

    An object, such as a string, a table or a categorical, has its name inside.
    """
    return value["s0"][0].decode() if name == "None" and "s0" in (value.dtype.names or ()) else name


def _from_matlab(value: Any) -> np.ndarray:
    if hasattr(value, "toarray"):
        return value.toarray()
    value = np.asarray(value)
    if value.dtype == object and all(np.size(cell) <= 1 for cell in value.flat):  # a cell array of labels
        return np.array([str(np.ravel(cell)[0]) if np.size(cell) else "" for cell in value.flat]).reshape(value.shape)
    return value


def _table(arrays: dict[str, np.ndarray], request: ReadRequest) -> Cells:
    """Return named arrays as a table: the columns of the feature matrix, and the vectors that go with it."""
    usable = {name: array for name, array in arrays.items() if array.dtype.kind in "fiubUSM" and array.size}
    vectors = {name: array.ravel() for name, array in usable.items() if array.size in array.shape}
    matrix = _choose_matrix(usable, vectors, request)
    columns: dict[str, np.ndarray] = {}
    if matrix:
        features = usable[matrix].reshape(len(usable[matrix]), -1)
        vectors.pop(matrix, None)
        lengths = {len(vector) for name, vector in vectors.items() if _is_label(name, request)}
        if lengths and len(features) not in lengths:
            if features.shape[1] not in lengths:
                raise InputError(
                    f"{request.name}: {matrix!r} has {len(features):,} rows, but there are {min(lengths):,} labels. "
                    f"Save one for each row, or choose another matrix with {option('sheet')}."
                )
            note(f"{request.name}: {matrix!r} has a column for each label, so its columns are taken as the rows.")
            features = features.T
        require_width(features.shape[1], request.name)
        columns = {str(position): column for position, column in enumerate(features.T)}
        same_length = {name: vector for name, vector in vectors.items() if len(vector) == len(features)}
        columns |= {name: vector for name, vector in same_length.items() if _is_label(name, request)} or same_length
        columns |= {
            name: vector for name, vector in same_length.items() if normalized_name(name) in request.expected_names
        }
    elif vectors:
        n_rows = max(map(len, vectors.values()))
        columns = {name: vector for name, vector in vectors.items() if len(vector) == n_rows}
    if not columns:
        raise InputError(f"{request.name} has no matrix of real numbers. Save the features as X and the labels as y.")
    unread = [name for name in arrays if name != matrix and name not in columns]
    labels = [name for name in unread if _is_label(name, request)]
    if labels and not any(_is_label(name, request) for name in columns):
        raise InputError(f"{request.name}: {labels[0]!r} is not one label for each row. Save it as a plain vector.")
    if unread:
        note(f"{request.name}: {listing(unread)} {'is' if len(unread) == 1 else 'are'} not read.")
    values = [pa.array(column.astype(_plain_dtype(column.dtype))) for column in columns.values()]
    named = not all(name.isdecimal() for name in columns)
    return Cells(request.name, list(columns), values, np.arange(1, len(values[0]) + 1), line_noun="row", named=named)


def _plain_dtype(dtype: np.dtype) -> Any:
    return {"f": np.float64, "S": str, "U": str, "M": "datetime64[us]"}.get(dtype.kind, dtype.newbyteorder("="))


def _is_label(name: str, request: ReadRequest) -> bool:
    return normalized_name(name) in (*LABEL_NAMES, "y", "gnd", normalized_name(request.options.target))


def _choose_matrix(arrays: dict[str, np.ndarray], vectors: dict[str, np.ndarray], request: ReadRequest) -> str | None:
    wanted = request.options.sheet
    if wanted is not None:
        if wanted not in arrays:
            raise InputError(f"{option('sheet', wanted)} is no matrix of {request.name}. {suggest(wanted, arrays)}")
        return str(wanted)
    matrices = [name for name, array in arrays.items() if array.ndim > 1]
    matrices = [name for name in matrices if name not in vectors or normalized_name(name) == "x"]
    usual = [name for name in matrices if normalized_name(name) in ("x", "data", "features", "fea")]
    if len(usual or matrices) > 1:
        raise InputError(f"{request.name} has the matrices {listing(matrices)}. Choose one with {option('sheet')}.")
    return next(iter(usual or matrices), None)

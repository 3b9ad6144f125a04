"""The arrays that compiled loops read and fill."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from torch import Tensor

from ptpattern.kernels.compiled.jit import inlined

_CACHE_LINE = 64


def as_array(tensor: Tensor) -> np.ndarray:
    """Return a tensor as the loops take it: in row-major order, and sharing its memory if it is so already."""
    return np.ascontiguousarray(tensor.numpy(force=True))


def aligned(shape: tuple[int, ...], dtype: DTypeLike, fill: Any = None) -> np.ndarray:
    """Return a new array that starts on a cache line. NumPy's may not, and then each wide load reads two lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    array = np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)
    if fill is not None:
        array[...] = fill
    return array


def side_by_side(rows: np.ndarray, lanes: int) -> np.ndarray:
    """Return (N, D) rows as (N / lanes, D, lanes), so that one vector holds one column of `lanes` rows."""
    blocks = rows.reshape(-1, lanes, rows.shape[1]).transpose(0, 2, 1)
    return aligned(blocks.shape, rows.dtype, blocks)


def as_weights(weight: Tensor | None) -> np.ndarray:
    """Return the rows' weights for `weight_of`. None becomes an empty array, so that one compilation serves both."""
    return np.empty(0) if weight is None else as_array(weight)


@inlined
def weight_of(weights: np.ndarray, row: int) -> float:
    return weights[row] if len(weights) else 1.0

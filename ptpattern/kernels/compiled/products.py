"""Matrix products, a tile at a time. A tile is four rows by one vector of the result, and fits in the registers."""

from typing import Any

import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled import vectors
from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.vectors import broadcast, lanes, load, multiply_add, store


@inlined
def tile_product(left: ndarray, row: int, right: ndarray, column: int, depth: int) -> tuple[Any, Any, Any, Any]:
    """Return the rows of left[row : row + 4, :depth] @ right[:depth, column : column + lanes(right)]."""
    a = b = c = d = vectors.splat(right.dtype.type(0), lanes(right))
    for inner in range(depth):
        values = load(right, (inner, column), lanes(right))
        a = multiply_add(values, broadcast(left, (row, inner), lanes(right)), a)
        b = multiply_add(values, broadcast(left, (row + 1, inner), lanes(right)), b)
        c = multiply_add(values, broadcast(left, (row + 2, inner), lanes(right)), c)
        d = multiply_add(values, broadcast(left, (row + 3, inner), lanes(right)), d)
    return a, b, c, d


@inlined
def add_product(left: ndarray, right: ndarray, depth: int, out: ndarray, lower: bool) -> None:
    """Add left[:, :depth] @ right[:depth] to the float64 `out`, whose shape is whole tiles.

    With `lower`, tiles that lie above the diagonal are left out.
    """
    for row in range(0, len(out), 4):
        for column in range(0, min(row + 4, out.shape[1]) if lower else out.shape[1], lanes(right)):
            for offset, part in enumerate(tile_product(left, row, right, column, depth)):
                store(
                    out,
                    (row + offset, column),
                    load(out, (row + offset, column), lanes(right)) + vectors.as_float64(part),
                )


def tiled(rows: int, columns: int, itemsize: int) -> tuple[int, int]:
    """Round the shape of a product up to whole tiles."""
    return rows + -rows % 4, columns + -columns % vectors.lane_count(itemsize)


def symmetric(lower: ndarray, size: int) -> Tensor:
    """Return the (K, size, size) matrices of which `add_product` has summed the lower triangles."""
    triangles = torch.from_numpy(lower[:, :size, :size])
    return triangles.tril() + triangles.tril(-1).mT

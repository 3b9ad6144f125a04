"""The corner of a matrix product that fits in the registers."""

from typing import Any

from numpy import ndarray

from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.vectors import broadcast, lanes, load, multiply_add, splat


@inlined
def tile_product(left: ndarray, row: int, right: ndarray, column: int, depth: int) -> tuple[Any, Any, Any, Any]:
    """Return the rows of left[row : row + 4, :depth] @ right[:depth, column : column + lanes(right)]."""
    a = b = c = d = splat(right.dtype.type(0), lanes(right))
    for inner in range(depth):
        values = load(right, (inner, column), lanes(right))
        a = multiply_add(values, broadcast(left, (row, inner), lanes(right)), a)
        b = multiply_add(values, broadcast(left, (row + 1, inner), lanes(right)), b)
        c = multiply_add(values, broadcast(left, (row + 2, inner), lanes(right)), c)
        d = multiply_add(values, broadcast(left, (row + 3, inner), lanes(right)), d)
    return a, b, c, d

"""Exact distances, and each query's nearest rows so far."""

import numpy as np
from numpy import ndarray

from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.vectors import as_float64, lane, load, splat, store

_LEAP = 16  # farther rows that make room at once


@inlined
def _terms(x: ndarray, i: int, z: ndarray, j: int, column: int, manhattan: bool) -> ndarray:
    difference = as_float64(load(x, (i, column), 4)) - as_float64(load(z, (j, column), 4))
    return abs(difference) if manhattan else difference * difference


@inlined
def measure(x: ndarray, i: int, z: ndarray, j: int, manhattan: bool) -> float:
    """Return the squared Euclidean or the Manhattan distance of x[i] and z[j], in float64.

    Rows on a lattice are often equally far but for rounding. So the terms are added in the order that `torch.sum`
    takes on x86, up to 4,095 columns, and both forms of a kernel settle such ties alike.
    """
    width = x.shape[1]
    column = 0
    zero = a = b = c = d = splat(0.0, 4)
    early_a = early_b = early_c = early_d = zero
    while column + 16 <= width:
        a += _terms(x, i, z, j, column, manhattan)
        b += _terms(x, i, z, j, column + 4, manhattan)
        c += _terms(x, i, z, j, column + 8, manhattan)
        d += _terms(x, i, z, j, column + 12, manhattan)
        column += 16
        if column % 256 == 0:
            early_a = early_a + a
            early_b = early_b + b
            early_c = early_c + c
            early_d = early_d + d
            a = b = c = d = zero
    a = a + early_a
    b = b + early_b
    c = c + early_c
    d = d + early_d
    while column + 4 <= width:
        a += _terms(x, i, z, j, column, manhattan)
        column += 4
    total = 0.0
    sums = a + b + c + d
    while column < width:
        difference = np.float64(x[i, column]) - np.float64(z[j, column])
        total += abs(difference) if manhattan else difference * difference
        column += 1
    total = total + lane(sums, 0) + lane(sums, 1) + lane(sums, 2) + lane(sums, 3)
    return total if total < np.inf else np.inf  # NaN could not be ranked


def empty_lists(queries: int, k: int) -> tuple[ndarray, ndarray]:
    """Return (Q, k) distances and rows, which any real row precedes."""
    return np.full((queries, k), np.inf), np.full((queries, k), np.iinfo(np.int64).max)


@inlined
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance < other_distance or (distance == other_distance and row < other_row)


@inlined
def offer(distances: ndarray, rows: ndarray, distance: float, row: int) -> None:
    """Put a row among a query's k nearest if it belongs there. The nearest is first, and of equals the earlier."""
    place = len(rows) - 1
    if not _precedes(distance, row, distances[place], rows[place]):
        return
    while place >= _LEAP and distance < distances[place - _LEAP]:
        place -= _LEAP
        store(distances, (place + 1,), load(distances, (place,), _LEAP))
        store(rows, (place + 1,), load(rows, (place,), _LEAP))
    while place > 0 and _precedes(distance, row, distances[place - 1], rows[place - 1]):
        distances[place] = distances[place - 1]
        rows[place] = rows[place - 1]
        place -= 1
    distances[place] = distance
    rows[place] = row

"""Exact distances, and each query's nearest rows so far."""

import numpy as np
from numpy import ndarray

from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.vectors import as_float64, lane, load, splat, store

_SHIFT_AT_ONCE = 16  # entries of a list that one vector moves, to make room for a nearer row


@inlined
def _terms(x: ndarray, i: int, z: ndarray, j: int, column: int, manhattan: bool) -> ndarray:
    difference = as_float64(load(x, (i, column), 4)) - as_float64(load(z, (j, column), 4))
    return abs(difference) if manhattan else difference * difference


@inlined
def exact_distance(x: ndarray, i: int, z: ndarray, j: int, manhattan: bool) -> float:
    """Return the squared Euclidean or the Manhattan distance of x[i] and z[j], in float64.

    Distances between rows of discrete values often differ only by rounding. So the terms are added in the order that
    `torch.sum` takes on x86, up to 4,095 columns, and both forms of a kernel break such ties alike.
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
    """Return (Q, k) placeholders for distances and positions, which any real row sorts before."""
    return np.full((queries, k), np.inf), np.full((queries, k), np.iinfo(np.int64).max)


@inlined
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance < other_distance or (distance == other_distance and row < other_row)


@inlined
def insert_if_nearer(distances: ndarray, rows: ndarray, distance: float, row: int) -> None:
    """Insert a row in a query's sorted list of the k nearest, if it belongs there. Ties go to the lower position."""
    slot = len(rows) - 1
    if not _precedes(distance, row, distances[slot], rows[slot]):
        return
    while slot >= _SHIFT_AT_ONCE and distance < distances[slot - _SHIFT_AT_ONCE]:
        slot -= _SHIFT_AT_ONCE
        store(distances, (slot + 1,), load(distances, (slot,), _SHIFT_AT_ONCE))
        store(rows, (slot + 1,), load(rows, (slot,), _SHIFT_AT_ONCE))
    while slot > 0 and _precedes(distance, row, distances[slot - 1], rows[slot - 1]):
        distances[slot] = distances[slot - 1]
        rows[slot] = rows[slot - 1]
        slot -= 1
    distances[slot] = distance
    rows[slot] = row

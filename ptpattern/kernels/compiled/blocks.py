"""A block of rows on its side, so that a vector holds one column, or one class's score, of many rows."""

from typing import Any

from numpy import ndarray

from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.vectors import exponential, lanes, load, maximum, splat, store

BLOCK = 64  # rows, whose sums may be taken in float32


@inlined
def turn(rows: ndarray, columns: ndarray) -> None:
    """Copy up to BLOCK rows x into the (1 + D, BLOCK) `columns` of [1, x], which have their ones already."""
    for n in range(len(rows)):
        for column, value in enumerate(rows[n]):
            columns[1 + column, n] = value


@inlined
def exponentiate(scores: ndarray, first: int) -> tuple[Any, Any]:
    """For a vector of rows from `first` on, make (C, BLOCK) scores exp(score - peak). Return the peaks and the sums."""
    peak = load(scores, (0, first), lanes(scores))
    total = splat(scores.dtype.type(0), lanes(scores))
    for c in range(1, len(scores)):
        peak = maximum(peak, load(scores, (c, first), lanes(scores)))
    for c in range(len(scores)):
        odds = exponential(load(scores, (c, first), lanes(scores)) - peak)
        store(scores, (c, first), odds)
        total += odds
    return peak, total

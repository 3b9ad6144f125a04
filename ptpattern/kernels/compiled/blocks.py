"""A transposed block of rows, so that a vector holds one column, or one class's score, of many rows."""

from typing import Any

from numpy import ndarray

from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.vectors import exponential, lanes, load, maximum, splat, store

BLOCK = 64  # rows: few enough to be summed in float32


@inlined
def transpose(rows: ndarray, columns: ndarray) -> None:
    """Copy up to BLOCK rows x into `columns`, the (1 + D, BLOCK) transpose of [1, x]. Its ones are already there."""
    for n in range(len(rows)):
        for column, value in enumerate(rows[n]):
            columns[1 + column, n] = value


@inlined
def exponentiate(scores: ndarray, first: int) -> tuple[Any, Any]:
    """Replace (C, BLOCK) scores by exp(score - max), for one vector of rows from `first` on.

    Return those rows' maxima and their sums of exponentials.
    """
    max_score = load(scores, (0, first), lanes(scores))
    total = splat(scores.dtype.type(0), lanes(scores))
    for c in range(1, len(scores)):
        max_score = maximum(max_score, load(scores, (c, first), lanes(scores)))
    for c in range(len(scores)):
        odds = exponential(load(scores, (c, first), lanes(scores)) - max_score)
        store(scores, (c, first), odds)
        total += odds
    return max_score, total

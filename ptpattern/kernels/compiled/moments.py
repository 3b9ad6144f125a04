"""The Numba form of `kernels/moments.py`, which `dispatch.py` chooses for large jobs on a CPU.

It sums in float64, from rows of either precision, without copying the rows.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import aligned, as_array, as_weights, weight_of
from ptpattern.kernels.compiled.products import add_product, symmetric, tiled
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.moments import Marginals, Moments

_BLOCK = 64  # rows


class _Rows(NamedTuple):
    x: ndarray
    y: ndarray
    weights: ndarray
    origin: ndarray  # (D,): a value of each column. Measured from it, a constant column is exactly zero.
    means: ndarray  # (C, D), relative to the origin


def marginals(x: Tensor, weight: Tensor | None, y: Tensor | None, n_classes: int) -> Marginals:
    rows, total = _centred(x, weight, y, n_classes)
    _, scatter = _sums(rows, squared=True)
    return Marginals(*map(torch.from_numpy, (total, rows.origin + rows.means, scatter)))


def moments(x: Tensor, weight: Tensor | None, y: Tensor | None, n_classes: int, pooled: bool) -> Moments:
    rows, total = _centred(x, weight, y, n_classes)
    n_rows, width = x.shape
    spans = Spans(n_rows, work=width * (width + 32), result_size=width**2)
    shape = tiled(width, width, itemsize=8)
    # The rows are sorted by the scatter matrix that they add to. A span can then share only its first matrix with
    # earlier spans, so it sums that one apart, and no two threads write to the same matrix.
    matrix_of_row = np.zeros_like(rows.y) if pooled else rows.y
    order = matrix_of_row.astype(np.min_scalar_type(n_classes)).argsort(kind="stable")
    lower = aligned((1 if pooled else n_classes, *shape), float, fill=0)
    first_matrices = aligned((spans.number, *shape), float, fill=0)
    _scatter(
        spans,
        rows,
        order,
        matrix_of_row,
        aligned((spans.threads, _BLOCK, shape[1]), float, fill=0),
        first_matrices,
        lower,
    )
    for first, part in zip(matrix_of_row[order[:: spans.size]], first_matrices, strict=True):
        lower[first] += part
    weights = torch.from_numpy(total[:, 0].copy())
    means = torch.from_numpy(rows.origin + rows.means)
    return Moments(weights, means, symmetric(lower, width))


def _centred(x: Tensor, weight: Tensor | None, y: Tensor | None, n_classes: int) -> tuple[_Rows, ndarray]:
    """Return the rows with their classes' means, and the (C, D) weights of the values that are present."""
    values = as_array(x)
    labels = np.zeros(len(x), np.int64) if y is None else as_array(y)
    weights = as_weights(weight)
    # This kernel is public, and its loops check no index.
    if labels.shape != values.shape[:1] or (weight is not None and weights.shape != labels.shape):
        raise IndexError("each row needs one class and one weight.")
    if labels.min(initial=0) < 0 or labels.max(initial=0) >= n_classes:
        raise IndexError(f"a class is not from 0 to {n_classes - 1}.")
    origin = values[:1].sum(0, np.float64)
    if np.isnan(origin).any():
        origin = np.nan_to_num(values[np.isnan(values).argmin(0), np.arange(len(origin))].astype(np.float64))
    rows = _Rows(values, labels, weights, origin, np.zeros((n_classes, len(origin))))
    total, sums = _sums(rows, squared=False)
    np.divide(sums, total, rows.means, where=total > 0)
    return rows, total


def _sums(rows: _Rows, squared: bool) -> ndarray:
    """Return (2, C, D): the weights of the values that are present, and the sums of their (squared) deviations."""
    n_classes, width = rows.means.shape
    padding = 8  # numbers, so that no two spans share a cache line
    spans = Spans(len(rows.x), work=24 * width, result_size=rows.means.size)
    sums = np.zeros((spans.number, 2, n_classes, width + padding))
    _add_up(spans, rows, squared, sums)
    return sums[..., :width].sum(0)


@SharedLoop
def _add_up(span: Span, rows: _Rows, squared: bool, sums: ndarray) -> None:
    for n in range(span.start, span.stop):
        row = rows.x[n]
        label = rows.y[n]
        weight = weight_of(rows.weights, n)
        mean = rows.means[label]
        total = sums[span.number, 0, label]
        added = sums[span.number, 1, label]
        for column in range(len(row)):
            deviation = (row[column] - rows.origin[column]) - mean[column]
            present = not np.isnan(row[column])
            total[column] += weight if present else 0
            added[column] += weight * (deviation * deviation if squared else deviation) if present else 0


@SharedLoop
def _scatter(
    span: Span,
    rows: _Rows,
    order: ndarray,
    matrix_of_row: ndarray,
    thread_blocks: ndarray,
    first_matrices: ndarray,
    triangles: ndarray,
) -> None:
    """Add the outer products of a span's deviations to the lower triangles of their scatter matrices."""
    block = thread_blocks[span.thread]
    count = 0
    first = matrix_of_row[order[span.start]]
    for position in range(span.start, span.stop):
        n = order[position]
        row = rows.x[n]
        mean = rows.means[rows.y[n]]
        deviation = block[count]
        root_weight = np.sqrt(weight_of(rows.weights, n))
        for column in range(len(row)):
            deviation[column] = root_weight * ((row[column] - rows.origin[column]) - mean[column])
        count += 1
        if count == _BLOCK or position + 1 == span.stop or matrix_of_row[order[position + 1]] != matrix_of_row[n]:
            add_product(
                block.T,
                block,
                count,
                first_matrices[span.number] if matrix_of_row[n] == first else triangles[matrix_of_row[n]],
                lower=True,
            )
            count = 0

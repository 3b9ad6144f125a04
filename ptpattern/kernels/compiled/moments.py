"""Moments in float64, from rows of either precision, with no copy of them."""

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
    origin: ndarray  # (D,): one of each column's values, from which a constant column is exactly zero
    means: ndarray  # (C, D), from the origin


def marginals(x: Tensor, weight: Tensor | None, y: Tensor | None, classes: int) -> Marginals:
    rows, total = _centred(x, weight, y, classes)
    return Marginals(*map(torch.from_numpy, (total, rows.origin + rows.means, _sums(rows, squared=True)[1])))


def moments(x: Tensor, weight: Tensor | None, y: Tensor | None, classes: int, pooled: bool) -> Moments:
    rows, total = _centred(x, weight, y, classes)
    count, width = x.shape
    spans = Spans(count, width * (width + 32), width**2)
    shape = tiled(width, width, 8)
    # With each matrix's rows together, a span has few matrices, and shares at most its first with the span before.
    matrix = np.zeros_like(rows.y) if pooled else rows.y
    order = matrix.astype(np.min_scalar_type(classes)).argsort(kind="stable")
    lower = aligned((1 if pooled else classes, *shape), float, 0)
    firsts = aligned((spans.number, *shape), float, 0)
    _scatter(spans, rows, order, matrix, aligned((spans.threads, _BLOCK, shape[1]), float, 0), firsts, lower)
    for first, part in zip(matrix[order[:: spans.size]], firsts, strict=True):
        lower[first] += part
    weights = torch.from_numpy(total[:, 0].copy())
    means = torch.from_numpy(rows.origin + rows.means)
    return Moments(weights, means, symmetric(lower, width))


def _centred(x: Tensor, weight: Tensor | None, y: Tensor | None, classes: int) -> tuple[_Rows, ndarray]:
    """Return the rows with their classes' means, and the (C, D) weights of the values that are present."""
    values = as_array(x)
    labels = np.zeros(len(x), np.int64) if y is None else as_array(y)
    weights = as_weights(weight)
    # This kernel is public, and its loops check no index.
    if labels.shape != values.shape[:1] or (weight is not None and weights.shape != labels.shape):
        raise IndexError("each row needs one class and one weight.")
    if labels.min(initial=0) < 0 or labels.max(initial=0) >= classes:
        raise IndexError(f"a class is not from 0 to {classes - 1}.")
    origin = values[:1].sum(0, np.float64)
    if np.isnan(origin).any():
        origin = np.nan_to_num(values[np.isnan(values).argmin(0), np.arange(len(origin))].astype(np.float64))
    rows = _Rows(values, labels, weights, origin, np.zeros((classes, len(origin))))
    total, sums = _sums(rows, squared=False)
    np.divide(sums, total, rows.means, where=total > 0)
    return rows, total


def _sums(rows: _Rows, squared: bool) -> ndarray:
    """Return (2, C, D): the weights of the values that are present, and the sums of their deviations."""
    classes, width = rows.means.shape
    apart = 8  # numbers, so that no two spans share a cache line
    spans = Spans(len(rows.x), 24 * width, rows.means.size)
    sums = np.zeros((spans.number, 2, classes, width + apart))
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
    span: Span, rows: _Rows, order: ndarray, matrix: ndarray, room: ndarray, firsts: ndarray, lower: ndarray
) -> None:
    block = room[span.thread]
    count = 0
    first = matrix[order[span.start]]
    for place in range(span.start, span.stop):
        n = order[place]
        row = rows.x[n]
        mean = rows.means[rows.y[n]]
        deviation = block[count]
        root = np.sqrt(weight_of(rows.weights, n))
        for column in range(len(row)):
            deviation[column] = root * ((row[column] - rows.origin[column]) - mean[column])
        count += 1
        if count == _BLOCK or place + 1 == span.stop or matrix[order[place + 1]] != matrix[n]:
            add_product(block.T, block, count, firsts[span.number] if matrix[n] == first else lower[matrix[n]], True)
            count = 0

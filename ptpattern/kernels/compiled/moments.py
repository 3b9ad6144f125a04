"""Moments in float64, from rows of either precision, with no copy of them."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import aligned, as_array, as_weights, weight_of
from ptpattern.kernels.compiled.jit import Loop
from ptpattern.kernels.compiled.products import add_product, symmetric, tiled
from ptpattern.kernels.compiled.threads import in_threads, span_for
from ptpattern.kernels.moments import Marginals, Moments

_BLOCK = 64  # rows


class _Centred:
    """Rows with the weight and the mean (C, D) of each class. The means are measured from one of the values."""

    def __init__(self, x: Tensor, weight: Tensor | None, y: Tensor | None, classes: int) -> None:
        self.x, self.weights = as_array(x), as_weights(weight)
        self.y = np.zeros(len(x), np.int64) if y is None else as_array(y)
        if self.y.shape != self.x.shape[:1] or self.y.min(initial=0) < 0 or self.y.max(initial=0) >= classes:
            raise IndexError(f"y must hold a class index below {classes} for each row.")
        self.origin = self.x[:1].sum(0, np.float64)
        if np.isnan(self.origin).any():
            self.origin = np.nan_to_num(self.x[np.isnan(self.x).argmin(0), np.arange(x.shape[1])].astype(np.float64))
        self.mean = np.zeros((classes, x.shape[1]))
        self.weight, sums = self.sums(squared=False)
        np.divide(sums, self.weight, self.mean, where=self.weight > 0)

    def sums(self, squared: bool) -> ndarray:
        """Return (2, C, D): the weights of the values that are present, and the sums of their deviations."""

        def span(start: int, stop: int) -> ndarray:
            sums, part = np.zeros((2, *self.mean.shape)), slice(start, stop)
            _add_up(self.x[part], self.y[part], self.weights[part], self.origin, self.mean, squared, *sums)
            return sums

        count, width = self.x.shape
        return sum(
            in_threads(span, count, span_for(count, 24 * width, self.mean.size)), np.zeros((2, *self.mean.shape))
        )


def marginals(x: Tensor, weight: Tensor | None, y: Tensor | None, classes: int) -> Marginals:
    rows = _Centred(x, weight, y, classes)
    return Marginals(*map(torch.from_numpy, (rows.weight, rows.origin + rows.mean, rows.sums(squared=True)[1])))


def moments(x: Tensor, weight: Tensor | None, y: Tensor | None, classes: int, pooled: bool) -> Moments:
    rows, (count, width) = _Centred(x, weight, y, classes), x.shape
    # Each matrix's rows follow one another, so a span has few matrices to return.
    order = np.arange(count) if pooled else rows.y.astype(np.min_scalar_type(classes)).argsort(kind="stable")
    matrix = np.zeros(count, np.int64) if pooled else rows.y[order]
    shape = tiled(width, width, 8)

    def span(start: int, stop: int) -> tuple[int, ndarray]:
        first = matrix[start]
        lower, block = aligned((matrix[stop - 1] - first + 1, *shape), float, 0), aligned((_BLOCK, shape[1]), float, 0)
        part = order[start:stop], matrix[start:stop] - first
        _scatter(rows.x, rows.y, rows.weights, rows.origin, rows.mean, *part, block, lower)
        return first, lower

    whole = np.zeros((1 if pooled else classes, *shape))
    for first, lower in in_threads(span, count, span_for(count, width * (width + 32), width**2)):
        whole[first : first + len(lower)] += lower
    total, mean = torch.from_numpy(rows.weight[:, 0].copy()), torch.from_numpy(rows.origin + rows.mean)
    return Moments(total, mean, symmetric(whole, width))


@Loop
def _add_up(
    x: ndarray,
    y: ndarray,
    weights: ndarray,
    origin: ndarray,
    means: ndarray,
    squared: bool,
    totals: ndarray,
    sums: ndarray,
) -> None:
    for n in range(len(x)):
        row, weight, mean, total, added = x[n], weight_of(weights, n), means[y[n]], totals[y[n]], sums[y[n]]
        for column in range(len(row)):
            deviation, present = (row[column] - origin[column]) - mean[column], not np.isnan(row[column])
            total[column] += weight if present else 0
            added[column] += weight * (deviation * deviation if squared else deviation) if present else 0


@Loop
def _scatter(
    x: ndarray,
    y: ndarray,
    weights: ndarray,
    origin: ndarray,
    means: ndarray,
    order: ndarray,
    matrix: ndarray,
    block: ndarray,
    lower: ndarray,
) -> None:
    count = 0
    for place, n in enumerate(order):
        row, mean, root, deviation = x[n], means[y[n]], np.sqrt(weight_of(weights, n)), block[count]
        for column in range(len(row)):
            deviation[column] = root * ((row[column] - origin[column]) - mean[column])
        count += 1
        if count == _BLOCK or place + 1 == len(order) or matrix[place + 1] != matrix[place]:
            add_product(block.T, block, count, lower[matrix[place]], True)
            count = 0

"""The log loss of linear scores, taken a few rows at a time while they are in the cache."""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import aligned, as_array, as_weights, weight_of
from ptpattern.kernels.compiled.jit import Loop, inlined
from ptpattern.kernels.compiled.products import add_product, symmetric, tile_product, tiled
from ptpattern.kernels.compiled.threads import in_threads, span_for
from ptpattern.kernels.compiled.vectors import lanes, store

_BLOCK = 64  # rows


def log_loss(x: Tensor, y: Tensor, weight: Tensor | None, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    rows, labels, weights, (classes, size) = as_array(x), as_array(y), as_weights(weight), coefficients.shape
    matrix = _transposed(coefficients, rows.dtype)

    def span(start: int, stop: int) -> tuple[float, ndarray]:
        gradient = aligned(matrix.shape, float, 0)
        part = rows[start:stop], labels[start:stop], weights[start:stop]
        return _loss(*part, matrix, classes, *_room(matrix), gradient), gradient

    losses, gradients = zip(
        *in_threads(span, len(rows), span_for(len(rows), 2 * matrix.size + 200 * classes)), strict=True
    )
    return torch.from_numpy(np.array(sum(losses))), torch.from_numpy(sum(gradients)[:size, :classes].T.copy())


def log_loss_curvature(x: Tensor, weight: Tensor | None, coefficients: Tensor, pooled: bool) -> Tensor:
    rows, weights, (classes, size) = as_array(x), as_weights(weight), coefficients.shape
    matrix = _transposed(coefficients, rows.dtype)
    shape = (1 if pooled else classes, *tiled(size, size, rows.itemsize))

    def span(start: int, stop: int) -> ndarray:
        lower, bent = aligned(shape, float, 0), aligned((_BLOCK, shape[2]), rows.dtype, 0)
        _curvature(rows[start:stop], weights[start:stop], matrix, classes, *_room(matrix), bent, lower)
        return lower

    span_rows = span_for(len(rows), shape[0] * size**2 // 2 + 200 * classes, math.prod(shape))
    return symmetric(sum(in_threads(span, len(rows), span_rows)), size)


def _transposed(coefficients: Tensor, dtype: np.dtype) -> ndarray:
    classes, size = coefficients.shape
    matrix = aligned(tiled(size, classes, dtype.itemsize), dtype, 0)
    matrix[:size, :classes] = coefficients.detach().numpy().T
    return matrix


def _room(matrix: ndarray) -> tuple[ndarray, ndarray]:
    """Return a block for rows [x, 1], and one for their posteriors."""
    return np.zeros((_BLOCK, len(matrix)), matrix.dtype), aligned((_BLOCK, matrix.shape[1]), matrix.dtype)


@inlined
def _score(x: ndarray, matrix: ndarray, block: ndarray, scores: ndarray) -> None:
    for n in range(len(x)):
        row, copy = x[n], block[n]
        for column in range(len(row)):
            copy[column] = row[column]
        copy[len(row)] = 1
    for n in range(0, len(x), 4):
        for first in range(0, matrix.shape[1], lanes(matrix)):
            for offset, part in enumerate(tile_product(block, n, matrix, first, x.shape[1] + 1)):
                store(scores, (n + offset, first), part)


@inlined
def _exponentiate(scores: ndarray) -> tuple[float, float]:
    """Replace scores by exp(score - peak), and return the peak and their sum."""
    peak, total = scores[0], 0.0
    for score in scores:
        peak = max(peak, score)
    for c in range(len(scores)):
        scores[c] = np.exp(scores[c] - peak) if scores[c] > peak - 50 else 0  # denormals would slow the next product
        total += scores[c]
    return peak, total


@Loop
def _loss(
    x: ndarray,
    y: ndarray,
    weights: ndarray,
    matrix: ndarray,
    classes: int,
    block: ndarray,
    slopes: ndarray,
    gradient: ndarray,
) -> float:
    loss = 0.0
    for start in range(0, len(x), _BLOCK):
        count = min(_BLOCK, len(x) - start)
        _score(x[start : start + count], matrix, block, slopes)
        for n in range(count):
            slope, label, weight = slopes[n, :classes], y[start + n], weight_of(weights, start + n)
            own = np.float64(slope[label])
            peak, total = _exponentiate(slope)
            loss += weight * (np.log(total) + (peak - own))
            own_slope = (slope[label] - total) * (weight / total)
            for c in range(classes):
                slope[c] *= weight / total
            slope[label] = own_slope
        add_product(block.T, slopes, count, gradient, False)
    return loss


@Loop
def _curvature(
    x: ndarray,
    weights: ndarray,
    matrix: ndarray,
    classes: int,
    block: ndarray,
    bends: ndarray,
    bent: ndarray,
    lower: ndarray,
) -> None:
    pooled = len(lower) < classes
    for start in range(0, len(x), _BLOCK):
        count = min(_BLOCK, len(x) - start)
        _score(x[start : start + count], matrix, block, bends)
        for n in range(count):
            bend, weight, mean = bends[n, :classes], weight_of(weights, start + n), 0.0
            total = _exponentiate(bend)[1]
            for c in range(classes):
                bend[c] = weight * bend[c] * (total - bend[c]) / total**2
                mean += bend[c] / classes
            bend[0] = mean if pooled else bend[0]
        for c in range(len(lower)):
            for n in range(count):
                row, scaled, scale = block[n], bent[n], bends[n, c]
                for column in range(len(row)):
                    scaled[column] = scale * row[column]
            add_product(block.T, bent, count, lower[c], True)

"""The log loss of linear scores, taken a few rows at a time while they are in the cache."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import aligned, as_array, as_weights, weight_of
from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.products import add_product, symmetric, tile_product, tiled
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import lanes, store

_BLOCK = 64  # rows


class _Linear(NamedTuple):
    x: ndarray
    weights: ndarray
    matrix: ndarray  # the coefficients, transposed and padded to whole tiles
    classes: int
    blocks: ndarray  # each thread's rows [x, 1]
    scores: ndarray  # and their scores


def _linear(x: Tensor, weight: Tensor | None, coefficients: Tensor, threads: int) -> _Linear:
    rows, (classes, size) = as_array(x), coefficients.shape
    matrix = aligned(tiled(size, classes, rows.itemsize), rows.dtype, 0)
    matrix[:size, :classes] = coefficients.numpy(force=True).T
    blocks, scores = (aligned((threads, _BLOCK, width), rows.dtype, 0) for width in matrix.shape)
    return _Linear(rows, as_weights(weight), matrix, classes, blocks, scores)


def log_loss(x: Tensor, y: Tensor, weight: Tensor | None, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    classes, size = coefficients.shape
    spans = Spans(x.shape[0], (2 * size + 200) * (classes + 8), size * (classes + 8))
    linear = _linear(x, weight, coefficients, spans.threads)
    losses, gradients = np.empty(spans.number), aligned((spans.number, *linear.matrix.shape), float, 0)
    _loss(spans, linear, as_array(y), losses, gradients)
    return torch.from_numpy(np.array(losses.sum())), torch.from_numpy(gradients.sum(0)[:size, :classes].T.copy())


def log_loss_curvature(x: Tensor, weight: Tensor | None, coefficients: Tensor, pooled: bool) -> Tensor:
    classes, size = coefficients.shape
    shape = (1 if pooled else classes, *tiled(size, size, x.itemsize))
    spans = Spans(x.shape[0], math.prod(shape) + 200 * classes, math.prod(shape))
    linear, lower = _linear(x, weight, coefficients, spans.threads), aligned((spans.number, *shape), float, 0)
    _curvature(spans, linear, aligned((spans.threads, _BLOCK, shape[2]), linear.x.dtype, 0), lower)
    return symmetric(lower.sum(0), size)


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


@SharedLoop
def _loss(span: Span, linear: _Linear, y: ndarray, losses: ndarray, gradients: ndarray) -> None:
    block, slopes, classes, loss = linear.blocks[span.thread], linear.scores[span.thread], linear.classes, 0.0
    for start in range(span.start, span.stop, _BLOCK):
        count = min(_BLOCK, span.stop - start)
        _score(linear.x[start : start + count], linear.matrix, block, slopes)
        for n in range(count):
            slope, label, weight = slopes[n, :classes], y[start + n], weight_of(linear.weights, start + n)
            own = np.float64(slope[label])
            peak, total = _exponentiate(slope)
            loss += weight * (np.log(total) + (peak - own))
            own_slope = (slope[label] - total) * (weight / total)
            for c in range(classes):
                slope[c] *= weight / total
            slope[label] = own_slope
        add_product(block.T, slopes, count, gradients[span.number], False)
    losses[span.number] = loss


@SharedLoop
def _curvature(span: Span, linear: _Linear, room: ndarray, sums: ndarray) -> None:
    block, bends, bent = linear.blocks[span.thread], linear.scores[span.thread], room[span.thread]
    lower, classes = sums[span.number], linear.classes
    pooled = len(lower) < classes
    for start in range(span.start, span.stop, _BLOCK):
        count = min(_BLOCK, span.stop - start)
        _score(linear.x[start : start + count], linear.matrix, block, bends)
        for n in range(count):
            bend, weight, mean = bends[n, :classes], weight_of(linear.weights, start + n), 0.0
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

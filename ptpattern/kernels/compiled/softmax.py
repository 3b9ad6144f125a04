"""The log loss of linear scores, taken a block of rows at a time while they are in the cache."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import aligned, as_array, as_weights, weight_of
from ptpattern.kernels.compiled.blocks import BLOCK, exponentiate, turn
from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.products import add_product, symmetric, tile_product, tiled
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import lanes, load, splat, store


class _Linear(NamedTuple):
    x: ndarray
    weights: ndarray
    matrix: ndarray  # (C, 1 + D): the offsets, then the weights. C is padded to whole tiles.
    classes: int


class _Workspace(NamedTuple):
    """Each thread's own memory."""

    rows: ndarray  # (BLOCK, D + 1): [x, 1], padded to whole tiles
    columns: ndarray  # (1 + D, BLOCK)
    scores: ndarray  # (C, BLOCK)
    figures: ndarray  # (3, BLOCK), as named below


_OWN, _PEAK, _TOTAL = range(3)


def _prepared(x: Tensor, weight: Tensor | None, coefficients: Tensor, threads: int) -> tuple[_Linear, _Workspace]:
    values = as_array(x)
    given = coefficients.numpy(force=True)
    classes, size = coefficients.shape
    height, width = tiled(classes, size, values.itemsize)
    matrix = np.zeros((height, size), values.dtype)
    matrix[:classes, 0] = given[:, -1]
    matrix[:classes, 1:] = given[:, :-1]
    shapes = (BLOCK, width), (size, BLOCK), (height, BLOCK), (3, BLOCK)
    workspace = _Workspace(*(aligned((threads, *shape), values.dtype, 1) for shape in shapes))
    return _Linear(values, as_weights(weight), matrix, classes), workspace


def log_loss(x: Tensor, y: Tensor, weight: Tensor | None, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    classes, size = coefficients.shape
    spans = Spans(x.shape[0], (2 * size + 32) * (classes + 16), size * classes)
    linear, workspace = _prepared(x, weight, coefficients, spans.threads)
    losses = np.empty(spans.number)
    gradients = aligned((spans.number, *tiled(classes, size, x.itemsize)), float, 0)
    _loss(spans, linear, as_array(y), workspace, losses, gradients)
    return torch.from_numpy(np.array(losses.sum())), torch.from_numpy(gradients[:, :classes, :size].sum(0))


def log_loss_curvature(x: Tensor, weight: Tensor | None, coefficients: Tensor, pooled: bool) -> Tensor:
    classes, size = coefficients.shape
    shape = (1 if pooled else classes, *tiled(size, size, x.itemsize))
    spans = Spans(x.shape[0], math.prod(shape) + 32 * classes, 4 * math.prod(shape))
    linear, workspace = _prepared(x, weight, coefficients, spans.threads)
    bent = aligned((spans.threads, shape[1], BLOCK), linear.x.dtype, 0)
    lower = aligned((spans.number, *shape), float, 0)
    _curvature(spans, linear, workspace, bent, lower)
    return symmetric(lower.sum(0), size)


@inlined
def _score(x: ndarray, matrix: ndarray, workspace: _Workspace) -> None:
    turn(x, workspace.columns)
    for n in range(len(x)):
        row = x[n]
        copy = workspace.rows[n]
        for column in range(len(row)):
            copy[column] = row[column]
    for first in range(0, len(x), lanes(x)):
        for top in range(0, len(matrix), 4):
            for offset, part in enumerate(tile_product(matrix, top, workspace.columns, first, len(workspace.columns))):
                store(workspace.scores, (top + offset, first), part)


@inlined
def _posteriors(workspace: _Workspace, classes: int, count: int) -> None:
    """Turn the scores of so many rows into probabilities, and note each row's peak and total."""
    scores = workspace.scores[:classes]
    for first in range(0, count, lanes(scores)):
        peak, total = exponentiate(scores, first)
        store(workspace.figures, (_PEAK, first), peak)
        store(workspace.figures, (_TOTAL, first), total)
        share = splat(scores.dtype.type(1), lanes(scores)) / total
        for c in range(classes):
            store(scores, (c, first), load(scores, (c, first), lanes(scores)) * share)


@inlined
def _weigh(scores: ndarray, weights: ndarray) -> None:
    for c in range(len(scores)):
        for n in range(len(weights)):
            scores[c, n] *= weights[n]


@inlined
def _own(workspaces: _Workspace, thread: int) -> _Workspace:
    return _Workspace(
        workspaces.rows[thread], workspaces.columns[thread], workspaces.scores[thread], workspaces.figures[thread]
    )


@SharedLoop
def _loss(span: Span, linear: _Linear, y: ndarray, workspaces: _Workspace, losses: ndarray, gradients: ndarray) -> None:
    workspace = _own(workspaces, span.thread)
    loss = 0.0
    slopes = workspace.scores
    figures = workspace.figures
    for start in range(span.start, span.stop, BLOCK):
        count = min(BLOCK, span.stop - start)
        _score(linear.x[start : start + count], linear.matrix, workspace)
        for n in range(count):
            figures[_OWN, n] = workspace.scores[y[start + n], n]
        _posteriors(workspace, linear.classes, count)
        for n in range(count):
            shortfall = np.float64(figures[_PEAK, n]) - figures[_OWN, n]
            loss += weight_of(linear.weights, start + n) * (np.log(figures[_TOTAL, n]) + shortfall)
            slopes[y[start + n], n] -= 1
        _weigh(slopes, linear.weights[start : start + count])
        add_product(slopes, workspace.rows, count, gradients[span.number], False)
    losses[span.number] = loss


@SharedLoop
def _curvature(span: Span, linear: _Linear, workspaces: _Workspace, bents: ndarray, sums: ndarray) -> None:
    workspace = _own(workspaces, span.thread)
    bent = bents[span.thread]
    lower = sums[span.number]
    classes = linear.classes
    bends = workspace.scores
    size = len(workspace.columns)
    for start in range(span.start, span.stop, BLOCK):
        count = min(BLOCK, span.stop - start)
        _score(linear.x[start : start + count], linear.matrix, workspace)
        _posteriors(workspace, classes, count)
        for c in range(classes):
            for n in range(count):
                bends[c, n] *= 1 - bends[c, n]
        if len(lower) < classes:
            for n in range(count):
                bends[0, n] = bends[:classes, n].mean()
        _weigh(bends[: len(lower)], linear.weights[start : start + count])
        for c in range(len(lower)):
            for column in range(size):  # of [x, 1], where `columns` has [1, x]
                for first in range(0, count, lanes(bent)):
                    values = load(workspace.columns, ((column + 1) % size, first), lanes(bent))
                    store(bent, (column, first), values * load(bends, (c, first), lanes(bent)))
            add_product(bent, workspace.rows, count, lower[c], True)

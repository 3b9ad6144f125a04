"""The Numba form of `kernels/softmax.py`, which `dispatch.py` chooses for large jobs on a CPU.

It finishes each block of rows while the block is in the cache.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import aligned, as_array, as_weights, weight_of
from ptpattern.kernels.compiled.blocks import BLOCK, exponentiate, transpose
from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.products import add_product, symmetric, tile_product, tiled
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import lanes, load, splat, store


class _Linear(NamedTuple):
    x: ndarray
    weights: ndarray
    matrix: ndarray  # (C, 1 + D): the intercepts, then the coefficients. C is padded to whole tiles.
    n_classes: int


class _Workspace(NamedTuple):
    """Each thread's own memory."""

    rows: ndarray  # (BLOCK, D + 1): [x, 1], padded to whole tiles
    columns: ndarray  # (1 + D, BLOCK)
    scores: ndarray  # (C, BLOCK)
    row_values: ndarray  # (3, BLOCK): three numbers for each row of the block, as named below


_TRUE_CLASS_SCORE, _MAX_SCORE, _NORMALIZER = range(3)


def _prepared(x: Tensor, weight: Tensor | None, coefficients: Tensor, threads: int) -> tuple[_Linear, _Workspace]:
    values = as_array(x)
    given = coefficients.numpy(force=True)
    n_classes, size = coefficients.shape
    height, width = tiled(n_classes, size, values.itemsize)
    matrix = np.zeros((height, size), values.dtype)
    matrix[:n_classes, 0] = given[:, -1]
    matrix[:n_classes, 1:] = given[:, :-1]
    shapes = (BLOCK, width), (size, BLOCK), (height, BLOCK), (3, BLOCK)
    workspace = _Workspace(*(aligned((threads, *shape), values.dtype, fill=1) for shape in shapes))
    return _Linear(values, as_weights(weight), matrix, n_classes), workspace


def log_loss(x: Tensor, y: Tensor, weight: Tensor | None, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    n_classes, size = coefficients.shape
    spans = Spans(x.shape[0], (2 * size + 32) * (n_classes + 16), size * n_classes)
    linear, workspace = _prepared(x, weight, coefficients, spans.threads)
    losses = np.empty(spans.number)
    gradients = aligned((spans.number, *tiled(n_classes, size, x.itemsize)), float, fill=0)
    _loss(spans, linear, as_array(y), workspace, losses, gradients)
    return torch.from_numpy(np.array(losses.sum())), torch.from_numpy(gradients[:, :n_classes, :size].sum(0))


def log_loss_curvature(x: Tensor, weight: Tensor | None, coefficients: Tensor, pooled: bool) -> Tensor:
    n_classes, size = coefficients.shape
    shape = (1 if pooled else n_classes, *tiled(size, size, x.itemsize))
    spans = Spans(x.shape[0], math.prod(shape) + 32 * n_classes, 4 * math.prod(shape))
    linear, workspace = _prepared(x, weight, coefficients, spans.threads)
    weighted_columns = aligned((spans.threads, shape[1], BLOCK), linear.x.dtype, fill=0)
    lower = aligned((spans.number, *shape), float, fill=0)
    _hessian(spans, linear, workspace, weighted_columns, lower)
    return symmetric(lower.sum(0), size)


@inlined
def _score(x: ndarray, matrix: ndarray, workspace: _Workspace) -> None:
    """Copy a block of rows x into the workspace, both as it is and transposed, and compute its scores."""
    transpose(x, workspace.columns)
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
def _posteriors(workspace: _Workspace, n_classes: int, count: int) -> None:
    """Turn the scores of `count` rows into probabilities, and record each row's maximum and normaliser."""
    scores = workspace.scores[:n_classes]
    for first in range(0, count, lanes(scores)):
        max_score, normalizer = exponentiate(scores, first)
        store(workspace.row_values, (_MAX_SCORE, first), max_score)
        store(workspace.row_values, (_NORMALIZER, first), normalizer)
        reciprocal = splat(scores.dtype.type(1), lanes(scores)) / normalizer
        for c in range(n_classes):
            store(scores, (c, first), load(scores, (c, first), lanes(scores)) * reciprocal)


@inlined
def _apply_weights(scores: ndarray, weights: ndarray) -> None:
    for c in range(len(scores)):
        for n in range(len(weights)):
            scores[c, n] *= weights[n]


@inlined
def _workspace_of(workspaces: _Workspace, thread: int) -> _Workspace:
    return _Workspace(
        workspaces.rows[thread], workspaces.columns[thread], workspaces.scores[thread], workspaces.row_values[thread]
    )


@SharedLoop
def _loss(span: Span, linear: _Linear, y: ndarray, workspaces: _Workspace, losses: ndarray, gradients: ndarray) -> None:
    workspace = _workspace_of(workspaces, span.thread)
    loss = 0.0
    score_gradients = workspace.scores  # the scores become these in place
    row_values = workspace.row_values
    for start in range(span.start, span.stop, BLOCK):
        count = min(BLOCK, span.stop - start)
        _score(linear.x[start : start + count], linear.matrix, workspace)
        for n in range(count):
            row_values[_TRUE_CLASS_SCORE, n] = workspace.scores[y[start + n], n]
        _posteriors(workspace, linear.n_classes, count)
        for n in range(count):
            shortfall = np.float64(row_values[_MAX_SCORE, n]) - row_values[_TRUE_CLASS_SCORE, n]
            loss += weight_of(linear.weights, start + n) * (np.log(row_values[_NORMALIZER, n]) + shortfall)
            score_gradients[y[start + n], n] -= 1
        _apply_weights(score_gradients, linear.weights[start : start + count])
        add_product(score_gradients, workspace.rows, count, gradients[span.number], lower=False)
    losses[span.number] = loss


@SharedLoop
def _hessian(span: Span, linear: _Linear, workspaces: _Workspace, thread_columns: ndarray, sums: ndarray) -> None:
    workspace = _workspace_of(workspaces, span.thread)
    weighted_columns = thread_columns[span.thread]
    triangles = sums[span.number]
    n_classes = linear.n_classes
    second_derivatives = workspace.scores  # the scores become these in place
    size = len(workspace.columns)
    for start in range(span.start, span.stop, BLOCK):
        count = min(BLOCK, span.stop - start)
        _score(linear.x[start : start + count], linear.matrix, workspace)
        _posteriors(workspace, n_classes, count)
        for c in range(n_classes):
            for n in range(count):
                second_derivatives[c, n] *= 1 - second_derivatives[c, n]
        if len(triangles) < n_classes:  # the classes' blocks are pooled
            for n in range(count):
                second_derivatives[0, n] = second_derivatives[:n_classes, n].mean()
        _apply_weights(second_derivatives[: len(triangles)], linear.weights[start : start + count])
        for c in range(len(triangles)):
            for column in range(size):  # of [x, 1], where `columns` has [1, x]
                for first in range(0, count, lanes(weighted_columns)):
                    values = load(workspace.columns, ((column + 1) % size, first), lanes(weighted_columns))
                    store(
                        weighted_columns,
                        (column, first),
                        values * load(second_derivatives, (c, first), lanes(weighted_columns)),
                    )
            add_product(weighted_columns, workspace.rows, count, triangles[c], lower=True)

"""The Numba form of `kernels/gaussian.py`, which `dispatch.py` chooses for large jobs on a CPU.

The whitened rows never leave the registers, and the zeros of each triangular matrix cost nothing.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import aligned, as_array, as_weights, weight_of
from ptpattern.kernels.compiled.blocks import BLOCK, exponentiate, transpose
from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.products import add_product, symmetric, tile_product, tiled
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import broadcast, lane, lanes, load, multiply_add, splat, store
from ptpattern.kernels.gaussian import log_peaks


def _affine(whiten: Tensor, shift: Any, dtype: np.dtype) -> ndarray:
    """Return [shift, whiten], which multiplies [1, x], with its rows padded to whole tiles."""
    n_components, width = whiten.shape[:2]
    affine = aligned((n_components, tiled(width, 0, dtype.itemsize)[0], 1 + width), dtype, fill=0)
    affine[:, :width, 0] = shift
    affine[:, :width, 1:] = whiten.numpy(force=True)
    return affine


@inlined
def _log_density(affine: ndarray, constants: ndarray, k: int, columns: ndarray, first: int) -> Any:
    """Return component k's log-densities for one vector of rows of a transposed block, from `first` on."""
    square = splat(affine.dtype.type(0), lanes(affine))
    for row in range(0, affine.shape[1], 4):
        a, b, c, d = tile_product(affine[k], row, columns, first, min(row + 5, len(columns)))
        square += multiply_add(a, a, b * b) + multiply_add(c, c, d * d)
    return multiply_add(
        square, splat(affine.dtype.type(-0.5), lanes(affine)), broadcast(constants, (k,), lanes(affine))
    )


def quadratic_scores(x: Tensor, whiten: Tensor, shift: Tensor, constant: Tensor) -> Tensor:
    rows = as_array(x)
    n_rows, width = x.shape
    scores = x.new_empty(len(x), len(whiten))
    affine = _affine(whiten, as_array(shift), rows.dtype)
    spans = Spans(n_rows, affine.size + 64 * len(affine))
    columns = aligned((spans.threads, 1 + width, BLOCK), rows.dtype, fill=1)
    _score(spans, rows, affine, as_array(constant), columns, scores.numpy())
    return scores


@SharedLoop
def _score(span: Span, x: ndarray, affine: ndarray, constants: ndarray, thread_columns: ndarray, out: ndarray) -> None:
    columns = thread_columns[span.thread]
    for start in range(span.start, span.stop, lanes(x)):
        count = min(lanes(x), span.stop - start)
        transpose(x[start : start + count], columns)
        for k in range(len(affine)):
            scores = _log_density(affine, constants, k, columns, 0)
            for n in range(count):
                out[start + n, k] = lane(scores, n)


class _Mixtures(NamedTuple):
    means: ndarray  # (R K, D)
    affine: ndarray  # (R K, D, 1 + D), padded: whitens [1, x - mean]
    log_peaks: ndarray  # (R K,)
    components: int  # K


class _Workspace(NamedTuple):
    """Each thread's own memory."""

    columns: ndarray  # (1 + D, BLOCK)
    centred: ndarray  # the same, minus one component's mean
    responsibilities: ndarray  # (R K, BLOCK): first the log-densities, which become responsibilities in place
    residuals: ndarray  # (BLOCK, D): x - mean, for the rows that one component has any responsibility for
    weighted: ndarray  # (BLOCK, D + 1): [x - mean, 1] times those responsibilities


def expectation(
    x: Tensor, weight: Tensor | None, log_share: Tensor, mean: Tensor, whiten: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    rows = as_array(x)
    n_components, width = mean.shape
    means, log_peak = (as_array(part).astype(rows.dtype) for part in (mean, log_peaks(log_share, whiten)))
    mixtures = _Mixtures(means, _affine(whiten, shift=0, dtype=rows.dtype), log_peak, log_share.shape[1])
    height, padded = tiled(width + 1, width, rows.itemsize)
    spans = Spans(len(rows), 2 * n_components * height * padded, 2 * n_components * height * padded)
    shapes = (1 + width, BLOCK), (1 + width, BLOCK), (n_components, BLOCK), (BLOCK, padded), (BLOCK, height)
    workspace = _Workspace(*(aligned((spans.threads, *shape), rows.dtype, fill=0) for shape in shapes))
    likelihoods = np.zeros((spans.number, len(log_share)))
    weights = np.zeros((spans.number, n_components))
    sums = aligned((spans.number, n_components, height, padded), float, fill=0)
    _expect(spans, rows, as_weights(weight), mixtures, workspace, likelihoods, weights, sums)
    moments = sums.sum(0)
    first = torch.from_numpy(moments[:, width, :width])
    second = symmetric(moments, width)
    return torch.from_numpy(likelihoods.sum(0)), torch.from_numpy(weights.sum(0)), first, second


@inlined
def _log_joint(mixtures: _Mixtures, workspace: _Workspace, first: int) -> None:
    """Put the log-densities of a vector of rows in `responsibilities`."""
    columns = workspace.columns
    means = mixtures.means
    for k in range(len(means)):
        for column in range(means.shape[1]):
            residual = load(columns, (1 + column, first), lanes(means)) - broadcast(means, (k, column), lanes(means))
            store(workspace.centred, (1 + column, first), residual)
        store(
            workspace.responsibilities,
            (k, first),
            _log_density(mixtures.affine, mixtures.log_peaks, k, workspace.centred, first),
        )


@inlined
def _add_moments(x: ndarray, mean: ndarray, responsibilities: ndarray, workspace: _Workspace, sums: ndarray) -> float:
    """Add the rows' moments about a mean to its sums, and return their total responsibility."""
    count = 0
    total = 0.0
    for n in range(len(x)):
        responsibility = responsibilities[n]
        if responsibility != 0:
            row = x[n]
            residual = workspace.residuals[count]
            weighted = workspace.weighted[count]
            for column in range(0, len(row) - 3, 4):
                difference = load(row, (column,), 4) - load(mean, (column,), 4)
                store(residual, (column,), difference)
                store(weighted, (column,), difference * splat(responsibility, 4))
            for column in range(len(row) - len(row) % 4, len(row)):
                residual[column] = row[column] - mean[column]
                weighted[column] = residual[column] * responsibility
            weighted[len(row)] = responsibility
            total += responsibility
            count += 1
    if count:
        add_product(workspace.weighted.T, workspace.residuals, count, sums, lower=True)
    return total


@SharedLoop
def _expect(
    span: Span,
    x: ndarray,
    weights: ndarray,
    mixtures: _Mixtures,
    workspaces: _Workspace,
    likelihoods: ndarray,
    totals: ndarray,
    sums: ndarray,
) -> None:
    thread = span.thread
    components = mixtures.components
    workspace = _Workspace(
        workspaces.columns[thread],
        workspaces.centred[thread],
        workspaces.responsibilities[thread],
        workspaces.residuals[thread],
        workspaces.weighted[thread],
    )
    for start in range(span.start, span.stop, BLOCK):
        block = x[start : min(start + BLOCK, span.stop)]
        transpose(block, workspace.columns)
        for first in range(0, len(block), lanes(x)):
            _log_joint(mixtures, workspace, first)
            for mixture in range(likelihoods.shape[1]):
                responsibilities = workspace.responsibilities[mixture * components : (mixture + 1) * components]
                log_likelihood = 0.0
                max_joint, evidence = exponentiate(responsibilities, first)
                for n in range(min(lanes(x), len(block) - first)):
                    weight = weight_of(weights, start + first + n)
                    log_likelihood += weight * (np.float64(lane(max_joint, n)) + np.log(lane(evidence, n)))
                    share = weight / lane(evidence, n)
                    for k in range(components):
                        responsibilities[k, first + n] *= share
                likelihoods[span.number, mixture] += log_likelihood
        for k in range(len(mixtures.means)):
            mean = mixtures.means[k]
            of_component = workspace.responsibilities[k]
            totals[span.number, k] += _add_moments(block, mean, of_component, workspace, sums[span.number, k])

"""Greedy k-means++, with all the trials of a step measured in one pass over the rows."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import aligned, as_array, side_by_side
from ptpattern.kernels.compiled.jit import Loop
from ptpattern.kernels.compiled.products import tile_product
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import lane_count, load, maximum, minimum, multiply_add, splat, store, total

_LANES = lane_count(8)


def draw_seeds(x: Tensor, weight: Tensor, draws: Tensor) -> Tensor:
    count, width = x.shape
    k, trials = draws.shape
    padded = count + -count % _LANES
    # The product of [x, |x|^2, 1] and [-2z, 1, |z|^2] is the squared distance.
    rows = np.zeros((padded, width + 2))
    weights = np.zeros(padded)
    rows[:count, :width] = as_array(x.double() - x[:: max(1, count // 255)].median(0).values)
    rows[:, -2] = np.einsum("nd,nd->n", rows, rows)
    rows[:, -1] = 1
    weights[:count] = as_array(weight)
    blocks = side_by_side(rows, _LANES)
    probes = np.ones((trials + -trials % 4, width + 2))
    nearest = aligned((padded,), float, np.inf)
    tried = aligned((len(probes), padded), float)
    spans = Spans(len(blocks), 2 * probes.size * _LANES)
    distortions = np.empty((spans.number, len(probes)))
    chosen = np.empty(k, np.int64)
    picked = np.empty(trials, np.int64)
    for step, draw in enumerate(as_array(draws)):
        used = trials if step else 1
        _draw(weights[:count], nearest, step == 0, draw[:used], rows, tried[0], picked, probes)
        _try(spans, blocks, probes, weights, nearest, tried, distortions)
        best = distortions.sum(0)[:used].argmin()
        chosen[step] = picked[best]
        nearest[:] = tried[best]
    return torch.from_numpy(chosen)


@Loop
def _draw(
    weights: ndarray,
    nearest: ndarray,
    first: bool,
    draws: ndarray,
    rows: ndarray,
    cumulative: ndarray,
    picked: ndarray,
    probes: ndarray,
) -> None:
    """Pick a row for each draw, with a chance that grows with its squared distance, and make it a probe."""
    mass = 0.0
    for n in range(len(weights)):
        mass += weights[n] if first else weights[n] * nearest[n]
        cumulative[n] = mass
    for trial in range(len(draws)):
        low = 0
        high = len(weights) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if cumulative[middle] < draws[trial] * mass else (low, middle)
        picked[trial] = low
        probes[trial, -1] = rows[low, -2]
        for column in range(rows.shape[1] - 2):
            probes[trial, column] = -2 * rows[low, column]


@SharedLoop
def _try(
    span: Span, blocks: ndarray, probes: ndarray, weights: ndarray, nearest: ndarray, tried: ndarray, sums: ndarray
) -> None:
    """Give each row's distance to its nearest seed if a probe became one, and the weighted sum of those."""
    zero = splat(0.0, _LANES)
    for block in range(span.start, span.stop):
        first = block * _LANES
        for top in range(0, len(probes), 4):
            for offset, square in enumerate(tile_product(probes, top, blocks[block], 0, probes.shape[1])):
                store(tried, (top + offset, first), minimum(maximum(square, zero), load(nearest, (first,), _LANES)))
    for trial in range(len(probes)):
        distortion = zero
        for first in range(span.start * _LANES, span.stop * _LANES, _LANES):
            distortion = multiply_add(load(tried, (trial, first), _LANES), load(weights, (first,), _LANES), distortion)
        sums[span.number, trial] = total(distortion)

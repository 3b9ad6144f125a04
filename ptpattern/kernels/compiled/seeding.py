"""The Numba form of `kernels/seeding.py`, which `dispatch.py` chooses for large jobs on a CPU.

All candidates for the next seed are tried in one pass over the rows.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import aligned, as_array, side_by_side
from ptpattern.kernels.compiled.jit import Loop
from ptpattern.kernels.compiled.products import tile_product
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import lane_count, load, maximum, minimum, multiply_add, splat, store, total

_LANES = lane_count(itemsize=8)


def draw_seeds(x: Tensor, weight: Tensor, draws: Tensor) -> Tensor:
    n_rows, width = x.shape
    k, trials = draws.shape
    padded = n_rows + -n_rows % _LANES
    # The product of [x, |x|^2, 1] and [-2z, 1, |z|^2] is the squared distance of a row x from a candidate z.
    rows = np.zeros((padded, width + 2))
    weights = np.zeros(padded)
    rows[:n_rows, :width] = as_array(x.double() - x[:: max(1, n_rows // 255)].median(0).values)
    rows[:, -2] = np.einsum("nd,nd->n", rows, rows)
    rows[:, -1] = 1
    weights[:n_rows] = as_array(weight)
    blocks = side_by_side(rows, _LANES)
    candidates = np.ones((trials + -trials % 4, width + 2))
    nearest = aligned((padded,), float, np.inf)
    nearest_if_chosen = aligned((len(candidates), padded), float)
    spans = Spans(len(blocks), 2 * candidates.size * _LANES)
    distortions = np.empty((spans.number, len(candidates)))
    chosen = np.empty(k, np.int64)
    picked = np.empty(trials, np.int64)
    for step, draw in enumerate(as_array(draws)):
        used = trials if step else 1
        # The first row of `nearest_if_chosen` is free until the next call, and so holds the cumulative weights.
        _draw_candidates(
            weights[:n_rows], nearest, step == 0, draw[:used], rows, nearest_if_chosen[0], picked, candidates
        )
        _try_candidates(spans, blocks, candidates, weights, nearest, nearest_if_chosen, distortions)
        best = distortions.sum(0)[:used].argmin()
        chosen[step] = picked[best]
        nearest[:] = nearest_if_chosen[best]
    return torch.from_numpy(chosen)


@Loop
def _draw_candidates(
    weights: ndarray,
    nearest: ndarray,
    is_first_seed: bool,
    draws: ndarray,
    rows: ndarray,
    cumulative: ndarray,
    picked: ndarray,
    candidates: ndarray,
) -> None:
    """Pick a candidate row for each draw, with a probability in proportion to weight times squared distance."""
    mass = 0.0
    for n in range(len(weights)):
        mass += weights[n] if is_first_seed else weights[n] * nearest[n]
        cumulative[n] = mass
    for trial in range(len(draws)):
        low = 0
        high = len(weights) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if cumulative[middle] < draws[trial] * mass else (low, middle)
        picked[trial] = low
        candidates[trial, -1] = rows[low, -2]
        for column in range(rows.shape[1] - 2):
            candidates[trial, column] = -2 * rows[low, column]


@SharedLoop
def _try_candidates(
    span: Span,
    blocks: ndarray,
    candidates: ndarray,
    weights: ndarray,
    nearest: ndarray,
    nearest_if_chosen: ndarray,
    sums: ndarray,
) -> None:
    """For each candidate, find each row's squared distance to the nearest seed if it were added, and their sum."""
    zero = splat(0.0, _LANES)
    for block in range(span.start, span.stop):
        first = block * _LANES
        for top in range(0, len(candidates), 4):
            for offset, square in enumerate(tile_product(candidates, top, blocks[block], 0, candidates.shape[1])):
                store(
                    nearest_if_chosen,
                    (top + offset, first),
                    minimum(maximum(square, zero), load(nearest, (first,), _LANES)),
                )
    for trial in range(len(candidates)):
        distortion = zero
        for first in range(span.start * _LANES, span.stop * _LANES, _LANES):
            distortion = multiply_add(
                load(nearest_if_chosen, (trial, first), _LANES), load(weights, (first,), _LANES), distortion
            )
        sums[span.number, trial] = total(distortion)

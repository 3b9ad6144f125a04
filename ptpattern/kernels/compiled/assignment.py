"""The Numba form of `kernels/assignment.py`, which `dispatch.py` chooses for large jobs on a CPU.

It compares rows with centres on the lattice of `quantization.py`, and skips the rows whose centre cannot have changed.
A row's slack is a lower bound on how much nearer its own centre is than any other (Hamerly's bound). Each move of the
centres uses some slack up, and a row with none left is stale: it must be assigned again. The tally is updated only for
the rows that change their cluster.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.assignment import Assignment, Tally
from ptpattern.kernels.compiled import quantization
from ptpattern.kernels.compiled.arrays import aligned, as_array, as_weights, weight_of
from ptpattern.kernels.compiled.distances import exact_distance
from ptpattern.kernels.compiled.jit import Loop, inlined
from ptpattern.kernels.compiled.quantization import FARTHEST, LANES, Points, Quantizer, distances_of
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import load, maximum, minimum, splat, store, where

_CHUNK = 1024  # rows that are searched for stale ones at once
_LABEL, _HALF_SQUARE = range(2)  # the rows of `_Workspace.ranks`
_BEST, _SECOND = range(2)  # the rows of `_Workspace.bounds`


def start_assignment(x: Tensor, k: int, passes: int, may_cache: bool) -> Assignment:
    return _HamerlyAssignment(as_array(x), k, may_cache)


class _Rows(NamedTuple):
    values: ndarray
    points: Points
    weights: ndarray
    label: ndarray  # (N,)
    slack: ndarray  # (N,), in the lattice's units


class _Centers(NamedTuple):
    values: ndarray  # (K, D)
    points: Points
    slack_loss: ndarray  # (K,): the most slack that the last move can have cost each cluster's rows
    sums: ndarray  # (K, D + 2), as a `Tally`'s
    largest_sums: ndarray  # (K + 1,): each cluster's weight, then the distortion, at their highest since a recount


class _Workspace(NamedTuple):
    """Each thread's own memory."""

    stale: ndarray  # (_CHUNK,): the positions of stale rows
    block: ndarray  # (D / 2, LANES): the `Points.pairs` of up to LANES stale rows
    scores: ndarray  # (K, LANES)
    ranks: ndarray  # (2, LANES): the centre with the best score, and the row's `Points.half_square`
    bounds: ndarray  # (2, LANES): on the lattice, the distances to that centre and to the second best


class _HamerlyAssignment:
    """An `Assignment` that keeps each row's label and slack, and the clusters' sums, between calls."""

    def __init__(self, x: ndarray, k: int, may_cache: bool) -> None:
        n_rows, width = x.shape
        self.quantizer = Quantizer(x)
        # Most rows are skipped in most iterations, but each span's sums are always added.
        self.spans = Spans(n_rows, work=(k + 32) * (width + 16) // 2, result_size=4 * k * (width + 2))
        self.points = self.quantizer.points(x) if may_cache else None
        self.label = np.zeros(n_rows, np.uint32)
        self.slack = np.zeros(n_rows)
        points = quantization.empty_points(k, width)
        sums = np.zeros((k, width + 2))
        self.centers = _Centers(np.zeros((k, width)), points, np.zeros(k), sums, np.zeros(k + 1))
        # The spare row keeps the spans' sums on separate cache lines.
        self.changes = np.zeros((self.spans.number, k + 1, width + 2))
        self.sums_are_current = False  # whether `centers.sums` belong to the present labels
        threads = self.spans.threads
        height, pairs = points.pairs.shape
        block, scores, ranks = (aligned((threads, size, LANES), np.int32, 0) for size in (pairs, height, 2))
        stale = np.empty((threads, _CHUNK), np.uint64)
        bounds = aligned((threads, 2, LANES), float)
        self.workspace = _Workspace(stale, block, scores, ranks, bounds)

    def labels(self, x: Tensor, centers: Tensor) -> Tensor:
        self.sums_are_current = False
        self._assign(x, None, centers)
        return torch.from_numpy(self.label.astype(np.int64))

    def tally(self, x: Tensor, weight: Tensor | None, centers: Tensor) -> Tally:
        rows = self._assign(x, weight, centers)
        if not (self.sums_are_current and _add_changes(self.changes, self.centers)):
            self.centers.sums[:] = 0
            self.centers.largest_sums[:] = 0
            self.sums_are_current = True
            _sum_rows(self.spans, rows, self.centers.values, self.changes)
            _add_changes(self.changes, self.centers)
        return Tally(torch.from_numpy(self.centers.sums.copy()))

    def _assign(self, x: Tensor, weight: Tensor | None, centers: Tensor) -> _Rows:
        values = as_array(x)
        quantizer = self.quantizer
        rows = _Rows(values, self.points or quantizer.points(values), as_weights(weight), self.label, self.slack)
        rounding = _move_centers(as_array(centers), self.centers, quantizer.origin, quantizer.gain)
        _reassign(
            self.spans,
            rows,
            self.centers,
            rounding,
            quantizer.gain,
            self.workspace,
            self.sums_are_current,
            self.changes,
        )
        return rows


@Loop
def _move_centers(new: ndarray, centers: _Centers, origin: ndarray, gain: float) -> float:
    """Move the centres, and shift the sums to be about the new ones. Return the centres' largest rounding error."""
    sums = centers.sums
    longest_move = 0.0
    rounding = 0.0
    for k in range(len(new)):
        square = exact_distance(new, k, centers.values, k, manhattan=False)
        step_dot_residuals = 0.0
        cluster_sums = sums[k]
        old = centers.values[k]
        for column in range(len(old)):
            step = new[k, column] - old[column]
            step_dot_residuals += step * cluster_sums[column]
            cluster_sums[column] -= cluster_sums[-1] * step
            old[column] = new[k, column]
        sums[k, -2] += sums[k, -1] * square - 2 * step_dot_residuals
        quantization.round_row(new, k, origin, -gain, centers.points)
        centers.slack_loss[k] = np.sqrt(square) * gain * (1 + 1e-9)
        centers.largest_sums[-1] = max(centers.largest_sums[-1], sums[k, -2])
        longest_move = max(longest_move, centers.slack_loss[k])
        rounding = max(rounding, centers.points.rounding[k])
    for k in range(len(new)):
        centers.slack_loss[k] += longest_move
    return rounding


@Loop
def _add_changes(changes: ndarray, centers: _Centers) -> bool:
    """Add the spans' changes to the sums, and clear them. Return whether the sums are still accurate.

    A running sum keeps the rounding error of its largest value, so one that has shrunk a lot must be recounted.
    """
    sums = centers.sums
    largest_sums = centers.largest_sums
    distortion = 0.0
    is_accurate = True
    for k in range(len(sums)):
        total = sums[k]
        for span in range(len(changes)):
            change = changes[span, k]
            for column in range(len(total)):
                total[column] = total[column] + change[column]
                change[column] = 0
        largest_sums[k] = max(largest_sums[k], total[-1])
        distortion = distortion + total[-2]
        is_accurate &= largest_sums[k] <= 1e4 * total[-1]
    largest_sums[-1] = max(largest_sums[-1], distortion)
    return is_accurate and largest_sums[-1] <= 4 * distortion


@inlined
def _add_row(rows: _Rows, n: int, sign: float, centers: ndarray, sums: ndarray) -> None:
    """Add row n to the sums of its cluster, or with a sign of -1 take it out."""
    k = rows.label[n]
    weight = sign * weight_of(rows.weights, n)
    row = rows.values[n]
    center = centers[k]
    total = sums[k]
    for column in range(len(row)):
        total[column] += weight * (row[column] - center[column])
    total[-2] += weight * exact_distance(rows.values, n, centers, k, manhattan=False)
    total[-1] += weight


@SharedLoop
def _sum_rows(span: Span, rows: _Rows, centers: ndarray, sums: ndarray) -> None:
    for n in range(span.start, span.stop):
        _add_row(rows, n, 1.0, centers, sums[span.number])


@inlined
def _list_stale(rows: _Rows, start: int, stop: int, slack_loss: ndarray, stale: ndarray) -> np.int64:
    """Reduce the slack of some rows. List in `stale` those that have none left, and return their number."""
    label = rows.label[start:stop]
    slack = rows.slack[start:stop]
    count = np.uint64(0)
    for n in range(len(slack)):
        remaining = slack[n] - slack_loss[label[n]]
        slack[n] = remaining
        stale[count] = start + n  # is overwritten unless the row is stale, which avoids a branch
        count += np.uint64(not remaining > 0)
    return np.int64(count)


@inlined
def _score_centers(points: Points, stale: ndarray, centers: _Centers, workspace: _Workspace) -> None:
    """Fill a thread's workspace with the scores and the two best centres of up to LANES stale rows."""
    for lane in range(len(stale)):
        pairs = points.pairs[stale[lane]]
        workspace.ranks[_HALF_SQUARE, lane] = points.half_square[stale[lane]]
        for pair in range(len(pairs)):
            workspace.block[pair, lane] = pairs[pair]
    for k in range(0, len(centers.values), 4):
        a, b, c, d = quantization.tile_scores(workspace.block, centers.points, k)
        store(workspace.scores, (k, 0), a)
        store(workspace.scores, (k + 1, 0), b)
        store(workspace.scores, (k + 2, 0), c)
        store(workspace.scores, (k + 3, 0), d)
    best = second = splat(np.int32(FARTHEST), LANES)
    label = splat(np.int32(0), LANES)
    for k in range(len(centers.values)):
        score = load(workspace.scores, (k, 0), LANES)
        label = where(score < best, splat(np.int32(k), LANES), label)
        second = minimum(maximum(score, best), second)
        best = minimum(score, best)
    store(workspace.ranks, (_LABEL, 0), label)
    half_square = load(workspace.ranks, (_HALF_SQUARE, 0), LANES)
    store(workspace.bounds, (_BEST, 0), distances_of(best + splat(np.int32(1), LANES), half_square))
    store(workspace.bounds, (_SECOND, 0), distances_of(second, half_square))


@inlined
def _nearest_center(
    rows: _Rows, n: int, centers: _Centers, rounding: float, gain: float, workspace: _Workspace, lane: int
) -> Any:
    """Return the centre and the slack of a scored row. Where the lattice is too coarse, distances are exact."""
    label = np.uint32(workspace.ranks[_LABEL, lane])
    rounding = rounding + rows.points.rounding[n]
    own_distance = workspace.bounds[_BEST, lane] + rounding
    runner_up = workspace.bounds[_SECOND, lane] - rounding
    if (own_distance < runner_up) & ~(rows.points.clipped[n] | centers.points.clipped[label]):
        return label, runner_up - own_distance
    least = exact_distance(rows.values, n, centers.values, label, manhattan=False)
    own_distance = np.sqrt(least) * gain
    if own_distance < runner_up:
        return label, runner_up - own_distance
    limit = quantization.score_within(own_distance + rounding, rows.points.half_square[n])
    for k in range(len(centers.values)):
        if workspace.scores[k, lane] <= limit:
            distance = exact_distance(rows.values, n, centers.values, k, manhattan=False)
            if distance < least or (distance == least and k < label):
                least = distance
                label = np.uint32(k)
    return label, 0.0


@SharedLoop
def _reassign(
    span: Span,
    rows: _Rows,
    centers: _Centers,
    rounding: float,
    gain: float,
    workspaces: _Workspace,
    sums_are_current: bool,
    sums: ndarray,
) -> None:
    """Assign the stale rows again. If the sums are current, record each change of cluster in the span's `sums`."""
    thread = span.thread
    workspace = _Workspace(
        workspaces.stale[thread],
        workspaces.block[thread],
        workspaces.scores[thread],
        workspaces.ranks[thread],
        workspaces.bounds[thread],
    )
    for start in range(span.start, span.stop, _CHUNK):
        count = _list_stale(rows, start, min(start + _CHUNK, span.stop), centers.slack_loss, workspace.stale)
        for first in range(0, count, LANES):
            stale = workspace.stale[first : min(first + LANES, count)]
            _score_centers(rows.points, stale, centers, workspace)
            for lane in range(len(stale)):
                n = stale[lane]
                label, rows.slack[n] = _nearest_center(rows, n, centers, rounding, gain, workspace, lane)
                if sums_are_current and label != rows.label[n]:
                    _add_row(rows, n, -1.0, centers.values, sums[span.number])
                    rows.label[n] = label
                    _add_row(rows, n, 1.0, centers.values, sums[span.number])
                rows.label[n] = label

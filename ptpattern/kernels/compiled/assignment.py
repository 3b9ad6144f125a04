"""k-means' assignment on the lattice, passing over the rows that cannot have changed their centre.

A row's slack is how much nearer its own centre is than any other, at least. Until the centres have moved that far it
needs no look (Hamerly's bound). The tally is mended only for the rows that change their cluster.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.assignment import Assignment, Tally
from ptpattern.kernels.compiled import quantization
from ptpattern.kernels.compiled.arrays import aligned, as_array, as_weights, weight_of
from ptpattern.kernels.compiled.distances import measure
from ptpattern.kernels.compiled.jit import Loop, inlined
from ptpattern.kernels.compiled.quantization import FARTHEST, LANES, Points, Quantizer, distances_of
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import load, maximum, minimum, splat, store, where

_CHUNK = 1024  # rows among which those that are due are listed at once
_LABEL, _HALF_SQUARE = _BEST, _SECOND = range(2)


def start_assignment(x: Tensor, k: int, passes: int, keep: bool) -> Assignment:
    return _Bounded(as_array(x), k, keep)


class _Rows(NamedTuple):
    values: ndarray
    points: Points
    weights: ndarray
    label: ndarray  # (N,)
    slack: ndarray  # (N,), on the lattice


class _Centers(NamedTuple):
    values: ndarray  # (K, D)
    points: Points
    loss: ndarray  # (K,): how much slack the last move can have cost each cluster's rows
    sums: ndarray  # (K, D + 2), as a `Tally`'s
    peaks: ndarray  # (K + 1,): since the last count, of each cluster's weight and last of the whole distortion


class _Workspace(NamedTuple):
    """Each thread's own memory."""

    due: ndarray  # (_CHUNK,): the positions of rows that need a look
    block: ndarray  # (D / 2, LANES): the pairs of some of them
    scores: ndarray  # (K, LANES)
    ranks: ndarray  # (2, LANES): the centre with the best score, and the row's half square
    bounds: ndarray  # (2, LANES): on the lattice, the distances to that centre and to the second best


class _Bounded:
    def __init__(self, x: ndarray, k: int, keep: bool) -> None:
        count, width = x.shape
        # Most rows are passed over in most iterations, but each span's sums are always added.
        self.quantizer = Quantizer(x)
        self.spans = Spans(count, (k + 32) * (width + 16) // 2, 4 * k * (width + 2))
        self.points = self.quantizer.points(x) if keep else None
        self.label = np.zeros(count, np.uint32)
        self.slack = np.zeros(count)
        points = quantization.empty_points(k, width)
        sums = np.zeros((k, width + 2))
        self.centers = _Centers(np.zeros((k, width)), points, np.zeros(k), sums, np.zeros(k + 1))
        self.changes = np.zeros((self.spans.number, k + 1, width + 2))  # a spare row keeps the spans apart
        self.counted = False  # whether the sums follow the labels
        threads = self.spans.threads
        height, pairs = points.pairs.shape
        block, scores, ranks = (aligned((threads, size, LANES), np.int32, 0) for size in (pairs, height, 2))
        due = np.empty((threads, _CHUNK), np.uint64)
        bounds = aligned((threads, 2, LANES), float)
        self.workspace = _Workspace(due, block, scores, ranks, bounds)

    def labels(self, x: Tensor, centers: Tensor) -> Tensor:
        self.counted = False
        self._assign(x, None, centers)
        return torch.from_numpy(self.label.astype(np.int64))

    def tally(self, x: Tensor, weight: Tensor | None, centers: Tensor) -> Tally:
        rows = self._assign(x, weight, centers)
        if not (self.counted and _add_changes(self.changes, self.centers)):
            self.centers.sums[:] = 0
            self.centers.peaks[:] = 0
            self.counted = True
            _count(self.spans, rows, self.centers.values, self.changes)
            _add_changes(self.changes, self.centers)
        return Tally(torch.from_numpy(self.centers.sums.copy()))

    def _assign(self, x: Tensor, weight: Tensor | None, centers: Tensor) -> _Rows:
        values = as_array(x)
        quantizer = self.quantizer
        rows = _Rows(values, self.points or quantizer.points(values), as_weights(weight), self.label, self.slack)
        rounding = _move(as_array(centers), self.centers, quantizer.origin, quantizer.gain)
        _look(self.spans, rows, self.centers, rounding, quantizer.gain, self.workspace, self.counted, self.changes)
        return rows


@Loop
def _move(new: ndarray, centers: _Centers, origin: ndarray, gain: float) -> float:
    """Move the centres, and take the sums about them. Return the most that rounding moves one."""
    sums = centers.sums
    longest = 0.0
    rounding = 0.0
    for k in range(len(new)):
        square = measure(new, k, centers.values, k, False)
        along = 0.0
        pull = sums[k]
        old = centers.values[k]
        for column in range(len(old)):
            step = new[k, column] - old[column]
            along += step * pull[column]
            pull[column] -= pull[-1] * step
            old[column] = new[k, column]
        sums[k, -2] += sums[k, -1] * square - 2 * along
        quantization.round_row(new, k, origin, -gain, centers.points)
        centers.loss[k] = np.sqrt(square) * gain * (1 + 1e-9)
        centers.peaks[-1] = max(centers.peaks[-1], sums[k, -2])
        longest = max(longest, centers.loss[k])
        rounding = max(rounding, centers.points.rounding[k])
    for k in range(len(new)):
        centers.loss[k] += longest
    return rounding


@Loop
def _add_changes(changes: ndarray, centers: _Centers) -> bool:
    """Move the changes into the sums. Say if those are sound: they carry the rounding of their largest values."""
    sums = centers.sums
    peaks = centers.peaks
    distortion = 0.0
    sound = True
    for k in range(len(sums)):
        total = sums[k]
        for span in range(len(changes)):
            change = changes[span, k]
            for column in range(len(total)):
                total[column] = total[column] + change[column]
                change[column] = 0
        peaks[k] = max(peaks[k], total[-1])
        distortion = distortion + total[-2]
        sound &= peaks[k] <= 1e4 * total[-1]
    peaks[-1] = max(peaks[-1], distortion)
    return sound and peaks[-1] <= 4 * distortion


@inlined
def _add_row(rows: _Rows, n: int, sign: float, centers: ndarray, sums: ndarray) -> None:
    k = rows.label[n]
    weight = sign * weight_of(rows.weights, n)
    row = rows.values[n]
    center = centers[k]
    total = sums[k]
    for column in range(len(row)):
        total[column] += weight * (row[column] - center[column])
    total[-2] += weight * measure(rows.values, n, centers, k, False)
    total[-1] += weight


@SharedLoop
def _count(span: Span, rows: _Rows, centers: ndarray, sums: ndarray) -> None:
    for n in range(span.start, span.stop):
        _add_row(rows, n, 1.0, centers, sums[span.number])


@inlined
def _list_due(rows: _Rows, start: int, stop: int, loss: ndarray, due: ndarray) -> np.int64:
    """Take the loss from the slack of some rows. List those that have none left, and return how many they are."""
    label = rows.label[start:stop]
    slack = rows.slack[start:stop]
    count = np.uint64(0)
    for n in range(len(slack)):
        left = slack[n] - loss[label[n]]
        slack[n] = left
        due[count] = start + n
        count += np.uint64(not left > 0)
    return np.int64(count)


@inlined
def _rank(points: Points, due: ndarray, centers: _Centers, workspace: _Workspace) -> None:
    """Fill a thread's workspace for up to LANES rows."""
    for lane in range(len(due)):
        pairs = points.pairs[due[lane]]
        workspace.ranks[_HALF_SQUARE, lane] = points.half_square[due[lane]]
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
def _settle(
    rows: _Rows, n: int, centers: _Centers, rounding: float, gain: float, workspace: _Workspace, lane: int
) -> Any:
    """Return the centre and the slack of a ranked row, measuring the centres that the lattice cannot tell apart."""
    label = np.uint32(workspace.ranks[_LABEL, lane])
    rounding = rounding + rows.points.rounding[n]
    own = workspace.bounds[_BEST, lane] + rounding
    rival = workspace.bounds[_SECOND, lane] - rounding
    if (own < rival) & ~(rows.points.pulled[n] | centers.points.pulled[label]):
        return label, rival - own
    least = measure(rows.values, n, centers.values, label, False)
    own = np.sqrt(least) * gain
    if own < rival:
        return label, rival - own
    limit = quantization.score_within(own + rounding, rows.points.half_square[n])
    for k in range(len(centers.values)):
        if workspace.scores[k, lane] <= limit:
            distance = measure(rows.values, n, centers.values, k, False)
            if distance < least or (distance == least and k < label):
                least = distance
                label = np.uint32(k)
    return label, 0.0


@SharedLoop
def _look(
    span: Span,
    rows: _Rows,
    centers: _Centers,
    rounding: float,
    gain: float,
    workspaces: _Workspace,
    counted: bool,
    sums: ndarray,
) -> None:
    """Assign the rows anew. If they have been counted, add what that changes to the span's sums."""
    own = span.thread
    workspace = _Workspace(
        workspaces.due[own],
        workspaces.block[own],
        workspaces.scores[own],
        workspaces.ranks[own],
        workspaces.bounds[own],
    )
    for start in range(span.start, span.stop, _CHUNK):
        count = _list_due(rows, start, min(start + _CHUNK, span.stop), centers.loss, workspace.due)
        for first in range(0, count, LANES):
            due = workspace.due[first : min(first + LANES, count)]
            _rank(rows.points, due, centers, workspace)
            for lane in range(len(due)):
                n = due[lane]
                label, rows.slack[n] = _settle(rows, n, centers, rounding, gain, workspace, lane)
                if counted and label != rows.label[n]:
                    _add_row(rows, n, -1.0, centers.values, sums[span.number])
                    rows.label[n] = label
                    _add_row(rows, n, 1.0, centers.values, sums[span.number])
                rows.label[n] = label

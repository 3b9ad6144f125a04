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
from ptpattern.kernels.compiled.arrays import aligned, as_array, as_weights, weight_of
from ptpattern.kernels.compiled.distances import measure
from ptpattern.kernels.compiled.jit import Loop, inlined
from ptpattern.kernels.compiled.lattice import FARTHEST, LANES, Lattice, Points, distance_of, score_within, tile_scores
from ptpattern.kernels.compiled.threads import in_threads, span_for
from ptpattern.kernels.compiled.vectors import load, maximum, minimum, splat, store, where

_BEST, _SECOND, _LABEL = range(3)


def start_assignment(x: Tensor, k: int, passes: int, keep: bool) -> Assignment:
    return _Bounded(as_array(x), k, keep)


class _Rows(NamedTuple):
    points: Points
    weight: ndarray  # (N,), or empty
    label: ndarray  # (N,), at first -1
    slack: ndarray  # (N,), on the lattice


class _Centers(NamedTuple):
    values: ndarray  # (K, D)
    points: Points
    rounding: float  # the most of any
    loss: ndarray  # (K,): how much slack the last move can have cost each cluster's rows


class _Room(NamedTuple):
    """A thread's own memory, for a tile's width of rows."""

    due: ndarray  # (LANES,), their positions
    block: ndarray  # (D / 2, LANES), their pairs
    scores: ndarray  # (K, LANES)
    ranks: ndarray  # (3, LANES): the best score, the second, and the best's centre


class _Bounded:
    def __init__(self, x: ndarray, k: int, keep: bool) -> None:
        self.lattice = Lattice(x)
        self.points = self.lattice.points(x) if keep else None
        self.label, self.slack = np.full(len(x), -1), np.zeros(len(x))
        self.centers: ndarray | None = None
        self.sums = np.zeros((k, x.shape[1] + 2))  # as a `Tally`'s
        self.peaks = np.zeros(k + 1)  # since the last count: of each cluster's weight, and of the whole distortion
        self.span = span_for(len(x), (k + 32) * (x.shape[1] + 16) // 4, self.sums.size)

    def labels(self, x: Tensor, centers: Tensor) -> Tensor:
        self.tally(x, None, centers)
        return torch.from_numpy(self.label.copy())

    def tally(self, x: Tensor, weight: Tensor | None, centers: Tensor) -> Tally:
        values, weights = as_array(x), as_weights(weight)
        rows = _Rows(self.points or self.lattice.points(values), weights, self.label, self.slack)
        moved = self._move_to(as_array(centers).copy())

        def look(start: int, stop: int) -> ndarray:
            change = np.zeros_like(self.sums)
            _look(values, rows, moved, start, stop, self.lattice.gain, _room(moved.points), change)
            return change

        def count(start: int, stop: int) -> ndarray:
            sums = np.zeros_like(self.sums)
            _count(values, rows, moved.values, start, stop, sums)
            return sums

        self.sums = sum(in_threads(look, len(values), self.span), self.sums)
        if _has_cancelled(self.sums, self.peaks):
            self.sums, self.peaks[:] = sum(in_threads(count, len(values), self.span), np.zeros_like(self.sums)), 0
            _has_cancelled(self.sums, self.peaks)
        return Tally(torch.from_numpy(self.sums.copy()))

    def _move_to(self, centers: ndarray) -> _Centers:
        drift = np.zeros(len(centers))
        if self.centers is not None:
            _recenter(self.centers, centers, self.sums, self.peaks, drift)
        self.centers, points = centers, self.lattice.points(centers, negated=True)
        return _Centers(centers, points, points.rounding.max(), (drift + drift.max()) * (self.lattice.gain * 1.000001))


def _room(centers: Points) -> _Room:
    count, pairs = centers.pairs.shape
    return _Room(np.empty(LANES, np.int64), *(aligned((size, LANES), np.int32, 0) for size in (pairs, count, 3)))


@Loop
def _recenter(old: ndarray, new: ndarray, sums: ndarray, peaks: ndarray, drift: ndarray) -> None:
    """Take the sums about the new centres, and give how far each has moved."""
    for k in range(len(new)):
        square = along = 0.0
        for column in range(new.shape[1]):
            step = new[k, column] - old[k, column]
            square, along = square + step * step, along + step * sums[k, column]
            sums[k, column] -= sums[k, -1] * step
        sums[k, -2] += sums[k, -1] * square - 2 * along
        drift[k] = np.sqrt(square)
        peaks[-1] = max(peaks[-1], sums[k, -2])


@Loop
def _has_cancelled(sums: ndarray, peaks: ndarray) -> bool:
    """A running sum carries the rounding of its largest value. Raise the peaks, and say if one is now far above."""
    distortion, cancelled = 0.0, False
    for k in range(len(sums)):
        peaks[k] = max(peaks[k], sums[k, -1])
        distortion += sums[k, -2]
        cancelled |= peaks[k] > 1e4 * sums[k, -1] or sums[k, -1] < 0
    peaks[-1] = max(peaks[-1], distortion)
    return cancelled or not peaks[-1] <= 4 * distortion


@inlined
def _add_row(x: ndarray, n: int, weight: float, centers: ndarray, k: int, sums: ndarray) -> None:
    row, center, total = x[n], centers[k], sums[k]
    for column in range(len(row)):
        total[column] += weight * (row[column] - center[column])
    total[-2] += weight * measure(x, n, centers, k, False)
    total[-1] += weight


@Loop
def _count(x: ndarray, rows: _Rows, centers: ndarray, start: int, stop: int, sums: ndarray) -> None:
    for n in range(start, stop):
        _add_row(x, n, weight_of(rows.weight, n), centers, rows.label[n], sums)


@inlined
def _ranked(score: Any, k: int, best: Any, second: Any, label: Any) -> tuple[Any, Any, Any]:
    label = where(score < best, splat(np.int32(k), LANES), label)
    return minimum(score, best), minimum(maximum(score, best), second), label


@inlined
def _rank(centers: _Centers, room: _Room) -> None:
    best = second = splat(np.int32(FARTHEST), LANES)
    label = splat(np.int32(0), LANES)
    for k in range(0, len(centers.values), 4):
        a, b, c, d = tile_scores(room.block, centers.points, k)
        store(room.scores, (k, 0), a)
        store(room.scores, (k + 1, 0), b)
        store(room.scores, (k + 2, 0), c)
        store(room.scores, (k + 3, 0), d)
    for k in range(len(centers.values)):
        best, second, label = _ranked(load(room.scores, (k, 0), LANES), k, best, second, label)
    store(room.ranks, (_BEST, 0), best)
    store(room.ranks, (_SECOND, 0), second)
    store(room.ranks, (_LABEL, 0), label)


@inlined
def _settle(x: ndarray, rows: _Rows, centers: _Centers, gain: float, room: _Room, lane: int) -> tuple[int, float]:
    """Return the centre and the slack of a lane's row, measuring the centres that the lattice cannot tell apart."""
    n, label = room.due[lane], np.int64(room.ranks[_LABEL, lane])
    half_square, rounding = rows.points.half_square[n], rows.points.rounding[n] + centers.rounding
    rival = distance_of(room.ranks[_SECOND, lane], half_square) - rounding
    own = distance_of(room.ranks[_BEST, lane] + 1, half_square) + rounding
    if own < rival and not (rows.points.pulled[n] or centers.points.pulled[label]):
        return label, rival - own
    least = measure(x, n, centers.values, label, False)
    own = np.sqrt(least) * gain
    if own < rival:
        return label, rival - own
    limit = score_within(own + rounding, half_square)
    for k in range(len(centers.values)):
        if room.scores[k, lane] <= limit:
            distance = measure(x, n, centers.values, k, False)
            if distance < least or (distance == least and k < label):
                least, label = distance, k
    return label, 0.0


@Loop
def _look(
    x: ndarray, rows: _Rows, centers: _Centers, start: int, stop: int, gain: float, room: _Room, change: ndarray
) -> None:
    """Assign the rows of a span anew, and add to `change` what that does to the sums."""
    while start < stop:
        count = 0
        while count < LANES and start < stop:
            rows.slack[start] -= centers.loss[rows.label[start]]
            room.due[count] = start
            count, start = count + (not rows.slack[start] > 0), start + 1
        for lane in range(count):
            pairs = rows.points.pairs[room.due[lane]]
            for pair in range(len(pairs)):
                room.block[pair, lane] = pairs[pair]
        _rank(centers, room)
        for lane in range(count):
            n = room.due[lane]
            before = rows.label[n]
            rows.label[n], rows.slack[n] = _settle(x, rows, centers, gain, room, lane)
            if rows.label[n] != before:
                weight = weight_of(rows.weight, n)
                _add_row(x, n, weight, centers.values, rows.label[n], change)
                if before >= 0:
                    _add_row(x, n, -weight, centers.values, before, change)

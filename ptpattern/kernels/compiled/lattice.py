"""Rows rounded to 16-bit integers, whose products are exact and, on x86, twice as fast as float32's.

Rounding moves a row by a known length, so the triangle inequality turns a distance on the lattice into bounds on the
true one. A row beyond the lattice's radius is first pulled back to it. That brings no two rows further apart, so the
lower bound still holds.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ptpattern.kernels.compiled.distances import measure
from ptpattern.kernels.compiled.jit import Loop, inlined
from ptpattern.kernels.compiled.threads import in_threads
from ptpattern.kernels.compiled.vectors import broadcast, lane_count, load, pair_products, pair_sums, start_pair_sums

LANES = lane_count(4)  # points that a tile holds side by side
FARTHEST = 2**31 - 1  # a score that no point has
_RADIUS = 32_000  # with this, no coordinate overflows 16 bits and no score 32
_OUTLYING = 32  # times as far out as nine tenths of the rows
_SPAN = 2**18  # numbers that a thread takes at once


class Points(NamedTuple):
    """Rows on a lattice. They are padded to whole tiles with points whose score is `FARTHEST`."""

    pairs: ndarray  # (N, D / 2) int32, each of which holds two coordinates
    half_square: ndarray  # (N,) int32: |point|^2 / 2, rounded down
    rounding: ndarray  # (N,): how far rounding moved each point, at most
    pulled: ndarray  # (N,): whether it was beyond the radius, and so has no upper bounds


class Lattice:
    """x is at the point nearest to (x - origin) * gain. The radius takes in the given rows, but for outliers."""

    def __init__(self, x: ndarray, headroom: float = 1) -> None:
        sample = x[:: 1 + len(x) // 64]
        self.origin = np.sort(sample, 0)[None, len(sample) // 2].astype(np.float64)
        farthest = max(in_threads(lambda start, stop: _farthest(x[start:stop], self.origin), len(x), _span(x)))
        usual = np.sort(np.hypot.reduce(sample - self.origin, 1, initial=0))[len(sample) * 9 // 10]
        radius = headroom * min(farthest, _OUTLYING * float(usual) or farthest)
        self.gain = _RADIUS / radius if 1e-100 < radius < 1e100 else 1.0

    def points(self, x: ndarray, negated: bool = False) -> Points:
        count, sign = len(x) + -len(x) % LANES, -1.0 if negated else 1.0
        coordinates = np.zeros((count, x.shape[1] + x.shape[1] % 2), np.int16)
        points = Points(coordinates.view(np.int32), np.empty(count, np.int32), np.zeros(count), np.zeros(count, bool))
        points.half_square[len(x) :] = FARTHEST
        in_threads(lambda *span: _round(x, *span, self.origin, sign * self.gain, coordinates, points), len(x), _span(x))
        return points


def _span(x: ndarray) -> int:
    return 1 + _SPAN // x.shape[1]


@Loop
def _farthest(x: ndarray, origin: ndarray) -> float:
    farthest = 0.0
    for n in range(len(x)):
        farthest = max(farthest, measure(x, n, origin, 0, False))
    return np.sqrt(farthest)


@Loop.reordering
def _round(x: ndarray, start: int, stop: int, origin: ndarray, gain: float, out: ndarray, points: Points) -> None:
    for n in range(start, stop):
        length = np.sqrt(measure(x, n, origin, 0, False))
        points.pulled[n] = not length * abs(gain) <= _RADIUS
        if not length < np.inf:
            points.half_square[n] = 0
            continue
        scale = np.copysign(_RADIUS / length, gain) if points.pulled[n] else gain
        row, point, square, moved = x[n], out[n], 0.0, 0.0
        for column in range(len(row)):
            exact = (row[column] - origin[0, column]) * scale
            rounded = np.rint(exact)
            point[column] = np.int32(rounded)
            square += rounded * rounded
            moved += (rounded - exact) * (rounded - exact)
        points.half_square[n], points.rounding[n] = square / 2, np.sqrt(moved) + 1e-6


@inlined
def tile_scores(block: ndarray, points: Points, first: int) -> tuple[Any, Any, Any, Any]:
    """Return |p|^2 / 2 - p.q for four `negated` points p from `first` on, and each q of a (D / 2, LANES) block."""
    a = start_pair_sums(broadcast(points.half_square, (first,), LANES))
    b = start_pair_sums(broadcast(points.half_square, (first + 1,), LANES))
    c = start_pair_sums(broadcast(points.half_square, (first + 2,), LANES))
    d = start_pair_sums(broadcast(points.half_square, (first + 3,), LANES))
    for pair in range(len(block)):
        q = load(block, (pair, 0), LANES)
        a += pair_products(q, broadcast(points.pairs, (first, pair), LANES))
        b += pair_products(q, broadcast(points.pairs, (first + 1, pair), LANES))
        c += pair_products(q, broadcast(points.pairs, (first + 2, pair), LANES))
        d += pair_products(q, broadcast(points.pairs, (first + 3, pair), LANES))
    return pair_sums(a), pair_sums(b), pair_sums(c), pair_sums(d)


@inlined
def distance_of(score: int, half_square: int) -> float:
    """Return the least distance on the lattice that a score allows, from a q of this `half_square`."""
    return np.sqrt(2.0 * max(0, np.int64(score) + half_square))


@inlined
def score_within(distance: float, half_square: int) -> int:
    """Return the greatest score of a point that is no further than `distance` from such a q."""
    return np.int32(min(distance * distance / 2 - half_square + 1, FARTHEST - 1.0))

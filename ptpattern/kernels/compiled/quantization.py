"""Rows rounded to 16-bit integers, whose products are exact and, on x86, twice as fast as float32's.

Rounding moves a row by a known length, so the triangle inequality turns a distance on the lattice into bounds on the
true one. A row beyond the lattice's radius is first pulled back to it. That brings no two rows further apart, so the
lower bound still holds.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ptpattern.kernels.compiled import vectors
from ptpattern.kernels.compiled.distances import measure
from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import add_pair_products, broadcast, load, pair_sums, splat, start_pair_sums

LANES = vectors.lane_count(4)  # points that a tile holds side by side
FARTHEST = 2**31 - 1  # a score that no point has
_RADIUS = 32_000  # with this, no coordinate overflows 16 bits and no score 32
_OUTLYING = 32  # times as far out as nine tenths of the rows


class Points(NamedTuple):
    """Rows on a lattice. They are padded to whole tiles with points whose score is `FARTHEST`."""

    coordinates: ndarray  # (N, D) int16
    pairs: ndarray  # (N, D / 2): the same memory as int32
    half_square: ndarray  # (N,) int32: |point|^2 / 2, rounded down
    rounding: ndarray  # (N,): how far rounding moved each point, at most
    pulled: ndarray  # (N,): whether it was beyond the radius, and so has no upper bounds


class Quantizer:
    """x is at the point nearest to (x - origin) * gain. The radius takes in the given rows, but for outliers."""

    def __init__(self, x: ndarray, headroom: float = 1) -> None:
        sample = x[:: 1 + len(x) // 64]
        self.origin = np.sort(sample, 0)[None, len(sample) // 2].astype(np.float64)
        spans = Spans(len(x), 16 * x.shape[1])
        squares = np.zeros(spans.number)
        _farthest(spans, x, self.origin, squares)
        farthest = math.sqrt(squares.max())
        usual = np.sort(np.hypot.reduce(sample - self.origin, 1, initial=0))[len(sample) * 9 // 10]
        radius = headroom * min(farthest, _OUTLYING * float(usual) or farthest)
        self.gain = _RADIUS / radius if 1e-100 < radius < 1e100 else 1.0

    def points(self, x: ndarray, negated: bool = False) -> Points:
        points = empty_points(*x.shape)
        _round(Spans(len(x), 32 * x.shape[1]), x, self.origin, -self.gain if negated else self.gain, points)
        return points


def empty_points(count: int, width: int) -> Points:
    count += -count % LANES
    coordinates = np.zeros((count, width + width % 2), np.int16)
    half_square = np.full(count, FARTHEST, np.int32)
    return Points(coordinates, coordinates.view(np.int32), half_square, np.zeros(count), np.zeros(count, bool))


@SharedLoop
def _farthest(span: Span, x: ndarray, origin: ndarray, squares: ndarray) -> None:
    farthest = 0.0
    for n in range(span.start, span.stop):
        farthest = max(farthest, measure(x, n, origin, 0, False))
    squares[span.number] = farthest


@SharedLoop
def _round(span: Span, x: ndarray, origin: ndarray, gain: float, points: Points) -> None:
    for n in range(span.start, span.stop):
        round_row(x, n, origin, gain, points)


@partial(inlined, fastmath={"reassoc", "contract"})  # so that LLVM may vectorise the sums
def round_row(x: ndarray, n: int, origin: ndarray, gain: float, points: Points) -> None:
    """Make x[n] the n-th of the points. A negative gain negates it."""
    length = np.sqrt(measure(x, n, origin, 0, False))
    points.pulled[n] = not length * abs(gain) <= _RADIUS
    scale = np.copysign(_RADIUS / length, gain) if points.pulled[n] else gain
    row = x[n]
    point = points.coordinates[n]
    square = 0.0
    moved = 0.0
    for column in range(len(row)):
        exact = (row[column] - origin[0, column]) * scale if scale else 0.0  # a row at no finite distance has none
        rounded = np.rint(exact)
        point[column] = np.int32(rounded)
        square += rounded * rounded
        moved += (rounded - exact) * (rounded - exact)
    points.half_square[n] = square / 2
    points.rounding[n] = np.sqrt(moved) + 1e-6


@inlined
def tile_scores(block: ndarray, points: Points, first: int) -> tuple[Any, Any, Any, Any]:
    """Return |p|^2 / 2 - p.q for four `negated` points p from `first` on, and each q of a (D / 2, LANES) block."""
    a = start_pair_sums(broadcast(points.half_square, (first,), LANES))
    b = start_pair_sums(broadcast(points.half_square, (first + 1,), LANES))
    c = start_pair_sums(broadcast(points.half_square, (first + 2,), LANES))
    d = start_pair_sums(broadcast(points.half_square, (first + 3,), LANES))
    for pair in range(len(block)):
        q = load(block, (pair, 0), LANES)
        a = add_pair_products(a, q, broadcast(points.pairs, (first, pair), LANES))
        b = add_pair_products(b, q, broadcast(points.pairs, (first + 1, pair), LANES))
        c = add_pair_products(c, q, broadcast(points.pairs, (first + 2, pair), LANES))
        d = add_pair_products(d, q, broadcast(points.pairs, (first + 3, pair), LANES))
    return pair_sums(a), pair_sums(b), pair_sums(c), pair_sums(d)


@inlined
def distances_of(scores: Any, half_squares: Any) -> Any:
    """Return the least distances on the lattice that a vector of scores allows. With scores + 1, they are the most."""
    half = vectors.as_float64(scores) + vectors.as_float64(half_squares)
    return vectors.square_root(vectors.maximum(half + half, splat(0.0, LANES)))


@inlined
def scores_within(distances: Any, half_squares: Any) -> Any:
    """As `score_within`, for vectors."""
    scores = distances * distances * splat(0.5, LANES) - vectors.as_float64(half_squares) + splat(1.0, LANES)
    return vectors.as_int32(vectors.minimum(scores, splat(FARTHEST - 1.0, LANES)))


@inlined
def score_within(distance: float, half_square: int) -> np.int32:
    """Return the greatest score of a point that is no further than `distance` from such a q."""
    score = distance * distance / 2 - half_square + 1
    return np.int32(score if score < FARTHEST - 1 else FARTHEST - 1)

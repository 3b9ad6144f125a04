"""Rows rounded to 16-bit integers, whose products are exact and, on x86, twice as fast as float32's.

The grid of those integers is the lattice, and a rounded row is a point. Rounding moves a row by a known length, so the
triangle inequality turns a distance on the lattice into bounds on the true one. A row beyond the lattice's radius is
first clipped to it. That moves no two rows further apart, so the lower bound still holds.

The score of a point p for a query q is |p|^2 / 2 - p.q. It ranks points as their distances from q do.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ptpattern.kernels.compiled import vectors
from ptpattern.kernels.compiled.distances import exact_distance
from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import add_pair_products, broadcast, load, pair_sums, splat, start_pair_sums

LANES = vectors.lane_count(4)  # points that a tile holds side by side
FARTHEST = 2**31 - 1  # a score that no point has
_RADIUS = 32_000  # with this, no coordinate overflows 16 bits, and no score overflows 32 bits
_OUTLYING = 32  # a row is an outlier at this many times the distance within which nine tenths of the rows lie


class Points(NamedTuple):
    """Rows on a lattice. They are padded to whole tiles with points whose score is `FARTHEST`."""

    coordinates: ndarray  # (N, D) int16
    pairs: ndarray  # (N, D / 2): the same memory as int32, two coordinates in each
    half_square: ndarray  # (N,) int32: |point|^2 / 2, rounded down
    rounding: ndarray  # (N,): how far rounding moved each point, at most
    clipped: ndarray  # (N,): whether the row was beyond the radius, so that its distances have no upper bounds


class Quantizer:
    """Rounds a row x to the point nearest to (x - origin) * gain.

    The lattice's radius covers the given rows, except for outliers, times `headroom`.
    """

    def __init__(self, x: ndarray, headroom: float = 1) -> None:
        sample = x[:: 1 + len(x) // 64]
        self.origin = np.sort(sample, 0)[None, len(sample) // 2].astype(np.float64)
        spans = Spans(len(x), 16 * x.shape[1])
        squares = np.zeros(spans.number)
        _farthest(spans, x, self.origin, squares)
        farthest = math.sqrt(squares.max())
        ninth_decile = np.sort(np.hypot.reduce(sample - self.origin, 1, initial=0))[len(sample) * 9 // 10]
        radius = headroom * min(farthest, _OUTLYING * float(ninth_decile) or farthest)
        self.gain = _RADIUS / radius if 1e-100 < radius < 1e100 else 1.0

    def points(self, x: ndarray, negated: bool = False) -> Points:
        points = empty_points(*x.shape)
        _round(Spans(len(x), 32 * x.shape[1]), x, self.origin, -self.gain if negated else self.gain, points)
        return points


def empty_points(n_points: int, width: int) -> Points:
    n_points += -n_points % LANES
    coordinates = np.zeros((n_points, width + width % 2), np.int16)
    half_square = np.full(n_points, FARTHEST, np.int32)
    return Points(coordinates, coordinates.view(np.int32), half_square, np.zeros(n_points), np.zeros(n_points, bool))


@SharedLoop
def _farthest(span: Span, x: ndarray, origin: ndarray, squares: ndarray) -> None:
    farthest = 0.0
    for n in range(span.start, span.stop):
        farthest = max(farthest, exact_distance(x, n, origin, 0, manhattan=False))
    squares[span.number] = farthest


@SharedLoop
def _round(span: Span, x: ndarray, origin: ndarray, gain: float, points: Points) -> None:
    for n in range(span.start, span.stop):
        round_row(x, n, origin, gain, points)


@partial(inlined, fastmath={"reassoc", "contract"})  # so that LLVM may vectorise the sums
def round_row(x: ndarray, n: int, origin: ndarray, gain: float, points: Points) -> None:
    """Round x[n], and store it as the n-th of the points. A negative gain negates it."""
    length = np.sqrt(exact_distance(x, n, origin, 0, manhattan=False))
    points.clipped[n] = not length * abs(gain) <= _RADIUS
    scale = np.copysign(_RADIUS / length, gain) if points.clipped[n] else gain
    row = x[n]
    point = points.coordinates[n]
    square = 0.0
    squared_error = 0.0
    for column in range(len(row)):
        exact = (row[column] - origin[0, column]) * scale if scale else 0.0  # the scale is 0 for an infinite row
        rounded = np.rint(exact)
        point[column] = np.int32(rounded)
        square += rounded * rounded
        squared_error += (rounded - exact) * (rounded - exact)
    points.half_square[n] = square / 2
    points.rounding[n] = np.sqrt(squared_error) + 1e-6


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
    """Return lower bounds on the lattice distances of a vector of scores. Scores + 1 give upper bounds."""
    half = vectors.as_float64(scores) + vectors.as_float64(half_squares)
    return vectors.square_root(vectors.maximum(half + half, splat(0.0, LANES)))


@inlined
def scores_within(distances: Any, half_squares: Any) -> Any:
    """As `score_within`, for vectors."""
    scores = distances * distances * splat(0.5, LANES) - vectors.as_float64(half_squares) + splat(1.0, LANES)
    return vectors.as_int32(vectors.minimum(scores, splat(FARTHEST - 1.0, LANES)))


@inlined
def score_within(distance: float, half_square: int) -> np.int32:
    """Return the greatest score of a point within `distance` of a query q, where `half_square` is |q|^2 / 2."""
    score = distance * distance / 2 - half_square + 1
    return np.int32(score if score < FARTHEST - 1 else FARTHEST - 1)

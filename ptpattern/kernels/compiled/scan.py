"""Euclidean neighbours by a scan of all rows, for when a tree would prune little.

Rows are scored on the lattice of `quantization.py`, a tile of four rows by LANES queries at a time. Each query has a
limit, the worst score that one of its k nearest rows can have. The rare tile with a score within its limit "passes": it
is recorded in a log, and tightens the limits. Exact distances are computed only when the log is full or the scan ends,
by when few of the logged rows still pass.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray

from ptpattern.kernels.compiled.arrays import aligned, side_by_side
from ptpattern.kernels.compiled.distances import exact_distance, insert_if_nearer
from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.quantization import (
    FARTHEST,
    LANES,
    Points,
    Quantizer,
    distances_of,
    score_within,
    scores_within,
    tile_scores,
)
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import bits, load, lowest_bit, maximum, minimum, splat, store

_SPAN_QUERIES = 128  # that a thread takes at once; up to four times as many if the rows are too large for the cache
_CACHED_PAIRS = 2**15  # the rows' `Points.pairs` that stay in the cache while all of those queries are scored
_BATCH = 8  # tiles that are logged between two updates of the limits; fewer if the rows would not fill 4 k batches
_LONGEST_LOG = 2048  # tiles


class _Rows(NamedTuple):
    values: ndarray
    points: Points
    rounding: float  # the largest rounding error of any point
    gain: float


class _Queries(NamedTuple):
    values: ndarray
    points: Points
    blocks: ndarray  # (Q / LANES, D / 2, LANES): their pairs, side by side
    margins: ndarray  # (Q,): what rounding may add to the k-th distance on the lattice
    limits: ndarray  # (Q,): a row with a greater score is not among the k nearest
    distances: ndarray  # (Q, k)
    positions: ndarray  # (Q, k)


class _Logs(NamedTuple):
    """The tiles that passed. There is one log for each of the B blocks of LANES queries that are being searched."""

    sizes: ndarray  # (B,): the number of tiles in each log
    rows: ndarray  # (B, length): the position of each tile's first row
    scores: ndarray  # (B, length, 4, LANES)
    least: ndarray  # (B, k, LANES): each query's k smallest minima of a batch, in rising order
    batch: int  # tiles
    per_thread: int  # logs


class Scan:
    """Rows on a lattice, ready to be searched."""

    def __init__(self, rows: ndarray) -> None:
        self.quantizer = Quantizer(rows, headroom=2)
        points = self.quantizer.points(rows, negated=True)
        self.rows = _Rows(rows, points, points.rounding.max(), self.quantizer.gain)

    def search(self, queries: ndarray, distances: ndarray, positions: ndarray) -> ndarray:
        """Fill in `distances` and `positions`. Return a mask of the queries given up on, as too many rows passed.

        That happens among duplicates of one row, and in clusters that are too far apart for the lattice to resolve.
        """
        points = self.quantizer.points(queries)
        n_rows = len(self.rows.values)
        k = distances.shape[1]
        blocks = side_by_side(points.pairs, LANES)
        # The queries that only pad a block get a limit that no row passes.
        limits = aligned((len(points.pairs),), np.int32, -FARTHEST)
        limits[: len(queries)] = FARTHEST - 1
        margins = np.where(points.clipped, np.inf, 2 * (self.rows.rounding + points.rounding))
        prepared = _Queries(queries, points, blocks, margins, limits, distances, positions)
        span_factor = min(4, len(queries) // (2 * _SPAN_QUERIES * torch.get_num_threads()), self.rows.values.size >> 19)
        spans = Spans(len(queries), self.rows.values.size, size=_SPAN_QUERIES * max(1, span_factor))
        # In a random order, about this many rows are among the k nearest so far when the scan reaches them.
        expected = k * (1 + math.log(n_rows / k))
        finished = np.zeros(spans.number, bool)
        _scan(spans, self.rows, prepared, _empty_logs(spans, k, n_rows), 3 * expected + n_rows / 16, finished)
        return np.repeat(~finished, spans.size)[: len(queries)]


def _empty_logs(spans: Spans, k: int, n_rows: int) -> _Logs:
    n_blocks = spans.threads * spans.size // LANES
    length = min(_LONGEST_LOG, _BATCH * LANES * (1 + k))
    sizes = np.empty(n_blocks, np.int64)
    first_rows = np.empty((n_blocks, length), np.int64)
    scores = aligned((n_blocks, length, 4, LANES), np.int32)
    least = aligned((n_blocks, k, LANES), np.int32)
    return _Logs(sizes, first_rows, scores, least, max(1, min(_BATCH, n_rows // (16 * k))), spans.size // LANES)


@inlined
def _log_tiles(rows: _Rows, queries: _Queries, first: int, logs: _Logs, log: int, row: int, end: int) -> int:
    """Score tiles from `row` on, until a batch of them has been logged or `end` is reached. Return the next row."""
    block = queries.blocks[first // LANES]
    limit = load(queries.limits, (first,), LANES)
    scores = logs.scores[log]
    size = logs.sizes[log]
    full = min(size + logs.batch, len(scores))
    while row < end and size < full:
        a, b, c, d = tile_scores(block, rows.points, row)
        store(scores, (size, 0, 0), a)  # whether it passes or not, as a branch could not be predicted
        store(scores, (size, 1, 0), b)
        store(scores, (size, 2, 0), c)
        store(scores, (size, 3, 0), d)
        logs.rows[log, np.uint64(size)] = row
        size += bits(minimum(minimum(a, b), minimum(c, d)) <= limit) != 0
        row += 4
    logs.sizes[log] = size
    return row


@inlined
def _tighten_limits(rows: _Rows, queries: _Queries, first: int, logs: _Logs, log: int, start: int) -> None:
    """Lower the limits by the newest batch of tiles, which starts at `start` in the log.

    Each batch's minimum is the score of a different row, so the k-th smallest minimum bounds the k-th distance.
    """
    least = logs.least[log]
    scores = logs.scores[log]
    clipped = rows.points.clipped
    score = splat(np.int32(FARTHEST - 1), LANES)
    for tile in range(start, logs.sizes[log]):
        row = logs.rows[log, tile]
        if not (clipped[row] | clipped[row + 1] | clipped[row + 2] | clipped[row + 3]):
            for offset in range(4):
                score = minimum(score, load(scores, (tile, offset, 0), LANES))
    for rank in range(len(least)):
        earlier = load(least, (rank, 0), LANES)
        store(least, (rank, 0), minimum(earlier, score))
        score = maximum(earlier, score)
    kth = load(least, (len(least) - 1, 0), LANES)
    half_squares = load(queries.points.half_square, (first,), LANES)
    reaches = distances_of(kth + splat(np.int32(1), LANES), half_squares) + load(queries.margins, (first,), LANES)
    limits = minimum(load(queries.limits, (first,), LANES), scores_within(reaches, half_squares))
    store(queries.limits, (first,), limits)


@inlined
def _measure_log(rows: _Rows, queries: _Queries, first: int, logs: _Logs, log: int) -> int:
    """Compute exact distances for the logged rows that still pass, and empty the log. Return their number."""
    scores = logs.scores[log]
    limit = load(queries.limits, (first,), LANES)
    measured = 0
    for entry in range(0, 4 * logs.sizes[log], 2):  # two rows at a time, whose lanes fit in an integer
        tile = entry >> 2
        offset = entry & 3
        passed = bits(load(scores, (tile, offset, 0), LANES) <= limit)
        passed |= bits(load(scores, (tile, offset + 1, 0), LANES) <= limit) << LANES
        while passed:
            bit = lowest_bit(passed)
            query = first + bit % LANES
            row = logs.rows[log, tile] + offset + bit // LANES
            passed = passed & (passed - 1)  # clears the lowest bit
            measured = measured + 1
            distance = exact_distance(queries.values, query, rows.values, row, manhattan=False)
            insert_if_nearer(queries.distances[query], queries.positions[query], distance, row)
    for query in range(first, min(first + LANES, len(queries.values))):
        reach = np.sqrt(queries.distances[query, -1]) * rows.gain + rows.rounding + queries.points.rounding[query]
        queries.limits[query] = min(queries.limits[query], score_within(reach, queries.points.half_square[query]))
    logs.sizes[log] = 0
    return measured


@SharedLoop
def _scan(span: Span, rows: _Rows, queries: _Queries, logs: _Logs, allowance: float, finished: ndarray) -> None:
    """Search for a span of the queries, unless that takes more than `allowance` exact distances for each."""
    start = span.start
    stop = span.stop
    first_log = span.thread * logs.per_thread
    for log in range(first_log, first_log + logs.per_thread):
        logs.sizes[log] = 0
        for rank in range(logs.least.shape[1]):
            store(logs.least, (log, rank, 0), splat(np.int32(FARTHEST - 1), LANES))
    n_rows = len(rows.values)
    cached_rows = 4 * (1 + _CACHED_PAIRS // 4 // queries.blocks.shape[1])
    allowance *= stop - start
    for first_row in range(0, n_rows, cached_rows):
        for first in range(start, stop, LANES):
            log = first_log + (first - start) // LANES
            row = first_row
            end = min(first_row + cached_rows, n_rows)
            while row < end:
                size = logs.sizes[log]
                row = _log_tiles(rows, queries, first, logs, log, row, end)
                if logs.sizes[log] > size:
                    _tighten_limits(rows, queries, first, logs, log, size)
                if logs.sizes[log] == logs.rows.shape[1] or row >= n_rows:
                    allowance -= _measure_log(rows, queries, first, logs, log)
                if allowance < 0:
                    return
    finished[span.number] = True

"""Euclidean neighbours by a scan of all rows, for when a tree would prune little.

A tile of scores on the lattice is compared, in the registers, with each query's limit. The rare tile that passes goes
into a log, and tightens the limits. Rows are measured exactly only at the end, when few of the log still pass.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray

from ptpattern.kernels.compiled.arrays import aligned, side_by_side
from ptpattern.kernels.compiled.distances import measure, offer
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

_QUERIES = 128  # that a thread takes at once; up to four times as many if the rows must come from memory for each span
_CACHED_PAIRS = 2**15  # of the rows, which stay in the cache while those queries pass
_BATCH = 8  # tiles that are logged before the limits follow; fewer where the rows would not fill 4 k batches
_LONGEST_LOG = 2048  # tiles


class _Rows(NamedTuple):
    values: ndarray
    points: Points
    rounding: float  # the most of any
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
    """The tiles that passed, for each of the B blocks of queries that the threads are at."""

    sizes: ndarray  # (B,)
    rows: ndarray  # (B, length): each tile's first
    scores: ndarray  # (B, length, 4, LANES)
    least: ndarray  # (B, k, LANES): the least of the batches' minima, in order
    batch: int
    per_thread: int


class Scan:
    def __init__(self, rows: ndarray) -> None:
        self.quantizer = Quantizer(rows, headroom=2)
        points = self.quantizer.points(rows, negated=True)
        self.rows = _Rows(rows, points, points.rounding.max(), self.quantizer.gain)

    def search(self, queries: ndarray, distances: ndarray, positions: ndarray) -> ndarray:
        """Fill the queries' lists. Return which queries it gave up on, as too many rows passed.

        That happens among copies of one row, and within groups that are too far apart for the lattice.
        """
        points = self.quantizer.points(queries)
        count = len(self.rows.values)
        k = distances.shape[1]
        blocks = side_by_side(points.pairs, LANES)
        limits = aligned((len(points.pairs),), np.int32, -FARTHEST)
        limits[: len(queries)] = FARTHEST - 1
        margins = np.where(points.pulled, np.inf, 2 * (self.rows.rounding + points.rounding))
        asked = _Queries(queries, points, blocks, margins, limits, distances, positions)
        affordable = min(4, len(queries) // (2 * _QUERIES * torch.get_num_threads()), self.rows.values.size >> 19)
        spans = Spans(len(queries), self.rows.values.size, size=_QUERIES * max(1, affordable))
        expected = k * (1 + math.log(count / k))  # in a random order, so many rows are among the nearest when met
        finished = np.zeros(spans.number, bool)
        _scan(spans, self.rows, asked, _empty_logs(spans, k, count), 3 * expected + count / 16, finished)
        return np.repeat(~finished, spans.size)[: len(queries)]


def _empty_logs(spans: Spans, k: int, rows: int) -> _Logs:
    blocks = spans.threads * spans.size // LANES
    length = min(_LONGEST_LOG, _BATCH * LANES * (1 + k))
    sizes = np.empty(blocks, np.int64)
    firsts = np.empty((blocks, length), np.int64)
    scores = aligned((blocks, length, 4, LANES), np.int32)
    least = aligned((blocks, k, LANES), np.int32)
    return _Logs(sizes, firsts, scores, least, max(1, min(_BATCH, rows // (16 * k))), spans.size // LANES)


@inlined
def _log_tiles(rows: _Rows, queries: _Queries, first: int, logs: _Logs, log: int, row: int, end: int) -> int:
    """Score tiles from `row` on until the log has a whole batch more, and return the row that is next."""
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
def _tighten(rows: _Rows, queries: _Queries, first: int, logs: _Logs, log: int, start: int) -> None:
    """Rank the tiles of a log from `start` on as one. The minima of k such batches bound the k-th distance."""
    least = logs.least[log]
    scores = logs.scores[log]
    pulled = rows.points.pulled
    score = splat(np.int32(FARTHEST - 1), LANES)
    for tile in range(start, logs.sizes[log]):
        row = logs.rows[log, tile]
        if not (pulled[row] | pulled[row + 1] | pulled[row + 2] | pulled[row + 3]):
            for offset in range(4):
                score = minimum(score, load(scores, (tile, offset, 0), LANES))
    for rank in range(len(least)):
        held = load(least, (rank, 0), LANES)
        store(least, (rank, 0), minimum(held, score))
        score = maximum(held, score)
    kth = load(least, (len(least) - 1, 0), LANES)
    half_squares = load(queries.points.half_square, (first,), LANES)
    reaches = distances_of(kth + splat(np.int32(1), LANES), half_squares) + load(queries.margins, (first,), LANES)
    limits = minimum(load(queries.limits, (first,), LANES), scores_within(reaches, half_squares))
    store(queries.limits, (first,), limits)


@inlined
def _measure_log(rows: _Rows, queries: _Queries, first: int, logs: _Logs, log: int) -> int:
    """Offer the rows of a log that still pass to their queries, empty it, and return how many those were."""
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
            passed = passed & (passed - 1)
            measured = measured + 1
            distance = measure(queries.values, query, rows.values, row, False)
            offer(queries.distances[query], queries.positions[query], distance, row)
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
    count = len(rows.values)
    height = 4 * (1 + _CACHED_PAIRS // 4 // queries.blocks.shape[1])
    allowance *= stop - start
    for top in range(0, count, height):
        for first in range(start, stop, LANES):
            log = first_log + (first - start) // LANES
            row = top
            end = min(top + height, count)
            while row < end:
                size = logs.sizes[log]
                row = _log_tiles(rows, queries, first, logs, log, row, end)
                if logs.sizes[log] > size:
                    _tighten(rows, queries, first, logs, log, size)
                if logs.sizes[log] == logs.rows.shape[1] or row >= count:
                    allowance -= _measure_log(rows, queries, first, logs, log)
                if allowance < 0:
                    return
    finished[span.number] = True

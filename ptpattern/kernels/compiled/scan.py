"""Euclidean neighbours by a scan of all rows, for when a tree would prune little.

A tile of scores on the lattice never leaves the registers. It is compared there with each query's limit, and only
the rare row that passes is measured exactly.
"""

import math

import numpy as np
from numpy import ndarray

from ptpattern.kernels.compiled.distances import measure, offer, sort_heap
from ptpattern.kernels.compiled.jit import Loop
from ptpattern.kernels.compiled.lattice import FARTHEST, LANES, Lattice, Points, score_within, tile_scores
from ptpattern.kernels.compiled.threads import in_threads
from ptpattern.kernels.compiled.vectors import bits, load, lowest_bit, minimum

_QUERIES = 128  # that a thread takes at once
_CACHED_PAIRS = 2**15  # of the rows, which stay in the cache while those queries pass


class Scan:
    def __init__(self, rows: ndarray) -> None:
        self.rows, self.lattice = rows, Lattice(rows, headroom=2)
        self.points = self.lattice.points(rows)
        self.rounding = self.points.rounding.max()

    def search(self, queries: ndarray, distances: ndarray, positions: ndarray) -> ndarray:
        """Fill the queries' heaps and sort them. Return which queries it gave up on, as too many rows passed.

        That happens among copies of one row, and within groups that are too far apart for the lattice.
        """
        points, k = self.lattice.points(queries), distances.shape[1]
        blocks = points.pairs.reshape(-1, LANES, points.pairs.shape[1]).transpose(0, 2, 1).copy()
        limits = np.where(np.arange(len(points.pairs)) < len(queries), FARTHEST - 1, -FARTHEST).astype(np.int32)
        # In a random order, so many rows are among the nearest when they are met.
        expected = k * (1 + math.log(len(self.rows) / k))
        crowded = np.zeros(len(queries), bool)

        def scan(start: int, stop: int) -> None:
            allowance = (stop - start) * (3 * expected + len(self.rows) / 16)
            stored, asked = (self.rows, self.points, self.rounding), (queries, points, blocks, limits)
            crowded[start:stop] = not _scan(
                *stored, *asked, start, stop, self.lattice.gain, allowance, distances, positions
            )

        in_threads(scan, len(queries), _QUERIES)
        return crowded


@Loop
def _scan(
    rows: ndarray,
    points: Points,
    rounding: float,
    queries: ndarray,
    query_points: Points,
    blocks: ndarray,
    limits: ndarray,
    start: int,
    stop: int,
    gain: float,
    allowance: float,
    distances: ndarray,
    positions: ndarray,
) -> bool:
    height = 4 * (1 + _CACHED_PAIRS // 4 // points.pairs.shape[1])
    for top in range(0, len(rows), height):
        for first in range(start, stop, LANES):
            block = blocks[first // LANES]
            for row in range(top, min(top + height, len(rows)), 4):
                a, b, c, d = tile_scores(block, points, row)
                limit = load(limits, (first,), LANES)
                if not bits(minimum(minimum(a, b), minimum(c, d)) <= limit):
                    continue
                for offset, passed in enumerate(
                    (bits(a <= limit), bits(b <= limit), bits(c <= limit), bits(d <= limit))
                ):
                    while passed:
                        query = first + lowest_bit(passed)
                        passed &= passed - 1
                        allowance -= 1
                        distance = measure(queries, query, rows, row + offset, False)
                        offer(distances[query], positions[query], distance, row + offset)
                        reach = np.sqrt(distances[query, 0]) * gain + rounding + query_points.rounding[query]
                        limits[query] = score_within(reach, query_points.half_square[query])
            if allowance < 0:
                return False
    for query in range(start, stop):
        sort_heap(distances[query], positions[query])
    return True

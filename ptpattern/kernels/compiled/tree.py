"""Neighbours from a k-d tree, whose leaves are searched a vector of rows at a time.

It works on direct differences, so no offset or scale troubles it, and it takes either metric.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ptpattern.kernels.compiled import vectors
from ptpattern.kernels.compiled.arrays import aligned
from ptpattern.kernels.compiled.distances import exact_distance, insert_if_nearer
from ptpattern.kernels.compiled.jit import Loop, inlined
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import load, lowest_bit, maximum, multiply_add, splat, total

_LANES = vectors.lane_count(itemsize=8)
_LEAF_ROWS = 64  # the most rows in a leaf, unless they are all equal
_SAMPLED_ROWS = 16  # about this many of a node's rows choose its split
_SPAN_QUERIES = 128  # that a thread takes at once
_START, _STOP, _CHILD, _DEPTH = range(4)  # the columns of `Nodes.links`


class Nodes(NamedTuple):
    order: ndarray  # (N,): the rows' positions, leaf after leaf, and rising within a leaf
    # (M, 4): a node's start and stop in `order`; its first child, or 0 for a leaf; and its depth. The second child
    # follows the first.
    links: ndarray
    boxes: ndarray  # (M, 2, D): each node's least and greatest values, padded with 0 to a multiple of 4 columns
    blocks: ndarray  # (N / _LANES, D, _LANES): the rows in that order


class _Workspace(NamedTuple):
    """Each thread's own memory."""

    query: ndarray  # padded like the boxes
    waiting: ndarray  # a stack of the nodes still to visit
    bounds: ndarray  # the query's distance to each of those nodes' boxes


class Tree:
    """A k-d tree of some rows."""

    def __init__(self, rows: ndarray, manhattan: bool) -> None:
        n_rows, width = rows.shape
        order = np.arange(n_rows)
        links = np.zeros((2 * n_rows, 4), np.int64)
        links[0, _STOP] = n_rows
        links = links[: _grow(rows, order, links, np.empty_like(order))].copy()
        boxes = aligned((len(links), 2, width + -width % 4), float, 0)
        boxes[:, :, :width] = [[np.inf], [-np.inf]]
        blocks = aligned((-(-n_rows // _LANES), width, _LANES), rows.dtype, 0)
        self.rows = rows
        self.manhattan = manhattan
        self.nodes = Nodes(order, links, boxes, blocks)
        _fill(rows, self.nodes)

    def search(self, queries: ndarray, distances: ndarray, positions: ndarray) -> None:
        """Fill in each query's `distances` and `positions`, which come from `empty_lists`."""
        depth = self.nodes.links[-1, _DEPTH]
        width = self.nodes.boxes.shape[2]
        spans = Spans(len(queries), self.rows.size, size=_SPAN_QUERIES)
        padding = 16  # numbers between the threads' rows, which must not share a cache line
        padded = np.zeros((spans.threads, width + padding))
        stack_shape = (spans.threads, depth + padding)
        workspace = _Workspace(padded, np.empty(stack_shape, np.int64), np.empty(stack_shape))
        _descend(spans, self.rows, self.nodes, self.manhattan, queries, workspace, distances, positions)


@inlined
def _widest_column(rows: ndarray, members: ndarray, step: int) -> tuple[int, float]:
    """Return the column in which every `step`-th member has the widest range, and a value to split it at.

    The column is -1 if those members are all equal.
    """
    widest = -1
    spread = 0.0
    cut = 0.0
    for column in range(rows.shape[1]):
        low = np.inf
        high = -np.inf
        value_sum = 0.0
        count = 0
        for member in range(0, len(members), step):
            value = rows[members[member], column]
            low = min(low, value)
            high = max(high, value)
            value_sum = value_sum + value
            count = count + 1
        if high - low > spread:
            widest = column
            spread = high - low
            cut = value_sum / count if low <= value_sum / count < high else low
    return widest, cut


@Loop
def _grow(rows: ndarray, order: ndarray, links: ndarray, spare: ndarray) -> int:
    """Split nodes until all are leaves, and return their number. Equal rows stay together, and in order."""
    node = 0
    n_nodes = 1
    while node < n_nodes:
        start = links[node, _START]
        stop = links[node, _STOP]
        depth = links[node, _DEPTH]
        members = order[start:stop]
        column = -1
        cut = 0.0
        step = (stop - start) // _SAMPLED_ROWS
        while len(members) > _LEAF_ROWS and column < 0 and step:
            column, cut = _widest_column(rows, members, step)
            step //= 4 if step > 3 else 2
        if column >= 0:
            left = right = 0
            for member in members:
                members[left] = spare[right] = member  # both, as a branch here could not be predicted
                below = rows[member, column] <= cut
                left = left + below
                right = right + (not below)
            for moved in range(right):
                members[left + moved] = spare[moved]
            links[node, _CHILD] = n_nodes
            for first, last in (start, start + left), (start + left, stop):
                links[n_nodes, _START] = first
                links[n_nodes, _STOP] = last
                links[n_nodes, _DEPTH] = depth + 1
                n_nodes += 1
        node += 1
    return n_nodes


@Loop
def _fill(rows: ndarray, nodes: Nodes) -> None:
    """Copy the rows into their blocks, and find the boxes from the leaves up."""
    for node in range(len(nodes.links) - 1, -1, -1):
        low = nodes.boxes[node, 0]
        high = nodes.boxes[node, 1]
        child = nodes.links[node, _CHILD]
        if child:
            for column in range(rows.shape[1]):
                low[column] = min(nodes.boxes[child, 0, column], nodes.boxes[child + 1, 0, column])
                high[column] = max(nodes.boxes[child, 1, column], nodes.boxes[child + 1, 1, column])
            continue
        for position in range(nodes.links[node, _START], nodes.links[node, _STOP]):
            row = rows[nodes.order[position]]
            block = nodes.blocks[position // _LANES]
            for column in range(len(row)):
                block[column, position % _LANES] = row[column]
                low[column] = min(low[column], row[column])
                high[column] = max(high[column], row[column])


@inlined
def _added(sums: Any, difference: Any, manhattan: bool) -> Any:
    """Return the running sums of a distance, with one more vector of differences added."""
    return sums + abs(difference) if manhattan else multiply_add(difference, difference, sums)


@inlined
def _distance_to_box(query: ndarray, boxes: ndarray, node: int, manhattan: bool) -> float:
    sums = zero = splat(0.0, 4)
    for column in range(0, boxes.shape[2], 4):
        value = load(query, (column,), 4)
        outside = maximum(load(boxes, (node, 0, column), 4) - value, value - load(boxes, (node, 1, column), 4))
        sums = _added(sums, maximum(outside, zero), manhattan)
    return total(sums)


@inlined
def _distances_to_block(query: ndarray, blocks: ndarray, block: int, manhattan: bool) -> Any:
    sums = splat(0.0, _LANES)
    for column in range(blocks.shape[1]):
        values = vectors.as_float64(load(blocks, (block, column, 0), _LANES))
        sums = _added(sums, values - vectors.broadcast(query, (column,), _LANES), manhattan)
    return sums


@SharedLoop
def _descend(
    span: Span,
    rows: ndarray,
    nodes: Nodes,
    manhattan: bool,
    queries: ndarray,
    workspace: _Workspace,
    distances: ndarray,
    positions: ndarray,
) -> None:
    """Search depth first, the nearer child before the other."""
    query = workspace.query[span.thread]
    waiting = workspace.waiting[span.thread]
    bounds = workspace.bounds[span.thread]
    for n in range(span.start, span.stop):
        for column in range(queries.shape[1]):
            query[column] = queries[n, column]
        limit = np.inf
        top = 1
        waiting[0] = 0
        bounds[0] = 0.0
        while top:
            top -= 1
            node = waiting[top]
            if bounds[top] > limit:
                continue
            child = nodes.links[node, _CHILD]
            if child:
                first = _distance_to_box(query, nodes.boxes, child, manhattan)
                second = _distance_to_box(query, nodes.boxes, child + 1, manhattan)
                nearer = second < first
                waiting[top] = child + 1 - nearer
                bounds[top] = max(first, second)
                waiting[top + 1] = child + nearer
                bounds[top + 1] = min(first, second)
                top += 2
                continue
            start = nodes.links[node, _START]
            stop = nodes.links[node, _STOP]
            if stop - start > _LEAF_ROWS:  # equal rows, of which the first k are enough
                stop = min(stop, start + distances.shape[1])
            for block in range(start // _LANES, (stop - 1) // _LANES + 1):
                beyond = vectors.bits(splat(limit, _LANES) < _distances_to_block(query, nodes.blocks, block, manhattan))
                low = max(0, start - block * _LANES)
                high = min(_LANES, stop - block * _LANES)
                passed = ~beyond & ((1 << high) - (1 << low))
                while passed:
                    row = nodes.order[block * _LANES + lowest_bit(passed)]
                    passed &= passed - 1  # clears the lowest bit
                    insert_if_nearer(distances[n], positions[n], exact_distance(queries, n, rows, row, manhattan), row)
                    # The margin allows for rounding, as the bounds are summed in another order.
                    limit = distances[n, -1] * (1 + 1e-10) + 1e-300

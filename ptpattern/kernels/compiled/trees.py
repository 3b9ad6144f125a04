"""The Numba form of `kernels/trees.py`, which `dispatch.py` chooses for large jobs on a CPU.

It takes one tree at a time for a block of rows, so that both stay in the cache.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import as_array
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import broadcast, lanes, load, splat, store, where

_BLOCK = 256  # rows


def symmetric_sums(x: Tensor, column: Tensor, threshold: Tensor, leaves: Tensor) -> Tensor:
    blocks = torch.nn.functional.pad(x.double(), (0, 0, 0, -len(x) % _BLOCK)).view(-1, _BLOCK, x.shape[1]).mT
    total = np.zeros((len(blocks), leaves.shape[2], _BLOCK))
    spans = Spans(len(blocks), _BLOCK * column.numel(), size=1)
    reached = np.empty((spans.threads, 1, _BLOCK))
    _add_symmetric(spans, *map(as_array, (blocks, column, threshold.double(), leaves.mT)), reached, total)
    return torch.from_numpy(total).mT.flatten(0, 1)[: len(x)].contiguous()


@SharedLoop
def _add_symmetric(
    span: Span, blocks: ndarray, column: ndarray, threshold: ndarray, leaves: ndarray, reached: ndarray, total: ndarray
) -> None:
    """Add up the leaves for one block. The block (D, rows) and its total (C, rows) are transposed, for vectors."""
    values = blocks[span.start]
    sums = total[span.start]
    leaf = reached[span.thread]
    bits = leaf[0].view(np.uint64)
    shift = splat(np.float64(2**52), lanes(leaf))  # the float 2**52 + n has the integer n in its lowest bits
    zero = splat(np.float64(0), lanes(leaf))
    one = splat(np.float64(1), lanes(leaf))
    for tree in range(len(leaves)):
        for first in range(0, _BLOCK, lanes(leaf)):
            number = zero  # of the leaf, which a float holds exactly
            for level in range(column.shape[1] - 1, -1, -1):
                value = load(values, (column[tree, level], first), lanes(leaf))
                number = number + number + where(broadcast(threshold, (tree, level), lanes(leaf)) < value, one, zero)
            store(leaf, (0, first), number + shift)
        for c in range(len(sums)):
            for n in range(_BLOCK):
                sums[c, n] += leaves[tree, c, bits[n] & np.uint64(0xFFFF)]


def leaf_sums(
    x: Tensor, roots: Tensor, column: Tensor, threshold: Tensor, right: Tensor, leaves: Tensor, depth: int
) -> Tensor:
    total = np.zeros((len(x), leaves.shape[1]))
    spans = Spans(len(x), 16 * len(roots) * depth)
    _add_leaves(spans, *map(as_array, (x, roots, column, threshold, right, leaves)), total)
    return torch.from_numpy(total)


@SharedLoop
def _add_leaves(
    span: Span,
    x: ndarray,
    roots: ndarray,
    column: ndarray,
    threshold: ndarray,
    right: ndarray,
    leaves: ndarray,
    total: ndarray,
) -> None:
    for root in roots:
        for n in range(span.start, span.stop):
            node = root
            while column[node] >= 0:
                node = right[node] if x[n, column[node]] > threshold[node] else node + 1
            for c in range(total.shape[1]):
                total[n, c] += leaves[-1 - column[node], c]

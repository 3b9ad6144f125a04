"""Decision trees, one tree at a time for a block of rows, so that both stay in the cache."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import as_array
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans

_BLOCK = 256  # rows


def symmetric_sums(x: Tensor, column: Tensor, threshold: Tensor, leaves: Tensor) -> Tensor:
    total = np.zeros((leaves.shape[2], len(x)))
    spans = Spans(len(x), column.numel(), size=_BLOCK)
    reached = np.empty((spans.threads, _BLOCK), np.uint32)
    tables = as_array(column), as_array(threshold), as_array(leaves)
    _add_symmetric(spans, as_array(x.T), *tables, reached, total)
    return torch.from_numpy(total).T.contiguous()


@SharedLoop
def _add_symmetric(
    span: Span, columns: ndarray, column: ndarray, threshold: ndarray, leaves: ndarray, reached: ndarray, total: ndarray
) -> None:
    """`columns` (D, N) and `total` (C, N) are on their sides, so that the loops over rows become vector operations."""
    leaf = reached[span.thread, : span.stop - span.start]
    for tree in range(len(leaves)):
        for n in range(len(leaf)):
            leaf[n] = 0
        for level in range(column.shape[1]):
            values, bound = columns[column[tree, level], span.start : span.stop], threshold[tree, level]
            bit = np.uint32(1 << level)
            for n in range(len(leaf)):
                leaf[n] |= bit if values[n] > bound else np.uint32(0)
        for c in range(len(total)):
            sums, table = total[c, span.start : span.stop], leaves[tree, :, c]
            for n in range(len(leaf)):
                sums[n] += table[leaf[n]]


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

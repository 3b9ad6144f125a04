"""Sending rows down decision trees, and adding up the leaves that they reach."""

import torch
from torch import Tensor

from ptpattern.kernels.dispatch import has_compiled_form

_TREES_AT_ONCE = 100
_COMPARISON_COST = 100  # of moving one row down one level of one tree, in multiply-adds


@has_compiled_form(lambda x, column, threshold, leaves: _COMPARISON_COST * x.shape[0] * column.numel())
def symmetric_sums(x: Tensor, column: Tensor, threshold: Tensor, leaves: Tensor) -> Tensor:
    """Return the (N, C) sums of leaves over symmetric trees, in which all nodes of a level test the same split.

    Args:
        x: (N, D).
        column, threshold: (T, depth). Level d sets bit d of a row's leaf if its value exceeds the threshold.
        leaves: (T, 2**depth, C), float64.
    """
    bit = column.new_tensor([2**level for level in range(column.shape[1])])
    total = leaves.new_zeros(x.shape[0], leaves.shape[2])
    for first in range(0, len(leaves), _TREES_AT_ONCE):
        batch = slice(first, first + _TREES_AT_ONCE)
        leaf = ((x[:, column[batch]] > threshold[batch]) * bit).sum(2)
        tree = torch.arange(leaf.shape[1], dtype=torch.int64, device=x.device)
        total = total + leaves[batch][tree, leaf].sum(1)
    return total


@has_compiled_form(lambda x, roots, *rest: _COMPARISON_COST * x.shape[0] * len(roots) * rest[-1])
def leaf_sums(
    x: Tensor, roots: Tensor, column: Tensor, threshold: Tensor, right: Tensor, leaves: Tensor, depth: int
) -> Tensor:
    """Return the (N, C) sums over trees of any shape.

    Args:
        x: (N, D), in the dtype of the thresholds.
        roots: (T,), each tree's first node.
        column, threshold, right: of each node. A row above the threshold goes to `right`, and any other to the next
            node. A leaf has the threshold -inf, is its own `right`, and has ~column as its row of `leaves`.
        leaves: (L, C), float64.
        depth: of the deepest leaf.
    """
    node = roots.expand(x.shape[0], -1)
    for _ in range(depth):
        tested_column = column[node].long()
        value = x.gather(1, tested_column.clamp(min=0))
        goes_right = (value > threshold[node]) | (tested_column < 0)  # NaN is not even above a leaf's threshold
        node = torch.where(goes_right, right[node].long(), node + 1)
    return leaves[-1 - column[node].long()].sum(1)

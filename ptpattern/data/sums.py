"""Sums by group that come out the same each time.

On a GPU, `index_add_`, `scatter_add_` and a weighted `bincount` add in whatever order their threads arrive.
"""

import torch
from torch import Tensor

from ptpattern.runtime.devices import block_rows

_FEW_GROUPS = 256  # Up to this many groups, a GPU sums by a product with a one-hot matrix.


def group_sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """Return the sum in each group, (G,) or (G, D), of finite values (N,) or (N, D). G is `groups`."""
    sums = values.new_zeros(groups, *values.shape[1:])
    if values.is_cpu:
        return sums.index_add_(0, group, values)
    if groups > _FEW_GROUPS:
        return sums.index_put_((group,), values, accumulate=True)  # This sorts, and adds each group in order.
    group_ids = torch.arange(groups, device=values.device)[:, None]
    size = block_rows(groups, values.device)
    for block, block_groups in zip(values.split(size), group.split(size), strict=True):
        sums = sums + (group_ids == block_groups).to(values.dtype) @ block
    return sums


def group_weights(group: Tensor, weight: Tensor | None, groups: int) -> Tensor:
    """Return the (G,) weight of each group in float64. Without weights, each row counts 1."""
    if weight is None or weight.is_cpu:
        return torch.bincount(group, weight, groups).double()
    return group_sums(weight.double(), group, groups)

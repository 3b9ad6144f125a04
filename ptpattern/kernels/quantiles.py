"""Weighted quantiles of columns with missing values."""

from collections.abc import Sequence

import torch
from torch import Tensor


def quantiles(x: Tensor, weight: Tensor | None, levels: Sequence[float]) -> Tensor:
    """Return the (levels, D) quantiles, interpolated as in NumPy. A row of weight w counts as w rows.

    A column whose values are all missing gets 0.
    """
    ordered, order = x.double().T.contiguous().sort(1)  # missing values sort last
    # Weights below 1 are scaled up, so that the lightest row still counts as one.
    mass = torch.ones_like(ordered) if weight is None else (weight / weight.min().clamp(max=1))[order]
    cumulative = (mass * ~ordered.isnan()).cumsum(1)
    position = (cumulative[:, -1:] - 1).clamp(min=0) * ordered.new_tensor(levels)
    low, high = (
        ordered.gather(1, torch.searchsorted(cumulative, (rank + 1).minimum(cumulative[:, -1:])))
        for rank in (position.floor(), position.ceil())
    )
    return low.lerp(high, position.frac()).nan_to_num().T

"""The scatter matrices of a labelling or a clustering."""

from typing import Any

import torch

from ptpattern.base import as_floats
from ptpattern.data import checked_weights, group_codes
from ptpattern.errors import InputError
from ptpattern.kernels.moments import Moments


def scatter_matrices(x: Any, labels: Any, sample_weight: Any = None) -> Moments:
    """Return `.within`, `.between` and `.total` (D, D), and `.per_class` (C, D, D) in the order of the sorted labels.

    >>> scatter = scatter_matrices([[-1.0], [1.0], [9.0], [11.0]], ["a", "a", "b", "b"])
    >>> scatter.within.item(), scatter.between.item(), scatter.total.item()
    (4.0, 100.0, 104.0)
    """
    rows = as_floats(x)
    y = group_codes(labels, len(rows), rows.device)
    if y is None or rows.ndim != 2 or not torch.isfinite(rows).all():
        raise InputError("scatter_matrices takes finite numbers (N, D) and a label for each row.")
    return Moments.of(rows, checked_weights(sample_weight, len(rows), rows.device), y, int(y.max()) + 1)

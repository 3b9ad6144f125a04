"""How much one column, taken alone, tells the classes apart."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ptpattern.data import group_weights
from ptpattern.kernels.quantiles import quantiles


def class_histograms(x: Tensor, y: Tensor, weight: Tensor, symbolic: Sequence[bool], bins: int) -> Iterator[Tensor]:
    """Yield each column's (classes, bins) weights, without empty classes or bins. Missing values have their own."""
    edges = quantiles(x, weight, [level / bins for level in range(1, bins)]).T.contiguous()
    classes = int(y.max()) + 1
    for column, edge, coded in zip(x.double().T.contiguous(), edges, symbolic, strict=True):
        # A value that lies on several edges is shared by many rows, and gets a bin to itself.
        below = torch.bucketize(column, edge)
        upto = torch.bucketize(column, edge, right=True)
        cell = (
            column
            if coded
            else 2 * below + ((upto - below > 1) | (column == column.nan_to_num(torch.inf).min())) * (upto > below)
        )
        names, cell = torch.where(column.isnan(), -1, cell).unique(return_inverse=True)
        table = group_weights(y * len(names) + cell, weight, classes * len(names)).view(classes, -1)
        yield table[table.sum(1) > 0]


def overlaps(table: Tensor) -> tuple[Tensor, Tensor]:
    """Return the least overlap of a class with the rest, and the chance of so large a chi-squared without a cause."""
    rest = table.sum(0) - table
    overlap = (table / table.sum(1, keepdim=True)).minimum(rest / rest.sum(1, keepdim=True)).sum(1).min()
    expected = table.sum(1, keepdim=True) * table.sum(0) / table.sum()
    freedom = table.new_tensor((table.shape[0] - 1) * (table.shape[1] - 1))
    chance = torch.special.gammaincc(freedom / 2, ((table - expected).square() / expected).sum() / 2)
    return overlap.nan_to_num(1), torch.where(freedom > 0, chance, 1)

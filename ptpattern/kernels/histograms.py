"""How much one column, taken alone, tells the classes apart."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ptpattern.data import group_weights
from ptpattern.kernels.quantiles import quantiles


def class_histograms(
    x: Tensor, y: Tensor, weight: Tensor, are_categorical: Sequence[bool], bins: int
) -> Iterator[Tensor]:
    """Yield each column's (classes, bins) table of weights, without empty classes or bins.

    Each category has a bin of its own, and so do missing values.
    """
    edges = quantiles(x, weight, [level / bins for level in range(1, bins)]).T.contiguous()
    classes = int(y.max()) + 1
    for column, column_edges, is_categorical in zip(x.double().T.contiguous(), edges, are_categorical, strict=True):
        if is_categorical:
            bin_index = column
        else:
            edges_below = torch.bucketize(column, column_edges)
            edges_up_to = torch.bucketize(column, column_edges, right=True)
            # A value on several edges, or the minimum on one, is shared by many rows. It gets an odd bin to itself.
            is_minimum = column == column.nan_to_num(torch.inf).min()
            has_own_bin = ((edges_up_to - edges_below > 1) | is_minimum) * (edges_up_to > edges_below)
            bin_index = 2 * edges_below + has_own_bin
        used_bins, bin_index = torch.where(column.isnan(), -1, bin_index).unique(return_inverse=True)
        table = group_weights(y * len(used_bins) + bin_index, weight, classes * len(used_bins)).view(classes, -1)
        yield table[table.sum(1) > 0]


def overlaps(table: Tensor) -> tuple[Tensor, Tensor]:
    """Return the least overlap of a class's histogram with that of the rest, and the chi-squared test's p-value."""
    rest = table.sum(0) - table
    overlap = (table / table.sum(1, keepdim=True)).minimum(rest / rest.sum(1, keepdim=True)).sum(1).min()
    expected = table.sum(1, keepdim=True) * table.sum(0) / table.sum()
    degrees_of_freedom = table.new_tensor((table.shape[0] - 1) * (table.shape[1] - 1))
    p_value = torch.special.gammaincc(degrees_of_freedom / 2, ((table - expected).square() / expected).sum() / 2)
    return overlap.nan_to_num(1), torch.where(degrees_of_freedom > 0, p_value, 1)

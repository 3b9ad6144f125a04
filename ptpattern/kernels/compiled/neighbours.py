"""Exact nearest neighbours, from a tree or from a scan."""

import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import as_array
from ptpattern.kernels.compiled.distances import empty_lists
from ptpattern.kernels.compiled.scan import Scan
from ptpattern.kernels.compiled.tree import Tree
from ptpattern.kernels.neighbours import Index


def _tree_prunes(count: int, width: int) -> bool:
    """A tree prunes once its leaves outnumber the corners of a cube. A few thousand rows are scanned sooner."""
    return count >= 2 ** (width + 6) + 4096


def search(index: Index, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    rows = as_array(index.rows)
    # Unless both are float32, the queries are float64, which spares compiling a fourth pair of types.
    asked = as_array(queries if index.rows.dtype == torch.float32 else queries.double())

    def from_tree(some: ndarray) -> tuple[ndarray, ndarray]:
        lists = empty_lists(len(some), k)
        index.prepared(Tree, rows, index.manhattan).search(some, *lists)
        return lists

    if index.manhattan or _tree_prunes(*rows.shape):
        distances, positions = from_tree(asked)
    else:
        distances, positions = empty_lists(len(asked), k)
        crowded = index.prepared(Scan, rows).search(asked, distances, positions)
        if crowded.any():
            distances[crowded], positions[crowded] = from_tree(asked[crowded])
    return torch.from_numpy(distances), torch.from_numpy(positions)

"""The Numba form of `kernels/neighbours.py`, which `dispatch.py` chooses for large jobs on a CPU.

It searches a k-d tree (`tree.py`), or scans all rows (`scan.py`).
"""

import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import as_array
from ptpattern.kernels.compiled.distances import empty_lists
from ptpattern.kernels.compiled.scan import Scan
from ptpattern.kernels.compiled.tree import Tree
from ptpattern.kernels.neighbours import Index


def _tree_prunes(n_rows: int, width: int) -> bool:
    """Say whether a k-d tree would beat a scan.

    A tree prunes well once its leaves outnumber the 2^D corners of a cube. A few thousand rows are quicker to scan.
    """
    return n_rows >= 2 ** (width + 6) + 4096


def search(index: Index, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    rows = as_array(index.rows)
    # Unless both are float32, the queries are float64, which spares compiling a fourth pair of types.
    query_array = as_array(queries if index.rows.dtype == torch.float32 else queries.double())

    def from_tree(some_queries: ndarray) -> tuple[ndarray, ndarray]:
        lists = empty_lists(len(some_queries), k)
        index.cached(Tree, rows, index.manhattan).search(some_queries, *lists)
        return lists

    if index.manhattan or _tree_prunes(*rows.shape):
        distances, positions = from_tree(query_array)
    else:
        distances, positions = empty_lists(len(query_array), k)
        gave_up = index.cached(Scan, rows).search(query_array, distances, positions)
        if gave_up.any():
            distances[gave_up], positions[gave_up] = from_tree(query_array[gave_up])
    return torch.from_numpy(distances), torch.from_numpy(positions)

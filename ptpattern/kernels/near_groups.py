"""Small groups of rows that lie near one another."""

import numpy as np
import torch
from torch import Tensor


def near_groups(z: Tensor, size: int) -> Tensor:
    """Return the (N // size, size) positions of groups that share no row. The rows should be shuffled.

    Each of the first N // size rows starts a group, and in turn takes the nearest later rows that are still free.

    >>> near_groups(torch.tensor([[0.0], [10], [11], [1], [2], [12]]), 3).tolist()
    [[0, 3, 4], [1, 2, 5]]
    """
    n_groups = len(z) // size
    distances = torch.cdist(z[:n_groups].float(), z[n_groups:].float()).numpy(force=True)
    is_taken = np.zeros(len(z) - n_groups, bool)
    groups = np.arange(n_groups)[:, None].repeat(size, 1)
    for group, distance in zip(groups, distances, strict=True):
        distance[is_taken] = np.inf
        for member in range(1, size):
            nearest = distance.argmin()
            distance[nearest] = np.inf
            is_taken[nearest] = True
            group[member] = n_groups + nearest
    return torch.from_numpy(groups).to(z.device)

"""The vote, taking logarithms only for the classes that have a share."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import as_array
from ptpattern.kernels.compiled.jit import Loop
from ptpattern.kernels.compiled.threads import in_threads
from ptpattern.kernels.votes import FLOOR, NUDGE, TIED


def log_shares(label: Tensor, votes: Tensor | None, classes: int, nearest_wins: bool, dtype: torch.dtype) -> Tensor:
    result = torch.empty(len(label), classes, dtype=dtype, device="cpu")
    labels, out = as_array(label), result.numpy()
    weights = np.empty((0, 0)) if votes is None else as_array(votes)

    def count(start: int, stop: int) -> None:
        _count(labels[start:stop], weights[start:stop], nearest_wins, np.zeros(classes), out[start:stop])

    in_threads(count, len(labels), 4096)
    return result


@Loop
def _count(labels: ndarray, weights: ndarray, nearest_wins: bool, share: ndarray, out: ndarray) -> None:
    """`weights` is empty for one vote each. `share` is all zeros before and after each row."""
    plain_total = 1 + len(share) * FLOOR
    plain_floor, nudged_floor = np.log(FLOOR / plain_total), np.log(FLOOR / (plain_total + NUDGE))
    for n in range(len(labels)):
        voters, total, most = labels[n], 0.0, 0.0
        for place in range(len(voters)):
            vote = weights[n, place] if len(weights) else 1.0
            share[voters[place]] += vote
            total, most = total + vote, max(most, share[voters[place]])
        winner, tied = -1, False
        for voter in voters if nearest_wins else voters[:0]:
            if share[voter] >= most - TIED * total:
                winner = voter if winner < 0 else winner
                tied |= voter != winner
        row = out[n]
        for column in range(len(row)):
            row[column] = nudged_floor if tied else plain_floor
        for voter in voters:
            if share[voter]:
                own = share[voter] / total + NUDGE * (tied and voter == winner)
                row[voter], share[voter] = np.log((own + FLOOR) / (plain_total + NUDGE * tied)), 0

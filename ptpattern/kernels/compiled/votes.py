"""The vote, taking logarithms only for the classes that have a share."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import as_array
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.votes import FLOOR, NUDGE, TIED


def log_shares(
    labels: Tensor, position: Tensor, votes: Tensor | None, classes: int, nearest_wins: bool, dtype: torch.dtype
) -> Tensor:
    result = torch.empty(len(position), classes, dtype=dtype, device="cpu")
    spans = Spans(len(position), 64 * (classes + position.shape[1]))
    weights = np.empty((0, 0)) if votes is None else as_array(votes)
    shares = np.zeros((spans.threads, classes + 16))  # so that no two threads write to one cache line
    _count(spans, as_array(labels), as_array(position), weights, nearest_wins, shares, result.numpy())
    return result


@SharedLoop
def _count(
    span: Span, labels: ndarray, positions: ndarray, weights: ndarray, nearest_wins: bool, shares: ndarray, out: ndarray
) -> None:
    """`weights` is empty for one vote each. A thread's `shares` are all zeros before and after each row."""
    share = shares[span.thread, : out.shape[1]]
    plain_total = 1 + len(share) * FLOOR
    plain_floor = np.log(FLOOR / plain_total)
    nudged_floor = np.log(FLOOR / (plain_total + NUDGE))
    for n in range(span.start, span.stop):
        voters = positions[n]
        total = 0.0
        most = 0.0
        for place in range(len(voters)):
            vote = weights[n, place] if len(weights) else 1.0
            label = np.uint32(labels[voters[place]])
            share[label] += vote
            total = total + vote
            most = max(most, share[label])
        winner = -1
        tied = False
        for voter in voters if nearest_wins else voters[:0]:
            if share[labels[voter]] >= most - TIED * total:
                winner = labels[voter] if winner < 0 else winner
                tied |= labels[voter] != winner
        row = out[n]
        for c in range(len(row)):
            row[c] = nudged_floor if tied else plain_floor
            if share[c]:
                own = share[c] / total + NUDGE * (tied and c == winner)
                row[c] = np.log((own + FLOOR) / (plain_total + NUDGE * tied))
                share[c] = 0

"""From each row's nearest neighbours to the shares of the classes."""

import torch
from torch import Tensor

from ptpattern.data import group_sums

FLOOR = 1e-9  # the share of a class with no vote, which keeps its log finite
NUDGE = 8e-7  # settles a tied vote, and still shows in float32
TIED = 1e-12  # shares that differ by no more than this
SMOOTHING = 0.25  # of one vote


def vote_floor(smoothing: float, voters: int, counts: Tensor) -> Tensor:
    """Return the (C,) logs of the least shares of a vote: part of one voter's, dealt out as the training classes are.

    A few votes cannot show that a class is impossible. No floor reaches the winner's share, so no decision changes
    unless there are costs or priors, and the classes that have no vote keep the odds of their priors.
    """
    return (smoothing / voters * counts / counts.sum(-1, keepdim=True)).clamp(min=FLOOR / 2).log()


def votes_by_distance(distance: Tensor, weights: str) -> Tensor | None:
    """Return the (N, k) votes of neighbours at these distances, the nearest first. None is one vote each."""
    if weights == "distance":  # rows at distance zero share the whole vote
        return torch.where(distance > 0, distance[:, :1] / torch.where(distance > 0, distance, 1), 1)
    if weights == "kernel":
        return (-2 * (distance / torch.where(distance[:, -1:] > 0, distance[:, -1:], 1)).square()).exp()
    return None


def shares(votes: Tensor, label: Tensor, classes: int) -> Tensor:
    """Return the (N, C) shares of the (N, k) votes for the classes `label`."""
    if votes.is_cpu:
        return votes.new_zeros(votes.shape[0], classes).scatter_add(1, label, votes) / votes.sum(1, keepdim=True)
    cell = torch.arange(len(votes), device=votes.device)[:, None] * classes + label
    sums = group_sums(votes.flatten(), cell.flatten(), len(votes) * classes)
    return sums.view(-1, classes) / votes.sum(1, keepdim=True)


def log_shares(
    labels: Tensor, position: Tensor, votes: Tensor | None, classes: int, nearest_wins: bool, dtype: torch.dtype
) -> Tensor:
    """Return the (Q, C) log-posteriors of a vote among the stored rows at (Q, k) positions, the nearest first.

    With `nearest_wins`, a tie is nudged towards the class of the nearest neighbour that has a part in it.
    """
    label = labels[position].long()
    share = shares(torch.ones_like(label, dtype=torch.float64) if votes is None else votes, label, classes)
    if nearest_wins:
        tied = (share >= share.amax(1, keepdim=True) - TIED).int()
        winner = label.gather(1, tied.gather(1, label).argmax(1, keepdim=True))
        share = share.scatter_add(1, winner, (tied.sum(1, keepdim=True) > 1).double() * NUDGE)
    return (share + FLOOR).log().log_softmax(1).to(dtype)

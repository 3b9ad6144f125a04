"""From each row's nearest neighbours to the shares of the classes."""

import torch
from torch import Tensor

from ptpattern.data import group_sums

FLOOR = 1e-9  # the share of a class with no vote, which keeps its log finite
NUDGE = 8e-7  # breaks a tied vote, and is large enough to show in float32
TIED = 1e-12  # shares that differ by no more than this are tied
SMOOTHING = 0.25  # the default `smoothing`, as a fraction of one vote


def vote_floor(smoothing: float, voters: int, counts: Tensor) -> Tensor:
    """Return the (C,) logs of the least share that each class gets in a vote.

    `smoothing` of one vote is divided among the classes in proportion to their training `counts`, since a few votes
    cannot show that a class is impossible. No floor reaches the winner's share, so no decision changes unless there are
    costs or priors. The classes that have no vote keep the odds of their priors.
    """
    return (smoothing / voters * counts / counts.sum(-1, keepdim=True)).clamp(min=FLOOR / 2).log()


def votes_by_distance(distance: Tensor, weights: str) -> Tensor | None:
    """Return the (N, k) votes of neighbours at these distances, the nearest first, or None for one vote each."""
    if weights == "distance":  # rows at distance zero share the whole vote
        return torch.where(distance > 0, distance[:, :1] / torch.where(distance > 0, distance, 1), 1)
    if weights == "kernel":
        return (-2 * (distance / torch.where(distance[:, -1:] > 0, distance[:, -1:], 1)).square()).exp()
    return None


def shares(votes: Tensor, label: Tensor, classes: int) -> Tensor:
    """Return each class's share (N, C) of the (N, k) votes. `label` (N, k) is the class that each vote is for."""
    if votes.is_cpu:
        return votes.new_zeros(votes.shape[0], classes).scatter_add(1, label, votes) / votes.sum(1, keepdim=True)
    cell = torch.arange(len(votes), device=votes.device)[:, None] * classes + label
    sums = group_sums(votes.flatten(), cell.flatten(), len(votes) * classes)
    return sums.view(-1, classes) / votes.sum(1, keepdim=True)


def log_shares(
    labels: Tensor, position: Tensor, votes: Tensor | None, classes: int, nearest_wins: bool, dtype: torch.dtype
) -> Tensor:
    """Return the (Q, C) log-posteriors of a vote among the stored rows at (Q, k) positions, the nearest first.

    With `nearest_wins`, a tie goes to whichever of the tied classes has the nearest neighbour.
    """
    label = labels[position].long()
    share = shares(torch.ones_like(label, dtype=torch.float64) if votes is None else votes, label, classes)
    if nearest_wins:
        tied = (share >= share.amax(1, keepdim=True) - TIED).int()
        winner = label.gather(1, tied.gather(1, label).argmax(1, keepdim=True))
        share = share.scatter_add(1, winner, (tied.sum(1, keepdim=True) > 1).double() * NUDGE)
    return (share + FLOOR).log().log_softmax(1).to(dtype)

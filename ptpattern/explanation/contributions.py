"""What each column adds to a row's score, on the way there from typical rows.

The columns take the row's values one after another, and each gets the change that it makes. So the parts add up,
whatever the model. Each order is also taken backwards, which gives the exact Shapley values of a sum of curves and of
surfaces of two columns. In a wide table several numbers move at once, and share their change by its gradient.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Score = Callable[[Tensor, Tensor], Tensor]  # of rows (N, D), and the positions (N,) of those that they lead to

MOST_MOVES = 32  # of numbers, on one path
_CELLS = 2**21


def contributions(
    score: Score, x: Tensor, typical: Tensor, alone: Sequence[int], owner: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the contributions of the user's columns, and the (N,) mean scores of the typical rows.

    Args:
        alone: the user's columns that must have a move to themselves.
        owner: (D,), the user's column of each of x's, which has several for an encoder's vector.
    """
    generator = torch.Generator("cpu").manual_seed(0)
    width = int(owner.max()) + 1
    paths = 2 * len(typical)
    parts = x.new_zeros(len(x), width)
    baseline = x.new_zeros(len(x))
    every = torch.arange(len(x), device="cpu")
    for start in typical:
        move = _moves(width, alone, generator)
        for rows in every.split(max(1, _CELLS // (x.shape[1] * (2 + int(move.max()))))):
            for order in (move, move.max() - move):
                changes, first = _along(score, start, x[rows], rows, order, owner)
                parts[rows] += changes / paths
                baseline[rows] += first / paths
    return parts, baseline


def _moves(width: int, alone: Sequence[int], generator: torch.Generator) -> Tensor:
    """Return (D,): in which move, from 0, each column changes."""
    group = torch.randperm(width, generator=generator, device="cpu")
    is_alone = torch.zeros(width, dtype=torch.bool, device="cpu")
    is_alone[list(alone)] = True
    group[~is_alone] = width + group[~is_alone].argsort() % MOST_MOVES
    names, group = group.unique(return_inverse=True)
    return torch.randperm(len(names), generator=generator, device="cpu")[group]


def _along(score: Score, start: Tensor, x: Tensor, rows: Tensor, turn: Tensor, owner: Tensor) -> tuple[Tensor, Tensor]:
    """Return each column's change on one path, and the score at its start."""
    count = int(turn.max()) + 1
    move = turn[owner]
    has_moved = move < torch.arange(count + 1, device="cpu")[:, None]
    points = torch.where(has_moved, x[:, None], start)  # (N, count + 1, D)
    is_changed = (x != start) & ~(x.isnan() & start.isnan())
    is_new = torch.ones(len(x), count + 1, dtype=torch.bool, device="cpu")  # a move that changes nothing is not scored
    is_new[:, 1:] = x.new_zeros(len(x), count).index_add_(1, move, is_changed.to(x.dtype)) > 0
    with torch.no_grad():
        scores = score(points[is_new], rows[is_new.nonzero()[:, 0]])[is_new.flatten().cumsum(0) - 1].view_as(is_new)
    changes = scores.diff()
    if count == len(turn):
        return changes[:, turn], scores[:, 0]
    slopes = _gradient(score, ((points[:, 1:] + points[:, :-1]) / 2).flatten(0, 1), rows.repeat_interleave(count))
    own_slope = slopes.view(len(x), count, -1).gather(1, move.expand_as(x)[:, None])[:, 0]
    linear = (own_slope * (x - start)).nan_to_num(0, 0, 0)

    def of_its_move(values: Tensor) -> Tensor:
        return torch.zeros_like(changes).index_add_(1, move, values)[:, move]

    # What the gradient leaves unexplained goes to a missing value, which has no gradient, or else to the columns
    # that did most.
    claim = is_changed * (linear.abs() + 1e-12 + 1e12 * (x - start).isnan())
    rest = changes[:, move] - of_its_move(linear)
    parts = linear + rest * claim / of_its_move(claim).clamp(min=1e-300)
    return x.new_zeros(len(x), len(turn)).index_add_(1, owner, parts), scores[:, 0]


def _gradient(score: Score, x: Tensor, rows: Tensor) -> Tensor:
    """Return the gradient of the score at x. It is 0 for a model that passes none, such as a vote."""
    with torch.enable_grad():
        total = score(x.requires_grad_(), rows).sum()
        return torch.autograd.grad(total, x, materialize_grads=True)[0] if total.requires_grad else torch.zeros_like(x)

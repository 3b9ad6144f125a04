"""What each column contributes to a row's score, compared with typical rows: a sampled form of Shapley values.

A path leads from a typical row to the row that is explained. In each move of the path, one column takes the explained
row's value, and is credited with the change in the score. So the contributions add up, whatever the model. Each path is
also taken in the reverse order, which gives exact Shapley values if the score is a sum of functions of one or two
columns. In a wide table several numeric columns move at once, and share the change by the gradient.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

# Takes (N, D) points on paths, and for each the index (N,) of the explained row that its path leads to.
Score = Callable[[Tensor, Tensor], Tensor]

MOST_MOVES = 32  # the most moves that the numeric columns of one path are divided into
_CELLS_AT_ONCE = 2**21  # the most values that are scored at once


def contributions(
    score: Score, x: Tensor, typical: Tensor, alone: Sequence[int], owner: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the contributions of the user's columns, and the (N,) mean scores of the typical rows.

    Args:
        alone: the user's columns that must have a move to themselves.
        owner: (D,), for each column of x, the user's column that it comes from. An encoder makes many from one.
    """
    generator = torch.Generator("cpu").manual_seed(0)
    n_columns = int(owner.max()) + 1
    n_paths = 2 * len(typical)
    parts = x.new_zeros(len(x), n_columns)
    baseline = x.new_zeros(len(x))
    all_rows = torch.arange(len(x), device="cpu")
    for start in typical:
        move = _moves(n_columns, alone, generator)
        for rows in all_rows.split(max(1, _CELLS_AT_ONCE // (x.shape[1] * (2 + int(move.max()))))):
            for order in (move, move.max() - move):
                changes, start_scores = _along_path(score, start, x[rows], rows, order, owner)
                parts[rows] += changes / n_paths
                baseline[rows] += start_scores / n_paths
    return parts, baseline


def _moves(n_columns: int, alone: Sequence[int], generator: torch.Generator) -> Tensor:
    """Return, for each of the user's columns, the number of the move in which it changes, from 0."""
    group = torch.randperm(n_columns, generator=generator, device="cpu")
    is_alone = torch.zeros(n_columns, dtype=torch.bool, device="cpu")
    is_alone[list(alone)] = True
    # The other columns are dealt at random into shared groups, whose numbers start after those of the lone columns.
    group[~is_alone] = n_columns + group[~is_alone].argsort() % MOST_MOVES
    distinct, group = group.unique(return_inverse=True)
    return torch.randperm(len(distinct), generator=generator, device="cpu")[group]


def _along_path(
    score: Score, start: Tensor, x: Tensor, rows: Tensor, move_of_column: Tensor, owner: Tensor
) -> tuple[Tensor, Tensor]:
    """Return what each of the user's columns changes on one path, and the score at the path's start.

    `move_of_column` has a move for each of the user's columns, and `move` below has one for each column of x.
    """
    n_moves = int(move_of_column.max()) + 1
    move = move_of_column[owner]
    has_moved = move < torch.arange(n_moves + 1, device="cpu")[:, None]
    points = torch.where(has_moved, x[:, None], start)  # (N, n_moves + 1, D)
    is_changed = (x != start) & ~(x.isnan() & start.isnan())
    # A move that changes nothing is not scored.
    is_new = torch.ones(len(x), n_moves + 1, dtype=torch.bool, device="cpu")
    is_new[:, 1:] = x.new_zeros(len(x), n_moves).index_add_(1, move, is_changed.to(x.dtype)) > 0
    with torch.no_grad():
        new_scores = score(points[is_new], rows[is_new.nonzero()[:, 0]])
    # A point that was not scored takes the score of the last point that was.
    scores = new_scores[is_new.flatten().cumsum(0) - 1].view_as(is_new)
    changes = scores.diff()
    if n_moves == len(move_of_column):  # each column has a move to itself
        return changes[:, move_of_column], scores[:, 0]
    midpoints = ((points[:, 1:] + points[:, :-1]) / 2).flatten(0, 1)
    gradients = _gradient(score, midpoints, rows.repeat_interleave(n_moves))
    own_gradient = gradients.view(len(x), n_moves, -1).gather(1, move.expand_as(x)[:, None])[:, 0]
    linear = (own_gradient * (x - start)).nan_to_num(nan=0, posinf=0, neginf=0)

    def sum_over_move(values: Tensor) -> Tensor:
        return torch.zeros_like(changes).index_add_(1, move, values)[:, move]

    # What the gradient leaves unexplained goes to a missing value, which has no gradient. Failing that, it is divided
    # in proportion to the columns' linear effects.
    residual_weight = is_changed * (linear.abs() + 1e-12 + 1e12 * (x - start).isnan())
    residual = changes[:, move] - sum_over_move(linear)
    parts = linear + residual * residual_weight / sum_over_move(residual_weight).clamp(min=1e-300)
    return x.new_zeros(len(x), len(move_of_column)).index_add_(1, owner, parts), scores[:, 0]


def _gradient(score: Score, x: Tensor, rows: Tensor) -> Tensor:
    """Return the gradient of the score at x. It is 0 for a model that is not differentiable, such as a vote."""
    with torch.enable_grad():
        total = score(x.requires_grad_(), rows).sum()
        return torch.autograd.grad(total, x, materialize_grads=True)[0] if total.requires_grad else torch.zeros_like(x)

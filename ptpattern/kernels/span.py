"""The subspace that fewer rows than columns span. A linear fit with an L2 penalty has its weights there."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from ptpattern.kernels.directions import RANK_TOLERANCE
from ptpattern.kernels.moments import ratio

_MOST_NORM_RATIO = 1e3  # between two columns. Beyond it, the Gram matrix would round the smaller column away.
_ROWS_SQUARED_AT_ONCE = 32
_BAND = 128  # rows of the Gram matrix that are computed at once
_ROUNDING = 1e-14  # a singular value below this share of the largest counts as zero


@dataclass(frozen=True)
class Span:
    """The singular value decomposition U diag(values) V' of (N, D) rows, in N^2 D operations.

    V is held as `generators.T @ mixing`, since multiplying those out would cost as much again.
    """

    left: Tensor  # (N, N), U
    values: Tensor  # (N,), and 0 beyond the rank
    generators: Tensor  # (N, D)
    mixing: Tensor  # (N, N)

    @classmethod
    def of(cls, rows: Tensor) -> Self:
        n_rows, width = rows.shape
        if _has_uneven_columns(rows):
            left, values, right = torch.linalg.svd(pad(rows, (0, max(0, n_rows - width))), full_matrices=False)
            is_nonzero = values > _ROUNDING * values[0]
            return cls(left, values * is_nonzero, right[:, :width], torch.diag(is_nonzero.to(rows.dtype)))
        squares, left = torch.linalg.eigh(_lower_gram(rows))
        values = torch.where(squares > RANK_TOLERANCE * squares[-1], squares, 0).sqrt()
        return cls(left, values, rows, ratio(left, values))

    @property
    def coordinates(self) -> Tensor:
        """(N, N), the rows in the basis V."""
        return self.left * self.values

    def to_columns(self, weights: Tensor) -> Tensor:
        """Turn (C, N) weights of the coordinates into the (C, D) weights that give the same scores."""
        return weights @ self.mixing.T @ self.generators

    def from_columns(self, weights: Tensor) -> Tensor:
        """Turn (C, D) weights into the (C, N) weights of the coordinates that give the rows the same scores."""
        return weights @ self.generators.T @ self.mixing


def column_squares(rows: Tensor) -> Tensor:
    """Return the (D,) sums of squares of some rows, with no copy of them all."""
    return torch.stack([block.square().sum(0) for block in rows.split(_ROWS_SQUARED_AT_ONCE)]).sum(0)


def _lower_gram(rows: Tensor) -> Tensor:
    """Return rows @ rows.T on and below the diagonal, which is all that `eigh` reads."""
    products = rows.new_zeros(len(rows), len(rows))
    for start in range(0, len(rows), _BAND):
        stop = start + _BAND
        products[start:stop, :stop] = rows[start:stop] @ rows[:stop].T
    return products


def _has_uneven_columns(rows: Tensor) -> bool:
    """Say whether the largest columns, as many as it takes to span the rows, differ much in norm."""
    longest = column_squares(rows).topk(min(rows.shape)).values.sqrt()
    return bool(((longest > 0) & (_MOST_NORM_RATIO * longest < longest[0])).any())

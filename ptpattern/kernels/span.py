"""The space that a few long rows span. A linear fit with a quadratic penalty has its weights there."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from ptpattern.kernels.directions import RANK_TOLERANCE
from ptpattern.kernels.moments import ratio

_UNEVEN = 1e3  # between the lengths of two columns. The rows' products would round the shorter one away.
_AT_ONCE = 32  # rows that are squared
_BAND = 128  # rows that are multiplied with those before them
_ROUNDING = 1e-14  # of the largest singular value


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
        count, width = rows.shape
        if _has_uneven_columns(rows):
            left, values, right = torch.linalg.svd(pad(rows, (0, max(0, count - width))), full_matrices=False)
            is_real = values > _ROUNDING * values[0]
            return cls(left, values * is_real, right[:, :width], torch.diag(is_real.to(rows.dtype)))
        squares, left = torch.linalg.eigh(_lower_products(rows))
        values = torch.where(squares > RANK_TOLERANCE * squares[-1], squares, 0).sqrt()
        return cls(left, values, rows, ratio(left, values))

    @property
    def coordinates(self) -> Tensor:
        """(N, N), the rows along the axes V."""
        return self.left * self.values

    def to_columns(self, weights: Tensor) -> Tensor:
        """Turn (C, N) weights of the coordinates into the (C, D) weights that give the same scores."""
        return weights @ self.mixing.T @ self.generators

    def from_columns(self, weights: Tensor) -> Tensor:
        """Turn (C, D) weights into the (C, N) weights of the coordinates that give the rows the same scores."""
        return weights @ self.generators.T @ self.mixing


def column_squares(rows: Tensor) -> Tensor:
    """Return the (D,) sums of squares of some rows, with no copy of them all."""
    return torch.stack([block.square().sum(0) for block in rows.split(_AT_ONCE)]).sum(0)


def _lower_products(rows: Tensor) -> Tensor:
    """Return rows @ rows.T on and below the diagonal, which is all that `eigh` reads."""
    products = rows.new_zeros(len(rows), len(rows))
    for start in range(0, len(rows), _BAND):
        stop = start + _BAND
        products[start:stop, :stop] = rows[start:stop] @ rows[:stop].T
    return products


def _has_uneven_columns(rows: Tensor) -> bool:
    """Say whether the longest columns, as many as it takes to span the rows, differ much in length."""
    longest = column_squares(rows).topk(min(rows.shape)).values.sqrt()
    return bool(((longest > 0) & (_UNEVEN * longest < longest[0])).any())

"""Leave-one-out in closed form: taking a row out changes a scatter matrix by rank one."""

import torch
from torch import Tensor

from ptpattern.kernels.gaussian import diagonal
from ptpattern.runtime import block_rows

_NEGLIGIBLE = 1e-5  # the ridge, as a share of the least variance that is left


def gaussian_scores(x: Tensor, y: Tensor, mean: Tensor, whiten: Tensor, ridge: float, varying: int) -> Tensor | None:
    """Return each row's (N, C) scores under the Gaussians of all other rows.

    Args:
        x: (N, D), in units of each column's total deviation; `varying` of the columns are not constant.
        y: (N,), with at least three rows in each class.
        mean: (C, D).
        whiten: (C, D, D), (1, D, D) if tied, or (C, D) if diagonal.
        ridge: as in the fit. The downdate cannot follow it, so the answer is None where it would matter.
    """
    count = torch.bincount(y).double()
    gain = whiten.amax(1) if whiten.ndim == 2 else torch.linalg.matrix_norm(whiten, 2)
    size = block_rows(mean.numel(), x.device)
    scores = []
    for rows, labels in zip(x.split(size), y.split(size), strict=True):
        own = torch.nn.functional.one_hot(labels, len(mean)).bool()
        n = count[labels, None]
        residual = rows - mean[:, None]  # (C, N, D)
        z = (residual * whiten[:, None] if whiten.ndim == 2 else residual @ whiten.mT).transpose(0, 1)
        out = z[own]  # (N, D), the row that is left out, from its own class's mean
        if whiten.ndim == 3 and len(whiten) == 1:
            z = torch.where(own[:, :, None], z * (n / (n - 1))[:, :, None], z)
            left = 1 - n / (n - 1) * out.square().sum(1, keepdim=True) / len(x)
            along = (z @ out[:, :, None])[:, :, 0].square() * n / ((n - 1) * len(x) * left)
            density = -(z.square().sum(2) + along) * (len(x) - 1) / (2 * len(x))
        else:
            length = out.square() if whiten.ndim == 2 else out.square().sum(1, keepdim=True)
            left = 1 - length / (n - 1)
            mine = (n * length / ((n - 1) * left) + left.log()).sum(1, keepdim=True) + varying * (n / (n - 1)).log()
            density = diagonal(whiten).log().sum(1) - torch.where(own, mine, z.square().sum(2)) / 2
        if not max(ridge, 1e-14) * gain.max().square() <= _NEGLIGIBLE * left.min():
            return None
        scores.append(density + (count - own.double()).log())
    return torch.cat(scores)


def least_squares_scores(z: Tensor, y: Tensor) -> tuple[Tensor, Tensor] | None:
    """Return each row's (N, C) fitted class indicators, and the (N,) mean squared error, from all other rows.

    `z` (N, rank) has centred, orthonormal columns. The answer is None if some row alone spans a direction.
    """
    target = torch.nn.functional.one_hot(y).double()
    residual = target - target.mean(0) - z @ (z.T @ target)
    left = 1 - 1 / len(z) - z.square().sum(1)
    if left.min() < 1e-6:
        return None
    squares = residual.square().sum(1)
    return target - residual / left[:, None], (squares.sum() - squares / left) / (len(z) - 1)

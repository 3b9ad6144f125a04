"""Leave-one-out in closed form: taking a row out changes a scatter matrix by rank one."""

import torch
from torch import Tensor

from ptpattern.kernels.gaussian import diagonal
from ptpattern.runtime import block_rows

_NEGLIGIBLE = 1e-5  # a ridge below this share of the least remaining variance can be ignored


def gaussian_scores(x: Tensor, y: Tensor, mean: Tensor, whiten: Tensor, ridge: float, n_varying: int) -> Tensor | None:
    """Return each row's (N, C) scores under the Gaussians of all other rows.

    Args:
        x: (N, D), in units of each column's standard deviation; `n_varying` of the columns are not constant.
        y: (N,), with at least three rows in each class.
        mean: (C, D).
        whiten: (C, D, D), (1, D, D) if tied, or (C, D) if diagonal.
        ridge: as in the fit. The rank-one update ignores the ridge, so the result is None where that would matter.
    """
    count = torch.bincount(y).double()
    gain = whiten.amax(1) if whiten.ndim == 2 else torch.linalg.matrix_norm(whiten, 2)
    size = block_rows(mean.numel(), x.device)
    scores = []
    for rows, labels in zip(x.split(size), y.split(size), strict=True):
        is_own_class = torch.nn.functional.one_hot(labels, len(mean)).bool()
        n = count[labels, None]
        residual = rows - mean[:, None]  # (C, N, D)
        z = (residual * whiten[:, None] if whiten.ndim == 2 else residual @ whiten.mT).transpose(0, 1)
        left_out = z[is_own_class]  # (N, D): each row, whitened about its own class's mean
        if whiten.ndim == 3 and len(whiten) == 1:  # tied, so leaving a row out changes every class's covariance
            z = torch.where(is_own_class[:, :, None], z * (n / (n - 1))[:, :, None], z)
            remaining_variance = 1 - n / (n - 1) * left_out.square().sum(1, keepdim=True) / len(x)
            correction = (z @ left_out[:, :, None])[:, :, 0].square() * n / ((n - 1) * len(x) * remaining_variance)
            log_density = -(z.square().sum(2) + correction) * (len(x) - 1) / (2 * len(x))
        else:
            square = left_out.square() if whiten.ndim == 2 else left_out.square().sum(1, keepdim=True)
            remaining_variance = 1 - square / (n - 1)
            terms = n * square / ((n - 1) * remaining_variance) + remaining_variance.log()
            own_distance = terms.sum(1, keepdim=True) + n_varying * (n / (n - 1)).log()
            log_density = diagonal(whiten).log().sum(1) - torch.where(is_own_class, own_distance, z.square().sum(2)) / 2
        if not max(ridge, 1e-14) * gain.max().square() <= _NEGLIGIBLE * remaining_variance.min():
            return None
        scores.append(log_density + (count - is_own_class.double()).log())
    return torch.cat(scores)


def least_squares_scores(z: Tensor, y: Tensor) -> tuple[Tensor, Tensor] | None:
    """Return each row's (N, C) fitted class indicators, and the (N,) mean squared error, from all other rows.

    `z` (N, rank) has centred, orthonormal columns. The answer is None if some row alone spans a direction.
    """
    target = torch.nn.functional.one_hot(y).double()
    residual = target - target.mean(0) - z @ (z.T @ target)
    one_minus_leverage = 1 - 1 / len(z) - z.square().sum(1)
    if one_minus_leverage.min() < 1e-6:
        return None
    squares = residual.square().sum(1)
    mean_squared_error = (squares.sum() - squares / one_minus_leverage) / (len(z) - 1)
    return target - residual / one_minus_leverage[:, None], mean_squared_error

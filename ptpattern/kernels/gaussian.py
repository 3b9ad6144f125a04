"""Gaussian densities. A covariance is (K, D, D), or (K, D) when diagonal; K is 1 when all components share it."""

import math
from functools import reduce

import torch
from torch import Tensor

from ptpattern.kernels.directions import inverse_root
from ptpattern.kernels.dispatch import has_compiled_form, table_work
from ptpattern.runtime import block_rows

FALLBACK = 0.1  # the default share of the pooled covariance that a class gets if its own is singular
_ZERO_VARIANCE = 1e-10  # a variance below this share of the pooled or largest one counts as zero
LOG_TAU = math.log(2 * math.pi)
_MOST_GAIN = 200  # whitening that magnifies rounding more than this is done in float64


def diagonal(matrices: Tensor) -> Tensor:
    """Return the (K, D) diagonals of matrices that are full or diagonal."""
    return matrices if matrices.ndim == 2 else matrices.diagonal(dim1=-2, dim2=-1)


def add_diagonal(covariance: Tensor, values: Tensor) -> Tensor:
    return covariance + (values if covariance.ndim == 2 else torch.diag_embed(values))


def whitening(covariance: Tensor) -> Tensor:
    """Return the lower triangular W with W covariance W' = I. Raises `LinAlgError` for a singular covariance."""
    if covariance.ndim == 2:
        if not (covariance > 0).all():
            raise torch.linalg.LinAlgError("a variance is zero")
        return covariance.rsqrt()
    identity = torch.eye(covariance.shape[-1], dtype=covariance.dtype, device=covariance.device)
    return torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), identity, upper=False)


def needs_float64(whiten: Tensor) -> bool:
    """Say whether float32 rounding of standardised rows would show in the whitened ones."""
    return bool(whiten.abs().max() > _MOST_GAIN)


def floored(covariance: Tensor, floor: Tensor) -> Tensor:
    """Return the likeliest covariance that is no smaller than diag(floor) in any direction."""
    if covariance.ndim == 2:
        return covariance.maximum(floor)
    scale = (floor[:, None] * floor).sqrt()
    values, vectors = torch.linalg.eigh(covariance / scale)
    return (vectors * values.clamp(min=1)[:, None]) @ vectors.mT * scale


def lacks_spread(covariance: Tensor, pooled: Tensor) -> bool:
    """Say whether one of the (K, D, D) covariances has no variance in a direction where `pooled` has some."""
    margin = torch.diag(len(pooled) * _ZERO_VARIANCE * pooled.diagonal())
    if not torch.linalg.cholesky_ex(covariance - margin).info.any():
        return False  # the usual case, which Cholesky shows far more cheaply than eigenvalues
    root = inverse_root(pooled)
    return bool((torch.linalg.eigvalsh(root.T @ covariance @ root) <= _ZERO_VARIANCE).any())


def flat_directions(scatter: Tensor) -> Tensor:
    """Return the (D, D) projection on the directions in which a scatter of standardised rows has no variance."""
    least = _ZERO_VARIANCE * scatter.diagonal().max()
    if not torch.linalg.cholesky_ex(scatter - torch.diag(least.expand(len(scatter)))).info:
        return torch.zeros_like(scatter)  # the usual case, which Cholesky shows far more cheaply than eigenvalues
    values, vectors = torch.linalg.eigh(scatter)
    return (vectors * (values <= least)) @ vectors.T


def with_spread(variance: Tensor, pooled: Tensor, share: float) -> Tensor:
    """Replace each of the (K, D) variances that is zero by a share of its column's `pooled` variance."""
    return torch.where(variance > _ZERO_VARIANCE * pooled, variance, variance + share * pooled)


@has_compiled_form(lambda x, whiten, *rest: max(table_work(x), len(x) * whiten.numel()))
def quadratic_scores(x: Tensor, whiten: Tensor, shift: Tensor, constant: Tensor) -> Tensor:
    """Return the (N, K) values of constant - |whiten x + shift|^2 / 2.

    `whiten` is (K, D, D) and lower triangular, `shift` is (K, D), and `constant` is (K,).
    """
    size = block_rows(shift.numel(), x.device)
    if not torch.compiler.is_exporting() and x.shape[0] > size:
        return torch.cat([quadratic_scores(block, whiten, shift, constant) for block in x.split(size)])
    z = torch.addmm(shift.flatten(), x, whiten.flatten(0, 1).T)  # all matrices, stacked, in one product
    return scores_of_whitened(z.unflatten(1, shift.shape), constant)


def scores_of_whitened(z: Tensor, constant: Tensor) -> Tensor:
    """Return the (N, K) values of constant - |z|^2 / 2, for the (N, K, D) whitened residuals z."""
    length = torch.linalg.vector_norm(z, dim=2)
    return torch.addcmul(constant, length, length, value=-0.5)


def log_peaks(log_share: Tensor, whiten: Tensor) -> Tensor:
    """Return the log of each component's mixing weight times its density at its own mean."""
    return log_share.flatten() + diagonal(whiten).log().sum(1) - whiten.shape[1] * LOG_TAU / 2


@has_compiled_form(lambda x, weight, log_share, mean, whiten: table_work(x) if whiten.ndim == 3 else None)
def expectation(
    x: Tensor, weight: Tensor | None, log_share: Tensor, mean: Tensor, whiten: Tensor
) -> tuple[Tensor, ...]:
    """Take the E-step of R mixtures at once, and sum what the M-step needs.

    Args:
        x: (N, D).
        weight: (N,) or None.
        log_share: (R, K), the logs of the mixing weights.
        mean: (R K, D).
        whiten: (R K, D, D) or (R K, D).

    Returns four sums in float64: the log-likelihoods (R,), the responsibilities (R K,), the first moments (R K, D), and
    the second moments (shaped like `whiten`). The moments are about the present means, which avoids cancellation.
    """
    size = block_rows(mean.numel(), x.device)
    if len(x) > size:
        weights = [None] * len(x.split(size)) if weight is None else weight.split(size)
        parts = (expectation(*block, log_share, mean, whiten) for block in zip(x.split(size), weights, strict=True))
        return reduce(lambda sums, more: tuple(map(torch.add, sums, more)), parts)
    log_peak = log_peaks(log_share, whiten)
    is_full = whiten.ndim == 3
    whiten = whiten.to(x.dtype)
    residual = x.T.contiguous() - mean.to(x.dtype)[:, :, None]  # (R K, D, N): components lead, so softmax is cheap
    buffer = whiten @ residual if is_full else whiten[:, :, None] * residual
    joint = torch.add(log_peak.to(x.dtype)[:, None], buffer.square_().sum(1), alpha=-0.5).unflatten(0, log_share.shape)
    max_joint = joint.amax(1, keepdim=True)
    # Denormal responsibilities would slow every product after them.
    responsibility = torch.threshold_(joint.sub_(max_joint).clamp_(min=-60).exp_(), 1e-20, 0)
    evidence = responsibility.sum(1, keepdim=True)
    log_likelihood = (evidence.log() + max_joint)[:, 0].double()
    responsibility = responsibility.div_(evidence if weight is None else evidence / weight.to(x.dtype)).flatten(0, 1)
    torch.mul(residual, responsibility[:, None], out=buffer)
    first = buffer.sum(2)
    second = buffer @ residual.mT if is_full else buffer.mul_(residual).sum(2)
    total = log_likelihood.sum(1) if weight is None else log_likelihood @ weight
    return total, responsibility.sum(1).double(), first.double(), second.double()

"""Directions in feature space that follow from means and scatter matrices: whitening, and Fisher's."""

import torch
from torch import Tensor

from ptpattern.kernels.moments import Moments, ratio

RIDGE = 1e-9  # the default share of each column's total variance that keeps a covariance invertible
RANK_TOLERANCE = 1e-12  # an eigenvalue below this share of the largest counts as zero


def inverse_root(scatter: Tensor) -> Tensor:
    """Return P (D, rank) with P' scatter P = I. The rank test is on correlations, so units do not enter it."""
    gain = ratio(scatter.new_ones(()), scatter.diagonal().sqrt())
    values, vectors = torch.linalg.eigh(gain[:, None] * scatter * gain)
    kept = values > RANK_TOLERANCE * values[-1]
    return gain[:, None] * vectors[:, kept] * values[kept].rsqrt()


def upright(directions: Tensor) -> Tensor:
    """Return the directions with the arbitrary sign of each column fixed, so that its largest entry is positive."""
    return directions * directions.gather(0, directions.abs().argmax(0, keepdim=True)).sign()


def fisher_directions(moments: Moments, dimensions: int | None) -> Tensor:
    """Return the (D, at most C - 1) directions that maximise between-class over within-class variance, best first.

    Each is scaled to a within-class variance of 1.
    """
    ridge = torch.diag(RIDGE * moments.merged().variance[0])
    whiten = inverse_root(moments.within / moments.weight.sum() + ridge)
    if not whiten.numel():
        return whiten.new_zeros(len(whiten), 1)
    means = moments.weight.sqrt()[:, None] * moments.offsets @ whiten
    axes = torch.linalg.svd(means, full_matrices=False).Vh[: max(1, len(means) - 1)]
    return upright(whiten @ axes[:dimensions].T)

"""A weighted set of Gaussian densities: the classes of `Gaussian`, or the components of a mixture."""

from typing import Literal, Self

import torch
from torch import Tensor, nn

from ptpattern.base import BaseModule, Scaler
from ptpattern.errors import option
from ptpattern.kernels.gaussian import LOG_TAU, diagonal, needs_float64, quadratic_scores, scores_of_whitened, whitening
from ptpattern.runtime import Run, require_memory

Covariance = Literal["full", "tied", "diag", "spherical"]


def require_covariances(n_matrices: int, width: int, run: Run) -> None:
    """Raise if fitting so many full covariance matrices would not fit in memory."""
    what = f"fitting {n_matrices:,} full covariance matrices of {width:,} columns"
    remedy = f"Use {option('covariance', 'diag')}, or fewer columns by PCA."
    require_memory(8 * 8 * n_matrices * width**2, what, remedy, run.device)


def scaler_for(mean: Tensor, variance: Tensor, covariance: Covariance) -> Scaler:
    """Return a standardising scaler. For a spherical covariance all columns share one scale, so it stays spherical."""
    return Scaler().place(mean, (variance.mean().expand_as(variance) if covariance == "spherical" else variance).sqrt())


def _whiten(width: int, log_gain: Tensor, shear: Tensor | None = None) -> Tensor:
    """Return the whitening matrices W of `Normals`: (K, D, D), or their (K, D) diagonals if there is no shear."""
    gain = log_gain.double().exp().expand(-1, width)
    return gain if shear is None else gain[:, :, None] * shear.tril(-1) + torch.diag_embed(gain)


def _quadratic_terms(
    dtype: torch.dtype, gain: Tensor, log_share: Tensor, mean: Tensor, *factors: Tensor
) -> tuple[Tensor, ...]:
    """Return A and b of the whitened rows A x + b, and each density's constant."""
    whiten = _whiten(gain.shape[0], *factors)
    mean = mean.double()
    log_normalizer = torch.where(gain > 0, gain.log() - LOG_TAU / 2, 0).sum()
    constant = log_share + factors[0].double().expand(-1, gain.shape[0]).sum(1) + log_normalizer
    shift = -whiten * mean if whiten.ndim == 2 else -(whiten @ mean[:, :, None])[:, :, 0]
    return whiten.to(dtype), shift.to(dtype), constant.to(dtype)


def _linear_terms(dtype: torch.dtype, log_share: Tensor, mean: Tensor, *factors: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (D, K) weights and the (K,) biases of the linear scores, for a shared covariance."""
    whiten = _whiten(mean.shape[1], *factors)[0]
    means = mean.double() @ whiten.T
    return (means @ whiten).T.to(dtype), (log_share - means.square().sum(1) / 2).to(dtype)


class Normals(BaseModule, name="normals"):
    """Gives log(share_k N(x; mean_k, covariance_k)) for K Gaussians.

    A covariance is held as its whitening matrix W = diag(exp(log_gain)) (I + strictly lower shear), in the
    standard units of `scaler_`. Any values of these parameters give a valid covariance, so gradients may move them.
    """

    def place(self, scaler: Scaler, log_share: Tensor, mean: Tensor, covariance: Tensor, form: Covariance) -> Self:
        """Set the parameters from (K,) log-shares, (K, D) means and covariances, all in the scaler's units."""
        whiten = whitening(covariance)
        gain = diagonal(whiten)
        self.scaler_ = scaler
        self.precise_ = needs_float64(whiten)  # whether to score in float64
        self.log_share_ = nn.Parameter(log_share.clone())
        self.mean_ = nn.Parameter(mean.clone())
        self.log_gain_ = nn.Parameter((gain[:, :1] if form == "spherical" else gain).log())
        if whiten.ndim == 3:
            self.shear_ = nn.Parameter((whiten / gain[:, :, None]).tril(-1).contiguous())
        return self

    @property
    def _factors(self) -> tuple[Tensor, ...]:
        return (self.log_gain_, self.shear_) if self.has("shear_") else (self.log_gain_,)

    @property
    def whiten(self) -> Tensor:
        return _whiten(self.mean_.shape[1], *self._factors)

    @property
    def means(self) -> Tensor:
        """(K, D), in the units of x."""
        return self.scaler_.inverse(self.mean_.detach())

    @property
    def covariances(self) -> Tensor:
        """(K, D, D), in the units of x, whatever their form."""
        whiten = self.whiten.detach()
        factor = self.scaler_.unit[:, None] * torch.linalg.inv(whiten if whiten.ndim == 3 else torch.diag_embed(whiten))
        return (factor @ factor.mT).expand(len(self.mean_), -1, -1)

    def sensitivities(self) -> list[tuple[nn.Parameter, Tensor]]:
        """Return parameters, each with the standard deviations that a unit change is worth, for fine-tuning."""
        whiten = self.whiten.detach()
        if whiten.ndim == 2:
            return [(self.mean_, whiten)]
        return [(self.mean_, whiten.norm(dim=1)), (self.shear_, diagonal(whiten)[:, :, None])]

    def _standardized(self, x: Tensor) -> Tensor:
        return self.scaler_(x.double() if self.precise_ else x)

    def forward(self, x: Tensor) -> Tensor:
        x = self._standardized(x)
        inputs = self.scaler_.gain_, self.log_share_, self.mean_, *self._factors
        whiten, shift, constant = self.cached(_quadratic_terms, x.dtype, *inputs)
        if whiten.ndim == 2:
            return scores_of_whitened(torch.addcmul(shift, x[:, None], whiten), constant)
        if len(whiten) < len(shift):  # all share one covariance
            return scores_of_whitened((x @ whiten[0].T)[:, None] + shift, constant)
        return quadratic_scores(x, whiten, shift, constant)

    @property
    def breadth(self) -> int:
        """How many numbers `forward` holds for each row. With full covariances, the kernel limits its own blocks."""
        count, width = self.mean_.shape
        return count + width if self.has("shear_") and len(self.shear_) == count else count * width

    def linear(self, x: Tensor) -> Tensor:
        """Return `forward` for a shared covariance, without the quadratic term that all densities have in common."""
        x = self._standardized(x)
        weight, bias = self.cached(_linear_terms, x.dtype, self.log_share_, self.mean_, *self._factors)
        return torch.addmm(bias, x, weight)

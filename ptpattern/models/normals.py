"""A weighted set of Gaussian densities: the classes of `Gaussian`, or the components of a mixture."""

from typing import Literal, Self

import torch
from torch import Tensor, nn

from ptpattern.component import Component, Frame
from ptpattern.hardware import require_memory
from ptpattern.kernels.gaussian import LOG_TAU, diagonal, needs_float64, quadratic_scores, scores_of_whitened, whitening

Covariance = Literal["full", "tied", "diag", "spherical"]


def require_covariances(count: int, width: int, device: torch.device) -> None:
    what = f"fitting {count:,} full covariance matrices of {width:,} columns"
    require_memory(8 * 8 * count * width**2, what, "Use covariance=diag or fewer columns (features=pca).", device)


def frame_for(mean: Tensor, variance: Tensor, covariance: Covariance) -> Frame:
    """Return standard units in which the covariance keeps its form."""
    return Frame().place(mean, (variance.mean().expand_as(variance) if covariance == "spherical" else variance).sqrt())


class Normals(Component):
    """Gives log(share_k N(x; mean_k, covariance_k)) for K Gaussians.

    A covariance is held as its whitening matrix W = diag(exp(log_gain)) (I + strictly lower shear), in the
    standard units of `frame_`. Any values of these parameters give a valid covariance, so gradients may move them.
    """

    def place(self, frame: Frame, log_share: Tensor, mean: Tensor, covariance: Tensor, form: Covariance) -> Self:
        """Set the parameters from (K,) log-shares, (K, D) means and covariances, all in the frame's units."""
        whiten = whitening(covariance)
        gain = diagonal(whiten)
        self.frame_, self.precise_ = frame, needs_float64(whiten)
        self.log_share_, self.mean_ = nn.Parameter(log_share.clone()), nn.Parameter(mean.clone())
        self.log_gain_ = nn.Parameter((gain[:, :1] if form == "spherical" else gain).log())
        if whiten.ndim == 3:
            self.shear_ = nn.Parameter((whiten / gain[:, :, None]).tril(-1).contiguous())
        return self

    @property
    def whiten(self) -> Tensor:
        gain = self.log_gain_.exp().expand(-1, self.mean_.shape[1])
        if "shear_" not in self._parameters:
            return gain
        return gain[:, :, None] * self.shear_.tril(-1) + torch.diag_embed(gain)

    @property
    def means(self) -> Tensor:
        """(K, D), in the units of x."""
        return self.frame_.inverse(self.mean_.detach())

    @property
    def covariances(self) -> Tensor:
        """(K, D, D), in the units of x, whatever their form."""
        whiten = self.whiten.detach()
        factor = self.frame_.unit[:, None] * torch.linalg.inv(whiten if whiten.ndim == 3 else torch.diag_embed(whiten))
        return (factor @ factor.mT).expand(len(self.mean_), -1, -1)

    def _terms(self, dtype: torch.dtype) -> tuple[Tensor, ...]:
        """Return A and b of the whitened rows A x + b, and each density's constant."""
        whiten, gain = self.whiten, self.frame_.gain_
        units = torch.where(gain > 0, gain.log() - LOG_TAU / 2, 0).sum()
        constant = self.log_share_ + self.log_gain_.expand(-1, gain.shape[0]).sum(1) + units
        if whiten.ndim == 2:
            return whiten.to(dtype), (-whiten * self.mean_).to(dtype), constant.to(dtype)
        shift = -(whiten @ self.mean_[:, :, None])[:, :, 0]
        return whiten.to(dtype), shift.to(dtype), constant.to(dtype)

    def _linear_terms(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        whiten = self.whiten[0]
        means = self.mean_ @ whiten.T
        return (means @ whiten).T.to(dtype), (self.log_share_ - means.square().sum(1) / 2).to(dtype)

    def _standard(self, x: Tensor) -> Tensor:
        return self.frame_(x.double() if self.precise_ else x)

    def forward(self, x: Tensor) -> Tensor:
        x = self._standard(x)
        whiten, shift, constant = self.derived(self._terms, x.dtype)
        if whiten.ndim == 2:
            return scores_of_whitened(torch.addcmul(shift, x[:, None], whiten), constant)
        if len(whiten) < len(shift):
            return scores_of_whitened((x @ whiten[0].T)[:, None] + shift, constant)
        return quadratic_scores(x, whiten, shift, constant)

    @property
    def breadth(self) -> int:
        """The numbers that `forward` holds at once for a row. The kernel of full covariances bounds its own."""
        count, width = self.mean_.shape
        return count + width if "shear_" in self._parameters and len(self.shear_) == count else count * width

    def linear(self, x: Tensor) -> Tensor:
        """As `forward` for a shared covariance, without the quadratic term that all densities have in common."""
        x = self._standard(x)
        weight, bias = self.derived(self._linear_terms, x.dtype)
        return torch.addmm(bias, x, weight)

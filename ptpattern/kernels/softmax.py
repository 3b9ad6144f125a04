"""The softmax, and the log loss of linear scores. Coefficients are (C, D + 1), with the offsets last."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ptpattern.kernels.dispatch import has_compiled_form, table_work


def log_softmax(scores: Tensor) -> Tensor:
    """Return `scores.log_softmax(1)`, which on a CPU is five times slower for fewer classes than fill a register."""
    if torch.compiler.is_exporting() or not scores.is_cpu or scores.shape[1] >= 16 or scores.shape[0] < 1000:
        return scores.log_softmax(1)
    return scores.T[None].log_softmax(1).mT.contiguous()[0]  # with a third axis, both copies use all threads


def linear_scores(x: Tensor, coefficients: Tensor) -> Tensor:
    """Return (C, N): with the classes leading, sums over them are cheap."""
    coefficients = coefficients.to(x.dtype)
    return torch.addmm(coefficients[:, -1:], coefficients[:, :-1], x.T)


def linear_gradient(x: Tensor, weight: Tensor | None, losses: Tensor, slopes: Tensor) -> tuple[Tensor, Tensor]:
    """Return in float64 the sum of (N,) losses and its gradient, from their (C, N) slopes along the scores."""
    if weight is not None:
        losses = losses * weight
        slopes = slopes.mul_(weight.to(slopes.dtype))
    return losses.sum(dtype=torch.float64), torch.cat([slopes @ x, slopes.sum(1, keepdim=True)], 1).double()


@has_compiled_form(table_work)
def log_loss(x: Tensor, y: Tensor, weight: Tensor | None, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    """Return the summed loss and its (C, D + 1) gradient."""
    scores = linear_scores(x, coefficients)
    own = scores.sub_(scores.amax(0)).gather(0, y[None])
    total = scores.clamp_(min=-50).exp_().sum(0)  # denormal probabilities would slow the next product
    slopes = scores.div_(total).scatter_add_(0, y[None], torch.full_like(own, -1))
    return linear_gradient(x, weight, total.log() - own[0], slopes)


@has_compiled_form(table_work)
def log_loss_curvature(x: Tensor, weight: Tensor | None, coefficients: Tensor, pooled: bool) -> Tensor:
    """Return each class's own (D + 1, D + 1) block of the Hessian, or their mean as one block if `pooled`."""
    proba = linear_scores(x, coefficients).log_softmax(0).clamp_(min=-30).exp_()
    bends = proba * (1 - proba)
    bends = bends.mean(0, keepdim=True) if pooled else bends
    return weighted_products(x, bends if weight is None else bends * weight.to(x.dtype))


def binary_log_loss(x: Tensor, y: Tensor, weight: Tensor | None, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    """Return `log_loss` for two classes, whose one row of coefficients gives the log-odds of the second."""
    sign = 1 - 2 * y.to(x.dtype)
    against = linear_scores(x, coefficients).mul_(sign).clamp_(min=-50)  # the log-odds of the wrong class
    return linear_gradient(x, weight, softplus(against, threshold=50)[0], against.sigmoid_().mul_(sign))


def weighted_products(x: Tensor, weights: Tensor) -> Tensor:
    """Return in float64 the sum of weight [x, 1] [x, 1]' for each of the (K, N) rows of weights."""
    padded = torch.nn.functional.pad(x, (0, 1), value=1)
    return torch.stack([(padded * weight[:, None]).T @ padded for weight in weights]).double()

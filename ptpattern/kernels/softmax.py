"""The softmax, and the log loss of linear scores. Coefficients are (C, D + 1), with the intercepts last."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ptpattern.kernels.dispatch import has_compiled_form, table_work


def log_softmax(scores: Tensor) -> Tensor:
    """Return `scores.log_softmax(1)`. On a CPU, torch's own is five times slower with fewer than 16 classes."""
    if torch.compiler.is_exporting() or not scores.is_cpu or scores.shape[1] >= 16 or scores.shape[0] < 1000:
        return scores.log_softmax(1)
    return scores.T[None].log_softmax(1).mT.contiguous()[0]  # with a third axis, both copies use all threads


def linear_scores(x: Tensor, coefficients: Tensor) -> Tensor:
    """Return the (C, N) scores. With the classes on the first axis, sums over them are cheap."""
    coefficients = coefficients.to(x.dtype)
    return torch.addmm(coefficients[:, -1:], coefficients[:, :-1], x.T)


def linear_gradient(x: Tensor, weight: Tensor | None, losses: Tensor, score_gradients: Tensor) -> tuple[Tensor, Tensor]:
    """Return in float64 the weighted sum of (N,) losses, and its (C, D + 1) gradient.

    `score_gradients` (C, N) are the losses' derivatives with respect to the scores, and may be overwritten.
    """
    if weight is not None:
        losses = losses * weight
        score_gradients = score_gradients.mul_(weight.to(score_gradients.dtype))
    gradient = torch.cat([score_gradients @ x, score_gradients.sum(1, keepdim=True)], 1)
    return losses.sum(dtype=torch.float64), gradient.double()


@has_compiled_form(table_work)
def log_loss(x: Tensor, y: Tensor, weight: Tensor | None, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    """Return the summed loss and its (C, D + 1) gradient."""
    scores = linear_scores(x, coefficients)
    true_class_score = scores.sub_(scores.amax(0)).gather(0, y[None])
    normalizer = scores.clamp_(min=-50).exp_().sum(0)  # denormal probabilities would slow the next product
    score_gradients = scores.div_(normalizer).scatter_add_(0, y[None], torch.full_like(true_class_score, -1))
    return linear_gradient(x, weight, normalizer.log() - true_class_score[0], score_gradients)


@has_compiled_form(table_work)
def log_loss_curvature(x: Tensor, weight: Tensor | None, coefficients: Tensor, pooled: bool) -> Tensor:
    """Return each class's (D + 1, D + 1) diagonal block of the Hessian, or their mean as one block if `pooled`."""
    proba = linear_scores(x, coefficients).log_softmax(0).clamp_(min=-30).exp_()
    second_derivatives = proba * (1 - proba)
    second_derivatives = second_derivatives.mean(0, keepdim=True) if pooled else second_derivatives
    return weighted_products(x, second_derivatives if weight is None else second_derivatives * weight.to(x.dtype))


def binary_log_loss(x: Tensor, y: Tensor, weight: Tensor | None, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    """Return `log_loss` for two classes, whose one row of coefficients gives the log-odds of the second."""
    sign = 1 - 2 * y.to(x.dtype)
    wrong_log_odds = linear_scores(x, coefficients).mul_(sign).clamp_(min=-50)  # the log-odds of the wrong class
    return linear_gradient(x, weight, softplus(wrong_log_odds, threshold=50)[0], wrong_log_odds.sigmoid_().mul_(sign))


def weighted_products(x: Tensor, weights: Tensor) -> Tensor:
    """Return in float64 the sum of weight [x, 1] [x, 1]' for each of the (K, N) rows of weights."""
    padded = torch.nn.functional.pad(x, (0, 1), value=1)
    return torch.stack([(padded * weight[:, None]).T @ padded for weight in weights]).double()

"""Blending the probabilities of several models, as a weighted geometric mean."""

import numpy as np
import torch
from torch import Tensor

from ptpattern.kernels.minimization import minimum

_DOUBT = 0.002  # the share of each model's answer that is the priors', so that no one model can rule a class out
_PULL = 4.0  # of the weights towards equal shares, in units of the summed log loss
_LEAST_SHARE = 0.04  # a model with less costs more time and room than it is worth
_MOST_CELLS = 200_000  # rows times classes


def softened(probabilities: Tensor, counts: Tensor) -> Tensor:
    """Return the logarithms of (..., C) probabilities, with a floor under each class that follows its weight."""
    return (probabilities + _DOUBT * counts / counts.sum() + 1e-15).log()


def blended(answers: Tensor, weights: Tensor) -> Tensor:
    """Return the (N, C) scores of (K, N, C) softened answers."""
    return (answers * weights[:, None, None]).sum(0)


def fit_weights(answers: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    """Return the (K,) weights from 0 that give softened held-out answers the least log loss.

    They need not add up to 1: their sum sharpens or flattens the blend.
    """
    stride = 1 + answers[0].numel() // _MOST_CELLS
    answers, y, weight = answers[:, ::stride], y[::stride], weight[::stride] / weight.mean()
    weights = _least_log_loss(answers, y, weight)
    is_kept = weights >= (_LEAST_SHARE * weights.sum()).clamp(max=weights.max())
    return torch.zeros_like(weights).masked_scatter(is_kept, _least_log_loss(answers[is_kept], y, weight))


def _least_log_loss(answers: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    flat, equal = answers.flatten(1), np.full(len(answers), 1 / len(answers))
    of_true_class = answers[:, torch.arange(len(y), device=y.device), y] @ weight

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.new_tensor(point)
        scores = (weights @ flat).view(len(y), -1)
        totals = scores.logsumexp(1)
        expected = flat @ ((scores - totals[:, None]).exp() * weight[:, None]).flatten()
        loss = float(weight @ totals - weights @ of_true_class) + _PULL / 2 * np.square(point - equal).sum()
        return loss, (expected - of_true_class).cpu().numpy() + _PULL * (point - equal)

    return flat.new_tensor(minimum(loss_and_gradient, equal, [1e-6] * len(answers), ftol=1e-7, gtol=1e-7))

"""Blending the probabilities of several models, as a weighted geometric mean."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from ptpattern.kernels.minimization import minimum

_DOUBT = 0.002  # the share of each model's answer that is the priors', so that no one model can rule a class out
_PULL = 4.0  # of the weights towards equal shares, in units of the summed log loss
_LEAST_SHARE = 0.04  # a model with less costs more time and room than it is worth
_MOST_CELLS = 200_000  # rows times classes
# What a member must take off the blend's log loss, as a share of it: for the time of its answers, and for its bytes.
_PRICE_OF_A_MEMBER = 0.0001
_PRICE_OF_A_BYTE = 0.0003 / 1e6


def softened(probabilities: Tensor, counts: Tensor) -> Tensor:
    """Return the logarithms of (..., C) probabilities, with a floor under each class that follows its weight."""
    return (probabilities + _DOUBT * counts / counts.sum() + 1e-15).log()


def blended(answers: Tensor, weights: Tensor) -> Tensor:
    """Return the (N, C) scores of (K, N, C) softened answers."""
    return (answers * weights[:, None, None]).sum(0)


@dataclass(frozen=True)
class Sizes:
    """The bytes of the models that a blend may take, and of those that its file has room for."""

    of: Callable[[int], float]
    room: float


def fit_weights(answers: Tensor, y: Tensor, weight: Tensor, sizes: Sizes | None = None) -> Tensor:
    """Return the (K,) weights from 0 that give softened held-out answers the least log loss.

    They need not add up to 1: their sum sharpens or flattens the blend. With `sizes`, each model has to earn its place.
    """
    stride = 1 + answers[0].numel() // _MOST_CELLS
    answers = answers[:, ::stride]
    y = y[::stride]
    weight = weight[::stride] / weight.mean()
    members = _useful(answers, y, weight, sizes)
    found = _least_log_loss(answers[members], y, weight)
    while sizes and len(members) > 1:
        taken = found.new_tensor([sizes.of(member) for member in members])
        worth = _gains(answers[members], found, y, weight) / (_PRICE_OF_A_MEMBER + _PRICE_OF_A_BYTE * taken)
        if worth.min() >= 1 and taken.sum() <= sizes.room:
            break
        del members[int(worth.argmin())]
        found = _least_log_loss(answers[members], y, weight)
    weights = found.new_zeros(len(answers))
    weights[members] = found
    return weights


def _useful(answers: Tensor, y: Tensor, weight: Tensor, sizes: Sizes | None) -> list[int]:
    """Return the models that get a share worth having, once any that are too large even alone are left out."""
    allowed = list(range(len(answers)))
    while True:
        weights = _least_log_loss(answers[allowed], y, weight)
        least = (_LEAST_SHARE * weights.sum()).clamp(max=weights.max())
        useful = list(compress(allowed, (weights >= least).tolist()))
        too_large = [member for member in useful if sizes and sizes.of(member) > sizes.room]
        if len(too_large) in (0, len(allowed)):
            return useful
        allowed = [member for member in allowed if member not in too_large]


def _gains(answers: Tensor, weights: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    """Return the (K,) shares by which the log loss would rise without each model, once the others had made up for it.

    That is read from the loss's curvature at the best weights (Hassibi and Stork, 1993), and so takes no further fit.
    """
    log_proba = blended(answers, weights).log_softmax(1)
    proba = log_proba.exp()
    centred = answers - (answers * proba).sum(2, keepdim=True)
    spread = (centred * (proba * weight[:, None]).sqrt()).flatten(1)
    curvature = spread @ spread.T + _PULL * torch.eye(len(weights), dtype=spread.dtype, device=spread.device)
    loss = -weight @ log_proba.gather(1, y[:, None])[:, 0]
    return weights.square() / (2 * torch.linalg.inv(curvature).diagonal() * loss.clamp(min=1))


def _least_log_loss(answers: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    flat = answers.flatten(1)
    equal = np.full(len(answers), 1 / len(answers))
    of_true_class = answers[:, torch.arange(len(y), device=y.device), y] @ weight

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.new_tensor(point)
        scores = (weights @ flat).view(len(y), -1)
        totals = scores.logsumexp(1)
        expected = flat @ ((scores - totals[:, None]).exp() * weight[:, None]).flatten()
        loss = float(weight @ totals - weights @ of_true_class) + _PULL / 2 * np.square(point - equal).sum()
        return loss, (expected - of_true_class).cpu().numpy() + _PULL * (point - equal)

    return flat.new_tensor(minimum(loss_and_gradient, equal, [1e-6] * len(answers), ftol=1e-7, gtol=1e-7))

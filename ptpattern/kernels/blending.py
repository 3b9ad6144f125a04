"""Blending the probabilities of several models, as a weighted geometric mean."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from ptpattern.kernels.minimization import minimum

_PRIOR_SHARE = 0.002  # this much of the priors is added to each model's probabilities, so that none rules a class out
_L2 = 4.0  # the penalty that draws the weights towards equal shares, in units of the summed log loss
_LEAST_SHARE = 0.04  # a model with less of the total weight costs more time and space than it is worth
_MOST_CELLS = 200_000  # rows times classes; a larger table is subsampled
# The share of the blend's log loss that a member must save, to pay for its prediction time and for its file size.
_PRICE_OF_A_MEMBER = 0.0001
_PRICE_OF_A_BYTE = 0.0003 / 1e6


def softened(probabilities: Tensor, counts: Tensor) -> Tensor:
    """Return the logarithms of (..., C) probabilities, with a floor under each class in proportion to `counts`."""
    return (probabilities + _PRIOR_SHARE * counts / counts.sum() + 1e-15).log()


def blended(log_probas: Tensor, weights: Tensor) -> Tensor:
    """Return the (N, C) scores of a blend, from K models' (K, N, C) `softened` log-probabilities and (K,) weights."""
    return (log_probas * weights[:, None, None]).sum(0)


@dataclass(frozen=True)
class Sizes:
    """The file sizes that limit a blend."""

    of: Callable[[int], float]  # gives the bytes of the model at an index
    room: float  # the most bytes that all members together may take


def fit_weights(log_probas: Tensor, y: Tensor, row_weight: Tensor, sizes: Sizes | None = None) -> Tensor:
    """Return the (K,) non-negative weights whose blend of `softened` held-out predictions has the least log loss.

    The weights need not add up to 1: their sum sharpens or flattens the blend. With `sizes`, models are dropped until
    the rest fit in the file and each saves more loss than its price.
    """
    stride = 1 + log_probas[0].numel() // _MOST_CELLS
    log_probas = log_probas[:, ::stride]
    y = y[::stride]
    row_weight = row_weight[::stride] / row_weight.mean()
    members = _useful_members(log_probas, y, row_weight, sizes)
    member_weights = _best_weights(log_probas[members], y, row_weight)
    while sizes and len(members) > 1:
        member_bytes = member_weights.new_tensor([sizes.of(member) for member in members])
        prices = _PRICE_OF_A_MEMBER + _PRICE_OF_A_BYTE * member_bytes
        gain_over_price = _loss_without_each(log_probas[members], member_weights, y, row_weight) / prices
        if gain_over_price.min() >= 1 and member_bytes.sum() <= sizes.room:
            break
        del members[int(gain_over_price.argmin())]
        member_weights = _best_weights(log_probas[members], y, row_weight)
    weights = member_weights.new_zeros(len(log_probas))
    weights[members] = member_weights
    return weights


def _useful_members(log_probas: Tensor, y: Tensor, row_weight: Tensor, sizes: Sizes | None) -> list[int]:
    """Return the indexes of the models that get at least `_LEAST_SHARE` of the weight.

    Models that are too large for the file even alone are left out, unless all are.
    """
    allowed = list(range(len(log_probas)))
    while True:
        weights = _best_weights(log_probas[allowed], y, row_weight)
        least = (_LEAST_SHARE * weights.sum()).clamp(max=weights.max())
        useful = list(compress(allowed, (weights >= least).tolist()))
        too_large = [member for member in useful if sizes and sizes.of(member) > sizes.room]
        if len(too_large) in (0, len(allowed)):
            return useful
        allowed = [member for member in allowed if member not in too_large]


def _loss_without_each(log_probas: Tensor, weights: Tensor, y: Tensor, row_weight: Tensor) -> Tensor:
    """Return the (K,) shares by which the log loss would rise without each model, with the others reweighted.

    The rise is estimated from the Hessian at the best weights (Hassibi and Stork, 1993), and so takes no further fit.
    """
    log_proba = blended(log_probas, weights).log_softmax(1)
    proba = log_proba.exp()
    centred = log_probas - (log_probas * proba).sum(2, keepdim=True)
    spread = (centred * (proba * row_weight[:, None]).sqrt()).flatten(1)
    hessian = spread @ spread.T + _L2 * torch.eye(len(weights), dtype=spread.dtype, device=spread.device)
    loss = -row_weight @ log_proba.gather(1, y[:, None])[:, 0]
    return weights.square() / (2 * torch.linalg.inv(hessian).diagonal() * loss.clamp(min=1))


def _best_weights(log_probas: Tensor, y: Tensor, row_weight: Tensor) -> Tensor:
    """Return the (K,) weights that minimise the blend's penalised log loss."""
    flat = log_probas.flatten(1)
    equal = np.full(len(log_probas), 1 / len(log_probas))
    of_true_class = log_probas[:, torch.arange(len(y), device=y.device), y] @ row_weight

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.new_tensor(point)
        scores = (weights @ flat).view(len(y), -1)
        log_normalizer = scores.logsumexp(1)
        expected = flat @ ((scores - log_normalizer[:, None]).exp() * row_weight[:, None]).flatten()
        loss = float(row_weight @ log_normalizer - weights @ of_true_class) + _L2 / 2 * np.square(point - equal).sum()
        return loss, (expected - of_true_class).cpu().numpy() + _L2 * (point - equal)

    lower_bounds = [1e-6] * len(log_probas)
    return flat.new_tensor(minimum(loss_and_gradient, equal, lower_bounds, ftol=1e-7, gtol=1e-7))

"""Weights for averaging the probabilities of several models."""

import torch
from torch import Tensor

_ROUNDS = 25
_LEAST_WEIGHT = 0.05  # a model with less costs more time and room than it is worth
_FLOOR = 1e-7


def greedy_weights(likelihood: Tensor, weight: Tensor) -> Tensor:
    """Return (K,) weights from the (K, N) probabilities that K models give the true classes of held-out rows.

    Each round adds, with replacement, the model that lowers the log loss of the average most (Caruana et al., 2004).
    """
    likelihood, weight = likelihood.float() + _FLOOR, (weight / weight.sum()).float()
    total, picks = torch.zeros_like(likelihood[0]), torch.zeros_like(likelihood[:, 0], dtype=torch.float64)
    for _ in range(_ROUNDS):
        best = ((total + likelihood).log() @ weight).argmax()
        total += likelihood[best]
        picks[best] += 1
    picks = picks * (picks >= (_LEAST_WEIGHT * picks.sum()).clamp(max=picks.max()))
    return picks / picks.sum()


def blended(log_posteriors: Tensor, weights: Tensor) -> Tensor:
    """Return the (N, C) logarithms of the weighted mean of (K, N, C) posteriors."""
    return ((log_posteriors.double().exp() * weights[:, None, None]).sum(0) + _FLOOR).log()

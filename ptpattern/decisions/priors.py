"""The classes' shares, in training and among new rows."""

import torch
from torch import Tensor


def class_shares(counts: Tensor) -> Tensor:
    return counts / counts.sum(-1, keepdim=True)


def estimated_priors(log_posterior: Tensor, counts: Tensor) -> Tensor:
    """Return the class shares that make the rows likeliest, by EM (Saerens, Latinne and Decaestecker, 2002)."""
    trained = class_shares(counts.to(log_posterior.device))
    likelihood = torch.where(trained > 0, log_posterior.double().exp() / trained, 0)
    priors = trained.reshape(-1, trained.shape[-1]).mean(0)
    for _ in range(50):
        for _ in range(20):
            before, evidence = priors, likelihood @ priors
            priors = priors * (likelihood.T @ evidence.reciprocal()) / len(likelihood)
        if (priors - before).abs().max() < 1e-8:
            break
    return priors.clamp(min=1e-12)

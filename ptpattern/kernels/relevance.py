"""Tests of whether a block of many columns says anything about the class. One that does not would drown the rest."""

import torch
from torch import Tensor

from ptpattern.data import group_sums

_SHUFFLES = 20
_Z_THRESHOLD = 3.5  # standard deviations above the mean under shuffled labels
_LEAST_EVIDENCE = 3.0  # the logarithm of a likelihood ratio
_PSEUDO_COUNTS = [4.0**power for power in range(8)]


def class_means_differ(x: Tensor, y: Tensor, classes: int, generator: torch.Generator) -> bool:
    """Say whether the classes' means of (N, D) centred rows lie further apart than they do under shuffled labels."""
    sizes = torch.bincount(y, minlength=classes).clamp(min=1)

    def between(labels: Tensor) -> Tensor:
        return (group_sums(x, labels, classes).square().sum(1) / sizes).sum()

    orders = (torch.randperm(len(y), generator=generator, device="cpu").to(y.device) for _ in range(_SHUFFLES))
    by_chance = torch.stack([between(y[order]) for order in orders])
    return bool(between(y) > by_chance.mean() + _Z_THRESHOLD * by_chance.std())


def likeliest_strength(counts: Tensor, prior: Tensor) -> float:
    """Return the pseudo-count under which (K, C) class counts of K categories are likeliest (Dirichlet-multinomial).

    It is infinite unless the categories differ from the (C,) prior by more than chance.
    """
    counts = counts[:, prior > 0]
    prior = prior[prior > 0]
    sizes = counts.sum(1)

    def log_likelihood_ratio(strength: float) -> Tensor:
        pseudo_counts = strength * prior
        total = sizes.new_tensor(strength)
        of_cells = ((counts + pseudo_counts).lgamma() - pseudo_counts.lgamma() - counts * prior.log()).sum()
        return of_cells - ((sizes + total).lgamma() - total.lgamma()).sum()

    best, best_index = torch.stack([log_likelihood_ratio(strength) for strength in _PSEUDO_COUNTS]).max(0)
    return _PSEUDO_COUNTS[int(best_index)] if best > _LEAST_EVIDENCE else torch.inf

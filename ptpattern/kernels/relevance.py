"""Whether a block of many columns tells anything of the class. One that does not would drown the few that do."""

import torch
from torch import Tensor

from ptpattern.data import group_sums

_SHUFFLES = 20
_DEVIATIONS = 3.5
_LEAST_EVIDENCE = 3.0  # the logarithm of a likelihood ratio
_STRENGTHS = [4.0**power for power in range(8)]


def class_means_differ(x: Tensor, y: Tensor, classes: int, generator: torch.Generator) -> bool:
    """Say whether the classes' means of (N, D) centred rows lie further apart than they do under shuffled labels."""
    sizes = torch.bincount(y, minlength=classes).clamp(min=1)

    def between(labels: Tensor) -> Tensor:
        return (group_sums(x, labels, classes).square().sum(1) / sizes).sum()

    orders = (torch.randperm(len(y), generator=generator, device="cpu").to(y.device) for _ in range(_SHUFFLES))
    by_chance = torch.stack([between(y[order]) for order in orders])
    return bool(between(y) > by_chance.mean() + _DEVIATIONS * by_chance.std())


def likeliest_strength(tallies: Tensor, prior: Tensor) -> float:
    """Return the pseudo-count under which (K, C) class counts of categories are likeliest (Dirichlet-multinomial).

    It is infinite unless the categories differ from the (C,) prior by more than chance.
    """
    tallies = tallies[:, prior > 0]
    prior = prior[prior > 0]
    sizes = tallies.sum(1)

    def evidence(strength: float) -> Tensor:
        imagined = strength * prior
        total = sizes.new_tensor(strength)
        of_cells = ((tallies + imagined).lgamma() - imagined.lgamma() - tallies * prior.log()).sum()
        return of_cells - ((sizes + total).lgamma() - total.lgamma()).sum()

    best, at = torch.stack([evidence(strength) for strength in _STRENGTHS]).max(0)
    return _STRENGTHS[int(at)] if best > _LEAST_EVIDENCE else torch.inf

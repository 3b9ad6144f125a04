"""Where k-means starts."""

import math

import torch
from torch import Tensor

from ptpattern.kernels.dispatch import has_compiled_form


def spread_seeds(x: Tensor, weight: Tensor, k: int, generator: torch.Generator) -> Tensor:
    """Choose k rows by greedy k-means++: each far from those before, and the best of a few such draws."""
    draws = torch.rand(k, 2 + int(math.log(k)), generator=generator, dtype=torch.float64, device="cpu")
    return x[draw_seeds(x, weight, draws.to(x.device))].double()


@has_compiled_form(lambda x, weight, draws: draws.numel() * len(x) * 4 * (x.shape[1] + 32))
def draw_seeds(x: Tensor, weight: Tensor, draws: Tensor) -> Tensor:
    """Return the positions (K,) of the seeds that the uniform `draws` (K, trials) lead to."""
    placed = x.double() - x[:: max(1, len(x) // 255)].median(0).values
    length = placed.square().sum(1)
    chance = weight
    nearest = torch.full_like(weight, torch.inf)
    chosen = []
    for step, draw in enumerate(draws):
        cumulative = chance.cumsum(0)
        trial = torch.searchsorted(cumulative, (draw if step else draw[:1]) * cumulative[-1]).clamp(max=len(x) - 1)
        distance = torch.addmm(length, placed[trial], placed.T, alpha=-2).add_(length[trial, None])
        distance = distance.clamp_(min=0).minimum(nearest)
        best = (distance @ weight).argmin(0, keepdim=True)
        nearest = distance[best][0]
        chance = weight * nearest
        chosen.append(trial[best])
    return torch.cat(chosen)

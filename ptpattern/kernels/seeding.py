"""The starting centres of k-means."""

import math

import torch
from torch import Tensor

from ptpattern.kernels.dispatch import has_compiled_form


def spread_seeds(x: Tensor, weight: Tensor, k: int, generator: torch.Generator) -> Tensor:
    """Return k rows chosen by greedy k-means++: each is the best of a few draws that favour rows far from the rest."""
    draws = torch.rand(k, 2 + int(math.log(k)), generator=generator, dtype=torch.float64, device="cpu")
    return x[draw_seeds(x, weight, draws.to(x.device))].double()


@has_compiled_form(lambda x, weight, draws: draws.numel() * len(x) * 4 * (x.shape[1] + 32))
def draw_seeds(x: Tensor, weight: Tensor, draws: Tensor) -> Tensor:
    """Return the positions (K,) of the seeds that the uniform `draws` (K, trials) lead to."""
    centred = x.double() - x[:: max(1, len(x) // 255)].median(0).values
    squared_norm = centred.square().sum(1)
    sampling_weight = weight
    nearest = torch.full_like(weight, torch.inf)
    chosen = []
    for step, draw in enumerate(draws):
        cumulative = sampling_weight.cumsum(0)
        # The first seed is a single draw, by the rows' weights alone.
        candidates = torch.searchsorted(cumulative, (draw if step else draw[:1]) * cumulative[-1]).clamp(max=len(x) - 1)
        distance = torch.addmm(squared_norm, centred[candidates], centred.T, alpha=-2)
        distance.add_(squared_norm[candidates, None])
        distance = distance.clamp_(min=0).minimum(nearest)
        best = (distance @ weight).argmin(0, keepdim=True)
        nearest = distance[best][0]
        sampling_weight = weight * nearest
        chosen.append(candidates[best])
    return torch.cat(chosen)

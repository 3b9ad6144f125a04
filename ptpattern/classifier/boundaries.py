"""The weights of a linear model in the user's own units, whatever affine steps come before it."""

import itertools
from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from ptpattern.classifier.pipeline import in_blocks
from ptpattern.columns import Columns
from ptpattern.errors import InputError


def discriminants(module: nn.Sequential, x: Tensor) -> Tensor:
    steps: Any = list(module)
    model = steps.pop()
    if not model.linear or not all(step.affine for step in steps):
        raise InputError("the boundaries are not linear in the columns. Use a linear model after linear steps.")
    return model.scores(in_blocks(steps, x.double().to(model.counts_.device), model.counts_.device))


def linear_weights(module: nn.Sequential, columns: Columns, classes: Sequence[Any]) -> pd.DataFrame:
    """Return a row for each class: the weight of each number, what each symbol adds, and last the offset."""
    origin = torch.zeros(1, len(columns), dtype=torch.float64, device="cpu")
    origin[0, columns.symbolic] = torch.nan
    with torch.inference_mode(False), torch.enable_grad():
        slopes = torch.autograd.functional.jacobian(lambda x: discriminants(module, x)[0], origin.clone())[:, 0].cpu()
    names, weights = [], []
    with torch.no_grad():
        offset = discriminants(module, origin).cpu()
        for position, (name, symbols) in enumerate(zip(columns.names, columns.symbols, strict=True)):
            names += [f"{name}={symbol}" for symbol in symbols] or [name]
            probes = origin.repeat(len(symbols), 1)
            probes[:, position] = torch.arange(len(symbols), device="cpu")
            weights.append(discriminants(module, probes).cpu() - offset if symbols else slopes[None, :, position])
    seen: Any = module[-1].seen_
    return pd.DataFrame(torch.cat([*weights, offset]).T.numpy(), [classes[i] for i in seen], [*names, "offset"])


def boundary_distances(module: nn.Sequential, weights: pd.DataFrame, x: Tensor) -> pd.DataFrame:
    """Return (y_b(x) - y_a(x)) / |w_b - w_a| for each pair of classes, in a column named "b vs a"."""
    with torch.no_grad():
        scores = discriminants(module, x).cpu().numpy()
    slopes, names = weights.to_numpy()[:, :-1], weights.index
    return pd.DataFrame(
        {
            f"{names[b]} vs {names[a]}": (scores[:, b] - scores[:, a]) / ((slopes[b] - slopes[a]) ** 2).sum() ** 0.5
            for a, b in itertools.combinations(range(len(names)), 2)
        }
    )

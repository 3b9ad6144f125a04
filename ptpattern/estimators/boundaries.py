"""The weights of a linear model in the user's own units, whatever affine steps come before it."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ptpattern.errors import InputError
from ptpattern.estimators.pipeline import Pipeline


def discriminants(pipeline: Pipeline, x: Tensor) -> Tensor:
    model = pipeline.model
    if not model.linear or not all(step.affine for step in pipeline.steps):
        raise InputError("the boundaries are not linear in the columns. Use a linear model after linear steps.")
    return model.scores(pipeline.transform(x.double().to(model.counts_.device))).cpu()


def linear_weights(pipeline: Pipeline, classes: Sequence[Any]) -> pd.DataFrame:
    """Return a row for each class: the weight of each number, what each symbol adds, and last the offset."""
    columns = pipeline.schema.columns
    origin = torch.zeros(1, len(columns), dtype=torch.float64, device="cpu")
    origin[0, columns.symbolic] = torch.nan
    with torch.inference_mode(False), torch.enable_grad():
        slopes = torch.autograd.functional.jacobian(lambda x: discriminants(pipeline, x)[0], origin.clone())[:, 0]
    names, weights = [], []
    with torch.no_grad():
        offset = discriminants(pipeline, origin)
        for position, (name, symbols) in enumerate(zip(columns.names, columns.symbols, strict=True)):
            names += [f"{name}={symbol}" for symbol in symbols] or [name]
            probes = origin.repeat(len(symbols), 1)
            probes[:, position] = torch.arange(len(symbols), device="cpu")
            weights.append(discriminants(pipeline, probes) - offset if symbols else slopes[None, :, position])
    seen = [classes[index] for index in pipeline.model.seen_]
    return pd.DataFrame(torch.cat([*weights, offset]).T.numpy(), seen, [*names, "offset"])


def boundary_distances(pipeline: Pipeline, weights: pd.DataFrame, x: Tensor) -> pd.DataFrame:
    """Return (y_b(x) - y_a(x)) / |w_b - w_a| for each pair of classes, in a column named "b vs a"."""
    with torch.no_grad():
        scores = discriminants(pipeline, x).numpy()
    slopes, names = weights.to_numpy()[:, :-1], weights.index
    distances = {}
    for a, b in itertools.combinations(range(len(names)), 2):
        distances[f"{names[b]} vs {names[a]}"] = (scores[:, b] - scores[:, a]) / math.dist(slopes[b], slopes[a])
    return pd.DataFrame(distances)

"""The weights of a linear model in the user's own units, whatever affine steps come before it."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data import by_value
from ptpattern.decisions import Decision
from ptpattern.errors import InputError
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.runtime import block_rows


def discriminants(pipeline: Pipeline, x: Tensor) -> Tensor:
    """Return a linear model's (N, C) scores of encoded rows. Raise if the model or a step is not linear."""
    model = pipeline.model
    if not model.linear or not all(step.affine for step in pipeline.steps):
        raise InputError("the boundaries are not linear in the columns. Use a linear model after linear steps.")
    device = model.counts_.device
    blocks = x.double().split(block_rows(model.inputs_, device))
    return torch.cat([model.scores(pipeline.transform(block.to(device))).cpu() for block in blocks])


def linear_weights(pipeline: Pipeline, classes: Sequence[Any]) -> pd.DataFrame:
    """Return a row for each class: each numeric column's weight, what each category adds, and last the offset."""
    pipeline = pipeline.on_bulk()
    columns = pipeline.schema.columns
    origin = torch.zeros(1, len(columns), dtype=torch.float64, device="cpu")
    origin[0, columns.symbolic] = torch.nan  # a missing category is the reference for the others
    with torch.inference_mode(False), torch.enable_grad():
        jacobian = torch.autograd.functional.jacobian(lambda x: discriminants(pipeline, x)[0], origin.clone())[:, 0]
    names = []
    weights = []
    with torch.no_grad():
        offset = discriminants(pipeline, origin)
        for position, (name, categories) in enumerate(zip(columns.names, columns.symbols, strict=True)):
            names += [f"{name}={category}" for category in categories] or [name]
            probes = origin.repeat(len(categories), 1)
            probes[:, position] = torch.arange(len(categories), device="cpu")
            weights.append(discriminants(pipeline, probes) - offset if categories else jacobian[None, :, position])
    seen = [classes[index] for index in pipeline.model.seen_]
    return pd.DataFrame(torch.cat([*weights, offset]).T.numpy(), seen, [*names, "offset"])


def log_odds(pipeline: Pipeline, decision: Decision, weights: pd.DataFrame) -> pd.DataFrame:
    """Return the terms of log P(b | x) / P(a | x). Each categorical column is coded against its first category."""
    if len(decision.classes_) != 2 or len(weights) != 2:
        raise InputError("odds compare two classes. With more, linear_weights has the weights of each.")
    a, b = by_value(decision.classes_)
    model = pipeline.model
    columns = pipeline.schema.columns
    sharpness = float(model.sharpness_) if model.has("sharpness_") else 1
    # The weights are in the order of the columns: one for a numeric column, or one for each category.
    differences = iter(sharpness * (weights.iloc[b] - weights.iloc[a]))
    terms: list[tuple[str, str | None, str | None, float]] = []
    for name, categories in zip(columns.names, columns.symbols, strict=True):
        first = next(differences)
        if categories:
            terms += [(name, category, categories[0], next(differences) - first) for category in categories[1:]]
        else:
            terms.append((name, None, None, first))
    origin = torch.zeros(1, len(columns), dtype=torch.float64, device="cpu")
    with torch.no_grad():
        log_proba = pipeline.on_bulk()(origin)
    log_proba = decision.untuned().log_posterior(log_proba, model.counts_)
    terms.append(("(intercept)", None, None, float(log_proba[0, b] - log_proba[0, a])))
    table = pd.DataFrame(terms, columns=["column", "symbol", "reference", "log_odds"])
    with np.errstate(over="ignore"):
        table["odds_ratio"] = np.exp(table["log_odds"])
    return table.assign(of=decision.classes_[b], against=decision.classes_[a])


def boundary_distances(pipeline: Pipeline, weights: pd.DataFrame, x: Tensor) -> pd.DataFrame:
    """Return (y_b(x) - y_a(x)) / |w_b - w_a| for each pair of classes, in a column named "b vs a"."""
    with torch.no_grad():
        scores = discriminants(pipeline, x).numpy()
    model = pipeline.model
    if model.has("offset_"):
        scores = scores + (model.offset_ / model.sharpness_).cpu().numpy()
    coefficients = weights.to_numpy()[:, :-1]
    names = weights.index
    distances = {}
    for a, b in itertools.combinations(by_value(list(map(str, names))), 2):
        norm = math.dist(coefficients[b], coefficients[a])
        distances[f"{names[b]} vs {names[a]}"] = (scores[:, b] - scores[:, a]) / norm
    return pd.DataFrame(distances)

"""Why a row got its prediction, in terms of the user's own columns and training rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.base import fitting
from ptpattern.decisions import Decision
from ptpattern.errors import InputError
from ptpattern.explanation.contributions import contributions
from ptpattern.kernels.metrics import log_odds
from ptpattern.models import KNN
from ptpattern.pipeline.pipeline import Pipeline

BASELINE = "baseline"


def explained(pipeline: Pipeline, decision: Decision, x: Tensor, typical: Tensor, classes: Tensor) -> pd.DataFrame:
    """Return what each column adds to the log-odds of each row's class, and last the baseline."""
    model = pipeline.model
    columns = pipeline.schema.plain
    names = pipeline.schema.used_names
    owner = pipeline.schema.owners

    def score(points: Tensor, rows: Tensor) -> Tensor:
        return log_odds(decision.log_posterior(pipeline(points), model.counts_)).gather(1, classes[rows, None])[:, 0]

    # These columns move one at a time: categories, media, and all columns of an additive model, whose curves have steps
    # that a gradient would miss.
    alone = range(len(names)) if model.additive else [*columns.symbolic, *range(len(columns), len(names))]
    x = x.detach().to("cpu", torch.float64, copy=True)
    with fitting():
        parts, baseline = contributions(score, x, typical, alone, torch.from_numpy(owner))
    if parts.isnan().any():
        raise InputError("a step cannot take the typical rows that explanations start from. Fit without that step.")
    all_names = [field.name for field in pipeline.schema.fields]
    table = pd.DataFrame(parts.numpy(), columns=names).reindex(columns=all_names, fill_value=0.0)
    return table.rename(columns={BASELINE: f"{BASELINE} (input)"}).assign(**{BASELINE: baseline.numpy()})


def named_neighbours(pipeline: Pipeline, x: Tensor, names: Sequence[Any] | None, classes: np.ndarray) -> pd.DataFrame:
    """Return a line for each row and each of its neighbours. Without `names`, a neighbour is named by position."""
    model = pipeline.model
    if not isinstance(model, KNN):
        raise InputError(f"only knn has neighbours, and this model is {model.key()}. Use explain.")
    with torch.inference_mode():
        # `after_steps` returns one tensor, so the distances and the indexes are stacked.
        both = pipeline.after_steps(lambda rows: torch.stack([part.double() for part in model.neighbours(rows)], 1), x)
    distance = both[:, 0]
    stored_index = both[:, 1].long()
    position = (model.kept_[stored_index] if model.has("kept_") else stored_index).flatten().cpu().numpy()
    rows, ranks = np.indices(stored_index.shape).reshape(2, -1)
    label = np.array(model.seen_)[model.labels_[stored_index].flatten().cpu().numpy()]
    neighbour = position if names is None else np.array(names, dtype=object)[position].tolist()
    table = {"rank": ranks + 1, "neighbour": neighbour, "class": classes[label], "distance": distance.flatten().cpu()}
    return pd.DataFrame(table, rows)

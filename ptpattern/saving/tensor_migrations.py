"""Repairs to the model files of earlier releases that need the tensors, which `migrations.py` cannot see."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptpattern.ensemble.model import Ensemble
from ptpattern.features import FillGaps, OneHot
from ptpattern.pipeline.preparation import needs_imputed_categories
from ptpattern.schema import Labels


def mend_imputation(module: Any) -> None:
    """Make an old `one_hot` step impute missing categories by their shares, before a nonlinear generative model."""
    *steps, model = module
    if isinstance(model, Ensemble):
        for member in model.models_:
            mend_imputation(member)
    if not (needs_imputed_categories(model) and model.has("normals_")):
        return
    for at, step in enumerate(steps):
        if isinstance(step, OneHot) and not (step.impute or step.idle_):
            means = _mean_before(steps[at + 1 :], model)
            own = step.order_.argsort()[len(step.rest_) :] if step.has("order_") else slice(None)
            same_column = (step.source_[:, None] == step.source_).double()
            shares = 1 / same_column.sum(1) if means is None else means[own].double()
            # A column's shares add up to less than 1 if training had rows of zeros too, and then it is not imputed.
            adds_up_to_one = (same_column @ shares - 1).abs() < 1e-4
            step.impute = True
            step.shares_ = shares / (same_column @ shares).clamp(min=1e-300) * adds_up_to_one


def _mean_before(steps: Sequence[Any], model: Any) -> Tensor | None:
    """Return the mean of the training rows as they entered `steps`, if the first step or the model stores it."""
    steps = [step for step in steps if not (step.idle_ or (isinstance(step, FillGaps) and not step.indicators))]
    if steps:
        is_centring = steps[0].key() in ("standardize", "center", "pca") and not steps[0].has("order_")
        return steps[0].scaler_.origin_ if is_centring else None
    return model.normals_.scaler_.origin_


def sort_classes(content: dict[str, Any]) -> None:
    """Put the classes of a model file in the order of `np.unique`.

    The first release sorted numerals by value, '2' before '10', and scikit-learn's scorers assume `np.unique`.
    """
    classes = Labels.from_json(content["labels"]).classes
    order = np.argsort(classes, kind="stable")
    if (order == np.arange(len(order))).all():
        return
    model = content["pipeline"]["model"]
    place = order.argsort()  # the new index of each old class
    content["labels"] = Labels(classes[order]).to_json()
    model.counts_ = model.counts_[order]
    model.seen_ = place[model.seen_].tolist()
    content["decision"].forget()  # the classifier fits it again
    held_out = content.get("held_out")
    if held_out:
        held_out["own"] = held_out["own"][:, order]
        held_out["y"] = torch.from_numpy(place)[held_out["y"].long()]

"""Adding rows to a fitted module, with the result of one fit to all of them."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from ptpattern.component import fitting
from ptpattern.dataset import Dataset
from ptpattern.errors import caution
from ptpattern.features import Feature, FillGaps, Standardize
from ptpattern.models.model import Model, MomentModel


def can_add_rows(model: Model, features: Sequence[Feature] | None) -> bool:
    """Say whether the model's moments can follow its steps, which is so for one `Standardize` or none."""
    if not isinstance(model, MomentModel) or getattr(model, "solver", "exact") != "exact":
        return False
    if not features:
        return True
    alone = len(features) == 1 and isinstance(features[0], Standardize) and features[0].columns is None
    return alone and model.preparation != "raw"


def add_rows(module: nn.Sequential, data: Dataset) -> nn.Sequential:
    """Return a new module, since another classifier may share this one."""
    with fitting():
        module = copy.deepcopy(module)
        steps: list[Any] = list(module)
        model, gain, shift = steps.pop(), None, None
        for step in steps:
            if isinstance(step, Standardize) and not step.idle_ and "_moments" in vars(step):
                gain, shift = step.learn_more(data)
            if isinstance(step, FillGaps) and any(
                rows.x[:, data.columns.numbers].isnan().any() for rows in data.blocks()
            ):
                caution(
                    "partial_fit fills gaps with the means of the first batch, so the fit differs from one to all rows."
                )
            data = data.through(step, step.columns_)
        if gain is not None and shift is not None:  # the one-hot columns follow the numbers, and do not change
            rest = data.width - len(gain)
            gain, shift = torch.cat([gain, gain.new_ones(rest)]), torch.cat([shift, shift.new_zeros(rest)])
        model.learn_more(data, gain, shift)
    return module

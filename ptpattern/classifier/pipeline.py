"""Fitting feature steps in order, with the steps that the data needs inserted."""

from collections.abc import Sequence

import torch
from sklearn.base import clone
from torch import Tensor, nn

from ptpattern.dataset import Dataset
from ptpattern.errors import InputError
from ptpattern.features import Feature, FillGaps, OneHot, Standardize
from ptpattern.features.feature import named
from ptpattern.hardware import block_rows
from ptpattern.models.model import Preparation


def fit_features(
    steps: Sequence[Feature] | None, preparation: Preparation, data: Dataset
) -> tuple[list[Feature], Dataset]:
    """Return fitted clones of the steps, or of the usual ones, and the data as the model will see it."""
    if steps is None:
        steps = [Standardize()] if preparation == "standardized" else []
    if not isinstance(steps, list | tuple) or not all(isinstance(step, Feature) for step in steps):
        raise InputError(f"features={steps!r} is not a list of steps. Write, for example, [pp.Standardize()].")
    fitted: list[Feature] = []

    def add(step: Feature) -> None:
        nonlocal data
        fitted.append(clone(step).learn(data))
        data = data.through(fitted[-1], fitted[-1].columns_)

    def make_numeric(wanted: Sequence[object] | None) -> None:
        # Gaps may first appear at prediction, so they are provided for even if training has none.
        if data.columns.numbers and not any(isinstance(step, FillGaps) and step.columns is None for step in fitted):
            add(FillGaps())
        chosen = range(data.width) if wanted is None else named(wanted, data.columns, "columns")
        if symbolic := [data.columns.names[i] for i in chosen if data.columns.symbols[i]]:
            add(OneHot(columns=None if wanted is None else symbolic))

    for step in steps:
        step.check()
        if step.takes == "mixed":
            make_numeric(step.columns)
        add(step)
    if preparation != "raw":
        make_numeric(None)
    return fitted, data


def in_blocks(modules: Sequence[nn.Module], x: Tensor, device: torch.device) -> Tensor:
    """Apply the modules in turn on `device`, a block of rows at a time. The result is where `x` is."""
    if x.shape[0] > 256:
        widest = max([x.shape[1], *(len(step.names_) for step in modules if isinstance(step, Feature))])
        size = block_rows(widest // getattr(modules[-1] if modules else None, "block_factor", 1), device)
        if x.shape[0] > size:
            return torch.cat([in_blocks(modules, block, device) for block in x.split(size)])
    home, x = x.device, x if x.device == device else x.to(device)
    for module in modules:
        x = module.forward(x)
    return x if home == device else x.to(home)

"""Held-out posteriors for a plain fit whose decision needs some."""

from collections.abc import Callable

import torch

from ptpattern.data import Dataset, Rows
from ptpattern.decisions import HeldOutRows
from ptpattern.errors import InputError, quiet
from ptpattern.estimators.pipeline import Pipeline
from ptpattern.modules import fitting
from ptpattern.runtime import CPU
from ptpattern.training.batches import Split

_FOLDS = 5


def out_of_fold(fit: Callable[[Dataset], Pipeline], data: Dataset) -> HeldOutRows:
    """Fit once for each of five folds. Those of a large table are small, so that all are about 20,000 rows."""
    folds = [(split, rows) for split in Split.folds(data, _FOLDS) if (rows := split.held_out())]
    if not folds:
        raise InputError("this decision needs rows to hold out. Give two or more rows of some class.")
    with fitting(), quiet():
        own = torch.cat([fit(split.kept().in_fold(n))(rows.x).cpu() for n, (split, rows) in enumerate(folds, 1)])
    return held_out_rows(own, Rows.joined((rows for _, rows in folds), len(own)))


def held_out_rows(own: torch.Tensor, rows: Rows) -> HeldOutRows:
    rows = rows.to(CPU)
    unit = torch.arange(len(rows), device="cpu") if rows.group is None else rows.group
    return HeldOutRows(own, rows.y, rows.weights, unit, rows.time)[rows.y >= 0].bounded()

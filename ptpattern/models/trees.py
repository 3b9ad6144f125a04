"""What boosting and forests share. A library grows the trees, and the model keeps them as tensors."""

import math
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar

import torch
from sklearn.base import clone
from torch import Tensor

from ptpattern.data import Dataset, Rows
from ptpattern.models.crosses import narrowed
from ptpattern.models.model import Model
from ptpattern.modules import Preparation
from ptpattern.runtime import CPU

_FOLDS_AT_ONCE = 5
_SMALL = 2e8  # bytes that growing one fold's trees takes
_CELL_BYTES = 40  # a number of the table, with its stand-in and the library's copies


class Trees(Model):
    """Trees compare the columns as they are, in float64. Only the order of a column's values matters to them."""

    marks_gaps = True
    tames_far_values = False
    _fits_at_once: ClassVar[int] = 1  # an instance has its own, while it shares the cores with other folds

    @property
    def _threads(self) -> int:
        return math.ceil(torch.get_num_threads() / self._fits_at_once)

    @property
    def preparation(self) -> Preparation:
        return "numbers"

    def growing_bytes(self, data: Dataset) -> float:
        """Return about the most memory that a fit takes. A subclass adds that of its trees."""
        return _CELL_BYTES * len(data) * data.width

    def _compared(self, x: Tensor) -> Tensor:
        """Return rows in the units of the thresholds. A model file before format 4 has those in standard units."""
        return narrowed(self.scaler_, x) if self.has("scaler_") else x.double()

    def make_trainable(self) -> bool:
        return False  # no gradient passes a threshold


def side_by_side(model: Any, datasets: Iterable[Dataset]) -> Iterator[Any]:
    """`learn_each` for trees. Small folds grow side by side, as a library's threads would mostly wait for one another.

    The trees do not depend on the number of threads.
    """
    remaining = iter(datasets)
    for first in remaining:
        run = first.run
        is_free = run.device == CPU and not run.distributed and run.deadline == math.inf and torch.get_num_threads() > 1
        if not (is_free and first.resident and model.growing_bytes(first) <= _SMALL):
            yield clone(model).learn(first)
            continue
        batch = [first, *islice(remaining, _FOLDS_AT_ONCE - 1)]
        models = [clone(model) for _ in batch]
        # scikit-learn's threads would leave their warning filters behind.
        with warnings.catch_warnings(), ThreadPoolExecutor(len(batch)) as pool:
            fits = []
            for each, data in zip(models, batch, strict=True):
                each._fits_at_once = len(batch)
                fits.append(pool.submit(copy_context().run, each.learn, data))
        for fit in fits:
            del fit.result()._fits_at_once
        yield from models


def for_library(rows: Rows) -> Rows:
    """Return rows on the CPU, with a mean weight of 1, so that a penalty or a leaf's size means the same for any."""
    rows = rows.to(CPU)
    return rows if rows.weight is None else replace(rows, weight=rows.weight / rows.weight.mean())

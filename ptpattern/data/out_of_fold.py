"""The one record of held-out rows, from which come metrics, thresholds, calibrations and blends."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data.rows import Rows
from ptpattern.data.splitter import Splitter, parts_in_time
from ptpattern.runtime import CPU

# These limit the sample of held-out rows in a model file. A cell is the log-posterior of one class in one row.
_MOST_ROWS = 20_000
_MOST_CELLS = 2**19
_FEWEST_ROWS = 1000
# The key in a model file of each field that is saved.
_IN_FILE = {"log_proba": "own", "y": "y", "weight": "weight", "unit": "unit", "time": "time"}


@dataclass(frozen=True)
class OutOfFold:
    """A model's predictions for rows that it did not learn from, on the CPU.

    After a repeated validation, it holds each row once for each repeat.
    """

    log_proba: Tensor  # (N, C), the model's own, before the decision
    y: Tensor  # (N,), -1 for a class that training never saw
    weight: Tensor  # (N,), float64
    unit: Tensor  # (N,), each row's independent unit, from 0: a group's rows, or a row's repeats, share a unit
    time: Tensor | None = None
    positions: Tensor | None = None  # (N,), the rows' positions in their table; by default 0, 1, ...
    refitted: Tensor | None = None  # (N, C), the log-posteriors of the same rows by the model that is saved

    @classmethod
    def of(cls, log_proba: Tensor, rows: Rows, positions: Tensor | None = None) -> Self:
        """Return the record of some held-out rows and their log-posteriors."""
        rows = replace(rows, x=rows.x[:, :0]).to(CPU)
        positions = torch.arange(len(rows), device="cpu") if positions is None else positions
        unit = (positions if rows.group is None else rows.group).unique(return_inverse=True)[1]
        return cls(log_proba=log_proba, y=rows.y, weight=rows.weights, unit=unit, time=rows.time, positions=positions)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: Tensor) -> Self:
        return replace(self, **{name: part[index] for name, part in vars(self).items() if part is not None})

    @property
    def rows(self) -> int:
        """The number of different rows."""
        return len(self) if self.positions is None else int(np.bincount(self.positions.numpy()).astype(bool).sum())

    def cross_fits(self, count: int) -> list[tuple[Tensor, Tensor]]:
        """Return pairs of masks: the rows to fit a blend or a calibration to, and the rows that it then scores."""
        splitter = Splitter(
            self.y.clamp(min=0).numpy(), self.unit.numpy(), None if self.time is None else self.time.numpy()
        )
        return [(torch.from_numpy(fitted), torch.from_numpy(scored)) for fitted, scored in splitter.cross_fits(count)]

    def bounded(self) -> Self:
        """Return a sample that is small enough for a model file, with each row once.

        Only large classes are thinned, and their remaining rows weigh more to make up for it.
        """
        is_useful = (self.weight > 0) & (self.y >= 0)
        if self.positions is not None:
            ordered, order = self.positions.sort(stable=True)
            is_useful[order[1:][ordered.diff() == 0]] = False  # Only a row's first repeat is kept.
        rows = self[is_useful]
        most_rows = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // self.log_proba.shape[1]))
        if len(rows) > most_rows:
            sizes = rows.y.bincount()
            order = torch.randperm(len(rows), generator=torch.Generator("cpu").manual_seed(0), device="cpu")
            by_class = order[rows.y[order].argsort(stable=True)]
            # The argsort of a permutation is its inverse, so this is each row's random rank within its class.
            rank_in_class = by_class.argsort() - (sizes.cumsum(0) - sizes)[rows.y]
            # This is the largest limit on each class's rows with which they all fit.
            most_per_class = max(1, int(rank_in_class.kthvalue(most_rows + 1).values))
            stands_for = (sizes.double() / most_per_class).clamp(min=1)
            rows = replace(rows, weight=rows.weight * stands_for[rows.y])[rank_in_class < most_per_class]
        return replace(rows, log_proba=rows.log_proba.float(), unit=rows.unit.unique(return_inverse=True)[1])

    def without_order(self) -> Self:
        """Return the rows with no trace of their places in the table, which would give away each row's label.

        They are sorted by their own contents, since a seeded shuffle could be undone.
        """
        time = None if self.time is None else parts_in_time(self.time.numpy())
        keys = [self.weight.numpy(), *self.log_proba.numpy().T, self.y.numpy()]
        order = torch.from_numpy(np.lexsort(keys if time is None else [time, *keys]))
        rows = replace(self, time=None if time is None else torch.from_numpy(time), positions=None)[order]
        return replace(rows, unit=torch.from_numpy(pd.factorize(rows.unit.numpy())[0]))

    def content(self) -> dict[str, Tensor]:
        """Return the tensors that a model file holds. Integers become int32, to take less space."""
        fields = {key: getattr(self, name) for name, key in _IN_FILE.items()}
        parts = {key: part for key, part in fields.items() if part is not None}
        return {key: part if part.is_floating_point() else part.int() for key, part in parts.items()}

    @classmethod
    def restore(cls, content: dict[str, Tensor], refitted: Tensor | None) -> Self:
        """Undo `content`."""
        parts = {name: content[key] for name, key in _IN_FILE.items() if key in content}
        widened = {name: part if part.is_floating_point() else part.long() for name, part in parts.items()}
        return cls(**widened, refitted=refitted)

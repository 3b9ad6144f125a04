"""What a classifier remembers of its training rows, to explain and to tell new rows from them. It saves no row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ptpattern.base import fitting
from ptpattern.data import Rows
from ptpattern.data.columns import LARGE_ARRAY
from ptpattern.data.hashing import row_hashes
from ptpattern.data.items import Inputs, blockwise
from ptpattern.errors import caution
from ptpattern.runtime import CPU
from ptpattern.schema import Schema
from ptpattern.training_summary.distributions import Distributions, typical_rows
from ptpattern.training_summary.familiarity import Familiarity
from ptpattern.training_summary.sample_design import SampleDesign

_MOST_ROWS = 8192
_MOST_CELLS = 2**19
_FEWEST_ROWS = 512
_MARKED = 128  # rows
NO_SUMMARY = (
    f"This model has no summary of its training rows: its items have over {LARGE_ARRAY:,} numbers, or its file is "
    "of format 1. Train it again in that case, or give fresh labelled rows to calibrate."
)


def _marks(x: Tensor) -> np.ndarray:
    """Hash rows in a way that outlasts a change of dtype, and is too short to give a row away."""
    plain = x.detach().cpu().float().nan_to_num(1e38).add(0.0).contiguous()  # which also makes -0 into 0
    return (row_hashes(plain.numpy()) >> np.uint64(33)).astype(np.int32)


@dataclass(frozen=True)
class TrainingSummary:
    distributions: Distributions
    typical: Tensor  # rows that are the baseline of explanations
    familiarity: Familiarity
    marks: Tensor  # hashes of some rows, unless rows repeat by nature
    rows: int
    design: SampleDesign | None = None  # which a model file before format 4 lacks

    def warn_of_training_rows(self, x: Inputs, consequence: str) -> bool:
        """Say whether it has warned."""
        found = int(np.isin(self.marks.numpy(), blockwise(lambda block: torch.from_numpy(_marks(block)), x)).sum())
        are_many = found >= 5 and found / len(self.marks) * self.rows >= min(len(x), self.rows) / 2
        if are_many:
            caution(f"many of these rows were training rows, so {consequence}. Use rows that the model has not seen.")
        return are_many


@dataclass(frozen=True)
class TrainingSample:
    """Some training rows. A fit only copies them; shuffling and the summary wait until they are needed."""

    copied: Rows
    is_drawn: bool  # or else those are all the rows of a small table
    total: int
    schema: Schema

    @classmethod
    def of(cls, parts: Sequence[Rows], schema: Schema, reads_items: bool) -> Self | None:
        """Return a sample of the first part, which of a stream is a sample itself.

        A network's large arrays give None.
        """
        part = parts[0]
        if reads_items and schema.columns.is_large_array:
            return None
        is_drawn = part.source is not None or len(part) > _room(schema)
        rows = (_drawn(part, _room(schema)) if is_drawn else Rows.joined([part], len(part))).to(CPU)
        return cls(rows.stacked(), is_drawn, len(part) * len(parts), schema)

    @cached_property
    def rows(self) -> Rows:
        return self.copied if self.is_drawn else _drawn(self.copied, _room(self.schema))

    def __add__(self, other: Self) -> Self:
        total = self.total + other.total
        generator = np.random.default_rng(self.total)
        size = min(total, _room(self.schema))
        own = int(generator.binomial(size, self.total / total))
        own = max(min(own, len(self.rows)), size - len(other.rows))
        parts = (Rows(rows.x.double(), rows.y, rows.weights) for rows in (self.rows[:own], other.rows[: size - own]))
        rows = Rows.joined(parts, size).take(torch.from_numpy(generator.permutation(size)))
        return replace(self, copied=rows, is_drawn=True, total=total)

    @cached_property
    def summary(self) -> TrainingSummary:
        x = self.rows.x.double()
        columns = self.schema.columns
        rows = replace(self.rows, x=x, y=torch.zeros_like(self.rows.y), weight=None)
        marks = _marks(x)
        are_distinct = len(np.unique(marks)) >= 0.95 * len(marks)
        with fitting():
            distributions = Distributions().fit(x.numpy(), columns)
            familiarity = Familiarity().fit(rows, self.schema, distributions)
            some_marks = torch.from_numpy(marks[: _MARKED * are_distinct].copy())
            dates = [columns.names.index(name) for name in self.schema.dates]
            design = SampleDesign().fit(replace(self.rows, x=x), self.total, distributions, dates)
        typical = typical_rows(x.numpy(), columns)
        return TrainingSummary(
            distributions=distributions,
            typical=typical,
            familiarity=familiarity,
            marks=some_marks,
            rows=self.total,
            design=design,
        )


def _drawn(rows: Rows, most: int) -> Rows:
    return rows.take(torch.from_numpy(np.random.default_rng(0).choice(len(rows), min(most, len(rows)), replace=False)))


def _room(schema: Schema) -> int:
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // len(schema.columns)))

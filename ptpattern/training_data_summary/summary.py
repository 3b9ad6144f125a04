"""What a classifier remembers of its training rows, for explanations, drift and novelty. No row itself is saved."""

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
from ptpattern.training_data_summary.distributions import Distributions, typical_rows
from ptpattern.training_data_summary.familiarity import Familiarity
from ptpattern.training_data_summary.sample_design import SampleDesign

_MOST_ROWS = 8192
_MOST_CELLS = 2**19
_FEWEST_ROWS = 512
_FINGERPRINTED_ROWS = 128
NO_SUMMARY = (
    f"This model has no summary of its training rows: its items have over {LARGE_ARRAY:,} numbers, or its file is "
    "of format 1. Train it again in that case, or give fresh labelled rows to calibrate."
)


def _fingerprints(x: Tensor) -> np.ndarray:
    """Return a hash of each row that survives a change of dtype, and is too short to reveal the row."""
    canonical = x.detach().cpu().float().nan_to_num(1e38).add(0.0).contiguous()  # adding 0 turns -0 into 0
    return (row_hashes(canonical.numpy()) >> np.uint64(33)).astype(np.int32)


@dataclass(frozen=True)
class TrainingSummary:
    """The statistics of the training rows that a model file holds. The names of the fields are part of its format."""

    distributions: Distributions
    typical: Tensor  # synthetic rows that are the baseline of explanations
    familiarity: Familiarity
    marks: Tensor  # fingerprints of some training rows; empty if equal rows are common in the table
    rows: int  # the number of training rows
    design: SampleDesign | None = None  # None in a model file before format 4

    def warn_of_training_rows(self, x: Inputs, consequence: str) -> bool:
        """Warn if the fingerprints show that many rows of x were training rows, and return whether they do."""
        fingerprints = blockwise(lambda block: torch.from_numpy(_fingerprints(block)), x)
        n_found = int(np.isin(self.marks.numpy(), fingerprints).sum())
        # Scaled up to all training rows, the matches must make up half of x, or half of the training rows.
        are_many = n_found >= 5 and n_found / len(self.marks) * self.rows >= min(len(x), self.rows) / 2
        if are_many:
            caution(f"many of these rows were training rows, so {consequence}. Use rows that the model has not seen.")
        return are_many


@dataclass(frozen=True)
class TrainingSample:
    """A sample of the training rows. A fit only copies them; shuffling and the summary wait until they are needed."""

    copied: Rows
    is_drawn: bool  # whether `copied` is a shuffled sample already, and not all rows of a small table in their order
    total: int  # the number of rows that the sample stands for
    schema: Schema

    @classmethod
    def of(cls, parts: Sequence[Rows], schema: Schema, reads_items: bool) -> Self | None:
        """Return a sample of a table's first part. In a stream, each part is itself a sample of the whole.

        Return None if the rows are large arrays that the model reads one batch at a time.
        """
        part = parts[0]
        if reads_items and schema.columns.is_large_array:
            return None
        is_drawn = part.source is not None or len(part) > _max_sample_size(schema)
        rows = (_random_sample(part, _max_sample_size(schema)) if is_drawn else Rows.joined([part], len(part))).to(CPU)
        return cls(rows.stacked(), is_drawn, len(part) * len(parts), schema)

    @cached_property
    def rows(self) -> Rows:
        """The sample in random order."""
        return self.copied if self.is_drawn else _random_sample(self.copied, _max_sample_size(self.schema))

    def __add__(self, other: Self) -> Self:
        """Return a sample of both sets of rows, in which each set has its share of the total."""
        total = self.total + other.total
        generator = np.random.default_rng(self.total)
        size = min(total, _max_sample_size(self.schema))
        n_own = int(generator.binomial(size, self.total / total))
        n_own = max(min(n_own, len(self.rows)), size - len(other.rows))
        taken = self.rows[:n_own], other.rows[: size - n_own]
        parts = (Rows(rows.x.double(), rows.y, rows.weights) for rows in taken)
        rows = Rows.joined(parts, size).take(torch.from_numpy(generator.permutation(size)))
        return replace(self, copied=rows, is_drawn=True, total=total)

    @cached_property
    def summary(self) -> TrainingSummary:
        x = self.rows.x.double()
        columns = self.schema.columns
        unlabelled = replace(self.rows, x=x, y=torch.zeros_like(self.rows.y), weight=None)
        fingerprints = _fingerprints(x)
        are_distinct = len(np.unique(fingerprints)) >= 0.95 * len(fingerprints)
        with fitting():
            distributions = Distributions().fit(x.numpy(), columns)
            familiarity = Familiarity().fit(unlabelled, self.schema, distributions)
            # Where equal rows are common, a match would not show that a row was a training row.
            n_kept = _FINGERPRINTED_ROWS if are_distinct else 0
            kept_fingerprints = torch.from_numpy(fingerprints[:n_kept].copy())
            dates = [columns.names.index(name) for name in self.schema.dates]
            design = SampleDesign().fit(replace(self.rows, x=x), self.total, distributions, dates)
        typical = typical_rows(x.numpy(), columns)
        return TrainingSummary(
            distributions=distributions,
            typical=typical,
            familiarity=familiarity,
            marks=kept_fingerprints,
            rows=self.total,
            design=design,
        )


def _random_sample(rows: Rows, most: int) -> Rows:
    """Return up to `most` of the rows in random order, with a fixed seed."""
    return rows.take(torch.from_numpy(np.random.default_rng(0).choice(len(rows), min(most, len(rows)), replace=False)))


def _max_sample_size(schema: Schema) -> int:
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // len(schema.columns)))

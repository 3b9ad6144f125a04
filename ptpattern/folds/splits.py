"""The folds of a table, and how the folds' predictions are pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ptpattern.data import Dataset, OutOfFold, Rows
from ptpattern.errors import InputError
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.runtime import Run


@dataclass(frozen=True)
class Splits:
    """The folds of a table: for each, the rows to learn from and those to test."""

    method: str
    rows: Rows  # the rows that the positions in `tests` refer to
    tests: Sequence[Tensor]
    trains: Sequence[Tensor | slice] | None = None  # by default, all rows but the test's
    seed: int = 0

    def __len__(self) -> int:
        return len(self.tests)

    def __getitem__(self, number: int) -> tuple[Tensor | slice, Tensor]:
        """Return a fold's rows to learn from, and those to test."""
        test = self.tests[number]
        if self.trains is not None:
            return self.trains[number], test
        is_kept = torch.ones(len(self.rows), dtype=torch.bool, device="cpu").index_fill_(0, test, False)
        return is_kept.nonzero()[:, 0], test

    def __iter__(self) -> Iterator[tuple[Tensor | slice, Tensor]]:
        return (self[number] for number in range(len(self)))

    @cached_property
    def order(self) -> Tensor:
        """The permutation that sorts the folds' concatenated test rows by repeat, and then by position."""
        positions, order = torch.cat(list(self.tests)).sort(stable=True)
        # A row's distance from the first entry with its position says in which repeat it was tested.
        repeat = torch.arange(len(order), device="cpu") - torch.searchsorted(positions, positions)
        return order[repeat.argsort(stable=True)]

    @cached_property
    def positions(self) -> Tensor:
        """The position in `rows` of each tested row, in the order of `held_out`."""
        return self.pooled(self.tests)

    @cached_property
    def held_out(self) -> OutOfFold:
        """The tested rows, with no predictions yet."""
        rows = replace(self.rows, x=self.rows.x[:, :0]).take(self.positions)
        return OutOfFold.of(rows.x, rows, self.positions)

    def datasets(self, encoded: EncodedTable, run: Run) -> Iterator[Dataset]:
        """Yield the rows that each fold learns from."""
        for number, (train, _) in enumerate(self, 1):
            yield encoded.dataset(run, train).in_fold(number)

    def pooled(self, by_fold: Sequence[Tensor]) -> Tensor:
        """Concatenate one tensor for each fold's test rows, and put the result in the order of `held_out`."""
        return torch.cat(list(by_fold)).index_select(0, self.order)

    def out_of_fold(self, log_probas: Sequence[Tensor]) -> OutOfFold:
        """Return the tested rows with the predictions of each fold's model."""
        log_proba = self.pooled(log_probas)
        if log_proba.sum().isnan():
            raise InputError("a held-out row has a value too large to score, or outside a step's domain. Check it.")
        return replace(self.held_out, log_proba=log_proba)

    @property
    def repeats(self) -> int:
        return len(self.positions) // len(self.positions.unique())

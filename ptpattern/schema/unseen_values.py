"""Warnings of cells that are unlike those of training. The blocks of one file are judged together."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import numpy as np
from scipy.special import rel_entr

from ptpattern.errors import Caution, enumeration, listing, warn

_totals: ContextVar[dict[type, Any] | None] = ContextVar("totals", default=None)
_MOST_COLUMNS = 5  # the most columns that a message names
_MOST_ROWS = 10  # the most rows that a message names for each column


class CumulativeCaution(Caution):
    """A warning about some rows, to which the same warning about further rows can be added."""

    def add(self, other: Self) -> None:
        raise NotImplementedError

    def is_remarkable(self) -> bool:
        """Say whether the warning is worth giving."""
        return True

    def tell(self) -> None:
        """Give the warning now or, inside `summed_over_blocks`, add it to the total of its type."""
        totals = _totals.get()
        if totals is None:
            if self.is_remarkable():
                warn(self)
        elif totals.setdefault(type(self), self) is not self:
            totals[type(self)].add(self)


class UnseenValues(CumulativeCaution):
    """A warning that counts cells, and has some examples for each of their columns."""

    def __init__(self, count: int, examples: dict[str, list[str]]) -> None:
        self.count = count
        self.examples = examples

    @property
    def cells(self) -> str:
        """The start of the message, such as "3 cells have"."""
        return "1 cell has" if self.count == 1 else f"{self.count:,} cells have"

    def add(self, other: "UnseenValues") -> None:
        self.count += other.count
        for name, cells in other.examples.items():
            self.examples[name] = list(dict.fromkeys([*self.examples.get(name, ()), *cells]))


class UnseenCategories(UnseenValues):
    def __str__(self) -> str:
        examples = [f"{listing(cells, 3)} in {name!r}" for name, cells in self.examples.items()]
        return f"{self.cells} a category unseen in training, taken as missing: {'; '.join(examples[:5])}."


class OutOfRange(UnseenValues):
    def __str__(self) -> str:
        return f"{self.cells} a value far outside the training range, in {listing(self.examples, 5)}. Check the units."


class NewlyMissing(CumulativeCaution):
    """A warning of missing values in columns that had none in training.

    `rows` has, for each such column, the rows in which it is missing: by the index of a DataFrame, or else by position.
    """

    def __init__(self, rows: dict[str, list[Any]], row_noun: str) -> None:
        self.rows = rows
        self.row_noun = row_noun  # "row", or "line" for a file

    def add(self, other: "NewlyMissing") -> None:
        for name, rows in other.rows.items():
            self.rows.setdefault(name, []).extend(rows)

    def is_remarkable(self) -> bool:
        return bool(self.rows)

    def __str__(self) -> str:
        phrases = []
        for name, rows in list(self.rows.items())[:_MOST_COLUMNS]:
            shown = list(map(str, rows[:_MOST_ROWS]))
            if len(rows) > _MOST_ROWS:
                shown.append(f"{len(rows) - _MOST_ROWS:,} more")
            phrases.append(f"{name!r} in {self.row_noun}{'s' if len(rows) > 1 else ''} {enumeration(shown)}")
        others = list(self.rows)[_MOST_COLUMNS:]
        if others:
            phrases.append(f"also {listing(others)}")
        consequence = "The model had to do without them, so fill them in before you act on those rows"
        return f"values are missing in columns that training always had: {'; '.join(phrases)}. {consequence}."


class MoreMissing(CumulativeCaution):
    """A warning of columns that have far more missing values than in training.

    `usual` is each column's share of missing values in training, or NaN if the model file does not have it.
    """

    def __init__(self, names: tuple[str, ...], usual: np.ndarray, missing_counts: np.ndarray, n_rows: int) -> None:
        self.names = names
        self.usual = usual
        self.missing_counts = missing_counts
        self.n_rows = n_rows

    def add(self, other: "MoreMissing") -> None:
        self.missing_counts = self.missing_counts + other.missing_counts
        self.n_rows = self.n_rows + other.n_rows

    def _columns(self) -> np.ndarray:
        """Return the columns whose odds of a missing value have more than tripled, with a p-value below 1e-4."""
        now = self.missing_counts / self.n_rows
        usual = np.nan_to_num(self.usual, nan=0.75).clip(0.03, 1)
        far_more = now * (1 - usual) > 3 * usual * (1 - now)
        surprise = self.n_rows * (rel_entr(now, usual) + rel_entr(1 - now, 1 - usual))  # Chernoff's bound
        was_complete = self.usual == 0  # `NewlyMissing` warns of these columns.
        return np.flatnonzero(far_more & ~was_complete & (surprise > np.log(1e4)))

    def is_remarkable(self) -> bool:
        return bool(self.missing_counts.any() and len(self._columns()))

    def __str__(self) -> str:
        columns = self._columns()
        phrases = []
        for at in columns[:5]:
            before = "" if np.isnan(self.usual[at]) else f", against {self.usual[at]:.0%} in training"
            phrases.append(f"{self.names[at]!r} ({self.missing_counts[at] / self.n_rows:.0%} of the rows{before})")
        if len(columns) > 5:
            phrases.append(f"{len(columns) - 5:,} more")
        return f"far more values than usual are missing in {enumeration(phrases)}. The predictions may be far worse."


class MoreMissingMedia(MoreMissing):
    """`MoreMissing` for the columns of images, sound or text. As a type of its own, it has a total of its own."""


@contextmanager
def summed_over_blocks() -> Iterator[None]:
    """Delay each `CumulativeCaution` until the end, so that each type is given once, with its total count."""
    totals: dict[type, CumulativeCaution] = {}
    token = _totals.set(totals)
    try:
        yield
    finally:
        _totals.reset(token)
    for total in totals.values():
        total.tell()

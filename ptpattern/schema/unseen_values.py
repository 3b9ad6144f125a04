"""Warnings of cells that are unlike anything in training. Those of several blocks add up."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from ptpattern.errors import Caution, listing


class UnseenValues(Caution):
    """A number of cells, and for each of their columns some examples."""

    def __init__(self, count: int, examples: dict[str, list[str]]) -> None:
        self.count, self.examples = count, examples

    @property
    def cells(self) -> str:
        return "1 cell has" if self.count == 1 else f"{self.count:,} cells have"

    def add(self, other: "UnseenValues") -> None:
        self.count += other.count
        for name, cells in other.examples.items():
            self.examples[name] = list(dict.fromkeys([*self.examples.get(name, ()), *cells]))


class UnseenSymbols(UnseenValues):
    def __str__(self) -> str:
        examples = [f"{listing(cells, 3)} in {name!r}" for name, cells in self.examples.items()]
        return f"{self.cells} a symbol unseen in training, taken as missing: {'; '.join(examples[:5])}."


class OutOfRange(UnseenValues):
    def __str__(self) -> str:
        return f"{self.cells} a value far outside the training range, in {listing(self.examples, 5)}. Check the units."


@contextmanager
def summed_over_blocks() -> Iterator[None]:
    """Hold warnings back until the end, so that each kind is told once, with its count over all blocks."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UnseenValues)
        yield
    totals: dict[type, UnseenValues] = {}
    for each in caught:
        if not isinstance(each.message, UnseenValues):
            warnings.warn(each.message, stacklevel=3)
        elif (total := totals.setdefault(each.category, each.message)) is not each.message:
            total.add(each.message)
    for total in totals.values():
        warnings.warn(total, stacklevel=3)

"""Held-out rows and shuffled batches, made on the device with no DataLoader."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import torch
from torch import Tensor

from ptpattern.data import Dataset, Rows, periods

_MOST_HELD = 4096  # rows; more would slow each validation and tell little more
_AHEAD = 8  # draws that are shuffled at once, so that few have to be joined from two shuffles


@dataclass(frozen=True)
class Split:
    """A dataset with one slice of it held out: stratified, or of whole groups. Slices `0, 1, ...` are disjoint.

    Where rows have a time, slice 0 is the latest period, and only the rows before a slice are kept to learn from.
    """

    data: Dataset
    held: int | None  # which slice; None holds out nothing
    slices: int = 10  # or more, of a large dataset

    @classmethod
    def folds(cls, data: Dataset, count: int) -> list[Self]:
        """Return the splits of a cross-validation. The earliest period has no past, and so is never held out."""
        return [cls(data, fold, max(2, count + data.is_timed)) for fold in range(count)]

    def _masks(self, part: Rows, number: int) -> tuple[Tensor, Tensor]:
        """Return which rows of a part are kept, and which are held out."""
        y = part.y.cpu()
        if self.held is None:
            return torch.ones_like(y, dtype=torch.bool), torch.zeros_like(y, dtype=torch.bool)
        slices = max(self.slices, len(self.data) // _MOST_HELD)
        if part.time is not None:
            return _at_a_period(y, periods(part.time.cpu(), slices), part.group, self.held)
        generator = self.data.run.generator(1, number)
        if part.group is None:
            order = torch.randperm(len(y), generator=generator, device="cpu")
            place = order[y[order].argsort(stable=True)].argsort()
        else:
            names, group = part.group.cpu().unique(return_inverse=True)
            place = torch.randperm(len(names), generator=generator, device="cpu")[group]
            slices = min(slices, len(names))
        held = place % slices == self.held % slices
        held &= ~torch.isin(place, place[_lacking(y, ~held)])  # nor are the groups of those rows taken
        return ~held, held

    def _read(self, part: Rows, positions: Tensor) -> list[Rows]:
        return list(self.data.read(part.take(positions), size=max(1, len(positions))))

    def held_out(self) -> Rows | None:
        blocks = []
        for number, part in enumerate(self.data.parts):
            blocks += self._read(part, self._masks(part, number)[1].nonzero()[:, 0])
        return Rows.joined(blocks, sum(map(len, blocks))) if blocks else None

    def kept(self) -> Dataset:
        """The rows to learn from."""
        return self.data.with_parts(lambda part, number: part[self._masks(part, number)[0].to(part.x.device)])

    def draws(self, size: int, generator: torch.Generator) -> Iterator[Rows]:
        """Yield `size` training rows at a time, for ever, in a new order in each epoch."""
        blocks: list[Rows] = []
        wanted = size
        kept_of = lru_cache(1)(lambda number: self._masks(part, number)[0].nonzero()[:, 0])  # which waits for a GPU
        while True:
            for number in torch.randperm(len(self.data.parts), generator=generator, device="cpu").tolist():
                part = self.data.parts[number]
                kept = kept_of(number)
                epochs = -(-_AHEAD * size // len(kept)) if len(self.data.parts) == 1 else 1
                shuffles = [torch.randperm(len(kept), generator=generator, device="cpu") for _ in range(epochs)]
                order = kept[torch.cat(shuffles)]
                while len(order):
                    taken, order = order[:wanted], order[wanted:]
                    blocks += self._read(part, taken)
                    wanted = size - sum(map(len, blocks))
                    if not wanted:
                        yield blocks[0] if len(blocks) == 1 else Rows.joined(blocks, size)
                        blocks, wanted = [], size


def _lacking(y: Tensor, kept: Tensor) -> Tensor:
    """Mark the rows of the classes that have none among the kept. They are learnt from after all."""
    return (torch.bincount(y[kept], minlength=int(y.max()) + 1) == 0)[y]


def _at_a_period(y: Tensor, period: Tensor, group: Tensor | None, back: int) -> tuple[Tensor, Tensor]:
    """Keep what came before the period that is `back` from the last, and hold out that period's rows of new groups."""
    period = period.unique(return_inverse=True)[1]
    judged = int(period.max()) - back
    kept = period < judged
    kept |= _lacking(y, kept)
    held = (period == judged) & ~kept
    return kept, held if group is None else held & ~torch.isin(group.cpu(), group.cpu()[kept])

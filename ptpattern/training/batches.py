"""Held-out rows and shuffled batches, made on the device with no DataLoader."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from ptpattern.data import Dataset, Rows

_MOST_HELD = 4096  # rows; more would slow each validation and tell little more
_AHEAD = 8  # draws that are shuffled at once, so that few have to be joined from two shuffles


@dataclass(frozen=True)
class InnerSplit:
    """A dataset with one slice of it held out: stratified, or of whole groups. Slices `0, 1, ...` are disjoint.

    Where rows have a time, slice 0 is the latest period, and only the rows before a slice are kept to learn from.
    """

    data: Dataset
    held: int | None  # which slice; None holds out nothing
    slices: int = 10  # or more, of a large dataset

    def _masks(self, part: Rows, number: int) -> tuple[Tensor, Tensor]:
        """Return which rows of a part are kept, and which are held out."""
        return self._masks_in_memory if isinstance(self.data.parts, list) else self._divided(part, number)

    @cached_property
    def _masks_in_memory(self) -> tuple[Tensor, Tensor]:
        return self._divided(self.data.parts[0], 0)

    def _divided(self, part: Rows, number: int) -> tuple[Tensor, Tensor]:
        if self.held is None:
            return torch.from_numpy(np.ones(len(part), bool)), torch.from_numpy(np.zeros(len(part), bool))
        splitter = self.data.splitter(part)
        count = max(self.slices, len(self.data) // _MOST_HELD)
        y = splitter.y
        unit = splitter.unit
        time = splitter.time
        slices = splitter.parts(count, self.data.run.library_seed(1, number))
        held = next(islice(cycle(slices), self.held % count, None))
        kept = ~held if time is None else time < time[held].min()
        kept |= ~np.isin(y, y[kept])  # a class that would have no row is learnt from after all
        if unit is not None and time is None:
            kept = np.isin(unit, unit[kept])
        held = held & ~(kept if unit is None else np.isin(unit, unit[kept]))
        return torch.from_numpy(kept), torch.from_numpy(held)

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
        while True:
            for number in torch.randperm(len(self.data.parts), generator=generator, device="cpu").tolist():
                part = self.data.parts[number]
                kept = self._masks(part, number)[0].nonzero()[:, 0]
                epochs = -(-_AHEAD * size // len(kept)) if len(self.data.parts) == 1 else 1
                shuffles = [torch.randperm(len(kept), generator=generator, device="cpu") for _ in range(epochs)]
                order = kept[torch.cat(shuffles)]
                while len(order):
                    taken = order[:wanted]
                    order = order[wanted:]
                    blocks += self._read(part, taken)
                    wanted = size - sum(map(len, blocks))
                    if not wanted:
                        yield blocks[0] if len(blocks) == 1 else Rows.joined(blocks, size)
                        blocks = []
                        wanted = size

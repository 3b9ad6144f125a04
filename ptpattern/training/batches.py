"""Held-out rows and shuffled batches, made on the device with no DataLoader."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ptpattern.core import Dataset, Rows

_MOST_HELD = 4096  # rows; more would slow each validation and tell little more
_AHEAD = 8  # draws that are shuffled at once, so that few have to be joined from two shuffles


@dataclass(frozen=True)
class Split:
    """A dataset with one slice of it held out: stratified, or of whole groups. Slices `0, 1, ...` are disjoint."""

    data: Dataset
    held: int | None  # which slice; None holds out nothing
    slices: int = 10  # or more, of a large dataset

    def _is_held(self, part: Rows, number: int) -> Tensor:
        y = part.y.cpu()
        if self.held is None:
            return torch.zeros_like(y, dtype=torch.bool)
        generator = self.data.run.generator(1, number)
        slices = max(self.slices, len(self.data) // _MOST_HELD)
        if part.group is None:
            order = torch.randperm(len(y), generator=generator, device="cpu")
            place = order[y[order].argsort(stable=True)].argsort()
        else:
            names, group = part.group.cpu().unique(return_inverse=True)
            place = torch.randperm(len(names), generator=generator, device="cpu")[group]
            slices = min(slices, len(names))
        held = place % slices == self.held % slices
        # Never take the last rows of a class, nor the groups that hold them.
        needed = held & (torch.bincount(y[~held], minlength=int(y.max()) + 1) == 0)[y]
        return held & ~torch.isin(place, place[needed])

    def _read(self, part: Rows, positions: Tensor) -> list[Rows]:
        return list(self.data.read(part.take(positions), size=max(1, len(positions))))

    def held_out(self) -> Rows | None:
        blocks = []
        for number, part in enumerate(self.data.parts):
            blocks += self._read(part, self._is_held(part, number).nonzero()[:, 0])
        return Rows.joined(blocks, sum(map(len, blocks))) if blocks else None

    def kept(self) -> Dataset:
        """The rows that are not held out."""
        return self.data.with_parts(lambda part, number: part[~self._is_held(part, number).to(part.x.device)])

    def draws(self, size: int, generator: torch.Generator) -> Iterator[Rows]:
        """Yield `size` training rows at a time, for ever, in a new order in each epoch."""
        blocks: list[Rows] = []
        wanted = size
        while True:
            for number in torch.randperm(len(self.data.parts), generator=generator, device="cpu").tolist():
                part = self.data.parts[number]
                kept = (~self._is_held(part, number)).nonzero()[:, 0]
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

"""The rows that a fit holds out to stop early, and shuffled batches of the others, made with no DataLoader."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ptpattern.data import Dataset, Rows
from ptpattern.runtime import Stream

_MOST_HELD = 4096  # rows; more would slow each validation and tell little more
_BATCHES_PER_SHUFFLE = 8  # at least, so that few batches have to be joined from two shuffles


class _Masks(NamedTuple):
    """Which rows of one of a dataset's parts are learnt from, and which are held out."""

    kept: Tensor
    held_out: Tensor


@dataclass(frozen=True)
class InnerSplit:
    """A dataset with one fold of it held out: stratified, or of whole groups. Folds `0, 1, ...` are disjoint.

    Where rows have a time, fold 0 is the latest period, and only the rows before a fold are kept to learn from.
    """

    data: Dataset
    fold: int | None  # the one that is held out; None holds out nothing
    min_folds: int = 10  # a large dataset has more, so that a fold has about `_MOST_HELD` rows

    def _masks(self, part: Rows, part_index: int) -> _Masks:
        return self._masks_in_memory if self.data.in_memory else self._make_masks(part, part_index)

    @cached_property
    def _masks_in_memory(self) -> _Masks:
        return self._make_masks(self.data.parts[0], 0)

    def _make_masks(self, part: Rows, part_index: int) -> _Masks:
        if self.fold is None:
            is_kept = np.ones(len(part), bool)
            return _Masks(torch.from_numpy(is_kept), torch.from_numpy(~is_kept))
        splitter = self.data.splitter(part)
        n_folds = max(self.min_folds, len(self.data) // _MOST_HELD)
        folds = splitter.fold_masks(n_folds, self.data.run.library_seed(Stream.INNER_SPLIT, part_index))
        in_fold = next(islice(cycle(folds), self.fold % n_folds, None))
        y = splitter.y
        group = splitter.group
        time = splitter.time
        is_kept = ~in_fold if time is None else time < time[in_fold].min()
        is_kept |= ~np.isin(y, y[is_kept])  # a class with no row left to learn from keeps all of its rows
        if group is not None and time is None:  # and groups stay whole, so the rest of those rows' groups is kept too
            is_kept = np.isin(group, group[is_kept])
        is_held_out = in_fold & ~is_kept
        if group is not None and time is not None:
            # Later rows of unseen groups make the better test. But if they are under half of the fold, all of the fold
            # is held out.
            of_new_groups = is_held_out & ~np.isin(group, group[is_kept])
            if 2 * of_new_groups.sum() >= is_held_out.sum():
                is_held_out = of_new_groups
        return _Masks(torch.from_numpy(is_kept), torch.from_numpy(is_held_out))

    def _read(self, part: Rows, positions: Tensor) -> list[Rows]:
        return list(self.data.read(part.take(positions), size=max(1, len(positions))))

    def held_out(self) -> Rows | None:
        """Return the held-out rows, or None if there are none."""
        blocks = []
        for part_index, part in enumerate(self.data.parts):
            blocks += self._read(part, self._masks(part, part_index).held_out.nonzero()[:, 0])
        return Rows.joined(blocks, sum(map(len, blocks))) if blocks else None

    def kept(self) -> Dataset:
        """The rows to learn from."""
        return self.data.with_parts(lambda part, part_index: part[self._masks(part, part_index).kept.to(part.x.device)])

    def batches(self, size: int, generator: torch.Generator) -> Iterator[Rows]:
        """Yield `size` training rows at a time, for ever, in a new order in each epoch."""
        blocks: list[Rows] = []
        wanted = size
        while True:
            for part_index in torch.randperm(len(self.data.parts), generator=generator, device="cpu").tolist():
                part = self.data.parts[part_index]
                kept = self._masks(part, part_index).kept.nonzero()[:, 0]
                epochs = math.ceil(_BATCHES_PER_SHUFFLE * size / len(kept)) if len(self.data.parts) == 1 else 1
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

"""The items of a torch `Dataset`, which stay where they are until a batch is needed.

A row then holds only a handle on its item. So folds, groups and held-out rows are cut as for any table.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils import data as torch_data
from xxhash import xxh3_64_intdigest

from ptpattern.data.layout import Item
from ptpattern.data.workers import Batch, Reader, read_in_workers
from ptpattern.errors import InputError, caution
from ptpattern.runtime import CPU, require_memory
from ptpattern.runtime.process import seeded_defaults

_NUMBERS_PER_BLOCK = 2**21
_MOST_ITEMS_PER_BLOCK = 256
_READ_TWICE = 16  # So many items are read a second time, to see whether the dataset is random.


@dataclass(frozen=True, eq=False)
class Items:
    """Some items of a dataset, whose values have not been read."""

    source: "Source"
    handles: Tensor  # (N, 2): each item's position in the dataset, and a hash of its values or else 0

    def __len__(self) -> int:
        return len(self.handles)

    def __getitem__(self, index: Tensor | slice) -> "Items":
        return Items(self.source, self.handles[index])

    def to(self, device: torch.device) -> "Items":
        """Return the same items, to be read on to a device."""
        return Items(self.source, self.handles.to(device))

    @property
    def positions(self) -> list[int]:
        return self.handles[:, 0].long().tolist()

    def blocks(self) -> Iterator[Batch]:
        """Yield the items as flat rows, with their labels."""
        positions = self.positions
        size = min(_MOST_ITEMS_PER_BLOCK, 1 + _NUMBERS_PER_BLOCK // self.source.width)
        batches = [positions[start : start + size] for start in range(0, len(positions), size)]
        for batch, (x, labels) in zip(batches, self.source.read(batches), strict=True):
            if not x.sum().isfinite():
                infinite = x.isinf().any(1).nonzero()
                if infinite.numel():
                    raise InputError(f"item {batch[int(infinite[0])]} holds infinity. Make it a number or NaN.")
            yield x.to(self.handles.device), labels


Inputs = Tensor | Items  # encoded rows (N, D), or items that become such when they are read


class Survey(NamedTuple):
    """What one pass over all items finds."""

    handles: Tensor  # (N, 2), as in `Items`; equal items all have the position of the first of them
    labels: list[Any]
    has_missing: bool


class Source:
    """A map-style dataset, and how many workers read it."""

    def __init__(self, dataset: Any, workers: int) -> None:
        if not len(dataset):
            raise InputError("the dataset has no items. Check where it reads them from.")
        self.dataset = dataset
        self.workers = workers
        self.first = Item.of(dataset[0])
        self.width = sum(x.numel() for x in self.first.arrays.values())
        self._reader = Reader(dataset, self.first.layout)

    def items(self, positions: Any, digests: Any = 0) -> Items:
        """Return the items at some positions, without reading them."""
        handles = np.column_stack(np.broadcast_arrays(positions, digests)).astype(np.float64)
        return Items(self, torch.from_numpy(handles))

    def read(self, batches: Sequence[list[int]]) -> Iterator[Batch]:
        """Yield the items at each list of positions. A single batch is not worth a worker."""
        if self.workers and len(batches) > 1:
            return read_in_workers(self._reader, self.workers, batches)
        return map(self._reader.read, batches)

    @cached_property
    def survey(self) -> Survey:
        """The handles and labels of all items, and whether any value is missing. It takes one pass over the dataset."""
        # Without a fixed seed, random items would have other digests each time, and no run could resume.
        with seeded_defaults(0, CPU):
            return self._surveyed()

    def _surveyed(self) -> Survey:
        labels: list[Any] = []
        hashes = []
        has_missing = False
        for x, block_labels in self.items(range(len(self.dataset))).blocks():
            has_missing |= bool(x.sum().isnan())
            hashes += _hashes(x)
            labels += block_labels
        x, labels_again = next(self.items(range(min(_READ_TWICE, len(labels)))).blocks())
        if not pd.Series(labels_again).equals(pd.Series(labels[: len(labels_again)])):
            raise InputError("the dataset gives an item another label each time it is read. Seed it by the index.")
        if _hashes(x) != hashes[: len(x)]:
            found = "the dataset's items change each time they are read, and so do the held-out ones"
            caution(f"{found}. Give random transforms to Network as augment.")
        digests, first, inverse = np.unique(np.array(hashes, np.uint64), return_index=True, return_inverse=True)
        # A digest keeps 52 of its bits, which a float64 holds exactly.
        return Survey(self.items(first[inverse], digests[inverse] >> np.uint64(12)).handles, labels, has_missing)


def _hashes(x: Tensor) -> list[int]:
    return [xxh3_64_intdigest(row.data) for row in x.numpy()]


def as_items(X: Any, workers: int = 0) -> Any:
    """Return a dataset or a dict of tensors as `Items`, and anything else as it is."""
    if isinstance(X, np.ndarray | Tensor | pd.DataFrame | Items):
        return X
    if isinstance(X, torch_data.DataLoader):
        raise InputError("a DataLoader cannot be cut into folds. Give its .dataset; trainer takes the workers.")
    if isinstance(X, torch_data.IterableDataset):
        raise InputError("an IterableDataset cannot be cut into folds. Give a Dataset with __getitem__ and __len__.")
    if isinstance(X, Mapping) and any(getattr(each, "ndim", 0) > 1 for each in X.values()):
        X = torch_data.StackDataset(**X)
    return Source(X, workers).items(range(len(X))) if _is_dataset(X) else X


def _is_dataset(X: Any) -> bool:
    """Say whether X is a map-style dataset.

    As for a DataLoader, the two methods are enough. A list is a table, unless its items are (array, label).
    """
    if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple) and len(X[0]) == 2:
        return [getattr(part, "ndim", 0) > 0 for part in X[0]] == [True, False]
    if isinstance(X, torch_data.Dataset):
        return True
    is_table = isinstance(X, Sequence | Mapping) or hasattr(X, "__array__") or hasattr(X, "toarray")
    if is_table or not (hasattr(X, "__len__") and hasattr(X, "__getitem__")):
        return False
    # Hugging Face's Dataset may be either. It is a table if each of its cells is one value.
    return not (hasattr(X, "to_pandas") and _has_plain_cells(X[0]))


def _has_plain_cells(row: Any) -> bool:
    return isinstance(row, Mapping) and not any(np.ndim(cell) for cell in row.values())


def labels_of(X: Any, y: Any) -> Any:
    """Return the labels that were given, or else those of the items."""
    if not isinstance(X, Items) or (y is None and X.source.first.label is None):
        return y
    if isinstance(y, int | str | Mapping):
        raise InputError(f"y={y!r} is no list of labels. After a dataset, give arguments by name, such as folds=3.")
    return [X.source.survey.labels[position] for position in X.positions] if y is None else y


def blockwise(function: Callable[[Tensor], Tensor], x: Inputs) -> Tensor:
    """Apply a function to rows. Items are read for it a block at a time."""
    if not isinstance(x, Items):
        return function(x)
    return torch.cat([function(block) for block, _ in x.blocks()])


def on_cpu(x: Inputs) -> Inputs:
    """Return rows on the CPU, with no gradient."""
    return x.to(CPU) if isinstance(x, Items) else x.detach().cpu()


def stacked(x: Inputs) -> Tensor:
    """Return rows as a tensor. Items are all read into memory for that."""
    if isinstance(x, Items):
        what = f"holding {len(x):,} items of {x.source.width:,} numbers"
        require_memory(16 * len(x) * x.source.width, what, "A Network without steps reads them a batch at a time.")
    return blockwise(lambda block: block, x)

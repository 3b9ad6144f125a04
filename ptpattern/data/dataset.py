"""Rows as models see them: blocks that may come from memory or disk, and that processes may share."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from ptpattern.data.columns import Columns
from ptpattern.data.items import Source
from ptpattern.data.rows import Rows
from ptpattern.data.splitter import Splitter, periods
from ptpattern.data.sums import group_weights
from ptpattern.errors import InputError, option
from ptpattern.runtime.devices import CPU, block_rows, free_bytes, has_room, require_memory
from ptpattern.runtime.run import Run
from ptpattern.runtime.streams import Stream

T = TypeVar("T")

_MOST_CACHED = 2**30  # bytes, of rows that the steps have made far wider than they were


def _added(a: Any, b: Any) -> Any:
    return tuple(map(operator.add, a, b)) if isinstance(a, tuple) else a + b


@dataclass(frozen=True)
class Dataset:
    """Training rows, with the steps that are applied to each block as it is read.

    They may be in memory, on disk or shared among processes. Make tensors on `run.device`, and draw random numbers
    from `run.generator()`. `classes` has the classes' names, and `columns` describes x.
    """

    parts: Sequence[Rows]  # one part in memory, or a stream's shuffled parts, read from disk on demand
    columns: Columns
    classes: tuple[str, ...] = ("",)
    run: Run = field(default_factory=Run)
    steps: tuple[Callable[[Rows], Rows], ...] = ()
    # By the name of a column: 1 if the second class's probability must not fall as it grows, or -1 if it must not rise.
    monotone: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows, columns: Columns, classes: tuple[str, ...], run: Run) -> Self:
        """Hold rows without those of zero weight, on the run's device if they fit there with room to work."""
        if rows.weight is not None and not rows.weight.all():
            rows = rows[rows.weight > 0]
        return cls([rows.to(run.device) if has_room(rows.x, run.device) else rows], columns, classes, run)

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def directions(self) -> list[int]:
        """Each column's sign in `monotone`, or 0 if it is free."""
        return [self.monotone.get(name, 0) for name in self.columns.names]

    @property
    def is_wide(self) -> bool:
        """Whether the columns outnumber the rows."""
        return self.width > len(self)

    @property
    def in_memory(self) -> bool:
        """Whether the rows are one part in memory, and not a stream's parts on disk."""
        return isinstance(self.parts, list)

    @property
    def resident(self) -> bool:
        """Whether all rows are on the device, and not streamed to it."""
        return self.in_memory and self.parts[0].x.device == self.run.device

    @property
    def is_timed(self) -> bool:
        return self.in_memory and self.parts[0].time is not None

    @property
    def source(self) -> Source | None:
        """Where the values are, if the rows are handles on items. Only a model that `reads_items` meets those."""
        return self.parts[0].source if self.in_memory else None

    def has_missing(self) -> bool:
        return self.source.survey.has_missing if self.source else any(rows.x.isnan().any() for rows in self.blocks())

    def stacked(self) -> "Dataset":
        return self.with_parts(lambda part, number: part.stacked()) if self.source else self

    def read(self, part: Rows, size: int | None = None) -> Iterator[Rows]:
        count = len(part)
        device = self.run.device
        if size is None:
            inputs = [step.inputs for step in self.steps if isinstance(step, _Through)]
            size = block_rows(max([self.width, *inputs]), device)
        if part.x.device != device:
            size = min(size, block_rows(part.x.shape[1], device))
        for start in range(0, count, size):
            rows = (part if count <= size else part[start : start + size]).to(device, pinned=True)
            for step in self.steps:
                rows = step(rows)
            if len(rows):
                yield rows

    def blocks(self, size: int | None = None) -> Iterator[Rows]:
        for part in self.parts:
            yield from self.read(part, size)

    def total(self, statistic: Callable[[Rows], T], size: int | None = None) -> T:
        """Add up a statistic, or a tuple of them, over all blocks. Processes share the rows, each counted once."""
        blocks: Iterable[Rows] = self.blocks(size)
        if self.run.distributed:
            blocks = filter(len, (rows[self.run.share] for rows in blocks))
        mine: Any = None
        for rows in blocks:
            mine = statistic(rows) if mine is None else _added(mine, statistic(rows))
        if not self.run.distributed:
            return mine
        has_rows = mine is not None  # a process without any still has to send a statistic of the right form
        sent = self.run.gathered((has_rows, mine if has_rows else statistic(next(self.blocks(size)))))
        return reduce(_added, [part for counts, part in sent if counts])

    @cached_property
    def _census(self) -> tuple[Tensor, Tensor]:
        relabelled = replace(self, steps=tuple(step for step in self.steps if not isinstance(step, _Through)))
        labels_alone = relabelled.with_parts(lambda part, number: replace(part, x=part.x[:, :0]))

        def count(rows: Rows) -> tuple[Tensor, Tensor]:
            sizes = torch.bincount(rows.y, minlength=len(self.classes))
            return sizes, sizes.double() if rows.weight is None else group_weights(rows.y, rows.weight, len(sizes))

        return labels_alone.total(count, 2**20)

    @cached_property
    def sizes(self) -> list[int]:
        """The number of rows in each class."""
        return self._census[0].tolist()

    @property
    def counts(self) -> Tensor:
        """(C,), the weight of each class."""
        return self._census[1]

    def __len__(self) -> int:
        return sum(self.sizes)

    def through(self, transform: Callable[[Tensor], Tensor], columns: Columns | None = None) -> "Dataset":
        return self.through_rows(lambda rows: transform(rows.x), columns)

    def through_rows(self, transform: Callable[[Rows], Tensor], columns: Columns | None = None) -> "Dataset":
        """Return the dataset with one more step, as `through` does, for a transform that needs more than x."""
        return self.same_rows(steps=(*self.steps, _Through(transform, self.width)), columns=columns or self.columns)

    def same_rows(self, **changes: Any) -> "Dataset":
        """Return a changed copy in which each row keeps its class and weight, so that they are not counted again."""
        other = replace(self, **changes)
        if "_census" in vars(self):
            vars(other)["_census"] = self._census
        return other

    def with_parts(self, change: Callable[[Rows, int], Rows]) -> "Dataset":
        """Change each part, given with its number. A stream's are changed as they are read, and stay on the disk."""
        parts = _Changed(self.parts, change)
        return replace(self, parts=list(parts) if self.in_memory else parts)

    def keyed_by(self, *facts: object) -> "Dataset":
        """Return the dataset with more facts that identify a checkpoint of its fit."""
        return replace(self, run=self.run.keyed_by(*facts)) if self.run.checkpointing else self

    def constrained(self, monotone: Mapping[str, int]) -> "Dataset":
        return self.same_rows(monotone=monotone)

    def in_fold(self, number: int) -> "Dataset":
        return replace(self, run=replace(self.run, fold=number))

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter.of(self.parts[0])

    def splitter(self, part: Rows) -> Splitter:
        """Return the splitter of one of the parts."""
        return self._splitter if self.in_memory else Splitter.of(part)

    def folds(self, count: int) -> list[tuple["Dataset", "Dataset"]]:
        """Return the rows to learn from and to test in each fold, as a validation with this seed divides them."""
        first = self.splitter(self.parts[0]).folds(count, self.run.seed)
        if len(first) < 2 and not self.is_timed:
            raise InputError("there are too few rows to hold some out. Give two or more that differ.")

        def side(fold: int, which: int) -> "Dataset":
            def chosen(part: Rows, number: int) -> Rows:
                pairs = self.splitter(part).folds(count, self.run.seed) if number else first
                return part.take(torch.from_numpy(pairs[fold % len(pairs)][which]))

            return self.with_parts(chosen).in_fold(fold + 1)

        return [(side(fold, 0), side(fold, 1)) for fold in range(len(first))]

    def with_folds(self, count: int) -> "Dataset":
        """Give each row a `fold` from 0, whatever its class: at random, or in the order of time."""

        def deal(part: Rows, number: int) -> Rows:
            splitter = replace(self.splitter(part), y=np.zeros(len(part), np.int64))
            if splitter.time is not None:
                fold = periods(splitter.time, count)
            else:
                fold = np.argmax(list(splitter.fold_masks(count, self.run.library_seed(Stream.STEP_FOLDS, number))), 0)
            return replace(part, fold=torch.from_numpy(fold).to(part.x.device))

        return self.with_parts(deal)

    def relabelled(self, label: Tensor, classes: Sequence[str]) -> "Dataset":
        """Give class c the index label[c], and leave it out where that is negative."""

        def step(rows: Rows) -> Rows:
            rows = replace(rows, y=label[rows.y])
            return rows[(rows.y >= 0).nonzero()[:, 0]]

        return replace(self, steps=(*self.steps, step), classes=tuple(classes))

    def only(self, classes: Sequence[int]) -> "Dataset":
        label = [classes.index(index) if index in classes else -1 for index in range(len(self.classes))]
        return self.relabelled(torch.tensor(label, device=self.run.device), [self.classes[index] for index in classes])

    def whole(self, what: str) -> Rows:
        """Return a copy of all rows, which `what` needs at once."""
        if not self.in_memory:
            raise InputError(f"{what} needs all rows in memory. Pass {option('stream', False)}.")
        size = len(self) * self.width * self.parts[0].x.itemsize
        require_memory(size, f"{what}, holding {len(self):,} x {self.width:,} numbers,", "Use fewer.", self.run.device)
        return Rows.joined(self.blocks(), len(self))

    def cached(self) -> "Dataset":
        """Apply the steps once and for all if the result fits on the device, for fits that read it many times."""
        size = len(self) * self.width * 8
        if not self.steps or not self.resident:
            return self
        is_swollen = size > max(_MOST_CACHED, 4 * self.parts[0].x.nbytes)
        if is_swollen or (size > 1e8 and 3 * size > free_bytes(self.run.device)):
            return self
        return self.same_rows(parts=[self.whole("training")], steps=())

    def sample(self, size: int) -> Rows:
        """Return all rows or, if there are more than `size`, about that many at random, with some of each class."""
        if not self.resident and self.run.device != CPU:  # the device has no room for all
            size = min(size, block_rows(self.width, self.run.device))
        if len(self) <= size:
            return Rows.joined(self.blocks(), len(self))
        generator = self.run.generator(Stream.SAMPLE)
        chance = (64 / self._census[0].double()).clamp(size / len(self), 1)
        drawn = []
        for rows in self.blocks():
            draw = torch.rand(len(rows), generator=generator, device="cpu").to(self.run.device)
            drawn.append(replace(rows, weight=rows.weights / chance[rows.y])[draw < chance[rows.y]])
        return Rows.joined(drawn, sum(map(len, drawn)))


@dataclass(frozen=True)
class _Through:
    """A step that changes x alone."""

    transform: Callable[[Rows], Tensor]
    inputs: int

    def __call__(self, rows: Rows) -> Rows:
        return rows.with_values(self.transform(rows))


@dataclass(frozen=True)
class _Changed(Sequence[Rows]):
    parts: Sequence[Rows]
    change: Callable[[Rows, int], Rows]

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, number: Any) -> Any:
        return self.change(self.parts[number], number)

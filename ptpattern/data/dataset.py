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

# Rows that the steps have made far larger are cached only up to this many bytes.
_MOST_CACHED = 2**30
_SAMPLED_PER_CLASS = 64  # A sample is expected to have at least this many rows of each class, or all that it has.


def _added(a: Any, b: Any) -> Any:
    return tuple(map(operator.add, a, b)) if isinstance(a, tuple) else a + b


@dataclass(frozen=True)
class Dataset:
    """Training rows, with the steps that are applied to each block as it is read.

    They may be in memory, on disk or shared among processes. `parts` are the pieces in which they are stored, before
    any step: one `Rows` for a table in memory, or a stream's shuffled pieces, each read from disk when it is needed.

    Make tensors on `run.device`, and draw random numbers from `run.generator()`. `classes` has the classes' names, and
    `columns` describes x.
    """

    parts: Sequence[Rows]
    columns: Columns
    classes: tuple[str, ...] = ("",)
    run: Run = field(default_factory=Run)
    steps: tuple[Callable[[Rows], Rows], ...] = ()
    # By column name: 1 if the second class's probability must not fall as the column grows, or -1 if it must not rise.
    monotone: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows, columns: Columns, classes: tuple[str, ...], run: Run) -> Self:
        """Return a dataset of the rows whose weight is not zero, on the run's device if they fit there."""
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
        """The torch Dataset that has the values, if the rows are handles on its items.

        Only a model that `reads_items` is given such rows.
        """
        return self.parts[0].source if self.in_memory else None

    def has_missing(self) -> bool:
        return self.source.survey.has_missing if self.source else any(rows.x.isnan().any() for rows in self.blocks())

    def stacked(self) -> "Dataset":
        """Return the dataset with the values of its items in memory, in place of any handles."""
        return self.with_parts(lambda part, number: part.stacked()) if self.source else self

    def read(self, part: Rows, size: int | None = None) -> Iterator[Rows]:
        """Yield one part in blocks of at most `size` rows, on the run's device and with the steps applied."""
        n_rows = len(part)
        device = self.run.device
        if size is None:
            input_widths = [step.input_width for step in self.steps if isinstance(step, _Through)]
            size = block_rows(max([self.width, *input_widths]), device)
        if part.x.device != device:
            size = min(size, block_rows(part.x.shape[1], device))
        for start in range(0, n_rows, size):
            rows = (part if n_rows <= size else part[start : start + size]).to(device, pinned=True)
            for step in self.steps:
                rows = step(rows)
            if len(rows):
                yield rows

    def blocks(self, size: int | None = None) -> Iterator[Rows]:
        """Yield all rows in blocks of at most `size`, on the run's device and with the steps applied."""
        for part in self.parts:
            yield from self.read(part, size)

    def total(self, statistic: Callable[[Rows], T], size: int | None = None) -> T:
        """Add up a statistic, or a tuple of them, over all blocks. Processes share the rows, each counted once."""
        blocks: Iterable[Rows] = self.blocks(size)
        if self.run.distributed:
            blocks = filter(len, (rows[self.run.share] for rows in blocks))
        own_total: Any = None
        for rows in blocks:
            own_total = statistic(rows) if own_total is None else _added(own_total, statistic(rows))
        if not self.run.distributed:
            return own_total
        # A process without rows still has to send a statistic of the right form, which is then not counted.
        has_rows = own_total is not None
        gathered = self.run.gathered((has_rows, own_total if has_rows else statistic(next(self.blocks(size)))))
        return reduce(_added, [total for is_counted, total in gathered if is_counted])

    @cached_property
    def _census(self) -> tuple[Tensor, Tensor]:
        """The number of rows and the weight of each class, both (C,). They are counted without computing x."""
        relabelled = replace(self, steps=tuple(step for step in self.steps if not isinstance(step, _Through)))
        labels_alone = relabelled.with_parts(lambda part, number: replace(part, x=part.x[:, :0]))

        def count(rows: Rows) -> tuple[Tensor, Tensor]:
            sizes = torch.bincount(rows.y, minlength=len(self.classes))
            return sizes, sizes.double() if rows.weight is None else group_weights(rows.y, rows.weight, len(sizes))

        return labels_alone.total(count, size=2**20)

    @cached_property
    def sizes(self) -> list[int]:
        """The number of rows in each class."""
        sizes, _ = self._census
        return sizes.tolist()

    @property
    def counts(self) -> Tensor:
        """(C,), the weight of each class."""
        _, weights = self._census
        return weights

    def __len__(self) -> int:
        return sum(self.sizes)

    def through(self, transform: Callable[[Tensor], Tensor], columns: Columns | None = None) -> "Dataset":
        """Return the dataset with one more step, which transforms x. `columns` describes the result, if it differs."""
        return self.through_rows(lambda rows: transform(rows.x), columns)

    def through_rows(self, transform: Callable[[Rows], Tensor], columns: Columns | None = None) -> "Dataset":
        """Return the dataset with one more step, as `through` does, for a transform that needs more than x."""
        return self.same_rows(steps=(*self.steps, _Through(transform, self.width)), columns=columns or self.columns)

    def same_rows(self, **changes: Any) -> "Dataset":
        """Return a copy with `changes` that leave each row's class and weight alone, so the class counts are reused."""
        other = replace(self, **changes)
        if "_census" in vars(self):
            vars(other)["_census"] = self._census
        return other

    def with_parts(self, change: Callable[[Rows, int], Rows]) -> "Dataset":
        """Return the dataset with `change(part, number)` in place of each part.

        A stream's parts stay on disk, and are changed as they are read.
        """
        parts = _Changed(self.parts, change)
        return replace(self, parts=list(parts) if self.in_memory else parts)

    def keyed_by(self, *facts: object) -> "Dataset":
        """Return a dataset whose checkpoint names also depend on `facts`."""
        return replace(self, run=self.run.keyed_by(*facts)) if self.run.checkpointing else self

    def constrained(self, monotone: Mapping[str, int]) -> "Dataset":
        """Return the dataset with these monotone constraints."""
        return self.same_rows(monotone=monotone)

    def in_fold(self, number: int) -> "Dataset":
        """Return the dataset with a run that names its logs after a fold. Folds count from 1."""
        return replace(self, run=replace(self.run, fold=number))

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter.of(self.parts[0])

    def splitter(self, part: Rows) -> Splitter:
        """Return the splitter of one of the parts."""
        return self._splitter if self.in_memory else Splitter.of(part)

    def folds(self, count: int) -> list[tuple["Dataset", "Dataset"]]:
        """Return the training rows and the test rows of each fold, as a validation with the run's seed divides them."""
        first_pairs = self.splitter(self.parts[0]).folds(count, self.run.seed)
        if len(first_pairs) < 2 and not self.is_timed:
            raise InputError("there are too few rows to hold some out. Give two or more that differ.")

        def side(fold: int, is_test: bool) -> "Dataset":
            def chosen(part: Rows, number: int) -> Rows:
                pairs = self.splitter(part).folds(count, self.run.seed) if number else first_pairs
                train, test = pairs[fold % len(pairs)]
                return part.take(torch.from_numpy(test if is_test else train))

            return self.with_parts(chosen).in_fold(fold + 1)

        return [(side(fold, is_test=False), side(fold, is_test=True)) for fold in range(len(first_pairs))]

    def with_folds(self, count: int) -> "Dataset":
        """Give each row a `fold` from 0, whatever its class: at random, or in the order of time."""

        def assign_folds(part: Rows, number: int) -> Rows:
            splitter = replace(self.splitter(part), y=np.zeros(len(part), np.int64))
            if splitter.time is not None:
                fold = periods(splitter.time, count)
            else:
                fold = np.argmax(list(splitter.fold_masks(count, self.run.library_seed(Stream.STEP_FOLDS, number))), 0)
            return replace(part, fold=torch.from_numpy(fold).to(part.x.device))

        return self.with_parts(assign_folds)

    def relabelled(self, label: Tensor, classes: Sequence[str]) -> "Dataset":
        """Return the dataset in which class c has the index label[c]. Its rows are left out if that is negative."""

        def step(rows: Rows) -> Rows:
            rows = replace(rows, y=label[rows.y])
            return rows[(rows.y >= 0).nonzero()[:, 0]]

        return replace(self, steps=(*self.steps, step), classes=tuple(classes))

    def only(self, classes: Sequence[int]) -> "Dataset":
        """Return the dataset with the rows of these classes alone, which are numbered from 0 in the order given."""
        label = [classes.index(index) if index in classes else -1 for index in range(len(self.classes))]
        return self.relabelled(torch.tensor(label, device=self.run.device), [self.classes[index] for index in classes])

    def whole(self, what: str) -> Rows:
        """Return a copy of all rows in one block. `what` names the work that needs them, for an error message."""
        if not self.in_memory:
            raise InputError(f"{what} needs all rows in memory. Pass {option('stream', False)}.")
        n_bytes = len(self) * self.width * self.parts[0].x.itemsize
        work = f"{what}, holding {len(self):,} x {self.width:,} numbers,"
        require_memory(n_bytes, work, "Use fewer.", self.run.device)
        return Rows.joined(self.blocks(), len(self))

    def cached(self) -> "Dataset":
        """Apply the steps once and for all if the result fits on the device, for fits that read it many times."""
        n_bytes = len(self) * self.width * 8
        if not self.steps or not self.resident:
            return self
        is_swollen = n_bytes > max(_MOST_CACHED, 4 * self.parts[0].x.nbytes)
        if is_swollen or (n_bytes > 1e8 and 3 * n_bytes > free_bytes(self.run.device)):
            return self
        return self.same_rows(parts=[self.whole("training")], steps=())

    def sample(self, size: int) -> Rows:
        """Return all rows or, if there are more than `size`, about that many at random, with some of each class.

        A drawn row's weight is divided by its chance of being drawn, so the sample stands for all rows.
        """
        if not self.resident and self.run.device != CPU:  # the device has no room for all
            size = min(size, block_rows(self.width, self.run.device))
        if len(self) <= size:
            return Rows.joined(self.blocks(), len(self))
        generator = self.run.generator(Stream.SAMPLE)
        class_sizes, _ = self._census
        chance = (_SAMPLED_PER_CLASS / class_sizes.double()).clamp(size / len(self), 1)
        drawn = []
        for rows in self.blocks():
            draw = torch.rand(len(rows), generator=generator, device="cpu").to(self.run.device)
            drawn.append(replace(rows, weight=rows.weights / chance[rows.y])[draw < chance[rows.y]])
        return Rows.joined(drawn, sum(map(len, drawn)))


@dataclass(frozen=True)
class _Through:
    """A step that changes x alone."""

    transform: Callable[[Rows], Tensor]
    input_width: int

    def __call__(self, rows: Rows) -> Rows:
        return rows.with_values(self.transform(rows))


@dataclass(frozen=True)
class _Changed(Sequence[Rows]):
    """A stream's parts, with a change that is applied to each part when it is read."""

    parts: Sequence[Rows]
    change: Callable[[Rows, int], Rows]

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, number: Any) -> Any:
        return self.change(self.parts[number], number)

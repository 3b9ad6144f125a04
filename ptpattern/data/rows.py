"""A block of rows, with their classes, weights, groups and times."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data.items import Inputs, Items, Source, stacked
from ptpattern.data.magnitudes import LARGEST_WEIGHT
from ptpattern.data.sums import group_weights
from ptpattern.errors import InputError, caution, listing
from ptpattern.runtime.devices import new_rows


@dataclass(frozen=True)
class Rows:
    """A block of rows, with their classes and any weights, groups and times.

    `x` usually holds features, but if `source` is set it holds (N, 2) handles on unread items of a torch Dataset, which
    `stacked` reads.
    """

    x: Tensor  # (N, D)
    y: Tensor  # (N,), class indexes; all 0 without labels
    weight: Tensor | None = None  # (N,), float64
    group: Tensor | None = None  # (N,), rows with the same number are never split
    fold: Tensor | None = None  # (N,), each row's fold in a cross-fitted step, such as target encoding
    time: Tensor | None = None  # (N,), ranks; a row is only ever judged by what was learnt from earlier ones
    source: Source | None = None  # the torch Dataset whose items the handles in x stand for

    @staticmethod
    def of(x: Inputs, y: Tensor, weight: Tensor | None = None, group: Tensor | None = None) -> "Rows":
        if isinstance(x, Items):
            return Rows(x.handles, y, weight, group, source=x.source)
        return Rows(x, y, weight, group)

    @property
    def inputs(self) -> Inputs:
        """What a pipeline scores: x, or the items that it stands for."""
        return self.x if self.source is None else Items(self.source, self.x)

    def with_values(self, x: Tensor) -> "Rows":
        return replace(self, x=x, source=None)

    def stacked(self) -> "Rows":
        """Return the rows with the values of their items in x, in place of any handles."""
        return self.with_values(stacked(self.inputs))

    def tensors(self) -> dict[str, Tensor]:
        return {name: part for name, part in vars(self).items() if isinstance(part, Tensor)}

    def __len__(self) -> int:
        return self.x.shape[0]

    def _each(self, change: Callable[[Tensor], Tensor]) -> "Rows":
        return Rows(**{name: change(part) for name, part in self.tensors().items()}, source=self.source)

    def __getitem__(self, index: Tensor | slice) -> "Rows":
        return self._each(lambda part: part[index])

    def take(self, positions: Tensor) -> "Rows":
        """Return `rows[positions]`, by copying whole rows, which is quicker."""
        return self._each(lambda part: part.index_select(0, positions.to(part.device, non_blocking=positions.is_cpu)))

    def to(self, device: torch.device, pinned: bool = False) -> "Rows":
        if self.x.device == device:
            return self
        pinned = pinned and self.x.is_cpu
        return self._each(lambda part: (part.pin_memory() if pinned else part).to(device, non_blocking=pinned))

    @property
    def weights(self) -> Tensor:
        return torch.ones_like(self.y, dtype=torch.float64) if self.weight is None else self.weight

    def merged(self) -> "Rows":
        """Return the distinct rows, sorted, each with the total weight of its copies, so that weights act as repeats.

        Rows that have groups or times are returned as they are.
        """
        if self.group is not None or self.time is not None:
            return self
        distinct, inverse = torch.cat([self.x, self.y[:, None].to(self.x.dtype)], 1).unique(dim=0, return_inverse=True)
        weight = group_weights(inverse, self.weights, len(distinct))
        return Rows(distinct[:, :-1].contiguous(), distinct[:, -1].long(), weight)

    @staticmethod
    def joined(blocks: Iterable["Rows"], size: int) -> "Rows":
        """Copy blocks with `size` rows in all into one block. Only one of the blocks need be in memory at a time."""
        start = 0
        for number, block in enumerate(blocks):
            if not number:
                whole = block._each(lambda part: new_rows(part, size))
            for name, part in block.tensors().items():
                getattr(whole, name)[start : start + len(block)] = part
            start += len(block)
        return whole


def checked_weights(weight: Any, size: int, device: torch.device) -> Tensor | None:
    """Return the user's sample weights as float64."""
    if weight is None:
        return None
    weight = weight.detach() if isinstance(weight, Tensor) else torch.from_numpy(np.array(weight, dtype=np.float64))
    if weight.shape != (size,):
        raise InputError(f"sample_weight has the shape {tuple(weight.shape)}. Give one weight to each of {size} rows.")
    if not (weight.isfinite() & (weight >= 0)).all():
        raise InputError("sample_weight holds a negative, infinite or missing weight. Weights are numbers from 0.")
    if not weight.any():
        raise InputError("every sample weight is zero. Give some rows a weight above zero.")
    largest = float(weight.max())
    if not 1 / LARGEST_WEIGHT <= largest <= LARGEST_WEIGHT:
        limits = f"{1 / LARGEST_WEIGHT:g} to {LARGEST_WEIGHT:g}"
        raise InputError(f"the largest sample weight is {largest:.3g}, outside {limits}. Scale the weights to about 1.")
    return weight.to(device, torch.float64)


def _is_reordered(index: pd.Index, other: pd.Index) -> bool:
    is_comparable = len(index) == len(other) and index.nlevels == other.nlevels
    return is_comparable and not index.equals(other) and bool(index.isin(other).all())


def warn_of_another_order(X: Any, **given: Any) -> None:
    """Warn of any argument that has the index of X in another order.

    Rows are paired by position, as in scikit-learn, whereas pandas would pair them by index.
    """
    if not isinstance(X, pd.DataFrame):
        return
    for name, values in given.items():
        if isinstance(values, pd.Series | pd.DataFrame) and _is_reordered(values.index, X.index):
            found = f"{name} has the index of X in another order, but rows are paired by position"
            caution(f"{found}. Pass {name}.loc[X.index] to pair them by index, or {name}.to_numpy() if this is right.")


def warn_of_weightless_classes(weights: Sequence[float], classes: Sequence[str]) -> None:
    """Warn of the classes whose total weight is 0."""
    lost = [name for name, weight in zip(classes, weights, strict=True) if not weight]
    if lost:
        caution(
            f"every row of {listing(lost)} has the weight 0, so no row will be given that class. Check the weights."
        )


def group_codes(groups: Any, size: int, device: torch.device) -> Tensor | None:
    """Number the user's groups from 0."""
    if groups is None:
        return None
    given = groups.cpu() if isinstance(groups, Tensor) else groups
    values = np.asarray(given)
    if values.shape != (size,):
        raise InputError(f"groups has the shape {values.shape}. Give one group to each of {size} rows.")
    # A list is tested as objects, since NumPy turns a NaN among strings into the text "nan".
    is_missing = pd.isna(np.array(given, dtype=object) if isinstance(given, list) else values)
    if values.dtype.kind in "OU":
        is_missing |= np.strings.strip(values.astype(str)) == ""
    if is_missing.any():
        found = f"groups is missing in {is_missing.sum():,} of the rows, first in row {is_missing.argmax()}"
        raise InputError(f"{found}. Give each such row its group, or one of its own.")
    codes = np.unique(values.astype(str) if values.dtype == object else values, return_inverse=True)[1]
    return torch.from_numpy(codes).to(device)

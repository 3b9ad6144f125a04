"""The tensors that make up one item, as a flat row of numbers and back again."""

import math
from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ptpattern.errors import InputError

_LABEL_KEYS = ("label", "labels", "target", "y")
_BEYOND_FLOAT32 = ("int32", "int64", "float64")  # the dtypes whose values float32 would round


class Array(NamedTuple):
    """The description of one tensor of an item. A `Layout` describes all of an item's tensors."""

    key: str  # its key in the item's dict, or "" if the item is a single tensor
    shape: tuple[int, ...]
    dtype: str

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype


Layout = tuple[Array, ...]


class Item(NamedTuple):
    """One item of a torch Dataset, split into its input tensors and its label."""

    arrays: dict[str, Tensor]
    label: Any  # None if the item has no label
    label_key: str  # the label's key if it was in the same dict as the tensors, or else ""

    @classmethod
    def of(cls, given: Any) -> "Item":
        """Return the item for (x, label), x alone, or a dict that holds the label too."""
        is_pair = isinstance(given, tuple) or (isinstance(given, list) and not isinstance(given[0], Number))
        x, label, *others = (*given, None) if is_pair else (given, None)
        if len(others) > 1:
            raise InputError(f"the dataset's items have {len(given)} parts. Give (x, label), with x a dict if need be.")
        arrays = dict(x) if isinstance(x, Mapping) else {"": x}
        label_key = next((key for key in _LABEL_KEYS if key in arrays and label is None), "")
        label = arrays.pop(label_key) if label_key else label
        return cls({key: _tensor(key, arrays[key]) for key in sorted(arrays)}, _label(label), label_key)

    @property
    def layout(self) -> Layout:
        return tuple(Array(key, tuple(x.shape), str(x.dtype).removeprefix("torch.")) for key, x in self.arrays.items())


def _tensor(key: str, value: Any) -> Tensor:
    try:
        return torch.as_tensor(value)
    except (TypeError, ValueError, RuntimeError):
        found = f"the dataset gives a {type(value).__name__} as {key or 'x'}"
        raise InputError(f"{found}. Let it give tensors alone, as ToTensor or a tokenizer does.") from None


def _label(label: Any) -> Any:
    shape = getattr(label, "shape", ())
    if math.prod(shape) != 1:
        raise InputError(f"the dataset gives labels of the shape {tuple(shape)}. Give each item's one class.")
    return label.item() if hasattr(label, "item") else label


def in_words(layout: Sequence[Array]) -> str:
    """Return a layout as a message describes it.

    >>> in_words([Array("ids", (9,), "int64"), Array("", (2, 3), "float32")])
    'ids (9,) of integers, (2, 3) of floats'
    """
    kinds = ("integers", "floats")
    return ", ".join(f"{each.key} {tuple(each.shape)} of {kinds[each.is_float]}".lstrip() for each in layout)


def packed(layout: Layout, batch: Sequence[Any]) -> tuple[Tensor, list[Any]]:
    """Return a batch of items as flat rows (N, D), in a float dtype that rounds nothing, and their labels."""
    items = [Item.of(each) for each in batch]
    shapes = {each.key: each.shape for each in layout}
    for item in items:
        if {key: x.shape for key, x in item.arrays.items()} != shapes:
            found = f"{in_words(layout)}, and {in_words(item.layout)}"
            raise InputError(f"the dataset's items differ: {found}. Resize or pad them to one shape.")
    dtype = torch.float64 if any(each.dtype in _BEYOND_FLOAT32 for each in layout) else torch.float32
    parts = [torch.stack([item.arrays[key] for item in items]).reshape(len(items), -1).to(dtype) for key in shapes]
    return torch.cat(parts, 1).detach().cpu(), [item.label for item in items]


def unpacked(layout: Layout, x: Tensor, floats: torch.dtype) -> Any:
    """Return flat rows as a batch: a tensor, or a dict of them. Integers keep their type, and the rest are `floats`.

    The batch is a copy, as a module may change its input in place.
    """
    batch = {}
    for array, part in zip(layout, x.split([math.prod(each.shape) for each in layout], 1), strict=True):
        typed = part.to(floats if array.is_float else getattr(torch, array.dtype), copy=True)
        if not (array.is_float or torch.compiler.is_exporting() or bool((typed == part).all())):
            raise InputError(f"the module takes {in_words([array])}, but a row has a fraction or a missing value.")
        batch[array.key] = typed.reshape(x.shape[0], *array.shape)
    return batch.get("", batch)

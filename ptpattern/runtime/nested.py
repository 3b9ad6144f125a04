"""The tensors inside tuples, lists and dataclasses, such as statistics."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any


def _parts(value: Any) -> list[Any] | None:
    """Return the elements of a tuple or list, or the fields of a dataclass. Return None for a leaf."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.init]
    return list(value) if type(value) in (tuple, list) else None


def leaves(value: Any) -> Iterator[Any]:
    """Yield the values inside nested tuples, lists and dataclasses, depth first.

    >>> list(leaves((1, [2, (3,)])))
    [1, 2, 3]
    """
    parts = _parts(value)
    if parts is None:
        yield value
    for part in parts or ():
        yield from leaves(part)


def with_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """Return a value of the same form, with each leaf changed, in the order of `leaves`."""
    parts = _parts(value)
    if parts is None:
        return change(value)
    changed = [with_leaves(part, change) for part in parts]
    if type(value) in (tuple, list):
        return type(value)(changed)
    names = (field.name for field in dataclasses.fields(value) if field.init)
    return dataclasses.replace(value, **dict(zip(names, changed, strict=True)))

"""Options are checked against their annotations, so a class states each limit once, beside the default."""

import math
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from numbers import Integral, Real
from typing import Annotated, Any, Literal

from ptpattern.errors import InputError, suggest


@dataclass(frozen=True)
class Limit:
    """What a number must be, in words and as a test."""

    words: str
    kind: type
    holds: Callable[[Any], bool]


Count = Annotated[int, Limit("a whole number from 1", Integral, lambda value: value >= 1)]
Whole = Annotated[int, Limit("a whole number from 0", Integral, lambda value: value >= 0)]
Number = Annotated[float, Limit("a finite number", Real, math.isfinite)]
Positive = Annotated[float, Limit("a number above 0", Real, lambda value: 0 < value < math.inf)]
NonNegative = Annotated[float, Limit("a number from 0", Real, lambda value: 0 <= value < math.inf)]
Share = Annotated[float, Limit("a number from 0 to 1", Real, lambda value: 0 <= value <= 1)]
Fraction = Annotated[float, Limit("a number from 0 to below 1", Real, lambda value: 0 <= value < 1)]
OpenShare = Annotated[float, Limit("a number above 0 and below 1", Real, lambda value: 0 < value < 1)]


def _verdict(value: Any, hint: Any) -> tuple[bool, str]:
    """Return whether `value` fits the annotation, and the annotation in words."""
    origin = typing.get_origin(hint)
    parts = typing.get_args(hint)
    if origin is Annotated:
        limit = parts[1]
        return isinstance(value, limit.kind) and not isinstance(value, bool) and limit.holds(value), limit.words
    if origin is Literal:
        return isinstance(value, str) and value in parts, "one of " + ", ".join(parts)
    if origin in (typing.Union, types.UnionType):
        fits, words = zip(*(_verdict(value, part) for part in parts), strict=True)
        return any(fits), ", or ".join(words)
    if origin is Sequence:
        is_list = hasattr(value, "__len__") and not isinstance(value, str | Mapping)
        return is_list and all(_verdict(item, parts[0])[0] for item in value), "a list"
    if origin is Mapping:
        return isinstance(value, Mapping) and all(_verdict(item, parts[1])[0] for item in value.values()), "a mapping"
    if hint is Any:
        return True, "anything"
    if hint is float:  # A float option takes 2 as well as 2.0, as it does for a type checker.
        return isinstance(value, Real), "a number"
    if hint is int:  # An int option takes NumPy's integers too.
        return isinstance(value, Integral), "a whole number"
    names = {bool: "true or false", types.NoneType: "null (None)", str: "text"}
    return isinstance(value, hint), names.get(hint, f"a {hint.__name__}")


def check_option(name: str, value: Any, hint: Any) -> None:
    """Refuse a value that does not fit the annotation `hint`."""
    fits, words = _verdict(value, hint)
    if not fits:
        raise InputError(f"{name}={value!r} is not possible: it must be {words}.")


@cache
def _hints(kind: type) -> list[tuple[str, Any, Any]]:
    """Return the name, annotation and default of each field of a dataclass."""
    hints = typing.get_type_hints(kind, include_extras=True)
    return [(field.name, hints[field.name], field.default) for field in fields(kind)]


def check_options(holder: Any, prefix: str) -> None:
    """Refuse the first field of a dataclass that the user has set, and that does not fit its annotation."""
    for name, hint, default in _hints(holder.__class__):
        value = getattr(holder, name)
        if value is not default:
            check_option(prefix + name, value, hint)


def refuse_unknown(given: Iterable[str], known: Sequence[str], prefix: str) -> None:
    """Refuse an option whose name is not among `known`. `prefix` starts the message."""
    unknown = sorted(set(given) - set(known))
    if unknown:
        raise InputError(f"{prefix}{unknown[0]} is not an option. {suggest(unknown[0], known)}")


def settings(kind: type, given: Mapping[str, Any], prefix: str) -> Any:
    """Return an instance of the dataclass `kind` with the user's options, refusing unknown and impossible ones."""
    refuse_unknown(given, [field.name for field in fields(kind)], prefix)
    made = kind(**given)
    check_options(made, "")
    return made

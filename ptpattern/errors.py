"""What ptpattern tells its user: refusals, warnings and notes."""

import difflib
import inspect
import re
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any


class InputError(ValueError):
    """A mistake that the user can mend. The message is one line that names the cause and the remedy."""


class Note(UserWarning):
    """Something that was decided for the user, such as a column left out."""


class Caution(UserWarning):
    """A reason to doubt a result, such as a category that training never saw."""


def warn(warning: Warning) -> None:
    """Give a warning at the user's own line: the one that called into the package."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    outermost = max(level for level, name in enumerate(modules, 1) if name.startswith("ptpattern."))
    warnings.warn(warning, stacklevel=outermost + 1)


def note(message: str) -> None:
    warn(Note(message))


def caution(message: str) -> None:
    warn(Caution(message))


class _InContext:
    """A stand-in for the message pattern of a warning filter.

    It matches any message, but only in the context (the thread or task) that called `quiet`.
    """

    pattern = "(?!)"  # a regular expression that never matches, for a library that copies the filters

    def match(self, message: str) -> bool:
        return self in _quieting.get()


_quieting: ContextVar[tuple[_InContext, ...]] = ContextVar("quieting", default=())


@contextmanager
def quiet(category: type[Warning] = Note, module: str | None = None) -> Iterator[None]:
    """Suppress a category of warnings: by default the notes of trial fits, whose models the user does not keep.

    Other threads still get their warnings. `warnings.catch_warnings` would silence them too, and may leave its filters
    behind.
    """
    matcher = _InContext()
    filters: Any = warnings.filters
    entry = ("ignore", matcher, category, module and re.compile(module), 0)
    token = _quieting.set((*_quieting.get(), matcher))
    filters.insert(0, entry)
    try:
        yield
    finally:
        _quieting.reset(token)
        with suppress(ValueError):  # the filters were reset meanwhile
            filters.remove(entry)


@contextmanager
def aloud() -> Iterator[None]:
    """Let through the warnings that an enclosing `quiet` would suppress."""
    token = _quieting.set(())
    try:
        yield
    finally:
        _quieting.reset(token)


_spellers: list[Callable[[str, Any], str]] = []  # not a ContextVar, as worker threads write messages too


def option(name: str, value: Any = ...) -> str:
    """Return an option, with its value if one is given, as the user would type it.

    That is as a Python argument, unless `spelling_options` has set another spelling, such as the command line's.

    >>> print(option("target"), option("drop", ["zip"]))
    target drop=['zip']
    """
    as_argument = name if value is ... else f"{name}={value!r}"
    return _spellers[-1](name, value) if _spellers else as_argument


@contextmanager
def spelling_options(speller: Callable[[str, Any], str]) -> Iterator[None]:
    """Make `option` use `speller`, which takes an option's name and value, within the block."""
    _spellers.append(speller)
    try:
        yield
    finally:
        _spellers.pop()


def described(error: Exception) -> str:
    """Return an error as one line, for a table of results in which the other entries have not failed."""
    return " ".join((str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}").split())


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote some names for a message.

    >>> listing(["a", "b", "c"]), listing("abcde", most=2)
    ("'a', 'b' and 'c'", "'a', 'b' and 3 more")
    """
    names = [repr(str(item)) for item in items]
    if len(names) > most:
        names[most:] = [f"{len(names) - most:,} more"]
    return enumeration(names)


def enumeration(phrases: Sequence[str]) -> str:
    """Join phrases as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def suggest(name: object, known: Iterable[object]) -> str:
    """Return a sentence that offers the nearest known name, or else lists them.

    >>> suggest("mpl", ["knn", "mlp"])
    "Did you mean 'mlp'?"
    """
    spellings = {str(item).casefold(): str(item) for item in known}
    nearest = difflib.get_close_matches(str(name).casefold(), spellings, n=1)
    return f"Did you mean {spellings[nearest[0]]!r}?" if nearest else f"Choose from {listing(spellings.values(), 16)}."

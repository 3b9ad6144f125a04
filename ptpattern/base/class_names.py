"""The names of classes in model files. A name only ever resolves to a class that is imported already."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from ptpattern.errors import InputError, option

REGISTERED: dict[str, type] = {}


def import_path(kind: type) -> str:
    """Return a class's dotted name. torch's layers get their public one, such as torch.nn.Linear."""
    module = "torch.nn" if vars(nn).get(kind.__name__) is kind else kind.__module__
    return f"{module}.{kind.__qualname__}"


def register(kind: Any) -> None:
    """Let model files name a subclass of `BaseModule` by its stable name, or by its import path."""
    other = REGISTERED.get(kind.stable_name)
    if other and other.__qualname__ != kind.__qualname__:
        raise InputError(f"name={kind.stable_name!r} belongs to {other.__name__}. Choose another.")
    REGISTERED.update(dict.fromkeys(filter(None, [kind.stable_name, import_path(kind)]), kind))


def registered_classes() -> list[Any]:
    return list(REGISTERED.values())


def _subclasses(kind: Any) -> Iterator[type]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def imported_classes(*bases: type) -> dict[str, type]:
    """Return all subclasses of `bases` that the program has imported, by their import paths."""
    return {import_path(kind): kind for base in bases for kind in _subclasses(base)}


def find_class(name: str, known: Mapping[str, type]) -> Any:
    """Return the class among `known` that a saved name stands for, or None.

    The module of a class in a script is __main__ when the script is run, and the script's name when it is imported.
    Either name finds the class.
    """
    module, _, class_name = name.rpartition(".")
    if name in known or module != "__main__":
        return known.get(name) or known.get(f"__main__.{class_name}" if module == _script_name() else name)
    namesakes = {
        kind for kind in known.values() if kind.__qualname__ == class_name and not kind.__module__.startswith("torch.")
    }
    return namesakes.pop() if len(namesakes) == 1 else None


def _script_name() -> str:
    return Path(getattr(sys.modules["__main__"], "__file__", "")).stem


def class_named(name: str, known: Mapping[str, type]) -> Any:
    """Return the class as `find_class` does, but refuse a name that is not known."""
    kind = find_class(name, known)
    if kind:
        return kind
    module = name.rpartition(".")[0]
    remedy = f"import it first, or pass {option('imports', ['my_file' if module == '__main__' else module])}"
    raise InputError(
        f"the saved model needs the class {name!r}: {remedy if module else 'upgrade ptpattern, or import it first'}."
    )

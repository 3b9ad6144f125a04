"""The names by which files know classes. A name leads only to a class that the program has imported."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from ptpattern.errors import InputError, option

REGISTERED: dict[str, type] = {}


def import_path(kind: type) -> str:
    module = "torch.nn" if vars(nn).get(kind.__name__) is kind else kind.__module__
    return f"{module}.{kind.__qualname__}"


def register(kind: Any) -> None:
    """Let files name a class of parts by its stable name, or by its import path."""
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
    return {import_path(kind): kind for base in bases for kind in _subclasses(base)}


def find_class(name: str, known: Mapping[str, type]) -> Any:
    """Return the known class of a saved name, or None.

    A class of a script goes by __main__ when that is run, and by the script's name when it is imported.
    """
    home, _, own = name.rpartition(".")
    if name in known or home != "__main__":
        return known.get(name) or known.get(f"__main__.{own}" if home == _script_name() else name)
    alike = {kind for kind in known.values() if kind.__qualname__ == own and not kind.__module__.startswith("torch.")}
    return alike.pop() if len(alike) == 1 else None


def _script_name() -> str:
    return Path(getattr(sys.modules["__main__"], "__file__", "")).stem


def class_named(name: str, known: Mapping[str, type]) -> Any:
    kind = find_class(name, known)
    if kind:
        return kind
    home = name.rpartition(".")[0]
    remedy = f"import it first, or pass {option('imports', ['my_file' if home == '__main__' else home])}"
    raise InputError(
        f"the saved model needs the class {name!r}: {remedy if home else 'upgrade ptpattern, or import it first'}."
    )

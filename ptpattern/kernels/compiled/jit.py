"""Compiling with Numba: once for each machine, and safely when several jobs start together."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core import event

from ptpattern.runtime.files import cache_folder

# Without Numba's runtime a loop cannot allocate, but nor does it count references each time it takes a row.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def _cache_folder() -> Path | None:
    """Return a folder that can be written to, and that belongs to this source and this Numba.

    Numba would miss a change in another file than the kernel's own, such as a new release of an inlined function.
    """
    source = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    name = hashlib.sha256(source + f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode()).hexdigest()[:16]
    try:
        folder = cache_folder(name, os.environ.get("NUMBA_CACHE_DIR"))
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return None
    return folder


_FOLDER = _cache_folder()


@cache
def _announce() -> None:
    kept = "This is done once." if _FOLDER else "To keep them, set NUMBA_CACHE_DIR to a folder that can be written to."
    print(f"note: compiling kernels for this processor, which takes some seconds. {kept}", file=sys.stderr)


class _Announcer(event.Listener):
    def on_start(self, compilation: event.Event) -> None:
        _announce()

    def on_end(self, compilation: event.Event) -> None:
        pass


def inlined(function: Callable[..., Any], fastmath: Any = False) -> Any:
    """Compile a function into the loops that call it."""
    return numba.njit(function, forceinline=True, fastmath=fastmath, no_cpython_wrapper=True, **_OPTIONS)


class Loop:
    """A compiled function that Python calls, and that runs without the GIL. It fills arrays that the caller made."""

    def __init__(self, function: Callable[..., Any]) -> None:
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_FOLDER)
        try:
            self.compiled = numba.njit(function, nogil=True, cache=bool(_FOLDER), **_OPTIONS)
        finally:
            numba.config.CACHE_DIR = usual
        self.ready: set[tuple[Any, ...]] = set()

    def __call__(self, *arguments: Any) -> Any:
        if (dtypes := _dtypes(arguments)) not in self.ready:
            with _turn(), event.install_listener("numba:compile", _Announcer()):
                self.compiled.compile(tuple(map(numba.typeof, arguments)))
            self.ready.add(dtypes)
        return self.compiled(*arguments)


def _dtypes(argument: Any) -> Any:
    """Return what varies among the calls of a loop: the dtypes of its arrays, but only the first in a named tuple."""
    if type(argument) is tuple:
        return tuple(map(_dtypes, argument))
    return getattr(argument[0] if isinstance(argument, tuple) else argument, "dtype", None)


def _turn() -> AbstractContextManager[Any]:
    """Two jobs that cached a function for different dtypes at once would give both the same file."""
    return FileLock(_FOLDER / "lock") if _FOLDER else nullcontext()

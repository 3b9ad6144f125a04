"""Compiling with Numba: once for each machine, and safely when several jobs start together."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numba
from filelock import FileLock
from numba.core import event

from ptpattern.runtime.files import cache_folder

# Without Numba's runtime a loop cannot allocate, but nor does it count references each time it takes a row.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_LONGEST_WAIT = 120  # seconds, for a job that compiles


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
        self.function = function
        self.ready: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        dtypes = _dtypes(arguments)
        if dtypes not in self.ready:
            signature = tuple(map(numba.typeof, arguments))
            with event.install_listener("numba:compile", _Announcer()):
                self.ready[dtypes] = self._through_the_cache(signature) or self._compiled(signature, cache=False)
        return self.ready[dtypes](*arguments)

    def _through_the_cache(self, signature: tuple[Any, ...]) -> Any:
        """A cache may be full, damaged or without locks. It is then emptied, for the next run to start afresh."""
        if not _FOLDER:
            return None
        try:
            # Two jobs that cached a function for different dtypes at once would give both the same file.
            with (
                FileLock(_FOLDER / "lock", timeout=_LONGEST_WAIT),
                # Numba's own folders would serve stale code: see `_cache_folder`. It takes another only for the whole
                # process, where that would also move the caches of the user's functions.
                patch.object(numba.config, "CACHE_DIR", str(_FOLDER)),
            ):
                return self._compiled(signature, cache=True)
        except Exception:
            for file in _FOLDER.rglob(f"*{self.function.__qualname__}-*"):
                with suppress(OSError):
                    file.unlink()
            return None

    def _compiled(self, signature: tuple[Any, ...], cache: bool) -> Any:
        compiled = numba.njit(self.function, nogil=True, cache=cache, **_OPTIONS)
        compiled.compile(signature)
        return compiled


def _dtypes(argument: Any) -> Any:
    """Return what varies among the calls of a loop: the dtypes of its arrays, but only the first in a named tuple."""
    if type(argument) is tuple:
        return tuple(map(_dtypes, argument))
    return getattr(argument[0] if isinstance(argument, tuple) else argument, "dtype", None)

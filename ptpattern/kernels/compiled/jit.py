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

# Without Numba's runtime (_nrt) a loop cannot allocate, but it also counts no references each time it slices an array.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_LONGEST_WAIT = 120  # seconds to wait for another process that is compiling


def _cache_folder() -> Path | None:
    """Return a writable folder that is specific to this source code and this version of Numba, or None.

    Numba's own cache would miss a change outside a kernel's own file, such as in an inlined function.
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
    hint = "This is done once." if _FOLDER else "To keep them, set NUMBA_CACHE_DIR to a folder that can be written to."
    print(f"note: compiling kernels for this processor, which takes some seconds. {hint}", file=sys.stderr)


class _Announcer(event.Listener):
    """Tells the user when Numba really compiles, as opposed to loading from its cache."""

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
        self.by_dtypes: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        dtypes = _dtypes(arguments)
        if dtypes not in self.by_dtypes:
            signature = tuple(map(numba.typeof, arguments))
            with event.install_listener("numba:compile", _Announcer()):
                self.by_dtypes[dtypes] = self._through_the_cache(signature) or self._compiled(signature, cache=False)
        return self.by_dtypes[dtypes](*arguments)

    def _through_the_cache(self, signature: tuple[Any, ...]) -> Any:
        """Return the function compiled with the disk cache, or None if that fails.

        A cache may be full, damaged or without locks. The function's files are then deleted, for the next run to start
        afresh.
        """
        if not _FOLDER:
            return None
        try:
            # Two jobs that cached a function for different dtypes at once would give both the same file.
            with (
                FileLock(_FOLDER / "lock", timeout=_LONGEST_WAIT),
                # Numba's own folders would serve stale code: see `_cache_folder`. Its setting is global, so it is
                # changed only for now, or the caches of the user's functions would move too.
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
    """Return the key of a call's compilation: the dtypes of its arrays. A named tuple counts by its first field."""
    if type(argument) is tuple:
        return tuple(map(_dtypes, argument))
    return getattr(argument[0] if isinstance(argument, tuple) else argument, "dtype", None)

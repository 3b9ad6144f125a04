"""Importing the user's own code, when the user names it."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from ptpattern.errors import InputError, described


def import_own(name: str | os.PathLike[str]) -> Any:
    """Import a module by its name, also from the current folder, or by the path of its .py file."""
    path = Path(name).expanduser()
    folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path(), str(name))
    place = str(folder.absolute())
    if place not in sys.path:
        sys.path.append(place)  # The folder stays on the path, as the module may import its neighbours later.
    importlib.invalidate_caches()
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"cannot import {name} ({described(error)}). Check its name, or give its .py file.") from error

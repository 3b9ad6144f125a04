"""scikit-learn, and Intel's faster build of it where the processor has one."""

import importlib
from importlib.util import find_spec
from typing import Any

_PACKAGES = {"scikit-learn": "sklearn", "intelex": "sklearnex"}


def builds(module: str, name: str) -> dict[str, Any]:
    """Return an estimator's class from each library that is installed."""
    installed = {library: package for library, package in _PACKAGES.items() if find_spec(package)}
    return {
        library: getattr(importlib.import_module(f"{package}.{module}"), name) for library, package in installed.items()
    }

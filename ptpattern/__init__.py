"""Pattern classification in PyTorch: which classifier, at which order, and which decision costs least.

Names are imported on first use, so that the command line answers before torch has loaded.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ptpattern.classifier import Classifier as Classifier
    from ptpattern.classifier import Clusterer as Clusterer
    from ptpattern.classifier import load as load
    from ptpattern.data import read_table as read_table
    from ptpattern.errors import Caution as Caution
    from ptpattern.errors import InputError as InputError
    from ptpattern.errors import Note as Note
    from ptpattern.evaluation.comparison import compare as compare
    from ptpattern.evaluation.selection import select_order as select_order
    from ptpattern.evaluation.validation import cross_validate as cross_validate
    from ptpattern.export import export_onnx as export_onnx
    from ptpattern.features import *  # noqa: F403
    from ptpattern.models import *  # noqa: F403
    from ptpattern.report import plot as plot

__version__ = "0.1.0"

_HOMES = {
    "errors": ["Caution", "InputError", "Note"],
    "data": ["read_table"],
    "classifier": ["Classifier", "Clusterer", "load"],
    "evaluation.validation": ["cross_validate"],
    "evaluation.selection": ["select_order"],
    "evaluation.comparison": ["compare"],
    "export": ["export_onnx"],
}


def _homes() -> dict[str, list[str]]:
    return _HOMES | {part: importlib.import_module(f"ptpattern.{part}").__all__ for part in ("models", "features")}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("ptpattern.report.plot")
    if name == "__all__":
        return sorted(["plot", *(public for names in _homes().values() for public in names)])
    # Only a class or a list of them can be in the parts that take long to import.
    for home, names in (_homes() if name[0].isupper() or name == "scatter_matrices" else _HOMES).items():
        if name in names:
            return globals().setdefault(name, getattr(importlib.import_module(f"ptpattern.{home}"), name))
    raise AttributeError(f"module 'ptpattern' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __getattr__("__all__")

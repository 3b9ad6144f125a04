"""Pattern classification in PyTorch: which classifier, with which hyperparameters, and which decision costs least.

Names are imported on first use, so that the command line answers before torch has loaded.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ptpattern.data import Columns as Columns, Dataset as Dataset, Rows as Rows
    from ptpattern.errors import Caution as Caution, InputError as InputError, Note as Note
    from ptpattern.estimators import (
        Classifier as Classifier,
        Clusterer as Clusterer,
        Ensemble as Ensemble,
        load as load,
    )
    from ptpattern.export import export_onnx as export_onnx
    from ptpattern.features import *  # noqa: F403
    from ptpattern.io import read_table as read_table
    from ptpattern.kernels.moments import Marginals as Marginals, Moments as Moments
    from ptpattern.models import *  # noqa: F403
    from ptpattern.monitoring.checkup import evaluate as evaluate
    from ptpattern.report import plot as plot
    from ptpattern.runtime import Run as Run
    from ptpattern.selection.comparison import compare as compare
    from ptpattern.selection.hyperparameters import select_order as select_order
    from ptpattern.validation.cross_validation import cross_validate as cross_validate
    from ptpattern.validation.importance import importance as importance
    from ptpattern.validation.suspect_labels import suspect_labels as suspect_labels

__version__ = "0.1.0"

# Between two operations, torch's OpenMP threads spin for milliseconds. On a busy machine they use up their turn that
# way, and a fit takes many times as long. OpenMP reads this as torch loads, and then spins for some microseconds.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "600")

_HOMES = {
    **dict.fromkeys(["Caution", "InputError", "Note"], "errors"),
    **dict.fromkeys(["Columns", "Dataset", "Rows"], "data"),
    "Run": "runtime",
    **dict.fromkeys(["Marginals", "Moments"], "kernels.moments"),
    **dict.fromkeys(["Classifier", "Clusterer", "Ensemble", "load"], "estimators"),
    **{"read_table": "io", "scatter_matrices": "models", "export_onnx": "export", "compare": "selection.comparison"},
    **{"cross_validate": "validation.cross_validation", "select_order": "selection.hyperparameters"},
    **{"importance": "validation.importance", "evaluate": "monitoring.checkup"},
    "suspect_labels": "validation.suspect_labels",
}


def _homes_of_parts() -> dict[str, str]:
    """Return where each model and step is. These take long to import."""
    packages = {home: importlib.import_module(f"ptpattern.{home}") for home in ("models", "features")}
    return {name: home for home, package in packages.items() for name in vars(package) if name[0].isupper()}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("ptpattern.report.plot")
    if name == "__all__":
        return sorted(["plot", *_HOMES, *_homes_of_parts()])
    home = _HOMES.get(name) or (name[0].isupper() and _homes_of_parts().get(name))
    if home:
        return globals().setdefault(name, getattr(importlib.import_module(f"ptpattern.{home}"), name))
    raise AttributeError(f"module 'ptpattern' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __getattr__("__all__")

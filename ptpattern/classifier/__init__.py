"""The front door: schema, features, model and decision as one estimator."""

import os
from typing import Any

from ptpattern import storage
from ptpattern.classifier.clusterer import Clusterer
from ptpattern.classifier.estimator import Classifier
from ptpattern.classifier.problem import Problem


def load(path: str | os.PathLike[str], device: str = "auto") -> Any:
    """Open a saved `Classifier` or `Clusterer`, on any device."""
    kinds = {"classifier": Classifier, "clusterer": Clusterer}
    return storage.read(path, lambda content: kinds[content["holds"]].restore(content, device))  # type: ignore[attr-defined]


__all__ = ["Classifier", "Clusterer", "Problem", "load"]

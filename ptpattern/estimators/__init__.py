"""The estimators that users hold: a pipeline and a decision as one scikit-learn estimator."""

import os
from typing import Any

from ptpattern.ensemble.model import Ensemble
from ptpattern.estimators.classifier import Classifier
from ptpattern.estimators.clusterer import Clusterer
from ptpattern.runtime.importing import import_own
from ptpattern.saving import model_file
from ptpattern.schema.read_options import texts_of


def load(path: str | os.PathLike[str], device: str = "auto", imports: Any = ()) -> Any:
    """Open a saved `Classifier` or `Clusterer`, on any device. `imports` are your modules or files with its classes."""
    for name in texts_of(imports):
        import_own(name)
    kinds: dict[str, Any] = {"classifier": Classifier, "clusterer": Clusterer}
    return model_file.read(path, lambda content: kinds[content["holds"]].restore(content, device))

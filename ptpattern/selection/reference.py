"""A scikit-learn classifier as a row of a comparison, on the same folds. It is never saved."""

import time
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from torch import Tensor

from ptpattern.base import Preparation
from ptpattern.data import Dataset
from ptpattern.errors import described
from ptpattern.estimators import Classifier
from ptpattern.models import Model
from ptpattern.pipeline.encoders import encoders_among
from ptpattern.selection.leaderboard import Entry, summary
from ptpattern.validation.cross_validation import CrossValidation


class Reference(Model):
    """A scikit-learn estimator as a model, to compare the others with.

    A scikit-learn `Pipeline` gets the raw columns, by name. Any other estimator gets unscaled numbers, none missing.
    """

    estimator: Any = None

    takes_gaps = True
    tames_far_values = False

    @property
    def preparation(self) -> Preparation:
        return "raw" if isinstance(self.estimator, Pipeline) else "numbers"

    @property
    def tempered(self) -> bool:  # type: ignore[override]
        return not hasattr(self.estimator, "predict_proba")

    def _has_unequal_classes(self) -> bool:
        return False  # so that no class offsets are fitted, which would change the estimator's decisions

    def _table(self, x: Tensor) -> Any:
        """Return encoded rows as the estimator takes them: an array, or a DataFrame with the categories as text."""
        values = x.numpy(force=True)
        if not isinstance(self.estimator, Pipeline):
            return values
        table = pd.DataFrame(values, columns=self._columns.names)
        for at in self._columns.symbolic:
            categories = np.array([*self._columns.symbols[at], np.nan], dtype=object)
            table.isetitem(at, categories[np.nan_to_num(values[:, at], nan=-1).astype(int)])
        return table

    def _fit(self, data: Dataset) -> None:
        rows = data.whole(type(self.estimator).__name__)
        self._columns = data.columns
        estimator = clone(self.estimator)
        key = f"{estimator.steps[-1][0]}__sample_weight" if isinstance(estimator, Pipeline) else "sample_weight"
        weights = {} if rows.weight is None else {key: rows.weight.numpy(force=True)}
        self.estimator_ = estimator.fit(self._table(rows.x), rows.y.numpy(force=True), **weights)

    def scores(self, x: Tensor) -> Tensor:
        estimator = self.estimator_
        table = self._table(x)
        if not self.tempered:
            scores = np.log(estimator.predict_proba(table).astype(float).clip(min=1e-16))
        elif hasattr(estimator, "decision_function"):
            margins = estimator.decision_function(table)
            scores = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        else:
            scores = np.eye(len(self.seen_))[estimator.predict(table)]
        return torch.from_numpy(scores).to(x.device)


def reference_entry(name: str, estimator: Any, template: Classifier, cv: CrossValidation) -> Entry:
    """Validate a scikit-learn estimator, and return its row of the leaderboard.

    Its time is that of a fold, with its predictions.
    """
    options = {"model": Reference(estimator), "features": encoders_among(template.features), "finetuning": False}
    classifier = clone(template).set_params(**options, monotone=None)
    start = time.perf_counter()
    try:
        evaluation = cv.evaluate(classifier, *cv.predict([classifier]))
    except Exception as error:  # a reference that fails must not end the comparison
        return Entry(name, "", reason=described(error), is_reference=True)
    columns = summary(evaluation) | {"fit_seconds": (time.perf_counter() - start) / len(cv.splits)}
    return Entry(name, "", columns, evaluation.losses, is_reference=True)

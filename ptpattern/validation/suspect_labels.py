"""Finding labels that may be wrong: those that get a low probability out of fold."""

from typing import Any

import numpy as np
import pandas as pd

from ptpattern.estimators import Classifier
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.validation.cross_validation import cross_validate


def suspects(evaluation: Evaluation) -> pd.DataFrame:
    """Return the held-out rows by their positions, the most doubtful first. Repeats are averaged."""
    probabilities = pd.DataFrame(evaluation.log_posterior.double().exp().numpy()).groupby(evaluation.positions).mean()
    y = pd.Series(evaluation.rows.y).groupby(evaluation.positions).first()
    classes = evaluation.labels.classes
    label_proba = probabilities.to_numpy()[np.arange(len(y)), y]
    table = {"label": classes[y], "suggested": classes[probabilities.to_numpy().argmax(1)], "score": 1 - label_proba}
    return pd.DataFrame(table, y.index).iloc[label_proba.argsort(kind="stable")]


def doubtful_rows(evaluation: Evaluation) -> pd.DataFrame:
    """Return those of the `suspects` for which another class is likelier than the label."""
    table = suspects(evaluation)
    return table[table["suggested"] != table["label"]]


def suspect_labels(classifier: Classifier, X: Any, y: Any = None, folds: Any = 5, **options: Any) -> pd.DataFrame:
    """Rank the rows by how doubtful their labels are out of fold. The arguments are those of `cross_validate`.

    Each row has X's index, its `label`, the likeliest class as `suggested`, and as `score` the probability of another
    class than the label. A hold-out, or rows in time, leave some rows untested, and those are not listed.
    """
    table = suspects(cross_validate(classifier, X, y, folds, **options))
    return table.set_axis(X.index[table.index]) if isinstance(X, pd.DataFrame) else table

"""The option `importance`: which held-out rows a run measures it on, and whether it is worth the time."""

import copy
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch

from ptpattern.cli.job import Job
from ptpattern.data import Rows
from ptpattern.errors import InputError, quiet
from ptpattern.estimators import Classifier
from ptpattern.folds.options import make_splits
from ptpattern.metrics.scorer import scorer_of
from ptpattern.options import check_option
from ptpattern.report.run_result import RunResult
from ptpattern.runtime import CPU
from ptpattern.validation.cross_validation import CrossValidation
from ptpattern.validation.importance import importance_on

_FEWEST_ROWS = 10
_MOST_ROWS = 2000
_REPEATS = 3
# With `importance=auto`, importance is measured only if it is expected to take less than this.
_QUICK_SECONDS = 3
_QUICK_SECONDS_IN_EVALUATE = 30
_SECONDS_A_SHUFFLE = 1e-3  # the overhead, besides the model's time to predict


def check_importance(job: Job) -> None:
    """Refuse `importance=true` before the work starts, if the job could not measure it."""
    config = job.config
    wanted = config.get("importance", "auto")
    check_option("importance", wanted, bool | Literal["auto"])
    is_validated = job.validation.is_on or "validation" not in config or job.data.test_path
    if wanted is True and (not is_validated or config.get("trainer", {}).get("distributed")):
        raise InputError("importance=true needs held-out rows, and one process. Run evaluate on the model instead.")


def with_importance(result: RunResult, config: dict[str, Any]) -> RunResult:
    """Return the result with the columns' importance, if that is wanted.

    It is measured on the test rows, or else on the first fold, to which the model is then fitted once more.
    """
    wanted = config.get("importance", "auto")
    classifier = result.estimator
    table = result.test_table
    cv = None if result.cv is None or result.cv.run.distributed else result.cv
    if not wanted or not isinstance(classifier, Classifier) or (table is None and cv is None):
        return result
    if wanted == "auto" and not (config["report"] and len(classifier.schema_.used_names) > 1 and _is_quick(result)):
        return result
    with quiet(UserWarning):  # the run has already given these warnings
        if table is not None:
            rows = classifier.labelled(table.inputs, table.y, table.weight)
        elif cv is not None:
            classifier, rows = _on_a_fold(classifier, cv)
        rows = rows[torch.from_numpy(np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS])]
        measured = importance_on(classifier, rows, scorer_of("brier", len(classifier.labels_)), _REPEATS, seed=0)
    return replace(result, importance=measured)


def _is_quick(result: RunResult) -> bool:
    """Say whether importance would be quick to measure, going by the run's times to fit and to predict."""
    resources = result.record["resources"]
    is_tested = result.test_table is not None
    n_rows = len(result.test_table) if result.test_table is not None else result.record["data"]["rows"] / 5
    shuffle_seconds = min(n_rows, _MOST_ROWS) * resources["predict_seconds_per_row"] + _SECONDS_A_SHUFFLE
    refit_seconds = 0 if is_tested else resources["fit_seconds"]
    seconds = _REPEATS * len(result.estimator.schema_.used_names) * shuffle_seconds + refit_seconds
    return seconds < (_QUICK_SECONDS_IN_EVALUATE if result.checkup else _QUICK_SECONDS)


def _on_a_fold(classifier: Classifier, cv: CrossValidation) -> tuple[Classifier, Rows]:
    """Return a copy of the classifier that is fitted to the first fold's training rows, and that fold's test rows."""
    encoded = cv.encoded
    splits = cv.splits
    if len(splits.tests[0]) < _FEWEST_ROWS and splits.method in ("kfold", "loo"):  # too few rows to shuffle
        splits = make_splits(encoded, folds=3, seed=classifier.seed)
    train, test = splits[0]
    data = encoded.dataset(cv.run.aside(), train)
    on_fold = copy.copy(classifier)
    on_fold.module_ = classifier.fit_pipeline(encoded, data).module
    return on_fold, cv.splits.rows[test].to(CPU)

"""What a model takes: the time of its fit, the time of its answers, and the bytes of its file."""

import time
from dataclasses import dataclass, replace
from typing import Self

import torch
from sklearn.base import clone

from ptpattern.base import fitting
from ptpattern.data.items import Inputs
from ptpattern.errors import InputError
from ptpattern.estimators import Classifier
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.saving.model_file import serialize
from ptpattern.selection.search import Trial
from ptpattern.validation.cross_validation import CrossValidation

_BATCHES = (100, 1000, 10_000)  # rows
_QUICK = 0.08  # seconds; if a batch takes no longer, the next size is tried
_UNTUNED = {"calibration": "none", "operating_point": None, "max_error": None, "coverage": None, "unfamiliar": None}


@dataclass(frozen=True)
class Resources:
    """A model's fitting time, prediction time and file size."""

    fit_seconds: float
    predict_seconds_per_row: float
    model_bytes: int

    @classmethod
    def of(cls, fitted: Classifier, x: Inputs, fit_seconds: float) -> Self:
        return cls(fit_seconds, seconds_per_row(fitted.pipeline, x), fitted.file_size())


def seconds_per_row(pipeline: Pipeline, x: Inputs) -> float:
    """Return the time of one row in a large batch. A small batch would mostly time the calls, and slower kernels."""
    for size in _BATCHES:
        batch = x[:size]
        _seconds(pipeline, batch)  # the first call may load kernels and build an index
        seconds = _seconds(pipeline, batch)
        if seconds > _QUICK or size >= len(x):
            break
    return seconds / len(batch)


def _seconds(pipeline: Pipeline, x: Inputs) -> float:
    start = time.perf_counter()
    with torch.inference_mode():
        pipeline(x).cpu()
    return time.perf_counter() - start


def if_saved(trial: Trial, cv: CrossValidation, may_refit: bool) -> Resources:
    """Return the resources of a trial that has not won, as they would be if it had.

    The first fold's model stands in for a fit to all rows, unless that would be larger and there is time for it.
    """
    encoded = cv.encoded
    pipelines = trial.results.pipelines
    seconds = trial.seconds
    # A trial that kept no pipeline took a shortcut, and is quick to fit.
    if not pipelines or (may_refit and pipelines[0].model.grows_with_rows):
        start = time.perf_counter()
        try:
            pipelines = [trial.classifier.fit_pipeline(encoded, encoded.dataset(cv.run))]
            seconds = time.perf_counter() - start
        except InputError:  # all rows would not fit in memory
            pipelines = [_of_first_fold(trial, cv)]
    held_out = trial.evaluation.held_out
    # Only the file's size matters: `time` would cause more fits, and a copy takes the room of the refitted scores.
    held_out = replace(held_out, time=None, refitted=held_out.log_proba.float().clone())
    untuned = clone(trial.classifier).set_params(**_UNTUNED, coverage_by_class=False)
    fitted = untuned.fit_encoded(encoded, held_out, trial.evaluation.headline, pipelines[0])
    return Resources.of(fitted, encoded.parts[0].inputs, seconds)


def of_members(members: list[Trial], folds: int, cv: CrossValidation) -> Resources:
    """Return the resources of an ensemble that has not won, from those of its members."""
    alone = [if_saved(member, cv, may_refit=False) for member in members]
    model_bytes = folds * sum(lightened_bytes(member, cv) for member in members)
    return Resources(
        fit_seconds=folds * sum(each.fit_seconds for each in alone),
        predict_seconds_per_row=folds * sum(each.predict_seconds_per_row for each in alone),
        model_bytes=model_bytes + bytes_besides_the_model(members[0], cv),
    )


def lightened_bytes(trial: Trial, cv: CrossValidation) -> int:
    """Return the bytes that the model of one of a trial's folds would add to an ensemble's file."""
    pipeline = _of_first_fold(trial, cv).copy()
    with fitting():
        pipeline.model.lighten()
    return len(serialize({"steps": pipeline.steps, "model": pipeline.model}))


def bytes_besides_the_model(trial: Trial, cv: CrossValidation) -> int:
    """Return the bytes that an ensemble's file has for the columns, the held-out rows and the training summary."""
    encoded = cv.encoded
    held_out = trial.evaluation.held_out.bounded().content()
    summary = encoded.sample and vars(encoded.sample.summary)
    return len(serialize({"schema": encoded.schema.to_json(), "held_out": held_out, "training": summary}))


def _of_first_fold(trial: Trial, cv: CrossValidation) -> Pipeline:
    """Return the trial's pipeline of the first fold, and fit it again if it was not kept."""
    if trial.results.pipelines:
        return trial.results.pipelines[0]
    encoded = cv.encoded
    train, _ = cv.splits[0]
    return trial.classifier.fit_pipeline(encoded, encoded.dataset(cv.run, train))

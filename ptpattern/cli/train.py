"""`ptpattern train`: fit one model, say how good it is, and save it."""

import time
from dataclasses import asdict, replace
from typing import Any

import torch
from sklearn.base import clone

from ptpattern.cli import retraining
from ptpattern.cli.building import build_model
from ptpattern.cli.experiment import Experiment
from ptpattern.cli.job import Job
from ptpattern.cli.outputs import OF_LINEAR_MODELS, refuse_overwriting, write_run
from ptpattern.cli.processes import shared
from ptpattern.data.workers import keeps_workers
from ptpattern.errors import InputError, note
from ptpattern.estimators import Classifier
from ptpattern.options import settings
from ptpattern.pipeline.finetuning import Finetuning
from ptpattern.report.run_result import RunResult
from ptpattern.runtime.checkpointing import RESUMED
from ptpattern.selection.hyperparameters import Selection, select
from ptpattern.selection.resources import Resources


def _model_arguments(job: Job) -> dict[str, Any]:
    """Return the arguments of `Classifier` that say what to fit.

    `retraining.inherit` may have given the model the keys `like`, an earlier run, and `row`, of that run's leaderboard.
    """
    config = job.config
    model = config["model"]
    if "like" in model and "row" not in model:
        return retraining.arguments_of_run(model["like"])
    if not isinstance(config["finetuning"], dict):
        raise InputError("finetuning holds options, such as finetuning.steps=100. To turn it on, write finetune=true.")
    options: dict[str, Any] = {key: value for key, value in config["finetuning"].items() if value is not None}
    settings(Finetuning, options, "finetuning.")
    if options and not config["finetune"]:
        job.refuse_idle(f"finetuning.{next(iter(options))} has no effect without finetune=true. Add that.")
    parts = retraining.arguments_of_row(model) if "row" in model else {"model": build_model(model)}
    return parts | {"finetuning": (options or True) if config["finetune"] else False}


def experiment_of(job: Job) -> Experiment:
    """Read a job's files, and make the classifier that `train` is to fit."""
    return Experiment.of(job, **_model_arguments(job))


def trained(job: Job) -> tuple[RunResult, Selection | None]:
    """Validate and fit a job's classifier. There is no selection under `validation=none`."""
    experiment = experiment_of(job)
    grid = job.config["select"]
    cv = experiment.required_cv("select") if grid else experiment.cv
    # The plot of hyperparameters shows the training error too. A sweep's jobs may make up such a plot, as a grid does.
    scores_training = bool(grid) or job.in_sweep
    selection = select(experiment.template, grid or {}, cv, scores_training) if cv else None
    evaluation = selection.winner.evaluation if selection else None
    metrics = selection.metrics if selection else None
    start = time.perf_counter()
    if selection:
        fitted = selection.best  # which is fitted now, to all rows
    else:
        fitted = clone(experiment.template).fit_encoded(experiment.encoded)
    resources = asdict(Resources.of(fitted, experiment.encoded.parts[0].inputs, time.perf_counter() - start))
    result = experiment.result(job.config["model"]["name"], fitted, resources, evaluation, metrics)
    if hasattr(fitted.model_, "ambiguous"):
        with torch.inference_mode():
            masks = (fitted.pipeline.after_steps(fitted.model_.ambiguous, part.x) for part in experiment.encoded.parts)
            result.record["ambiguous_training_rows"] = sum(int(mask.sum()) for mask in masks)
    if selection and len(selection.trials) > 1:
        result = replace(result, grid_scores=selection.table, best_params=selection.best_params)
    return result, selection


def score_of(result: RunResult) -> float | None:
    """Return the validation's metric, by default the risk, which is what a sweeper of Hydra's gets to optimise."""
    return result.validation.headline[result.validation.scorer.name] if result.validation else None


@keeps_workers
def run(job: Job) -> float | None:
    retraining.inherit(job)
    with shared(job):
        model = Classifier(_model_arguments(job)["model"]).chosen_model()
        is_linear = model.linear or model.additive
        tables = list(OF_LINEAR_MODELS) if is_linear else []
        if job.config["select"]:
            tables.append("orders.csv")  # the scores of the grid
        refuse_overwriting(job, *tables)
        result = trained(job)[0]
        if job.config["resume"] and not any(RESUMED in line for line in job.notes):
            note(f"{job.checkpoints} has no checkpoint of these rows and options, so training started afresh.")
        write_run(job, result)
        return score_of(result)

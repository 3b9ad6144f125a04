"""Sweeps. Each job leaves its result or its error in files, which are gathered when the launcher is done."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from ptpattern.cli import job_record, retraining
from ptpattern.cli.folder import RESULT, write_file
from ptpattern.cli.job import Job
from ptpattern.cli.job_record import JobRecord
from ptpattern.cli.job_scores import JobScores
from ptpattern.cli.outputs import OF_LINEAR_MODELS, refuse_overwriting, write_model, write_run
from ptpattern.cli.train import experiment_of, score_of, trained
from ptpattern.data import Population
from ptpattern.data.workers import keeps_workers
from ptpattern.errors import InputError, described, note, quiet
from ptpattern.estimators import load
from ptpattern.kernels.metrics import METRICS, sign_of_loss
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.report.run_result import RunResult
from ptpattern.runtime.text import printable
from ptpattern.selection.leaderboard import Entry, format_params, leaderboard
from ptpattern.selection.ranking import Score, expectation, ranking


@keeps_workers
def run_job(job: Job, command: str) -> float | None:
    """Run one job of a sweep. Return its score, or the worst possible one if it has failed."""
    if command != "train":
        raise InputError(f"{command} does not sweep. Leave out -m.")
    with job.noting():
        retraining.inherit(job)
    if job.config["trainer"]["distributed"]:
        raise InputError("trainer=ddp and -m do not go together. Spread a sweep with hydra/launcher=joblib instead.")
    if not job.validation.is_on:
        raise InputError("a sweep ranks by validation, so it cannot have validation=none. Leave that out.")
    job.in_sweep = True
    refuse_overwriting(job, "leaderboard.csv", "multirun.yaml", *OF_LINEAR_MODELS)
    record = JobRecord(job.config["model"]["name"], job.overrides, job.notes)
    record.write(job.folder)
    try:
        with job.noting():
            result, selection = trained(job)
        assert selection is not None
        write_model(result, job.folder)
        write_file(job.folder / RESULT, result.record)
        JobScores.of(selection, result.record["resources"]).write(job.folder)
        replace(record, error=None).write(job.folder)
        return score_of(result)
    except Exception as error:  # whatever it is, the other jobs go on
        replace(record, error=described(error)).write(job.folder)
        return worst_score(job.validation.metric)


def worst_score(metric: Any) -> float:
    return math.inf * (sign_of_loss(metric) if metric in METRICS else 1)


def gather(folder: Path, typed: list[str]) -> int:
    """Rank the jobs in a sweep's draft folder, and return the exit status.

    The winner is published as the run's model, with the jobs' folders beneath it.
    """
    records = _records(folder)
    if not records:
        return 0
    errors = [record.error for record in records.values() if record.error is not None]
    finished = {name: JobScores.read(folder / name) for name, record in records.items() if record.error is None}
    if not finished:
        raise InputError(f"every job failed. The first: {errors[0]}")
    priors_differ = len({str(each.priors) for each in finished.values()}) > 1
    if priors_differ:
        finished = {name: each.without_priors() for name, each in finished.items()}
    if len({each.columns.get("metric") for each in finished.values()}) > 1:
        raise InputError(f"jobs with different metrics cannot be ranked. Their results are in {folder}.")
    scores = [replace(score, job=name) for name, each in finished.items() for score in each.scores]
    ranked = {str(scores[position].job): scores[position] for position in ranking(scores)}
    winner = next(iter(ranked))

    config = yaml.safe_load((folder / winner / "config.yaml").read_bytes())
    job = Job(config, folder.parent, in_sweep=True, notes=list(records[winner].notes), typed=typed)
    job.device = "cpu" if finished[winner].device_type == "cpu" else "auto"  # a login node need not have the jobs' GPUs
    with job.noting():
        result = _winners_result(job, folder / winner, finished[winner], scores, priors_differ)
        table = leaderboard(_entries(records, finished, ranked))
        write_run(job, replace(result, command="sweep", leaderboard=table), folder)
    if errors:
        message = f"error: {len(errors)} of {len(records)} jobs failed. The first: {errors[0]}"
        print(printable(message), file=sys.stderr)
    return int(bool(errors))


def _records(folder: Path) -> dict[str, JobRecord]:
    """Return the records of a sweep's jobs in their order, by their folders within the sweep's."""
    folders = [file.parent for file in folder.rglob(job_record.FILE_NAME)]
    folders.sort(key=lambda each: (len(each.name), each))
    return {str(each.relative_to(folder)): JobRecord.read(each) for each in folders}


def _entries(
    records: Mapping[str, JobRecord], finished: Mapping[str, JobScores], ranked: Mapping[str, Score]
) -> list[Entry]:
    """Return a row of the leaderboard for each job.

    A job's params are the overrides in which the jobs differ, and what its own selection chose.
    """
    common = set.intersection(*(set(record.overrides) for record in records.values()))
    entries = []
    for name, score in ranked.items():
        job_scores = finished[name]
        params = _params(records[name], common) | job_scores.best_params
        columns = job_scores.columns | job_scores.resources | {"job": name}
        entries.append(Entry(records[name].model, format_params(params), columns, score.loss))
    for name, record in records.items():
        if record.error is not None:
            params = _params(record, common)
            entries.append(Entry(record.model, format_params(params), {"job": name}, reason=record.error))
    return entries


def _params(record: JobRecord, common: set[str]) -> dict[str, Any]:
    """Return a job's overrides that are not `common` to all jobs, without the choice of model."""
    params = {}
    for override in record.overrides:
        key, _, value = override.lstrip("+").partition("=")
        if override not in common and key != "model":
            params[key.removeprefix("model.")] = value
    return params


def _winners_result(
    job: Job, folder: Path, job_scores: JobScores, scores: Sequence[Score], priors_differ: bool
) -> RunResult:
    """Return the result of the job in `folder`, with the metrics to expect after a choice among all `scores`."""
    experiment = experiment_of(job)
    cv = experiment.required_cv("a sweep")
    fitted = load(folder, job.device)
    if priors_differ:
        note("the jobs have different priors, so all are scored in the shares that the table has.")
    with quiet():
        decision = fitted.decision(fitted.labels_)
    decision.set_thresholds(replace(cv.splits.held_out, log_proba=job_scores.log_posterior))
    validation = Evaluation(
        method=cv.splits.method,
        labels=fitted.labels_,
        held_out=cv.splits.held_out,
        decision=decision,
        log_posterior=job_scores.log_posterior,
        scorer=cv.scorer,
        population=Population() if priors_differ else cv.population,
    )
    metrics = expectation(validation, scores, cv.run.seed)
    fitted.fit_decision(fitted.held_out_, metrics)
    if cv.run.device.type != job_scores.device_type and job.config.get("importance") == "auto":
        job.config["importance"] = False  # the jobs' times do not say whether it is quick here
    return experiment.result(job.config["model"]["name"], fitted, job_scores.resources, validation, metrics)

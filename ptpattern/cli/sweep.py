"""Sweeps. Each job leaves its result or its error in files, which are gathered when the launcher is done."""

import io
import json
import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from ptpattern.cli import retraining
from ptpattern.cli.folder import RESULT, write_file
from ptpattern.cli.job import Job
from ptpattern.cli.outputs import OF_LINEAR_MODELS, require_room, write_model, write_run
from ptpattern.cli.train import experiment_of, score_of, trained
from ptpattern.data import Population
from ptpattern.data.workers import keeps_workers
from ptpattern.errors import InputError, described, note, quiet
from ptpattern.estimators import load
from ptpattern.kernels.metrics import METRICS, sign_of_loss
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.report.run_result import RunResult
from ptpattern.runtime.text import printable
from ptpattern.selection.leaderboard import Entry, format_params, leaderboard, summary
from ptpattern.selection.ranking import Score, expectation, ranking
from ptpattern.selection.search import Trial

_SUMS = ("loss", "log_loss", "right", "size")
# A job is scored in its own priors, and in the table's shares in case the jobs' priors differ.
_OWN = "validation"
_OF_TABLE = "validation_without_priors"


@keeps_workers
def run_job(job: Job, command: str) -> float | None:
    """Return the job's score, or the worst possible one if it has failed."""
    if command != "train":
        raise InputError(f"{command} does not sweep. Leave out -m.")
    with job.noting():
        retraining.inherit(job)
    if job.config["trainer"]["distributed"]:
        raise InputError("trainer=ddp and -m do not go together. Spread a sweep with hydra/launcher=joblib instead.")
    if job.config["validation"]["method"] == "none":
        raise InputError("a sweep ranks by validation, so it cannot have validation=none. Leave that out.")
    job.in_sweep = True
    require_room(job, "leaderboard.csv", "multirun.yaml", *OF_LINEAR_MODELS)
    record = {"model": job.config["model"]["name"], "overrides": job.overrides, "notes": job.notes}
    record_file = job.folder / "job.json"
    write_file(record_file, record | {"error": "the job did not finish"})
    try:
        with job.noting():
            result, selection = trained(job)
        assert selection is not None
        winner = selection.winner.evaluation
        in_table = replace(selection.winner, evaluation=_in_population(winner, Population()))
        write_model(result, job.folder)
        write_file(job.folder / RESULT, result.record)
        outcome = {
            "priors": winner.population.to_json(),
            _OWN: _stored(selection.trials, winner, result, job.folder / f"{_OWN}.npz"),
            _OF_TABLE: _stored([in_table], in_table.evaluation, result, job.folder / f"{_OF_TABLE}.npz"),
            "chosen": result.best_params,
            "grid_flattens": selection.winner.score.grid_flattens,
            "device": selection.cv.run.device.type,
        }
        write_file(record_file, record | outcome)
        return score_of(result)
    except Exception as error:  # whatever it is, the other jobs go on
        write_file(record_file, record | {"error": described(error)})
        return worst_score(job.config["validation"]["metric"])


def _in_population(evaluation: Evaluation, population: Population) -> Evaluation:
    training = evaluation.training and replace(evaluation.training, population=population)
    return replace(evaluation, population=population, training=training)


def _stored(trials: list[Trial], winner: Evaluation, result: RunResult, file: Path) -> dict[str, Any]:
    """Write the arrays that rank some trials, and return what else the ranking needs of them."""
    scores = [trial.score for trial in trials]
    arrays = io.BytesIO()
    sums: dict[str, Any] = {name: [getattr(score, name) for score in scores] for name in _SUMS}
    np.savez(arrays, log_proba=winner.log_proba, **sums)
    write_file(file, arrays.getvalue())
    columns = summary(winner) | result.record["resources"]
    return {"columns": columns, "simplicity": [score.simplicity for score in scores], "arrays": file.name}


def worst_score(metric: Any) -> float:
    return math.inf * (sign_of_loss(metric) if metric in METRICS else 1)


def _scores(record: dict[str, Any], folder: Path) -> list[Score]:
    """Read what a job has stored of each of its trials."""
    with np.load(folder / record["job"] / record["arrays"]) as stored:
        sums = {name: stored[name] for name in _SUMS}
    common = {key: record[key] for key in ("model", "grid_flattens", "job")}
    common["is_risk"] = "metric" not in record["columns"]
    return [
        Score(simplicity=simplicity, **common, **{name: rows[trial] for name, rows in sums.items()})
        for trial, simplicity in enumerate(record["simplicity"])
    ]


def _entry(record: dict[str, Any], common: set[str], score: Score | None) -> Entry:
    """Return a job's entry in the leaderboard.

    A job's params are the overrides in which the jobs differ, and what its own selection chose.
    """
    pairs = (override.lstrip("+").partition("=")[::2] for override in record["overrides"] if override not in common)
    params = {key.removeprefix("model."): value for key, value in pairs if key != "model"}
    if score is None:
        return Entry(record["model"], format_params(params), {"job": record["job"]}, reason=record["error"])
    columns = record["columns"] | {"job": record["job"]}
    return Entry(record["model"], format_params(params | record["chosen"]), columns, score.loss)


def gather(folder: Path, typed: list[str]) -> int:
    """Rank the jobs in a sweep's draft, publish them below the winner, and return the exit status."""
    files = sorted(folder.rglob("job.json"), key=lambda file: (len(file.parent.name), file))
    records = [json.loads(file.read_bytes()) | {"job": str(file.parent.relative_to(folder))} for file in files]
    if not records:
        return 0
    failed = [record for record in records if "error" in record]
    finished = {record["job"]: record for record in records if "error" not in record}
    if not finished:
        raise InputError(f"every job failed. The first: {failed[0]['error']}")
    has_one_population = len({str(record["priors"]) for record in finished.values()}) == 1
    for record in finished.values():
        record |= record[_OWN if has_one_population else _OF_TABLE]
    if len({record["columns"].get("metric") for record in finished.values()}) > 1:
        raise InputError(f"jobs with different metrics cannot be ranked. Their results are in {folder}.")
    scores = [score for record in finished.values() for score in _scores(record, folder)]
    ranked = [(finished[scores[at].job], scores[at]) for at in ranking(scores)]
    common = set.intersection(*(set(record["overrides"]) for record in records))
    entries = [_entry(record, common, score) for record, score in ranked]
    table = leaderboard(entries + [_entry(record, common, None) for record in failed])
    best = ranked[0][0]
    job = Job(yaml.safe_load((folder / best["job"] / "config.yaml").read_bytes()), folder.parent, typed=typed)
    job.in_sweep = True
    job.notes = best["notes"]
    job.device = "cpu" if best["device"] == "cpu" else "auto"  # a login node need not have the jobs' GPUs
    resources = json.loads((folder / best["job"] / RESULT).read_bytes())["resources"]
    with job.noting():
        experiment = experiment_of(job)
        fitted = load(folder / best["job"], job.device)
        cv = experiment.required_cv("a sweep")
        with np.load(folder / best["job"] / best["arrays"]) as stored:
            posterior = torch.from_numpy(stored["log_proba"])
        splits = cv.splits
        population = cv.population if has_one_population else Population()
        if not has_one_population:
            note("the jobs have different priors, so all are scored in the shares that the table has.")
        with quiet():
            decision = fitted.decision(fitted.labels_)
        decision.set_thresholds(replace(splits.held_out, log_proba=posterior))
        held_out = splits.held_out
        scorer = cv.scorer
        validation = Evaluation(splits.method, fitted.labels_, held_out, decision, posterior, scorer, population)
        metrics = expectation(validation, scores, cv.run.seed)
        fitted.fit_decision(fitted.held_out_, metrics)
        result = experiment.result(best["model"], fitted, resources, validation, metrics)
        if cv.run.device.type != best["device"] and job.config.get("importance") == "auto":
            job.config["importance"] = False  # the jobs' times do not say whether it is quick here
        write_run(job, replace(result, command="sweep", leaderboard=table), folder)
    if failed:
        message = f"error: {len(failed)} of {len(records)} jobs failed. The first: {failed[0]['error']}"
        print(printable(message), file=sys.stderr)
    return int(bool(failed))

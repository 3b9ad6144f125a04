"""Sweeps. Each job leaves its result or its error in files, which are gathered when the launcher is done."""

import io
import json
import math
import sys
from collections.abc import Sequence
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
from ptpattern.errors import InputError, described
from ptpattern.estimators import load
from ptpattern.evaluation.leaderboard import Entry, ranked
from ptpattern.evaluation.metrics import Evaluation
from ptpattern.evaluation.selection import correction, figures, summed
from ptpattern.kernels.metrics import METRICS, sign_of_loss
from ptpattern.runtime.text import printable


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
            findings, selection = trained(job)
        assert selection is not None
        winner = selection.winner.evaluation
        arrays = io.BytesIO()
        stored: dict[str, Any] = summed(selection.trials) | {"own": winner.losses, "log_proba": winner.log_proba}
        np.savez(arrays, **stored)
        write_file(job.folder / "validation.npz", arrays.getvalue())
        write_model(findings, job.folder)
        write_file(job.folder / RESULT, findings.result)
        outcome = {
            "figures": figures(winner) | findings.result["resources"],
            "chosen": findings.chosen,
            "loss": winner.loss,
            "simplicity": selection.winner.simplicity,
            "device": selection.validator.run.device.type,
        }
        write_file(record_file, record | outcome)
        return score_of(findings)
    except Exception as error:  # whatever it is, the other jobs go on
        write_file(record_file, record | {"error": described(error)})
        return worst_score(job.config["validation"]["metric"])


def worst_score(metric: Any) -> float:
    return math.inf * (sign_of_loss(metric) if metric in METRICS else 1)


def _entries(records: Sequence[dict[str, Any]], arrays: Sequence[Any]) -> list[Entry]:
    """A job's params are the overrides in which the jobs differ, and what its own selection chose."""
    common = set.intersection(*(set(record["overrides"]) for record in records))
    entries = []
    for record, stored in zip(records, arrays, strict=True):
        pairs = (override.lstrip("+").partition("=")[::2] for override in record["overrides"] if override not in common)
        params = {key.removeprefix("model."): value for key, value in pairs if key != "model"}
        params |= record.get("chosen", {})
        if "error" in record:
            entries.append(Entry(record["model"], params, {"job": record["job"]}, reason=record["error"]))
        else:
            measured = record["figures"] | {"job": record["job"]}
            entries.append(
                Entry(record["model"], params, measured, stored["own"], record["loss"], tuple(record["simplicity"]))
            )
    return entries


def gather(folder: Path, typed: list[str]) -> int:
    """Rank the jobs in a sweep's draft, publish them below the winner, and return the exit status."""
    files = sorted(folder.rglob("job.json"), key=lambda file: (len(file.parent.name), file))
    records = [json.loads(file.read_bytes()) | {"job": str(file.parent.relative_to(folder))} for file in files]
    if not records:
        return 0
    arrays: list[Any] = [None if "error" in r else dict(np.load(folder / r["job"] / "validation.npz")) for r in records]
    if len({record["figures"].get("metric") for record in records if "error" not in record}) > 1:
        raise InputError(f"jobs with different metrics cannot be ranked. Their results are in {folder}.")
    leaderboard, order = ranked(_entries(records, arrays))
    best, failed = records[order[0]], [record for record in records if "error" in record]
    if "error" in best:
        raise InputError(f"every job failed. The first: {best['error']}")
    job = Job(yaml.safe_load((folder / best["job"] / "config.yaml").read_bytes()), folder.parent, typed=typed)
    job.in_sweep, job.notes = True, best["notes"]
    job.device = "cpu" if best["device"] == "cpu" else "auto"  # a login node need not have the jobs' GPUs
    result = json.loads((folder / best["job"] / RESULT).read_bytes())
    with job.noting():
        experiment, fitted = experiment_of(job), load(folder / best["job"], job.device)
        validator, posterior = experiment.required_validator("a sweep"), torch.from_numpy(arrays[order[0]]["log_proba"])
        size = arrays[order[0]]["size"]
        rivals = [stored for stored in arrays if stored and stored["size"].shape == size.shape]
        sums = {name: np.concatenate([stored[name] for stored in rivals]) for name in ("cost", "right")} | {
            "size": size
        }
        validation = Evaluation(
            validator.splits.method, validator.truth, fitted.decision_, posterior, validator.criterion
        )
        metrics = result["validation"] | correction(validation, sums, validator.run.seed)
        findings = experiment.findings(best["model"], fitted, result["resources"], validation, metrics)
        if validator.run.device.type != best["device"] and job.config.get("importance") == "auto":
            job.config["importance"] = False  # the jobs' times do not say whether it is quick here
        write_run(job, replace(findings, command="sweep", leaderboard=leaderboard), folder)
    if failed:
        message = f"error: {len(failed)} of {len(records)} jobs failed. The first: {failed[0]['error']}"
        print(printable(message), file=sys.stderr)
    return int(bool(failed))

"""`ptpattern compare`: rank all models on a table, and save the winner."""

import signal
import time
from dataclasses import replace

from ptpattern.cli.experiment import Experiment
from ptpattern.cli.job import Job
from ptpattern.cli.outputs import OF_LINEAR_MODELS, require_room, write_run
from ptpattern.evaluation.comparison import compare_on
from ptpattern.evaluation.selection import Selection

_RESOURCES = ("fit_seconds", "predict_seconds_per_row", "model_bytes")


def run(job: Job) -> None:
    require_room(job, "leaderboard.csv", "orders.csv", *OF_LINEAR_MODELS)
    start = time.monotonic()
    experiment, config = Experiment.of(job), job.config
    validator = experiment.required_validator("compare")
    comparison = compare_on(
        experiment.template, validator, config["budget"], config["models"], config["finetune"], start
    )
    name, choice = comparison.winner, comparison.choice(comparison.winner)
    entry = comparison.entries[name]
    resources = {key: entry.figures[key] for key in _RESOURCES}
    model = name.removesuffix("+finetune")
    findings = experiment.findings(model, comparison.best, resources, choice.evaluation, comparison.metrics)
    verdicts = "winner", "cheapest", "bayes_error", "skipped"
    findings.result["comparison"] = {key: getattr(comparison, key) for key in verdicts}
    orders = Selection(validator, comparison.trials[name]).table if len(comparison.trials[name]) > 1 else None
    findings = replace(findings, command="compare", leaderboard=comparison.table, orders=orders, chosen=choice.params)
    write_run(job, findings)
    if comparison.interrupted:
        raise SystemExit(128 + signal.SIGINT)

"""`ptpattern compare`: rank all models on a table, and save the winner."""

import signal
from dataclasses import replace

from ptpattern.cli.job import Job
from ptpattern.cli.outputs import leave
from ptpattern.cli.study import Study
from ptpattern.evaluation.comparison import compare_on
from ptpattern.evaluation.selection import Selection

_RESOURCES = ("fit_seconds", "predict_seconds_per_row", "model_bytes")


def run(job: Job) -> None:
    study, config = Study.of(job), job.config
    bench = study.required_bench("compare")
    comparison = compare_on(study.template, bench, config["budget"], config["models"], config["finetune"])
    name, choice = comparison.winner, comparison.choice(comparison.winner)
    entry = comparison.entries[name]
    resources = {key: entry.figures[key] for key in _RESOURCES}
    findings = study.findings(
        name.removesuffix("+finetune"), comparison.best, resources, choice.evaluation, comparison.metrics
    )
    findings.result["comparison"] = {
        "winner": name,
        "cheapest": comparison.cheapest,
        "bayes_error": comparison.bayes_error,
        "skipped": comparison.skipped,
    }
    orders = Selection(bench, comparison.trials[name]).table if len(comparison.trials[name]) > 1 else None
    leave(job, replace(findings, command="compare", leaderboard=comparison.table, orders=orders, chosen=choice.params))
    if comparison.interrupted:
        raise SystemExit(128 + signal.SIGINT)

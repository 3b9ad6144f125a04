"""`ptpattern train`: fit one model, say how good it is, and save it."""

from dataclasses import replace
from typing import Any

import torch

from ptpattern.classifier.finetuning import Finetuning
from ptpattern.classifier.pipeline import in_blocks
from ptpattern.cli.job import Job, build_model
from ptpattern.cli.outputs import leave
from ptpattern.cli.processes import shared
from ptpattern.cli.study import Study
from ptpattern.evaluation.leaderboard import fit_measured
from ptpattern.evaluation.selection import Selection, select
from ptpattern.options import settings
from ptpattern.report.findings import Findings


def study_of(job: Job) -> Study:
    config = job.config
    options: dict[str, Any] = {key: value for key, value in config["finetuning"].items() if value is not None}
    settings(Finetuning, options, "finetuning.")
    return Study.of(
        job, model=build_model(config["model"]), finetuning=(options or True) if config["finetune"] else False
    )


def trained(job: Job) -> tuple[Findings, Selection | None]:
    study, grid = study_of(job), job.config["select"]
    bench = study.required_bench("select") if grid else study.bench
    selection = select(study.template, grid or {}, bench) if bench else None
    fitted, resources = fit_measured(selection.winner.classifier if selection else study.template, study.problem)
    judged = (selection.winner.evaluation, selection.metrics) if selection else (None, None)
    findings = study.findings(job.config["model"]["name"], fitted, resources, *judged)
    if hasattr(fitted.model_, "ambiguous"):
        device = fitted.model_.counts_.device
        with torch.inference_mode():
            rows = (in_blocks(fitted.features_, part.x, device).to(device) for part in study.problem.parts)
            findings.result["ambiguous_training_rows"] = sum(int(fitted.model_.ambiguous(x).sum()) for x in rows)
    if selection and len(selection.trials) > 1:
        findings = replace(findings, orders=selection.table, chosen=selection.best_params)
    return findings, selection


def run(job: Job) -> None:
    with shared(job):
        leave(job, trained(job)[0])

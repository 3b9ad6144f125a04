"""What a run leaves: its files, its report and its summary."""

import contextlib
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import yaml

from ptpattern.cli.job import Job
from ptpattern.errors import InputError
from ptpattern.estimators import Classifier
from ptpattern.io import write_table
from ptpattern.report import terminal
from ptpattern.report.findings import Findings


def as_typed(*words: object) -> str:
    """Return a command for the user to paste, begun in the way that they began this one."""
    command, *options = map(str, words)
    script = Path(sys.argv[0]).with_name(f"{command}.py")
    python = Path(sys.executable)
    python = python.relative_to(Path.cwd()) if python.is_relative_to(Path.cwd()) else python
    by_script = script.parent.name == "scripts" and script.exists()
    start = [str(python), str(script)] if by_script else ["ptpattern", command]
    return shlex.join([*start, *options])


def with_context(job: Job, findings: Findings) -> Findings:
    rows = job.config["data"]["test_path"] or job.config["data"]["path"] or job.folder / "sample.csv"
    config = yaml.safe_dump(job.config, sort_keys=False, allow_unicode=True)
    command = as_typed("predict", f"model_path={job.folder / 'model.safetensors'}", f"data.path={rows}")
    return replace(findings, notes=job.notes, config=config, folder=job.folder, next_command=command)


def write_run(job: Job, findings: Findings) -> None:
    """Write a run's files and, unless it is one job of a sweep, its report and its summary."""
    if not job.leads:
        return
    findings.estimator.save(job.folder / "model.safetensors")
    job.write("result.json", findings.result)
    job.write("config.yaml", findings.config)
    shutil.rmtree(job.folder / "checkpoints", ignore_errors=True)
    if job.in_sweep:
        return
    if not job.config["data"]["path"]:  # bundled data has no file to try `predict` on
        write_table([findings.table.X[:: max(1, len(findings.table) // 10)]], job.folder / "sample.csv")
    tables = {"leaderboard.csv": findings.leaderboard, "orders.csv": findings.orders}
    if isinstance(findings.estimator, Classifier):
        with contextlib.suppress(InputError):  # not linear
            weights = findings.estimator.linear_weights()
            tables["weights.csv"] = weights.reset_index(names="class", allow_duplicates=True)
    for name, table in tables.items():
        if table is not None:
            write_table([table], job.folder / name)
    if job.config["report"]:
        from ptpattern.report.page import render

        job.write("report.html", render(findings))
    job.tell()
    print(terminal.summary(findings))

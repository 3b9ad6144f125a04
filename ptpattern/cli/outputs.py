"""What a run leaves: its files, its report and its summary."""

import contextlib
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import yaml

from ptpattern.cli.candidates import write_candidates
from ptpattern.cli.folder import RESULT, write_file
from ptpattern.cli.importance import check_importance, with_importance
from ptpattern.cli.job import Job
from ptpattern.cli.shell import one_word
from ptpattern.cli.working_list import beside_identifiers
from ptpattern.errors import InputError
from ptpattern.estimators import Classifier
from ptpattern.io import write_table
from ptpattern.report import terminal
from ptpattern.report.run_result import RunResult
from ptpattern.runtime import checkpointing
from ptpattern.schema.read_options import texts_of
from ptpattern.selection.search import Trial
from ptpattern.validation.suspect_labels import doubtful_rows

OF_LINEAR_MODELS = ("weights.csv", "odds.csv", "scorecard.csv")


def as_typed(*words: object) -> str:
    """Return a command for the user to paste, which starts as theirs did: with a script, or `ptpattern`."""
    command, *options = map(str, words)
    script = Path(sys.argv[0]).with_name(f"{command}.py")
    python = Path(sys.executable)
    python = python.relative_to(Path.cwd()) if python.is_relative_to(Path.cwd()) else python
    by_script = script.parent.name == "scripts" and script.exists()
    start = [str(python), str(script)] if by_script else ["ptpattern", command]
    return " ".join(map(one_word, [*start, *options]))


def _imports(job: Job) -> list[str]:
    """Return the override `imports=[...]` that `predict` needs to find the user's classes, if there are any.

    It lists the job's own `imports`, and the modules of any `_target_` of its model.
    """
    model = job.config.get("model") or {}
    module = model.get("module")
    targets = model.get("_target_"), module.get("_target_") if isinstance(module, dict) else module
    modules = [str(target).rpartition(".")[0] for target in targets if target and not str(target).startswith("torch.")]
    names = dict.fromkeys([*texts_of(job.config.get("imports")), *modules])
    return [f"imports=[{','.join(names)}]"] if names else []


def with_context(job: Job, result: RunResult) -> RunResult:
    """Return the result with what only the job knows: its notes, its configuration, and the commands to show."""
    data = job.data
    if data.dataset:
        data_options = [f"data.dataset.{key}={value}" for key, value in data.dataset.items()]
    else:
        paths = texts_of(data.test_path or data.path or job.folder / "sample.csv")
        data_options = [f"data.path={paths[-1]}"]
    config = yaml.safe_dump(job.config, sort_keys=False, allow_unicode=True)
    model = job.config.get("model_path") or job.folder / "model.safetensors"
    command = as_typed("predict", f"model_path={model}", *data_options, *_imports(job))
    typed_command = as_typed(*job.typed) if job.typed else ""
    return replace(
        result, notes=job.notes, config=config, folder=job.folder, typed_command=typed_command, predict_command=command
    )


def refuse_overwriting(job: Job, *tables: str) -> None:
    """Refuse, before the work starts, a run whose usual files or `tables` would replace one of the user's."""
    check_importance(job)
    names = ["model.safetensors", RESULT, "config.yaml", *tables]
    if job.config["report"]:
        names.append("report.html")
    if not job.data.path:
        names.append("sample.csv")
    if "by" in job.data.reading:
        names.append("groups.csv")
    if job.validation.is_on:
        names.append("suspect_labels.csv")
    job.run_folder.refuse_overwriting(names)
    if job.leads:
        job.run_folder.require_closed()


def write_model(result: RunResult, folder: Path) -> None:
    """Write config.yaml and, unless the command is `evaluate`, the model file."""
    if result.command != "evaluate":
        result.estimator.save(folder / "model.safetensors")
    write_file(folder / "config.yaml", result.config)


def _tables(job: Job, result: RunResult) -> dict[str, pd.DataFrame | None]:
    """Return a run's CSV files by their names. One that the run does not have is None, or left out."""
    tables = {"leaderboard.csv": result.leaderboard, "orders.csv": result.grid_scores, **result.tables}
    tables["scorecard.csv"] = result.scorecard
    if result.importance is not None:
        tables["importance.csv"] = result.importance.reset_index()
    if result.evaluation and result.evaluation.by_group is not None:
        tables["groups.csv"] = result.evaluation.by_group.reset_index(allow_duplicates=True)
    if result.validation and result.cv and not result.cv.encoded.streamed:
        suspects = doubtful_rows(result.validation)
        rows = result.table.take(suspects.index)
        suspects = suspects.reset_index(drop=True).assign(line=rows.lines)
        suspects = suspects if rows.files is None else suspects.assign(file=rows.files)
        tables["suspect_labels.csv"] = beside_identifiers(result.estimator, rows, suspects)
    if job.data.is_bundled:  # the user then has no file to try `predict` on
        tables["sample.csv"] = result.table.X[:: max(1, len(result.table) // 10)]
    classifier = result.estimator
    if isinstance(classifier, Classifier) and result.command != "evaluate":
        with contextlib.suppress(InputError):  # the model is not linear, or has more than two classes
            tables["weights.csv"] = classifier.linear_weights().reset_index(names="class", allow_duplicates=True)
            tables["odds.csv"] = classifier.log_odds()
    return tables


def write_run(job: Job, result: RunResult, draft: Path | None = None, candidates: Sequence[Trial] = ()) -> None:
    """Write a run's files, beside any that its `draft` holds already, and print its summary."""
    if not job.leads:
        return
    result = with_importance(result, job.config)
    with contextlib.nullcontext(draft) if draft else job.run_folder.draft() as folder:
        write_model(result, folder)
        if candidates:
            write_candidates(candidates, folder)
        for name, table in _tables(job, result).items():
            if table is not None:
                write_table([table], folder / name)
        if job.config["report"]:
            from ptpattern.report.page import render

            write_file(folder / "report.html", render(result))
        job.run_folder.publish(folder, result.record)
    _delete_checkpoints(job.checkpoints)
    job.tell()
    print(terminal.summary(result, with_report=job.config["report"]))


def _delete_checkpoints(folder: Path) -> None:
    files = list(folder.glob(checkpointing.FILE_NAME.format("*")))
    if files:
        with contextlib.suppress(OSError):
            for file in files:
                file.unlink()
            folder.rmdir()  # unless the user has files there too

"""`ptpattern evaluate`: score a saved model on later rows, and find what has drifted."""

import json
from dataclasses import replace
from typing import Any

import pandas as pd

from ptpattern.cli.experiment import groups_in, options_of
from ptpattern.cli.job import Job
from ptpattern.cli.outputs import refuse_overwriting, with_context, write_run
from ptpattern.cli.predict import refuse_idle_options
from ptpattern.data import normalized_name
from ptpattern.data.workers import keeps_workers
from ptpattern.errors import InputError, note, quiet
from ptpattern.estimators import Classifier
from ptpattern.io import Table, load_table
from ptpattern.io.formats.request import LABEL_NAMES
from ptpattern.monitoring.checkup import checked
from ptpattern.report.run_result import RunResult
from ptpattern.selection.resources import seconds_per_row


def _labelled_rows(job: Job, model: Classifier, all_rows: Table) -> Table | None:
    """Return the rows that have a label, by reading the file once more as a test file; None if none has."""
    options = job.data.read_options(model.source_)
    features = model.schema_.names_in or ()
    label_like = [name for name in all_rows.order if normalized_name(name) in LABEL_NAMES and name not in features]
    if all_rows.y is None and ("target" in job.data.reading or (label_like and options.target is None)):
        options = replace(options, target=label_like[0] if options.target is None else options.target)
    elif all_rows.y is None or all_rows.y.isna().all():
        column = "no labels" if options.target is None else f"no labels in a column {options.target!r}"
        note(f"{all_rows.name} has {column}, so only the drift is checked. data.target names another column.")
        return None
    with quiet():
        table = load_table(job.data.path, options, like=model.schema_)
    if table.unlabelled:
        note(f"{table.name} has no label in {table.unlabelled:,} of its rows, which count only for the drift.")
    return table


def _records(table: pd.DataFrame | None) -> Any:
    return None if table is None else json.loads(table.reset_index().to_json(orient="records", double_precision=15))


@keeps_workers
def run(job: Job) -> None:
    if (job.folder / "model.safetensors").exists():
        raise InputError(f"{job.folder} holds a model, whose run this would replace. Choose another output_dir.")
    refuse_overwriting(job, "drift.csv")
    path = job.data.path
    model = job.saved_model()
    if not isinstance(model, Classifier):
        raise InputError("evaluate takes a classifier, and not a cluster model. Apply that with predict.")
    items = job.data.dataset_table() if job.data.dataset else None
    if not path and items is None:
        raise InputError("data.path is missing. Give the file with the later rows.")
    refuse_idle_options(job, model, "evaluate", ["group", "time"])
    if items is None:
        all_rows = load_table(path, job.data.read_options(model.source_), labelled=False, like=model.schema_)
        table = _labelled_rows(job, model, all_rows)
    else:
        all_rows = items
        table = None if items.y is None else items
    x = model.rows_of(all_rows.by_line)
    rows = None
    if table is not None:
        rows = model.labelled(table.inputs, table.y, table.weight, table.name, warn=False)
    if table is None and all_rows.by is not None:
        raise InputError(f"data.by is for the metrics, and {all_rows.name} has no labels. Leave it out.")
    checkup = checked(model, x, rows, groups_in(table))
    unlabelled = len(all_rows) - (0 if table is None else len(table))
    record = {
        "format": 1,
        "model": model.chosen_model().key(),
        "params": options_of(model),
        "data": {
            "source": all_rows.name,
            "target": table and table.target,
            "rows": len(all_rows),
            "unlabelled": unlabelled,
        },
        "metrics": checkup.metrics,
        "promised": checkup.promised,
        "worse": checkup.is_worse,
        "drift": _records(checkup.drift),
        "class_shares": _records(checkup.class_shares),
        "unfamiliar": checkup.unfamiliar,
        "resources": {"predict_seconds_per_row": seconds_per_row(model.pipeline, x)},
    }
    result = RunResult("evaluate", record, model, all_rows, test=checkup.evaluation, test_table=table, checkup=checkup)
    write_run(job, with_context(job, replace(result, tables={"drift.csv": checkup.drift.reset_index()})))

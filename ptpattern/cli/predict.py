"""`ptpattern predict`: apply a saved model to new rows, a block at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

import torch

from ptpattern.cli.job import Job
from ptpattern.cli.working_list import WorkingList
from ptpattern.data import find_column
from ptpattern.data.workers import keeps_workers
from ptpattern.errors import Caution, InputError, note, option, quiet
from ptpattern.estimators import Classifier
from ptpattern.io import Table, stream_table, write_table
from ptpattern.io.writing import TYPED, output_format
from ptpattern.schema import ReadOptions, summed_over_blocks


def refuse_idle_options(job: Job, model: Any, command: str, idle: Sequence[str]) -> None:
    """Refuse the options of `data` that cannot have an effect on a saved model.

    Training has fixed each column's role. So an option about roles, or one that is named in `idle`, may only repeat
    what training had.
    """
    given = job.data.read_options()
    schema = model.schema_
    if job.data.test_path:
        raise InputError(f"{command} does not take data.test_path. Give the file as data.path.")
    names = schema.order or [field.name for field in schema.fields]
    columns = schema.plain
    categorical = columns.take(columns.symbolic).names
    checks = {
        "keep": lambda name: name in columns.names or name in schema.media,
        "drop": lambda name: name not in columns.names and name not in schema.media,
        "symbolic": lambda name: name in categorical or name not in columns.names,
        "text": lambda name: schema.media.get(name) == "text",
    }
    for role, agrees_with_training in checks.items():
        for wanted in getattr(given, role):
            name = names[find_column(wanted, names, option(role))]
            if not agrees_with_training(name):
                raise InputError(f"{option(role)} cannot change the part that training gave {name!r}. Leave it out.")
    saved = ReadOptions(**model.source_)
    for name in idle:
        if getattr(given, name) not in (None, (), getattr(saved, name)):
            raise InputError(f"{option(name)} has no effect on {command}. Leave it out.")


@keeps_workers
def run(job: Job) -> None:
    suffix = job.config["output"] and output_format(job.config["output"])[0]  # a bad name is refused early
    path = job.data.path
    output = job.output()
    model = job.saved_model()
    items = job.data.dataset_table() if job.data.dataset else None
    if not path and items is None:
        raise InputError("data.path is missing. Give the file with the rows to predict.")
    refuse_idle_options(job, model, "predict", ["weight", "group", "time", "by", "rename"])
    working_list = WorkingList(**{field.name: job.config[field.name] for field in fields(WorkingList)})
    working_list.check(model)
    if items is not None and (working_list.explain or working_list.carry):
        raise InputError("explain and carry name columns, and data.dataset has none. Leave them out.")

    def blocks() -> Iterable[Table]:
        if items is not None:
            return [items]
        options = job.data.read_options(model.source_)
        carry = working_list.carry or ()
        return stream_table(path, options, labelled=False, like=model.schema_, carry=carry)

    if isinstance(model, Classifier) and model.decision_.estimates_priors:  # once, from all blocks together
        with quiet(Caution):  # the second pass gives the same warnings
            raw_log_proba = torch.cat([model.model_log_proba(block.inputs).float() for block in blocks()])
        shares = model.decision_.estimated_priors(model.decision_.calibrated(raw_log_proba), model.model_.counts_)
        priors = dict(zip(model.labels_.names, shares.tolist(), strict=True))
        note("the estimated priors are " + ", ".join(f"{name}: {share:.3f}" for name, share in priors.items()) + ".")
        model = model.with_decision(priors=priors)

    with summed_over_blocks():
        write_table(working_list.lines(model, blocks(), typed=suffix in TYPED), output)
    job.tell()

"""`ptpattern predict`: apply a saved model to new rows, a block at a time."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import torch

from ptpattern.cli.job import Job
from ptpattern.core import find_column
from ptpattern.errors import Caution, InputError, note, option, quiet
from ptpattern.estimators import Classifier
from ptpattern.io import Table, stream_table, write_table
from ptpattern.io.writing import output_format
from ptpattern.schema import ReadOptions, summed_over_blocks


def beside_identifiers(model: Any, table: Table, answers: pd.DataFrame) -> pd.DataFrame:
    """Put the columns that tell the rows apart before the answers, under names that the answers do not have."""
    identifiers = table.X[[name for name in model.schema_.identifiers if name in table.X]]
    identifiers = identifiers.rename(columns=lambda name: f"{name} (input)" if name in answers else name)
    return pd.concat([identifiers, answers], axis=1)


def _refuse_idle_options(job: Job, model: Any) -> None:
    """Training has settled each column's part. Its options may be given again, but others would have no effect."""
    given, schema = job.read_options(), model.schema_
    if job.config["data"]["test_path"]:
        raise InputError("predict does not take data.test_path. Give the file as data.path.")
    names, columns = schema.order or [field.name for field in schema.fields], schema.columns
    symbolic = columns.take(columns.symbolic).names
    holds = {
        "keep": lambda name: name in columns.names,
        "drop": lambda name: name not in columns.names,
        "symbolic": lambda name: name in symbolic or name not in columns.names,
    }
    for role, is_so in holds.items():
        for wanted in getattr(given, role):
            if not is_so(name := names[find_column(wanted, names, option(role))]):
                raise InputError(f"{option(role)} cannot change the part that training gave {name!r}. Leave it out.")
    saved = ReadOptions(**model.source_)
    for name in ("weight", "group", "rename"):
        if getattr(given, name) not in (None, (), getattr(saved, name)):
            raise InputError(f"{option(name)} has no effect on predictions. Leave it out.")


def run(job: Job) -> None:
    if job.config["output"]:
        output_format(job.config["output"])  # which refuses now, and not after the work
    path, output, model = job.config["data"]["path"], job.output(), job.saved_model()
    if not path:
        raise InputError("data.path is missing. Give the file with the rows to predict.")
    _refuse_idle_options(job, model)

    def blocks() -> Iterator[Table]:
        return stream_table(path, job.read_options(model.source_), labelled=False, like=model.schema_)

    if isinstance(model, Classifier) and model.decision_.estimates_priors:  # from all rows, and not from each block
        with quiet(Caution):  # the second pass gives them
            own = torch.cat([model.model_posterior(block.X).float() for block in blocks()])
        shares = model.decision_.estimated_priors(own, model.model_.counts_)
        priors = dict(zip(model.labels_.names, shares.tolist(), strict=True))
        note("the estimated priors are " + ", ".join(f"{name}: {share:.3f}" for name, share in priors.items()) + ".")
        model = model.with_decision(priors=priors)

    def answers(block: Table) -> pd.DataFrame:
        table = model.decide(block.X, probabilities=True)
        first = [name for name in table if name in ("prediction", "rejected", "cluster") or name.startswith("p_")]
        return beside_identifiers(model, block, table[[*first, *table.columns.drop(first)]])

    with summed_over_blocks():
        write_table(map(answers, blocks()), output)
    job.tell()

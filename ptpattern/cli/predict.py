"""`ptpattern predict`: apply a saved model to new rows, a block at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from ptpattern.cli.job import Job
from ptpattern.decisions import estimated_priors
from ptpattern.errors import Caution, InputError, note, quiet
from ptpattern.estimators import Classifier
from ptpattern.io import Table, stream_table, write_table
from ptpattern.schema import summed_over_blocks


def beside_identifiers(model: Any, table: Table, answers: pd.DataFrame) -> pd.DataFrame:
    """Put the columns that tell the rows apart before the answers, under names that the answers do not have."""
    identifiers = table.X[[name for name in model.schema_.identifiers if name in table.X]]
    identifiers = identifiers.rename(columns=lambda name: f"{name} (input)" if name in answers else name)
    return pd.concat([identifiers, answers], axis=1)


def run(job: Job) -> None:
    model, path, output = job.saved_model(), job.config["data"]["path"], job.config["output"]
    if not path:
        raise InputError("data.path is missing. Give the file with the rows to predict.")
    if output and Path(output).expanduser().resolve() == Path(path).expanduser().resolve():
        raise InputError(f"output={output} would replace an input. Choose another name.")

    def blocks() -> Iterator[Table]:
        return stream_table(path, job.read_options(model.source_), labelled=False, like=model.schema_)

    if isinstance(model, Classifier) and model.decision_.estimates_priors:  # from all rows, and not from each block
        with quiet(Caution):  # the second pass gives them
            own = torch.cat([model.model_posterior(block.X).float() for block in blocks()])
        priors = dict(zip(model.labels_.names, estimated_priors(own, model.model_.counts_).tolist(), strict=True))
        note("the estimated priors are " + ", ".join(f"{name}: {share:.3f}" for name, share in priors.items()) + ".")
        model = model.with_decision(priors=priors)

    def answers(block: Table) -> pd.DataFrame:
        table = model.decide(block.X, probabilities=True)
        first = [name for name in table if name in ("prediction", "rejected", "cluster") or name.startswith("p_")]
        return beside_identifiers(model, block, table[[*first, *table.columns.drop(first)]])

    with summed_over_blocks():
        write_table(map(answers, blocks()), output)
    job.tell()

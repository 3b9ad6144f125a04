"""`ptpattern predict`: apply a saved model to new rows, a block at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from ptpattern.classifier import Classifier
from ptpattern.cli.job import Job
from ptpattern.data import Table, stream_table, summed_surprises, write_table
from ptpattern.decision import estimated_priors
from ptpattern.errors import Caution, InputError, note, quiet


def beside_identifiers(model: Any, table: Table, answers: pd.DataFrame) -> pd.DataFrame:
    """Put the columns that tell the rows apart before the answers, under names that the answers do not have."""
    identifiers = table.X[[name for name in model.schema_.identifiers if name in table.X]]
    return pd.concat(
        [identifiers.rename(columns=lambda name: f"{name} (input)" if name in answers else name), answers], axis=1
    )


def run(job: Job) -> None:
    model, path, output = job.saved_model(), job.config["data"]["path"], job.config["output"]
    if not path:
        raise InputError("data.path is missing. Give the file with the rows to predict.")
    if output and Path(output).expanduser().resolve() == Path(path).expanduser().resolve():
        raise InputError(f"output={output} would replace an input. Choose another name.")

    def blocks() -> Iterator[Table]:
        return stream_table(path, job.reading(model.source_), labelled=False, like=model.schema_)

    if isinstance(model, Classifier) and model.decision_.estimate:  # from all rows, and not from each block
        with quiet(Caution):  # the second pass gives them
            own = torch.cat([model.model_posterior(block.X).float() for block in blocks()])
        priors = dict(zip(model.labels_.names, estimated_priors(own, model.model_.counts_).tolist(), strict=True))
        note("the estimated priors are " + ", ".join(f"{name}: {share:.3f}" for name, share in priors.items()) + ".")
        model = model.with_decision(priors=priors)

    def answers(block: Table) -> pd.DataFrame:
        table = model.decide(block.X, probabilities=True)
        first = [name for name in table if name in ("prediction", "rejected", "cluster") or name.startswith("p_")]
        return beside_identifiers(model, block, table[[*first, *table.columns.drop(first)]])

    with summed_surprises():
        write_table(map(answers, blocks()), output)
    job.tell()

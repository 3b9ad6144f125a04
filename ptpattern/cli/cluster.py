"""`ptpattern cluster`: group rows that have no labels."""

import pandas as pd

from ptpattern.cli.job import Job
from ptpattern.cli.outputs import refuse_overwriting, with_context, write_run
from ptpattern.cli.working_list import beside_identifiers
from ptpattern.data import normalized_name
from ptpattern.errors import InputError, note
from ptpattern.estimators import Clusterer
from ptpattern.io import infer_schema
from ptpattern.io.formats.request import LABEL_NAMES
from ptpattern.report.run_result import RunResult, described_data


def run(job: Job) -> None:
    config = job.config
    for option in ("test_path", "stream", "time", "by"):
        if config["data"][option]:
            raise InputError(f"cluster does not take data.{option}. Leave it out; predict applies the model to a file.")
    refuse_overwriting(job, "assignments.csv", "centers.csv")
    options = {name: config[name] for name in ("method", "k", "covariance", "restarts")}
    clusterer = Clusterer(**options, **job.estimator_options())
    table = job.data.table(labelled=False)
    clusterer.set_params(**table.roles(job.data.read_options()))
    schema = clusterer.completed(infer_schema([table], job.data.read_options()), table.X)
    clusterer.learn(schema, table.inputs, table.weight)
    label_like = [name for name in clusterer.schema_.columns.names if normalized_name(name) in LABEL_NAMES]
    if label_like and table.target is None:
        note(f"column {label_like[0]!r} is clustered like any other. Pass data.target={label_like[0]} to set it aside.")
    clusterer.source_ = job.data.for_later_files(table.target)
    model = clusterer.model_
    record = {
        "format": 1,
        "model": clusterer.method,
        "params": options | {"k": clusterer.k_},
        "data": described_data(clusterer, table),
        "sizes": clusterer.centers_.iloc[:, 0].tolist(),
        **({"distortion": model.distortion_} if clusterer.method == "kmeans" else {"bic": model.bic_}),
        "scores": clusterer.scores_,
    }
    assignments = beside_identifiers(clusterer, table, clusterer.decide(table.inputs, probabilities=True))
    tables = {
        "assignments.csv": pd.concat([assignments, table.y], axis=1),
        "centers.csv": clusterer.centers_.reset_index(allow_duplicates=True),
    }
    write_run(job, with_context(job, RunResult("cluster", record, clusterer, table, tables=tables)))

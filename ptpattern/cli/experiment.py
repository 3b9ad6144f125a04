"""What `train`, a sweep and `compare` share: the table, its folds and the test file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from ptpattern.cli.job import Job
from ptpattern.cli.outputs import with_context
from ptpattern.data import OutOfFold, Rows
from ptpattern.errors import InputError
from ptpattern.estimators import Classifier
from ptpattern.estimators.streaming import streamed_table
from ptpattern.io import Table, infer_schema, load_table, stream_table
from ptpattern.io.formats.folders import test_part
from ptpattern.io.loading import files_of
from ptpattern.metrics.by_group import groups_of, with_groups
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.scorer import scorer_of
from ptpattern.modules import BaseModule
from ptpattern.options import Whole, check_option
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.pipeline.folds import TEST_SHARE
from ptpattern.report.run_result import RunResult, described_data
from ptpattern.schema import summed_over_blocks
from ptpattern.validation.cross_validation import CrossValidation
from ptpattern.validation.leakage import warn_of_overlap
from ptpattern.validation.new_rows import tested


def options_of(fitted: Classifier) -> dict[str, Any]:
    return {name: _plain(value) for name, value in fitted.chosen_model().options().items()}


def _plain(value: Any) -> Any:
    """Write an option for JSON: a model or a step by its name, and the members of an ensemble with their options."""
    if isinstance(value, list | tuple):
        return [repr(item) if isinstance(item, BaseModule) else _plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, BaseModule):
        return value.key()
    return value if isinstance(value, str | int | float | None) else getattr(value, "__qualname__", repr(value))


def groups_in(table: Table | None) -> pd.Series | None:
    return None if table is None or table.by is None else groups_of(table.by, table.X, len(table))


@dataclass
class Experiment:
    job: Job
    template: Classifier
    encoded: EncodedTable
    table: Table  # all rows, or a stream's first block

    @classmethod
    def of(cls, job: Job, **arguments: Any) -> Self:
        template = Classifier(**job.common() | job.decision() | arguments, monotone=job.monotone())
        data = job.config["data"]
        options = job.read_options()
        validates = job.config["validation"]["method"] != "none"
        template.run()  # which refuses a wrong device before the rows are read
        if data["path"] and not data["test_path"]:
            test_set = test_part(files_of(data["path"])[0])
            if test_set:
                data["test_path"] = str(test_set)
        if options.by is not None and (data["stream"] or not (data["test_path"] or validates)):
            raise InputError("data.by needs held-out rows that are no stream. Give it to evaluate instead.")
        lazily = template.chosen_model().reads_items
        if data["stream"] and data["path"]:
            if options.time is not None:
                raise InputError(
                    "a stream is shuffled, so it takes no data.time. Give the later rows as data.test_path."
                )
            first: list[Table] = []

            def blocks() -> Iterator[Table]:
                for block in stream_table(data["path"], job.file_options(data["path"])):
                    first[:] = first or [block]
                    yield block

            encoded = streamed_table(blocks, template, options)
            table = first[0]
        else:
            table = job.table()
            schema = template.completed(infer_schema([table], options), table.X)
            roles = table.y, table.weight, table.groups
            encoded = EncodedTable.of(table.inputs, *roles, schema, time=table.time, lazily=lazily)
            encoded = replace(encoded, row_numbers=table.lines if len(files_of(data["path"])) == 1 else None)
        template.set_params(**table.roles(options))
        if not encoded.streamed:
            encoded = encoded.by_entity(table.inputs, template.keep, template.symbolic)
        encoded = replace(encoded, source=job.source(table.target))
        experiment = cls(job, template, encoded, table)
        template.decision(encoded.labels)  # mistakes show now, and not after the training
        groups_in(table)
        test = next(experiment.test_blocks(), None)
        if test is not None:
            rows = Rows.of(encoded.schema.encode(test.X, warn=False, lazily=lazily), encoded.labels.encode(test.y))
            warn_of_overlap(encoded, rows, test.name)
        return experiment

    @cached_property
    def cv(self) -> CrossValidation | None:
        options = self.job.config["validation"]
        method = options["method"]
        folds = options["folds"]
        repeats = options["repeats"]
        if method == "none":
            if folds is not None or repeats != 1 or options["seed"] is not None or options["test_share"] != TEST_SHARE:
                raise InputError("validation=none takes no other validation option. Leave out one or the other.")
            for name in self.template.decision(self.encoded.labels).tuned_options:
                raise InputError(f"decision.{name} is tuned on held-out rows, so it cannot have validation=none.")
            return None
        check_option("validation.folds", folds, Whole | None)
        check_option("validation.seed", options["seed"], Whole | None)
        if folds is not None and method not in ("auto", "kfold"):
            raise InputError(f"validation={method} has no folds. Leave out validation.folds, or pass validation=kfold.")
        splitting = method if folds is None else folds, repeats, options["test_share"]
        return CrossValidation.of(self.template, self.encoded, *splitting, options["metric"], options["seed"])

    def required_cv(self, what: str) -> CrossValidation:
        if self.cv is None:
            raise InputError(f"{what} chooses by validation, so it cannot have validation=none. Leave that out.")
        return self.cv

    @cached_property
    def test_table(self) -> Table | None:
        data = self.job.config["data"]
        if not data["test_path"] or self.encoded.streamed:
            return None
        table = load_table(data["test_path"], self._test_options(), like=self.encoded.schema)
        self.encoded.labels.match(table.y, table.name)
        return table

    def _test_options(self) -> Any:
        return replace(self.job.file_options(self.job.config["data"]["test_path"]), target=self.table.target)

    def test_blocks(self) -> Iterator[Table]:
        path = self.job.config["data"]["test_path"]
        if self.test_table is not None:
            yield self.test_table
        elif path:
            yield from stream_table(path, self._test_options(), like=self.encoded.schema)

    def tested(self, fitted: Classifier) -> Evaluation | None:
        with summed_over_blocks():
            tables = self.test_blocks()
            blocks = [(fitted.model_posterior(each.by_line), np.asarray(each.y), each.weight) for each in tables]
        if not blocks:
            return None
        log_proba, labels, weights = zip(*blocks, strict=True)
        y = fitted.labels_.match(np.concatenate(labels), self.test_table.name if self.test_table else "the test file")
        weight = None if weights[0] is None else torch.from_numpy(np.concatenate(weights))
        metric = self.job.config["validation"]["metric"]
        decision = self.template.decision(self.encoded.labels)
        scorer = scorer_of(metric, len(self.encoded.labels)).under(decision)
        return tested(fitted, OutOfFold.of(torch.cat(log_proba), Rows(y[:, None], y, weight)), scorer)

    def result(
        self, name: str, fitted: Classifier, resources: dict[str, Any], validation: Evaluation | None, metrics: Any
    ) -> RunResult:
        """Score the test file, and gather all that is known of the chosen classifier."""
        test = self.tested(fitted)
        encoded = self.encoded
        test_groups = groups_in(self.test_table) if test else None
        if test and test_groups is not None:
            test = with_groups(test, test_groups)
        elif validation:
            groups = groups_in(self.table)
            if groups is not None:
                validation = with_groups(validation, groups)
        sizes = np.sum([np.bincount(part.y.cpu(), minlength=len(encoded.labels)) for part in encoded.parts], 0)
        classes = dict(zip(encoded.labels.names, sizes.tolist(), strict=True))
        encoders = encoded.schema.encoders.values()
        record = {
            "format": 1,
            "model": name,
            "params": options_of(fitted),
            "features": [step.key() for step in (*encoders, *(step for step in fitted.features_ if not step.idle_))],
            "finetuned": bool(fitted.finetuning),
            "data": described_data(fitted, self.table) | {"rows": sum(classes.values()), "classes": classes},
            "validation": metrics,
            "test": test and test.metrics,
            "resources": resources,
        }
        result = RunResult("train", record, fitted, self.table, validation, test, self.test_table, self.cv)
        return with_context(self.job, result)

"""What `train`, a sweep and `compare` share: the table, its folds and the test file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from ptpattern.base import BaseModule
from ptpattern.cli.data_options import DataOptions
from ptpattern.cli.job import Job
from ptpattern.cli.outputs import with_context
from ptpattern.cli.testset import TestSet
from ptpattern.errors import InputError
from ptpattern.estimators import Classifier
from ptpattern.estimators.streaming import streamed_table
from ptpattern.io import Table, infer_schema, stream_table
from ptpattern.io.formats.folders import test_part
from ptpattern.io.loading import files_of
from ptpattern.metrics.by_group import groups_of, with_groups
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.scorer import scorer_of
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.report.run_result import RunResult, described_data
from ptpattern.validation.cross_validation import CrossValidation


def options_of(fitted: Classifier) -> dict[str, Any]:
    """Return the hyperparameters of a classifier's model, as result.json has them."""
    return {name: _for_json(value) for name, value in fitted.chosen_model().options().items()}


def _for_json(value: Any) -> Any:
    """Write an option for JSON: a model or a step by its name, and the members of an ensemble with their options."""
    if isinstance(value, list | tuple):
        return [repr(item) if isinstance(item, BaseModule) else _for_json(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, BaseModule):
        return value.key()
    return value if isinstance(value, str | int | float | None) else getattr(value, "__qualname__", repr(value))


def groups_in(table: Table | None) -> pd.Series | None:
    """Return each row's value of the column `data.by`, by which metrics are broken down, or None."""
    return None if table is None or table.by is None else groups_of(table.by, table.X, len(table))


@dataclass
class Experiment:
    """A job's table, encoded, with the classifier that its options describe."""

    job: Job
    template: Classifier  # not fitted
    encoded: EncodedTable
    table: Table  # all rows, or a stream's first block
    test_set: TestSet | None

    @classmethod
    def of(cls, job: Job, **arguments: Any) -> Self:
        """Read a job's files. `arguments` are the classifier's, besides those that all commands have."""
        template = Classifier(**job.estimator_options() | job.decision() | arguments, monotone=job.monotone())
        template.run()  # this refuses a wrong device before the rows are read
        _adopt_test_folder(job)
        data = job.data
        if data.read_options().by is not None and (data.stream or not (data.test_path or job.validation.is_on)):
            raise InputError("data.by needs held-out rows that are no stream. Give it to evaluate instead.")
        table, encoded = _streamed(data, template) if data.stream and data.path else _in_memory(data, template)
        encoded = replace(encoded, source=data.for_later_files(table.target))
        # These two results are not needed yet. The calls show the user's mistakes now, and not after the training.
        template.decision(encoded.labels)
        groups_in(table)
        test_set = None
        if data.test_path:
            options = replace(data.file_options(data.test_path), target=table.target)
            test_set = TestSet(data.test_path, options, encoded)
            test_set.check()
        return cls(job, template, encoded, table, test_set)

    @cached_property
    def cv(self) -> CrossValidation | None:
        return self.job.validation.cross_validation(self.template, self.encoded)

    def required_cv(self, what: str) -> CrossValidation:
        """Return the cross-validation, or refuse `validation=none` on behalf of `what`, such as "compare"."""
        if self.cv is None:
            raise InputError(f"{what} chooses by validation, so it cannot have validation=none. Leave that out.")
        return self.cv

    def _tested(self, fitted: Classifier) -> Evaluation | None:
        if self.test_set is None:
            return None
        labels = self.encoded.labels
        scorer = scorer_of(self.job.validation.metric, len(labels)).under(self.template.decision(labels))
        return self.test_set.evaluation(fitted, scorer)

    def result(
        self, name: str, fitted: Classifier, resources: dict[str, Any], validation: Evaluation | None, metrics: Any
    ) -> RunResult:
        """Score the test file, and gather all that is known of the chosen classifier."""
        test = self._tested(fitted)
        test_table = self.test_set.table if self.test_set else None
        encoded = self.encoded
        test_groups = groups_in(test_table)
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
        result = RunResult(
            command="train",
            record=record,
            estimator=fitted,
            table=self.table,
            validation=validation,
            test=test,
            test_table=test_table,
            cv=self.cv,
        )
        return with_context(self.job, result)


def _adopt_test_folder(job: Job) -> None:
    """Take the test rows from a folder that has a part for training and one for testing, unless others are given."""
    if job.data.path and not job.data.test_path:
        found = test_part(files_of(job.data.path)[0])
        if found:
            job.config["data"]["test_path"] = str(found)


def _in_memory(data: DataOptions, template: Classifier) -> tuple[Table, EncodedTable]:
    """Read and encode a table, and give the template the roles that the options name."""
    options = data.read_options()
    table = data.table()
    template.set_params(**table.roles(options))
    schema = template.completed(infer_schema([table], options), table.X)
    encoded = template.encode(table.inputs, table.y, table.weight, table.groups, table.time, schema=schema)
    is_one_file = len(files_of(data.path)) == 1
    return table, replace(encoded, row_numbers=table.lines if is_one_file else None)


def _streamed(data: DataOptions, template: Classifier) -> tuple[Table, EncodedTable]:
    """Encode a file that is read in blocks, as `_in_memory` does. The table that is returned is its first block."""
    options = data.read_options()
    if options.time is not None:
        raise InputError("a stream is shuffled, so it takes no data.time. Give the later rows as data.test_path.")
    blocks = partial(stream_table, data.path, data.file_options(data.path))
    first, encoded = streamed_table(blocks, template, options)
    template.set_params(**first.roles(options))
    return first, encoded

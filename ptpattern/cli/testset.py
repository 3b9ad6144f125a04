"""The labelled rows of `data.test_path`, on which a run's model is scored at the end."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ptpattern.data import OutOfFold, Rows
from ptpattern.estimators import Classifier
from ptpattern.io import Table, load_table, stream_table
from ptpattern.io.loading import Paths
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.scorer import Scorer
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.schema import ReadOptions, summed_over_blocks
from ptpattern.validation.leakage import warn_of_overlap
from ptpattern.validation.new_rows import tested


@dataclass(frozen=True)
class TestSet:
    """A test file, which is read whole, or in blocks if the training file was."""

    path: Paths
    options: ReadOptions
    training: EncodedTable

    @cached_property
    def table(self) -> Table | None:
        """All rows of the file, or None for a stream."""
        if self.training.streamed:
            return None
        table = load_table(self.path, self.options, like=self.training.schema)
        self.training.labels.match(table.y, table.name)  # called for its warning of unknown classes
        return table

    def blocks(self) -> Iterator[Table]:
        if self.table is None:
            return stream_table(self.path, self.options, like=self.training.schema)
        return iter([self.table])

    def check(self) -> None:
        """Read the first block, so that mistakes show before the training, and warn of training rows in it."""
        first = next(self.blocks())
        training = self.training
        x = training.schema.encode(first.X, warn=False, lazily=training.reads_items)
        warn_of_overlap(training, Rows.of(x, training.labels.encode(first.y)), first.name)

    def evaluation(self, fitted: Classifier, scorer: Scorer) -> Evaluation:
        """Predict all rows of the file, and return how the classifier did."""
        log_probas = []
        labels = []
        weights = []
        with summed_over_blocks():
            for block in self.blocks():
                log_probas.append(fitted.model_log_proba(block.by_line))
                labels.append(np.asarray(block.y))
                if block.weight is not None:
                    weights.append(torch.from_numpy(block.weight))
        y = fitted.labels_.match(np.concatenate(labels), block.name)
        # `OutOfFold` needs only the labels and weights, so the labels stand in for x.
        rows = Rows(y[:, None], y, torch.cat(weights) if weights else None)
        return tested(fitted, OutOfFold.of(torch.cat(log_probas), rows), scorer)

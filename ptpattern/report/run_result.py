"""All that a run has found, as the summary and the report take it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ptpattern.errors import InputError, note
from ptpattern.estimators import Classifier, Clusterer
from ptpattern.io import Table
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.models import Additive
from ptpattern.monitoring.checkup import Checkup
from ptpattern.validation.cross_validation import CrossValidation

_WIDEST_SCORECARD = 200  # columns


@dataclass(frozen=True)
class RunResult:
    """The fitted model of one command, with its scores, its tables and how it was made."""

    command: Literal["train", "sweep", "compare", "cluster", "evaluate"]
    record: dict[str, Any]  # the content of result.json
    estimator: Classifier | Clusterer  # fitted to all rows
    table: Table  # the training rows; of a stream, only the first block
    validation: Evaluation | None = None  # its `positions` index `table`, unless the rows were streamed
    test: Evaluation | None = None
    test_table: Table | None = None  # None for a stream
    cv: CrossValidation | None = None
    leaderboard: pd.DataFrame | None = None
    grid_scores: pd.DataFrame | None = None  # the winning model's hyperparameters, as in orders.csv
    best_params: Mapping[str, Any] = field(default_factory=dict)  # the winning setting of `grid_scores`
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # further files of the run, by name
    importance: pd.DataFrame | None = None
    checkup: Checkup | None = None  # only for `evaluate`, where `table` holds the later rows
    notes: Sequence[str] = ()
    config: str = ""
    folder: Path = Path()
    typed_command: str = ""  # the command line that made the run
    predict_command: str = ""

    @property
    def evaluation(self) -> Evaluation | None:
        """The evaluation on the test file, or else that of validation."""
        return self.test or self.validation

    @cached_property
    def scorecard(self) -> pd.DataFrame | None:
        """The model's scorecard, if it has one and is not too wide."""
        classifier = self.estimator
        if self.command == "evaluate" or not isinstance(classifier, Classifier) or len(classifier.classes_) != 2:
            return None
        try:
            return classifier.scorecard() if len(classifier.schema_.columns) <= _WIDEST_SCORECARD else None
        except InputError as error:
            if isinstance(classifier.model_, Additive):  # its user expects a scorecard
                note(str(error))
            return None


def described_data(estimator: Classifier | Clusterer, table: Table) -> dict[str, Any]:
    """Return what was decided about each column, as result.json has it."""
    schema = estimator.schema_
    names = schema.plain.names
    return {
        "source": table.name,
        "target": table.target,
        "rows": len(table),
        "unlabelled": table.unlabelled,
        "numeric": [names[position] for position in schema.plain.numbers],
        "symbolic": [names[position] for position in schema.columns.symbolic],
        "dates": schema.dates,
        "media": schema.media,
        "ignored": schema.ignored,
        "dropped": {name: why for step in estimator.features_ for name, why in getattr(step, "dropped_", {}).items()},
    }

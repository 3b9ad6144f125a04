"""Choosing the hyperparameters of one model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ptpattern.data.workers import keeps_workers
from ptpattern.estimators import Classifier
from ptpattern.selection.leaderboard import summary
from ptpattern.selection.ranking import expectation, ranking
from ptpattern.selection.search import Candidate, Search, Trial
from ptpattern.validation.cross_validation import CrossValidation, as_classifier


@dataclass
class Selection:
    """The hyperparameters that were tried: `.table`, `.best_params`, `.best` (fitted to all rows) and `.metrics`."""

    cv: CrossValidation
    trials: list[Trial]

    def __repr__(self) -> str:
        return f"Selection(best_params={self.best_params} of {len(self.trials)}, {self.winner.evaluation})"

    @cached_property
    def winner(self) -> Trial:
        return self.trials[ranking([trial.score for trial in self.trials])[0]]

    @property
    def best_params(self) -> dict[str, Any]:
        return self.winner.params

    @cached_property
    def best(self) -> Classifier:
        return self.winner.fitted(self.cv.encoded, self.metrics)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each trial, in the order of the grid."""
        return table_of(self.trials, self.winner)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The winner's metrics, with `beats_guessing`.

        After a choice, they also have `selected_from` and the `corrected_` figures.
        """
        return expectation(self.winner.evaluation, [trial.score for trial in self.trials], self.cv.run.seed)


def table_of(trials: list[Trial], best: Trial) -> pd.DataFrame:
    """Return a row for each trial: its hyperparameters, its metrics, and whether it is the `best`."""

    def row(trial: Trial) -> dict[str, Any]:
        errors = int((~trial.evaluation.right).sum())
        return {**trial.params, **summary(trial.evaluation), "errors": errors, "best": trial.results is best.results}

    return pd.DataFrame(map(row, trials))


def select(classifier: Classifier, grid: Any, cv: CrossValidation, scores_training: bool) -> Selection:
    """Validate each point of a grid. Raise if the winner cannot reach what the decision's options ask."""
    search = Search(cv, scores_training)
    search.run([Candidate(classifier.chosen_model().key(), classifier, grid)])
    selection = Selection(cv, search.trials)
    selection.winner.evaluation.decision.require_reached()
    return selection


@keeps_workers
def select_order(
    classifier: Classifier,
    X: Any,
    y: Any = None,
    grid: Any = "auto",
    folds: Any = 5,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    repeats: int = 1,
    test_share: float = 0.2,
    metric: Any = "risk",
    time: Any = None,
) -> Selection:
    """Choose options by the cross-validated `metric`, with ties to the simpler model.

    If the metric is the risk, the log loss chooses among the values of a penalty `l2` that are not measurably worse.

    Args:
        grid: the values to try for each option, as in {"k": range(1, 31)} or {"features__pca__components": [5, 10]};
            or "auto" for the model's own grid. The other arguments are those of `cross_validate`.
    """
    if isinstance(y, dict):  # a torch Dataset has its own labels, so the grid may come in the place of y
        grid = y
        y = None
    classifier = as_classifier(classifier)
    encoded = classifier.encode(X, y, sample_weight, groups, time)
    cv = CrossValidation.of(classifier, encoded, folds=folds, repeats=repeats, test_share=test_share, metric=metric)
    return select(classifier, grid, cv, scores_training=True)

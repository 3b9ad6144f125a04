"""Choosing among candidates: the order of one model, or the jobs of a sweep."""

import itertools
import math
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ptpattern.errors import InputError, option, quiet, suggest
from ptpattern.estimators import Classifier, Pipeline
from ptpattern.evaluation.criterion import RISK
from ptpattern.evaluation.metrics import Evaluation
from ptpattern.evaluation.statistics import corrected
from ptpattern.evaluation.validation import Validator, as_classifier, make_validator
from ptpattern.features import ENCODERS

_SETTLED_BEFORE = ("keep", "drop", "symbolic", "text", "device", "trainer")  # the table is encoded and placed once


@dataclass(frozen=True)
class Candidate:
    params: dict[str, Any]  # what sets it apart from the others
    classifier: Classifier  # not fitted


@dataclass(frozen=True)
class Trial(Candidate):
    evaluation: Evaluation

    @property
    def sort_key(self) -> tuple[Any, ...]:
        """Sorts by the criterion, and equals by simplicity."""
        return round(self.evaluation.loss, 12), *self.simplicity

    @property
    def simplicity(self) -> tuple[Any, ...]:
        settings = [value for name, value in self.params.items() if name.startswith("features__")]
        of_steps = [value for value in settings if isinstance(value, int | float)]
        model = self.classifier.chosen_model()
        return model.key(), model.flexibility(), of_steps


def summed(trials: Sequence[Trial]) -> dict[str, np.ndarray]:
    """Return each trial's losses and right answers in each independent unit, simplest first, and the units' sizes."""
    evaluations = [trial.evaluation for trial in sorted(trials, key=lambda trial: trial.simplicity)]
    return {
        "cost": np.stack([evaluation.losses for evaluation in evaluations]),
        "right": np.stack([evaluation.summed(evaluation.right) for evaluation in evaluations]),
        "size": evaluations[0].summed(1),
    }


def correction(winner: Evaluation, sums: Mapping[str, np.ndarray], seed: int) -> dict[str, Any]:
    """Return what the metrics of a winner must add. Choosing only flatters it, so any better estimate is noise."""
    accuracy, loss = math.inf, -math.inf
    if len(sums["cost"]) > 1:
        accuracy, loss = corrected(sums["cost"], [sums["right"], sums["cost"]], sums["size"], seed)
    name, sign = winner.criterion.name, winner.criterion.sign
    of_criterion = {f"corrected_{name}": sign * max(loss, winner.loss)}
    accuracy = min(accuracy, winner.headline["accuracy"])
    return {"selected_from": len(sums["cost"]), "corrected_accuracy": accuracy, **of_criterion}


def figures(evaluation: Evaluation) -> dict[str, Any]:
    """Return the columns that every ranked table has, and those of a criterion other than the risk."""
    headline = evaluation.headline
    low, high = headline["interval"]
    usual = {"risk": headline["risk"], "accuracy": headline["accuracy"], "interval_low": low, "interval_high": high}
    chosen = {"metric": name, name: headline[name]} if (name := headline.get("metric")) else {}
    of_risk = dict(zip(("risk_low", "risk_high"), headline["risk_interval"], strict=True))
    return usual | {"log_loss": headline["log_loss"]} | of_risk | chosen | _on_training_rows(evaluation.training)


def _on_training_rows(training: Evaluation | None) -> dict[str, float]:
    if training is None:
        return {}
    criterion, error = training.criterion, np.average(~training.right, weights=training.truth.weight)
    value = criterion.sign * training.loss if math.isfinite(training.loss) else math.nan
    return {"training_error": float(error), f"training_{criterion.name}": value}


@dataclass
class Selection:
    """The orders that were tried: `.table`, `.best_params`, `.best` (fitted to all rows) and `.metrics`."""

    validator: Validator
    trials: list[Trial]

    def __repr__(self) -> str:
        return f"Selection(best_params={self.best_params} of {len(self.trials)}, {self.winner.evaluation})"

    @cached_property
    def winner(self) -> Trial:
        return min(self.trials, key=lambda trial: trial.sort_key)

    @property
    def best_params(self) -> dict[str, Any]:
        return self.winner.params

    @cached_property
    def best(self) -> Classifier:
        return self.winner.evaluation.vouching_for(clone(self.winner.classifier).learn(self.validator.encoded))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each candidate, in the order of the grid."""
        rows = [{**t.params, **figures(t.evaluation), "errors": int((~t.evaluation.right).sum())} for t in self.trials]
        return pd.DataFrame(rows).assign(best=[trial is self.winner for trial in self.trials])

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The winner's, with `selected_from` and `corrected_accuracy` if there was a choice."""
        chosen = (
            correction(self.winner.evaluation, summed(self.trials), self.validator.run.seed)
            if len(self.trials) > 1
            else {}
        )
        return self.winner.evaluation.metrics | chosen


def candidates(classifier: Classifier, grid: Any, validator: Validator, fixed: Container[str] = ()) -> list[Candidate]:
    """Return a clone for each combination. A name is the model's option, or else the classifier's.

    The model's own grid leaves out the options that are `fixed`.
    """
    classifier = clone(classifier).set_params(model=clone(classifier.chosen_model()))
    model, criterion = classifier.chosen_model(), validator.criterion
    if model.stops_early and model.options()["metric"] is None and criterion != RISK and criterion.is_named:
        model.set_params(metric=criterion.name)
    if isinstance(grid, str) and grid == "auto":
        schema, data = validator.encoded.schema, validator.encoded.dataset(validator.run)
        with quiet():
            grid = model.grid(Pipeline.prepare(schema, classifier.features, model, data)[1])
        grid = {name: values for name, values in grid.items() if name not in fixed}
    if not isinstance(grid, Mapping):
        raise InputError(f"{option('grid', grid)} is not possible. Give auto, or a list of values for each option.")
    known, keys, values = classifier.get_params(), [], []
    for name, given in grid.items():
        path = str(name).replace(".", "__")
        keys.append(f"model__{path}" if f"model__{path}" in known else path)
        if keys[-1] not in known:
            options = [key.removeprefix("model__") for key in known if "__" in key]
            unknown = f"{option('grid')} names {name!r}, which is not an option of {model.key()}"
            raise InputError(f"{unknown}. {suggest(name, options)}")
        is_of_encoder = re.match(rf"features__({'|'.join(ENCODERS)})(_\d+)?__", keys[-1])
        if keys[-1] in _SETTLED_BEFORE or is_of_encoder:
            reason = f"{option('grid')} cannot vary {name!r}, which all candidates share"
            raise InputError(f"{reason}. Validate each value on its own, as a sweep (-m) or GridSearchCV does.")
        listed = given.tolist() if hasattr(given, "tolist") else given
        values.append(list(listed) if isinstance(listed, list | tuple | range) else [listed])
        if not values[-1]:
            raise InputError(f"{option('grid')} has no value for {name!r}. Give some.")
    return [
        Candidate(dict(zip(grid, row, strict=True)), clone(classifier).set_params(**dict(zip(keys, row, strict=True))))
        for row in itertools.product(*values)
    ]


def select(classifier: Classifier, grid: Any, validator: Validator) -> Selection:
    options = candidates(classifier, grid, validator)
    validator = replace(validator, scores_training=True) if len(options) > 1 else validator
    evaluations = validator.evaluate([each.classifier for each in options])
    trials = [Trial(each.params, each.classifier, judged) for each, judged in zip(options, evaluations, strict=True)]
    selection = Selection(validator, trials)
    selection.winner.evaluation.decision.require_reached()
    return selection


def select_order(
    classifier: Classifier,
    X: Any,
    y: Any,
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
    """Choose options by the cross-validated `metric`, with ties to the simpler order.

    Args:
        grid: the values to try for each option, as in {"k": range(1, 31)} or {"features__pca__components": [5, 10]};
            or "auto" for the model's own grid. The other arguments are those of `cross_validate`.
    """
    classifier = as_classifier(classifier)
    encoded = classifier.encode(X, y, sample_weight, groups, time)
    validator = make_validator(classifier, encoded, folds, repeats, test_share, metric)
    return select(classifier, grid, validator)

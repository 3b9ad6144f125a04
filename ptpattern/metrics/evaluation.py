"""The metrics of predictions, pooled over all folds, with their intervals.

A unit is a set of rows that is independent of the others: a group, or one row with its repeats. Intervals and tests
count units, not rows.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data import OutOfFold, Population
from ptpattern.decisions.decision import Choices, Decision
from ptpattern.errors import InputError
from ptpattern.kernels.metrics import METRICS, Predictions
from ptpattern.metrics.scorer import RISK, Scorer
from ptpattern.metrics.statistics import accuracy_interval, loss_interval, mean_interval
from ptpattern.metrics.threshold_noise import influence_of_threshold
from ptpattern.schema import Labels

_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Evaluation:
    """Predictions for rows that their model did not learn from: `.log_proba`, `.predictions` and `.metrics`."""

    method: str  # how the rows were held out, such as "kfold"; "test" for new rows, and "training" for learnt ones
    labels: Labels
    held_out: OutOfFold
    decision: Decision
    log_posterior: Tensor  # (N, C), after the decision's calibration and priors
    scorer: Scorer = RISK
    population: Population = field(default_factory=Population)  # gives the weights of every rate and mean
    training: "Evaluation | None" = None  # of some rows that the first fold's model did learn from
    by_group: pd.DataFrame | None = None  # the figures for each value of a column, if `by` named one
    differences: dict[Any, list[str]] = field(default_factory=dict)  # each group's `differs`, phrase by phrase

    def __repr__(self) -> str:
        names = dict.fromkeys(["accuracy", "risk", "log_loss", self.scorer.name])
        found = ", ".join(f"{name}={self.headline[name]:.4f}" for name in names)
        return f"Evaluation({self.method}, {len(self.log_posterior):,} predictions, {found})"

    @property
    def log_proba(self) -> np.ndarray:
        return self.log_posterior.numpy()

    @property
    def positions(self) -> np.ndarray:
        """The row of the table that each prediction is for."""
        positions = self.held_out.positions
        return np.arange(len(self.held_out)) if positions is None else positions.numpy()

    @cached_property
    def choices(self) -> Choices:
        """The class decided, its expected risk, and whether the row is rejected."""
        return self.decision.choose(self.log_posterior)

    @property
    def predictions(self) -> np.ndarray:
        return self.labels.classes[self.choices.decided.numpy()]

    @cached_property
    def right(self) -> np.ndarray:
        """Whether each row's decided class is its true class."""
        return (self.choices.decided == self.held_out.y).numpy()

    @cached_property
    def sets(self) -> np.ndarray:
        """(N, C): whether each class is in each row's prediction set."""
        return self.decision.sets(self.log_posterior).numpy()

    @property
    def covered(self) -> np.ndarray:
        """Whether each row's prediction set holds its class."""
        y = self.rows.y
        return self.sets[np.arange(len(y)), y] & (y >= 0)

    @cached_property
    def cost(self) -> np.ndarray:
        """What the decision on each row cost, given its true class."""
        return self.decision.charged(self.held_out.y, self.choices.decided, self.choices.rejected).numpy()

    @cached_property
    def rows(self) -> Predictions:
        """The predictions, in the weights of the population."""
        y = self.held_out.y
        weight = self.population.of(self.held_out).weight
        decided = self.choices.decided
        return Predictions(self.log_posterior, y.numpy(), weight.numpy(), decided.numpy(), self.cost)

    @cached_property
    def units(self) -> np.ndarray:
        """The number of each row's independent unit."""
        return self.scorer.units(self.held_out.unit.numpy())

    def summed(self, values: np.ndarray | float) -> np.ndarray:
        """Return the weighted sum of the rows' values in each independent unit."""
        return np.bincount(self.units, self.rows.weight * values)

    @cached_property
    def losses(self) -> np.ndarray:
        """Each unit's weighted sum of the chosen metric, with the sign that makes lower better."""
        values = self.scorer.of_rows(self.rows, self.held_out.unit.numpy())
        point = self.decision.point
        # Except in a test, these same rows have set the operating point's threshold, which adds noise.
        if point and self.scorer.target is not None and self.method != "test":
            values = values + influence_of_threshold(self.rows, point)
        return self.scorer.sign * self.summed(values)

    @cached_property
    def loss(self) -> float:
        """The chosen metric, with the sign that makes lower better. It is infinite if the metric is undefined."""
        loss = float(self.losses.sum() / self.rows.weight.sum())
        return math.inf if math.isnan(loss) else loss

    @property
    def worst_loss(self) -> float:
        """The upper bound of `loss`. For a metric of which more is better, that is a score of 0."""
        if self.scorer == RISK:
            return max(float(self.decision.cost_matrix(self.log_posterior).max()), self.decision.reject_cost or 0)
        if self.scorer.function or self.scorer.name in ("log_loss", "brier"):
            return math.inf
        return 1 if self.scorer.sign > 0 else 0

    def _mean(self, metric: str) -> float:
        return float(np.average(METRICS[metric](self.rows), weights=self.rows.weight))

    @cached_property
    def headline(self) -> dict[str, Any]:
        """The few metrics that a ranking needs. The entry `interval` is the chosen metric's.

        When the folds follow time, the early ones have learnt from far fewer rows than the saved model. So the better
        end of each interval is extended to that of the later half of the rows.
        """
        metrics = self._pooled_headline()
        later = self._later_half()
        if later is None:
            return metrics
        later_metrics = later._pooled_headline()
        for name, sign in {"accuracy_interval": -1, "risk_interval": 1, "interval": self.scorer.sign}.items():
            low, high = metrics[name]
            later_low, later_high = later_metrics[name]
            metrics[name] = [min(low, later_low), high] if sign > 0 else [low, max(high, later_high)]
        return metrics

    def _later_half(self) -> "Evaluation | None":
        """Return the evaluation of the later half of a validation in time; None if there is no usable one."""
        time = self.held_out.time
        if time is None or self.method in ("test", "training"):
            return None
        is_later = time >= time.median()
        rows = self.held_out[is_later]
        rows = replace(rows, unit=rows.unit.unique(return_inverse=True)[1])
        later = replace(self, held_out=rows, log_posterior=self.log_posterior[is_later])
        return later if rows.weight.any() and math.isfinite(later.loss) else None

    def _pooled_headline(self) -> dict[str, Any]:
        """Return the headline metrics of all rows together."""
        metrics: dict[str, Any] = {name: self._mean(name) for name in ("accuracy", "risk", "log_loss")}
        low, high = self._share_interval(self.right, self.rows.weight)
        metrics["accuracy_interval"] = [low, high]
        metrics["risk_interval"] = self._cost_interval() if self.decision.has_costs else [1 - high, 1 - low]
        name = self.scorer.name
        if self.scorer == RISK:
            return metrics | {"interval": metrics["risk_interval"]}
        if math.isinf(self.loss):
            raise InputError(f"{name} is not defined on these held-out rows. Hold out rows of each class.")
        is_accuracy = name == "accuracy" and not self.scorer.function
        interval = metrics["accuracy_interval"] if is_accuracy else self.metric_interval()
        return metrics | {"metric": name, name: self.scorer.sign * self.loss, "interval": interval}

    def _share_of_a_row(self, classes: np.ndarray | None = None) -> float:
        """Return how much one more row would weigh among all rows, or among those of the rarest of some classes."""
        y = self.rows.y + 1  # bincount cannot take the -1 of an unseen class
        weight = self.rows.weight
        totals = np.bincount(y, weight)
        squares = np.bincount(y, weight**2)
        repeats = len(self.held_out) / self.held_out.rows
        if classes is None:
            return repeats * squares.sum() / totals.sum() ** 2
        return repeats * max(squares[c + 1] / totals[c + 1] ** 2 for c in classes)

    def _cost_interval(self) -> list[float]:
        """Return the 95 % interval of the risk. The costs are shifted so that none is negative, and shifted back."""
        costs = np.append(self.decision.cost_matrix(self.log_posterior).numpy(), self.decision.reject_cost or 0)
        least = min(0, costs.min())
        span = np.ptp(costs)
        unit = self.held_out.unit.numpy()
        totals, sizes = (np.bincount(unit, self.rows.weight * values) for values in (self.cost - least, 1))
        return [float(least + end) for end in loss_interval(totals, sizes, span * self._share_of_a_row(), span)]

    def metric_interval(self) -> list[float]:
        """Return the 95 % interval of the chosen metric."""
        scorer = self.scorer
        sizes = self.summed(1)
        if scorer.function:
            return mean_interval(scorer.sign * self.losses, sizes)
        if scorer.is_named and scorer.sign > 0:  # a built-in metric of which less is better
            worst = math.log(self.held_out.rows) if scorer.name == "log_loss" else 1
            return loss_interval(self.losses, sizes, worst * self._share_of_a_row(), math.inf)
        if scorer.name == "false_alarms":
            share_of_other_classes = np.count_nonzero(self.rows.y != scorer.target) / len(self.rows.y)
            return loss_interval(self.losses, sizes, self._share_of_a_row() / share_of_other_classes, 1)
        # The remaining metrics are at most 1, so the interval is found for 1 minus the metric. One row of the rarest
        # class can add most to that shortfall.
        present = np.flatnonzero(self.rows.by_class(self.rows.y)[:-1])
        worst = self._share_of_a_row(present if scorer.target is None else np.array([scorer.target]))
        low, high = loss_interval(sizes + self.losses, sizes, worst / (len(present) if scorer.target is None else 1), 1)
        return [1 - high, 1 - low]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The figures of the pooled predictions. Counts are of the rows as they are, and are means over any repeats.

        All other figures are about the rows in their weights, and with the classes in the shares of `priors` if that
        is not None.

        - `accuracy` counts rejected rows too, and `risk` charges `reject_cost` for each. `constant_risk` is that of the
          best decision that ignores the rows.
        - `interval` is the chosen metric's. `accuracy_interval` is Wilson's, and `risk_interval` allows for one more
          row of the worst cost. Groups and unequal weights widen them. A metric of your own gets a jackknife.
        - `auroc` and `average_precision` are means over each class against the rest; with two classes, the latter
          is the second class's. On some 60 rows, pooling the folds lowers the AUROC by about 0.02.
        - `calibration_error` is the mean difference between the top probability and how often it was right.
        - `confusion` has a row for each true class, and `per_class` has `rows`, `precision`, `recall` and `f1`.
        - Others are `balanced_accuracy`, `macro_f1`, `log_loss`, `brier`, `method`, `rows`, `errors` and `rejected`,
          and, depending on the decision's options, `recall`, `precision`, `false_alarms`, `accepted_error`,
          `coverage` and `set_size`.
        """
        decided, _, rejected = self.choices
        n_classes = len(self.labels)
        n_rows = self.held_out.rows

        def per_repeat(number: Any) -> Any:
            return (number if n_rows == len(decided) else number * n_rows / len(decided)).tolist()

        known = self.rows.y >= 0
        cells = self.rows.y[known] * n_classes + self.rows.decided[known]
        confusion = np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)
        recall, precision, f1 = self._class_rates()
        _, constant_risk = self.constant
        calibration_error = sum(share * abs(confidence - hit_rate) for confidence, hit_rate, share in self.calibration)
        per_class = zip(self.labels.names, per_repeat(confusion.sum(1)), precision, recall, f1, strict=True)
        return {
            "method": self.method,
            "priors": self.population.to_json(),
            "rows": n_rows,
            "errors": per_repeat((~self.right).sum()),
            "balanced_accuracy": float(np.nanmean(recall)),
            "macro_f1": float(np.nanmean(f1)),
            **{name: _float_or_none(self._mean(name)) for name in ("auroc", "average_precision", "brier")},
            "calibration_error": float(calibration_error),
            "rejected": per_repeat(rejected.numpy().sum()),
            "confusion": per_repeat(confusion),
            "per_class": {
                name: {"rows": n, "precision": _float_or_none(p), "recall": _float_or_none(r), "f1": _float_or_none(f)}
                for name, n, p, r, f in per_class
            },
            "constant_risk": constant_risk,
            **self._decision_metrics(),
            **self.headline,
        }

    @cached_property
    def guessing(self) -> "Evaluation":
        """The evaluation of a model that ignores the rows, and always predicts the class shares."""
        shares = torch.from_numpy(self.rows.by_class(self.rows.y)[:-1]).clamp(min=1e-12)
        log_proba = (shares / shares.sum()).log().expand_as(self.log_posterior)
        return replace(self, log_posterior=log_proba, decision=self.decision.untuned())

    @cached_property
    def constant(self) -> tuple[int | None, float]:
        """The best decision that ignores the rows, a class or None for rejecting all, and its risk."""
        y = self.held_out.y
        weight = self.rows.weight
        decision = self.decision
        # index 0 is for unseen classes
        shares = np.bincount(y.numpy() + 1, weight, len(self.labels) + 1) / weight.sum()
        costs = decision.cost_matrix(self.log_posterior).numpy()
        risks = shares[0] * costs.max() + shares[1:] @ costs
        if decision.reject_cost is not None and decision.reject_cost < risks.min():
            return None, decision.reject_cost
        return int(risks.argmin()), float(risks.min())

    def _decision_metrics(self) -> dict[str, float | None]:
        """Return the metrics that the options of the decision are about."""
        metrics = {
            name: float(np.average(counted, weights=weight)) if weight.any() else None
            for name, (counted, weight) in self._rates.items()
        }
        if self.decision.coverage is not None:
            metrics["set_size"] = float(np.average(self.sets.sum(1), weights=self._rates["coverage"][1]))
        return metrics

    @cached_property
    def _rates(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The decision's rates by name, each as a mask of the rows that count and the weights of its denominator."""
        decision = self.decision
        weight = self.rows.weight
        rates = {}
        point = decision.point
        if point:
            is_target = self.rows.y == point.target
            is_called = self.rows.decided == point.target
            rates["recall"] = (is_called, weight * is_target)
            rates["false_alarms"] = (is_called, weight * ~is_target)
            rates["precision"] = is_target, weight * is_called
        if decision.rejects:
            rates["accepted_error"] = ~self.right, weight * ~self.choices.rejected.numpy()
        if decision.coverage is not None:
            rates["coverage"] = self.covered, weight
        return rates

    def rate_interval(self, name: str) -> list[float]:
        """Return the 95 % interval of one of the decision's rates, such as "recall" or "coverage"."""
        return self._share_interval(*self._rates[name])

    def _share_interval(self, counted: np.ndarray, weight: np.ndarray) -> list[float]:
        unit = self.held_out.unit.numpy()
        return accuracy_interval(counted, weight, unit, grouped=unit.max() + 1 < self.held_out.rows)

    def _class_rates(self) -> tuple[np.ndarray, ...]:
        """Return each class's recall, precision and F1, or NaN for 0 / 0. torchmetrics cannot weigh rows."""
        rows = self.rows
        # The last entry of `by_class` is for unseen classes.
        actual = rows.by_class(rows.y)[:-1]
        called = rows.by_class(rows.decided)[:-1]
        hits = rows.by_class(rows.y, self.right)[:-1]
        with np.errstate(invalid="ignore"):
            return hits / actual, hits / called, 2 * hits / (actual + called)

    @cached_property
    def calibration(self) -> list[tuple[float, float, float]]:
        """The reliability table, whose bins divide the rows by the probability of their likeliest class.

        Each bin that has rows gives their mean probability, how often that class was right, and their share of all.
        """
        top_log_proba, likeliest = self.log_posterior.max(1)
        confidence = top_log_proba.double().exp().numpy()
        weight = self.rows.weight / self.rows.weight.sum()
        bin_of_row = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
        is_right = (likeliest == self.held_out.y).numpy()
        sums = (np.bincount(bin_of_row, weight * values) for values in (confidence, is_right, 1))
        return [(total / share, hits / share, share) for total, hits, share in zip(*sums, strict=True) if share]


def _float_or_none(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)

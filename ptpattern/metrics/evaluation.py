"""The figures of pooled predictions."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data import OutOfFold, Population
from ptpattern.decisions import Decision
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

    method: str
    labels: Labels
    held_out: OutOfFold
    decision: Decision
    log_posterior: Tensor  # (N, C), after the decision's calibration and priors
    scorer: Scorer = RISK
    population: Population = field(default_factory=Population)  # which every rate and mean is about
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
    def choices(self) -> tuple[Tensor, Tensor, Tensor]:
        """The class decided, its expected risk, and whether the row is rejected."""
        return self.decision.choose(self.log_posterior)

    @property
    def predictions(self) -> np.ndarray:
        return self.labels.classes[self.choices[0].numpy()]

    @cached_property
    def right(self) -> np.ndarray:
        return (self.choices[0] == self.held_out.y).numpy()

    @cached_property
    def sets(self) -> np.ndarray:
        return self.decision.sets(self.log_posterior).numpy()

    @property
    def covered(self) -> np.ndarray:
        """Whether each row's prediction set holds its class."""
        y = self.rows.y
        return self.sets[np.arange(len(y)), y] & (y >= 0)

    @cached_property
    def cost(self) -> np.ndarray:
        return self.decision.charged(self.held_out.y, self.choices[0], self.choices[2]).numpy()

    @cached_property
    def rows(self) -> Predictions:
        """The predictions, in the weights of the population."""
        y = self.held_out.y
        weight = self.population.of(self.held_out).weight
        decided = self.choices[0]
        return Predictions(self.log_posterior, y.numpy(), weight.numpy(), decided.numpy(), self.cost)

    @cached_property
    def units(self) -> np.ndarray:
        return self.scorer.units(self.held_out.unit.numpy())

    def summed(self, values: np.ndarray | float) -> np.ndarray:
        """Return the weighted sum of the rows' values in each independent unit."""
        return np.bincount(self.units, self.rows.weight * values)

    @cached_property
    def losses(self) -> np.ndarray:
        """Each unit's part of the scorer, of which less is better."""
        values = self.scorer.of_rows(self.rows, self.held_out.unit.numpy())
        point = self.decision.point
        if point and self.scorer.target is not None and self.method != "test":  # so these rows have set the threshold
            values = values + influence_of_threshold(self.rows, point)
        return self.scorer.sign * self.summed(values)

    @cached_property
    def loss(self) -> float:
        loss = float(self.losses.sum() / self.rows.weight.sum())
        return math.inf if math.isnan(loss) else loss

    @property
    def worst_loss(self) -> float:
        """The bound of `loss`. For a metric of which more is better, that is a score of 0."""
        if self.scorer == RISK:
            return max(float(self.decision.cost_matrix(self.log_posterior).max()), self.decision.reject_cost or 0)
        if self.scorer.function or self.scorer.name in ("log_loss", "brier"):
            return math.inf
        return 1 if self.scorer.sign > 0 else 0

    def _mean(self, metric: str) -> float:
        return float(np.average(METRICS[metric](self.rows), weights=self.rows.weight))

    @cached_property
    def headline(self) -> dict[str, Any]:
        """The few metrics that a ranking needs. The interval is the chosen metric's.

        With time, the early folds have learnt from far fewer rows than the saved model. So each interval reaches as
        far to the good side as that of the later half of the rows.
        """
        found = self._pooled()
        later = self._later_half()
        if later is None:
            return found
        of_later = later._pooled()
        for name, sign in {"accuracy_interval": -1, "risk_interval": 1, "interval": self.scorer.sign}.items():
            low, high = found[name]
            later_low, later_high = of_later[name]
            found[name] = [min(low, later_low), high] if sign > 0 else [low, max(high, later_high)]
        return found

    def _later_half(self) -> "Evaluation | None":
        time = self.held_out.time
        if time is None or self.method in ("test", "training"):
            return None
        is_later = time >= time.median()
        rows = self.held_out[is_later]
        rows = replace(rows, unit=rows.unit.unique(return_inverse=True)[1])
        later = replace(self, held_out=rows, log_posterior=self.log_posterior[is_later])
        return later if rows.weight.any() and math.isfinite(later.loss) else None

    def _pooled(self) -> dict[str, Any]:
        found: dict[str, Any] = {name: self._mean(name) for name in ("accuracy", "risk", "log_loss")}
        low, high = self._share_interval(self.right, self.rows.weight)
        found["accuracy_interval"] = [low, high]
        found["risk_interval"] = self._cost_interval() if self.decision.has_costs else [1 - high, 1 - low]
        name = self.scorer.name
        if self.scorer == RISK:
            return found | {"interval": found["risk_interval"]}
        if math.isinf(self.loss):
            raise InputError(f"{name} is not defined on these held-out rows. Hold out rows of each class.")
        is_accuracy = name == "accuracy" and not self.scorer.function
        interval = found["accuracy_interval"] if is_accuracy else self.metric_interval()
        return found | {"metric": name, name: self.scorer.sign * self.loss, "interval": interval}

    def _share_of_a_row(self, classes: np.ndarray | None = None) -> float:
        """Return how much one more row would weigh among all rows, or among those of the rarest of some classes."""
        y = self.rows.y + 1
        weight = self.rows.weight
        totals = np.bincount(y, weight)
        squares = np.bincount(y, weight**2)
        repeats = len(self.held_out) / self.held_out.rows
        if classes is None:
            return repeats * squares.sum() / totals.sum() ** 2
        return repeats * max(squares[c + 1] / totals[c + 1] ** 2 for c in classes)

    def _cost_interval(self) -> list[float]:
        costs = np.append(self.decision.cost_matrix(self.log_posterior).numpy(), self.decision.reject_cost or 0)
        least = min(0, costs.min())
        span = np.ptp(costs)
        unit = self.held_out.unit.numpy()
        totals, sizes = (np.bincount(unit, self.rows.weight * values) for values in (self.cost - least, 1))
        return [float(least + end) for end in loss_interval(totals, sizes, span * self._share_of_a_row(), span)]

    def metric_interval(self) -> list[float]:
        scorer = self.scorer
        sizes = self.summed(1)
        if scorer.function:
            return mean_interval(scorer.sign * self.losses, sizes)
        if scorer.is_named and scorer.sign > 0:  # a loss
            worst = math.log(self.held_out.rows) if scorer.name == "log_loss" else 1
            return loss_interval(self.losses, sizes, worst * self._share_of_a_row(), math.inf)
        if scorer.name == "false_alarms":
            others = np.count_nonzero(self.rows.y != scorer.target) / len(self.rows.y)
            return loss_interval(self.losses, sizes, self._share_of_a_row() / others, 1)
        # The others fall short of 1, and a row of the rarest class can add most to that.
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
        - `auroc` and `average_precision` are means over each class against the rest; the second, with two classes,
          is the later class's. On some 60 rows, pooling the folds lowers the AUROC by about 0.02.
        - `calibration_error` is the mean difference between the top probability and how often it was right.
        - `confusion` has a row for each true class, and `per_class` has `rows`, `precision`, `recall` and `f1`.
        - Others are `balanced_accuracy`, `macro_f1`, `log_loss`, `brier`, `method`, `rows`, `errors` and `rejected`,
          and by the decision `recall`, `precision`, `false_alarms`, `accepted_error`, `coverage` and `set_size`.
        """
        decided, _, rejected = self.choices
        size = len(self.labels)
        rows = self.held_out.rows

        def count(number: Any) -> Any:
            return (number if rows == len(decided) else number * rows / len(decided)).tolist()

        known = self.rows.y >= 0
        cells = self.rows.y[known] * size + self.rows.decided[known]
        confusion = np.bincount(cells, minlength=size**2).reshape(size, size)
        recall, precision, f1 = self._class_rates()
        per_class = zip(self.labels.names, count(confusion.sum(1)), precision, recall, f1, strict=True)
        return {
            "method": self.method,
            "priors": self.population.to_json(),
            "rows": rows,
            "errors": count((~self.right).sum()),
            "balanced_accuracy": float(np.nanmean(recall)),
            "macro_f1": float(np.nanmean(f1)),
            **{name: _plain(self._mean(name)) for name in ("auroc", "average_precision", "brier")},
            "calibration_error": float(sum(share * abs(said - was) for said, was, share in self.calibration)),
            "rejected": count(rejected.numpy().sum()),
            "confusion": count(confusion),
            "per_class": {
                name: {"rows": n, "precision": _plain(p), "recall": _plain(r), "f1": _plain(f)}
                for name, n, p, r, f in per_class
            },
            "constant_risk": self.constant[1],
            **self._promises_kept(),
            **self.headline,
        }

    @cached_property
    def guessing(self) -> "Evaluation":
        """The same rows, each of which is given the shares of the classes in place of a model's answer."""
        shares = torch.from_numpy(self.rows.by_class(self.rows.y)[:-1]).clamp(min=1e-12)
        log_proba = (shares / shares.sum()).log().expand_as(self.log_posterior)
        return replace(self, log_posterior=log_proba, decision=self.decision.untuned())

    @cached_property
    def constant(self) -> tuple[int | None, float]:
        """The best decision that ignores the rows, a class or None for rejecting all, and its risk."""
        y = self.held_out.y
        weight = self.rows.weight
        decision = self.decision
        shares = np.bincount(y.numpy() + 1, weight, len(self.labels) + 1) / weight.sum()
        costs = decision.cost_matrix(self.log_posterior).numpy()
        risks = shares[0] * costs.max() + shares[1:] @ costs
        if decision.reject_cost is not None and decision.reject_cost < risks.min():
            return None, decision.reject_cost
        return int(risks.argmin()), float(risks.min())

    def _promises_kept(self) -> dict[str, float | None]:
        """Return the metrics that the options of the decision are about."""
        found = {
            name: float(np.average(counted, weights=weight)) if weight.any() else None
            for name, (counted, weight) in self._rates.items()
        }
        if self.decision.coverage is not None:
            found["set_size"] = float(np.average(self.sets.sum(1), weights=self._rates["coverage"][1]))
        return found

    @cached_property
    def _rates(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The rates of the decision, each as the rows that it counts and the weights of those it is a share of."""
        decision = self.decision
        weight = self.rows.weight
        rates = {}
        point = decision.point
        if point:
            is_own = self.rows.y == point.target
            is_called = self.rows.decided == point.target
            rates["recall"] = (is_called, weight * is_own)
            rates["false_alarms"] = (is_called, weight * ~is_own)
            rates["precision"] = is_own, weight * is_called
        if decision.rejects:
            rates["accepted_error"] = ~self.right, weight * ~self.choices[2].numpy()
        if decision.coverage is not None:
            rates["coverage"] = self.covered, weight
        return rates

    def rate_interval(self, name: str) -> list[float]:
        return self._share_interval(*self._rates[name])

    def _share_interval(self, counted: np.ndarray, weight: np.ndarray) -> list[float]:
        unit = self.held_out.unit.numpy()
        return accuracy_interval(counted, weight, unit, grouped=unit.max() + 1 < self.held_out.rows)

    def _class_rates(self) -> tuple[np.ndarray, ...]:
        """Return each class's recall, precision and F1, or NaN for 0 / 0. torchmetrics cannot weigh rows."""
        rows = self.rows
        actual, called, hits = (rows.by_class(*each)[:-1] for each in ([rows.y], [rows.decided], [rows.y, self.right]))
        with np.errstate(invalid="ignore"):
            return hits / actual, hits / called, 2 * hits / (actual + called)

    @cached_property
    def calibration(self) -> list[tuple[float, float, float]]:
        """The reliability table.

        Each band of the likeliest class's probability has its mean, how often that class was right, and its share.
        """
        peak, likeliest = self.log_posterior.max(1)
        said = peak.double().exp().numpy()
        weight = self.rows.weight / self.rows.weight.sum()
        band = np.minimum((said * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
        sums = (np.bincount(band, weight * values) for values in (said, (likeliest == self.held_out.y).numpy(), 1))
        return [(total / share, hits / share, share) for total, hits, share in zip(*sums, strict=True) if share]


def _plain(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)

"""The figures of pooled predictions."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ptpattern.decisions import Decision, HeldOutRows
from ptpattern.errors import InputError
from ptpattern.estimators import Classifier
from ptpattern.evaluation.criterion import RISK, Criterion
from ptpattern.evaluation.statistics import accuracy_interval, mean_interval
from ptpattern.kernels.metrics import METRICS, Predictions, share_called
from ptpattern.schema import Labels

_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class GroundTruth:
    """What predictions are judged against, a line for each prediction."""

    labels: Labels
    y: Tensor  # -1 for a class that training never saw
    positions: np.ndarray  # of the rows in their table; repeated validation has each row several times
    weight: np.ndarray
    groups: np.ndarray | None = None
    time: np.ndarray | None = None

    @cached_property
    def unit(self) -> np.ndarray:
        """Numbers the independent units: groups, or else rows."""
        return np.unique(self.positions if self.groups is None else self.groups, return_inverse=True)[1]

    @property
    def dependence(self) -> tuple[Tensor, Tensor | None]:
        """The rows' units and times, which any further split of them has to respect."""
        return torch.from_numpy(self.unit), None if self.time is None else torch.from_numpy(self.time)

    def beside(self, own: Tensor) -> HeldOutRows:
        return HeldOutRows(own, self.y, torch.from_numpy(self.weight), *self.dependence)


@dataclass(frozen=True)
class Evaluation:
    """Predictions for rows that their model did not learn from: `.log_proba`, `.predictions` and `.metrics`."""

    method: str
    truth: GroundTruth
    decision: Decision
    posterior: Tensor  # (N, C), logarithms
    criterion: Criterion = RISK
    own: Tensor | None = None  # the same before the decision, if that was not tuned already
    training: "Evaluation | None" = None  # of some rows that the first fold's model did learn from

    @classmethod
    def rehearsed(
        cls, method: str, truth: GroundTruth, decision: Decision, own: Tensor, counts: Tensor, criterion: Criterion
    ) -> Self:
        """Judge a model's own posteriors under a decision that is tuned on them, as far as it needs to be."""
        tunes = bool(decision.tuned_options)
        posterior = decision.rehearse(truth.beside(own), counts) if tunes else decision.posterior(own, counts)
        return cls(method, truth, decision, posterior, criterion, own)

    def vouching_for(self, fitted: Classifier) -> Classifier:
        """Hand these posteriors, each row's once, and their headline to the candidate's fit to all rows."""
        assert self.own is not None
        first = torch.from_numpy(np.unique(self.positions, return_index=True)[1])
        return fitted.tuned_on(self.truth.beside(self.own)[first].bounded(), self.headline | {"method": self.method})

    def __repr__(self) -> str:
        names = dict.fromkeys(["accuracy", "risk", "log_loss", self.criterion.name])
        figures = ", ".join(f"{name}={self.headline[name]:.4f}" for name in names)
        return f"Evaluation({self.method}, {len(self.posterior):,} predictions, {figures})"

    @property
    def log_proba(self) -> np.ndarray:
        return self.posterior.numpy()

    @property
    def positions(self) -> np.ndarray:
        """The row of the table that each prediction is for."""
        return self.truth.positions

    @cached_property
    def choices(self) -> tuple[Tensor, Tensor, Tensor]:
        """The class decided, its expected risk, and whether the row is rejected."""
        return self.decision.choose(self.posterior)

    @property
    def predictions(self) -> np.ndarray:
        return self.truth.labels.classes[self.choices[0].numpy()]

    @cached_property
    def right(self) -> np.ndarray:
        return (self.choices[0] == self.truth.y).numpy()

    @cached_property
    def cost(self) -> np.ndarray:
        return self.decision.charged(self.truth.y, self.choices[0], self.choices[2]).numpy()

    @cached_property
    def rows(self) -> Predictions:
        return Predictions(self.posterior, self.truth.y.numpy(), self.truth.weight, self.choices[0].numpy(), self.cost)

    @cached_property
    def units(self) -> np.ndarray:
        return self.criterion.units(self.truth.unit)

    def summed(self, values: np.ndarray | float) -> np.ndarray:
        """Return the weighted sum of the rows' values in each independent unit."""
        return np.bincount(self.units, self.truth.weight * values)

    @cached_property
    def losses(self) -> np.ndarray:
        """Each unit's part of the criterion, of which less is better."""
        return self.criterion.sign * self.summed(self.criterion.of_rows(self.rows, self.truth.unit))

    @cached_property
    def loss(self) -> float:
        loss = float(self.losses.sum() / self.truth.weight.sum())
        return math.inf if math.isnan(loss) else loss

    def _mean(self, metric: str) -> float:
        return float(np.average(METRICS[metric](self.rows), weights=self.truth.weight))

    @cached_property
    def headline(self) -> dict[str, Any]:
        """The few figures that a ranking needs. The interval is the criterion's, or under risk the accuracy's."""
        truth, name = self.truth, self.criterion.name
        interval = accuracy_interval(self.right, truth.weight, truth.unit, truth.groups is not None)
        figures = {"accuracy": self._mean("accuracy"), "interval": interval}
        figures |= {"risk": self._mean("risk"), "log_loss": self._mean("log_loss")}
        figures["risk_interval"] = [1 - end for end in reversed(interval)]
        if self.decision.has_costs:
            costs, sizes = (np.bincount(truth.unit, truth.weight * values) for values in (self.cost, 1))
            figures["risk_interval"] = mean_interval(costs, sizes, min(0, self.cost.min()), math.inf)
        if self.criterion == RISK:
            return figures
        if math.isinf(self.loss):
            raise InputError(f"{name} is not defined on these held-out rows. Hold out rows of each class.")
        figures |= {"metric": name, name: self.criterion.sign * self.loss, "accuracy_interval": interval}
        if name != "accuracy" or self.criterion.function:
            bounds = (
                (-math.inf, math.inf) if self.criterion.function else (0, 1 if self.criterion.sign < 0 else math.inf)
            )
            figures["interval"] = mean_interval(self.criterion.sign * self.losses, self.summed(1), *bounds)
        return figures

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Rates are weighted. Counts are not, and with repeats they are means over the repeats."""
        from torchmetrics.functional.classification import multiclass_confusion_matrix  # which takes seconds to import

        truth, (decided, _, rejected) = self.truth, self.choices
        size, rows = len(truth.labels), len(np.unique(truth.positions))

        def count(number: Any) -> Any:
            return (number if rows == len(decided) else number * rows / len(decided)).tolist()

        confusion = multiclass_confusion_matrix(decided, truth.y, size, ignore_index=-1, validate_args=False).numpy()
        recall, precision, f1 = self._class_rates()
        per_class = zip(truth.labels.names, count(confusion.sum(1)), precision, recall, f1, strict=True)
        return {
            "method": self.method,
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
    def constant(self) -> tuple[int | None, float]:
        """The best decision that ignores the rows, a class or None for rejecting all, and its risk."""
        y, weight, decision = self.truth.y, self.truth.weight, self.decision
        shares = np.bincount(y.numpy() + 1, weight, len(self.truth.labels) + 1) / weight.sum()
        costs = decision.cost_matrix(self.posterior).numpy()
        risks = shares[0] * costs.max() + shares[1:] @ costs
        if decision.reject_cost is not None and decision.reject_cost < risks.min():
            return None, decision.reject_cost
        return int(risks.argmin()), float(risks.min())

    def _promises_kept(self) -> dict[str, float | None]:
        """Return the figures that the options of the decision are about."""
        decision, weight, figures = self.decision, self.truth.weight, {}
        if point := decision.point:
            for name, among_its_own in (("recall", True), ("false_alarms", False)):
                figures[name] = _plain(self.rows.share @ share_called(self.rows, point.target, among_its_own))
            figures["precision"] = _plain(self._class_rates()[1][point.target])
        if decision.max_error is not None or decision.reject_cost is not None:
            accepted = weight * ~self.choices[2].numpy()
            figures["accepted_error"] = float(accepted @ ~self.right / accepted.sum()) if accepted.any() else None
        if decision.coverage is not None:
            sets, y = decision.sets(self.posterior).numpy(), self.truth.y.numpy()
            figures["coverage"] = float(np.average(sets[np.arange(len(y)), y] & (y >= 0), weights=weight))
            figures["set_size"] = float(np.average(sets.sum(1), weights=weight))
        return figures

    def _class_rates(self) -> tuple[np.ndarray, ...]:
        """Return each class's recall, precision and F1, or NaN for 0 / 0. torchmetrics cannot weigh rows."""
        rows = self.rows
        actual, called, hits = (rows.by_class(*each)[:-1] for each in ([rows.y], [rows.decided], [rows.y, self.right]))
        with np.errstate(invalid="ignore"):
            return hits / actual, hits / called, 2 * hits / (actual + called)

    @cached_property
    def calibration(self) -> list[tuple[float, float, float]]:
        """For each band of the likeliest class's probability: its mean, how often that class was right, its share."""
        peak, likeliest = self.posterior.max(1)
        said, weight = peak.double().exp().numpy(), self.truth.weight / self.truth.weight.sum()
        band = np.minimum((said * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
        sums = (np.bincount(band, weight * values) for values in (said, (likeliest == self.truth.y).numpy(), 1))
        return [(total / share, hits / share, share) for total, hits, share in zip(*sums, strict=True) if share]


def _plain(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)

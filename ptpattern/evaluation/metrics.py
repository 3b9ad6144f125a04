"""The figures of pooled predictions."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from ptpattern.decisions import Decision
from ptpattern.errors import InputError
from ptpattern.evaluation.criterion import RISK, Criterion
from ptpattern.evaluation.statistics import accuracy_interval, mean_interval
from ptpattern.kernels.metrics import METRICS, Predictions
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

    @cached_property
    def unit(self) -> np.ndarray:
        """Numbers the independent units: groups, or else rows."""
        return np.unique(self.positions if self.groups is None else self.groups, return_inverse=True)[1]


@dataclass(frozen=True)
class Evaluation:
    """Predictions for rows that their model did not learn from: `.log_proba`, `.predictions` and `.metrics`."""

    method: str
    truth: GroundTruth
    decision: Decision
    posterior: Tensor  # (N, C), logarithms
    criterion: Criterion = RISK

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
            **self.headline,
        }

    def _class_rates(self) -> tuple[np.ndarray, ...]:
        """Return each class's recall, precision and F1, or NaN for 0 / 0. torchmetrics cannot weigh rows."""
        truth, decided, size = self.truth, self.choices[0].numpy(), len(self.truth.labels)
        actual = np.bincount(truth.y.numpy() + 1, truth.weight, size + 1)[1:]
        called, hits = np.bincount(decided, truth.weight, size), np.bincount(decided, truth.weight * self.right, size)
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

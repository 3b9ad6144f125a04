"""The figures of pooled predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptpattern.decisions import Decision
from ptpattern.evaluation.statistics import accuracy_interval
from ptpattern.schema import Labels

_LEAST_LOG = -36.04  # the log of float64's epsilon: one certain mistake must not swamp the mean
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

    def summed(self, values: np.ndarray | float) -> np.ndarray:
        return np.bincount(self.unit, self.weight * values)


@dataclass(frozen=True)
class Evaluation:
    """Predictions for rows that their model did not learn from: `.log_proba`, `.predictions` and `.metrics`."""

    method: str
    truth: GroundTruth
    decision: Decision
    posterior: Tensor  # (N, C), logarithms

    def __repr__(self) -> str:
        figures = ", ".join(f"{name}={self.headline[name]:.4f}" for name in ("accuracy", "risk", "log_loss"))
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
    def headline(self) -> dict[str, Any]:
        """The few figures that a ranking needs."""
        truth = self.truth
        own = torch.where(truth.y < 0, _LEAST_LOG, self.posterior.gather(1, truth.y.clamp(min=0)[:, None])[:, 0])
        return {
            "accuracy": float(np.average(self.right, weights=truth.weight)),
            "interval": accuracy_interval(self.right, truth.weight, truth.unit, truth.groups is not None),
            "risk": float(np.average(self.cost, weights=truth.weight)),
            "log_loss": float(np.average(-own.clamp(min=_LEAST_LOG).numpy(), weights=truth.weight)),
        }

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
            **self.headline,
            "balanced_accuracy": float(np.nanmean(recall)),
            "macro_f1": float(np.nanmean(f1)),
            "auroc": self._auroc(),
            "calibration_error": float(sum(share * abs(said - was) for said, was, share in self.calibration)),
            "rejected": count(rejected.numpy().sum()),
            "confusion": count(confusion),
            "per_class": {
                name: {"rows": n, "precision": _plain(p), "recall": _plain(r), "f1": _plain(f)}
                for name, n, p, r, f in per_class
            },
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

    def _auroc(self) -> float | None:
        """The mean over classes against the rest, from log-odds, which still rank where probabilities round to 1."""
        scores = self.posterior.double()
        top = scores.argmax(1, keepdim=True)
        others = scores.scatter(1, top, -torch.inf).logsumexp(1, keepdim=True)
        odds = (scores - (-scores.exp()).log1p().scatter(1, top, others)).numpy()
        y, weight = self.truth.y.numpy(), self.truth.weight
        areas = [auroc(odds[:, c], y == c, weight) for c in np.unique(y[(y >= 0) & (weight > 0)])]
        return _plain(np.mean(areas))


def auroc(score: np.ndarray, positive: np.ndarray, weight: np.ndarray) -> float:
    """Return the chance that a positive row outranks a negative one, a tie counting half.

    torchmetrics' has no weights, sums in float32, and takes scores for logits, whose sigmoid ties the surest rows.
    """
    rank = np.unique(score, return_inverse=True)[1]
    ups, downs = np.bincount(rank, weight * positive), np.bincount(rank, weight * ~positive)
    pairs = ups.sum() * downs.sum()
    return float((ups * (downs.cumsum() - downs / 2)).sum() / pairs) if pairs else np.nan


def _plain(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)

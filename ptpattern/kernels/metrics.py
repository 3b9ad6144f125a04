"""Metrics as a value for each row, whose weighted mean is the metric.

Where the metric is no mean by nature, the value is the metric plus the row's influence on it: its derivative by the
row's share of the weight. Intervals, paired tests and the bootstrap can then treat all metrics as means. For the
AUROC that is DeLong's method.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

MetricName = Literal[
    "risk", "accuracy", "balanced_accuracy", "macro_f1", "log_loss", "brier", "auroc", "average_precision"
]

LEAST_LOG = -36.04  # the log of float64's epsilon: one certain mistake must not swamp the mean


def log_odds(log_posterior: Tensor) -> Tensor:
    """Return log p / (1 - p) of each class, (N, C) in float64. They still rank where probabilities round to 1."""
    scores = log_posterior.double()
    is_top = torch.arange(scores.shape[1], device=scores.device) == scores.argmax(1, keepdim=True)
    others = scores.masked_fill(is_top, -1e35)
    return scores - torch.where(is_top, others.logsumexp(1, keepdim=True), (-others.exp()).log1p())


@dataclass(frozen=True)
class Predictions:
    log_proba: Tensor  # (N, C)
    y: np.ndarray  # -1 for a class that training never saw
    weight: np.ndarray
    decided: np.ndarray
    cost: np.ndarray

    @cached_property
    def share(self) -> np.ndarray:
        return self.weight / self.weight.sum()

    def by_class(self, classes: np.ndarray, values: np.ndarray | float = 1) -> np.ndarray:
        """Return the sum of the rows' shares times their values in each class, and last in the unseen ones."""
        size = self.log_proba.shape[1] + 1
        return np.bincount(classes % size, self.share * values, size)

    @cached_property
    def log_loss(self) -> np.ndarray:
        own = self.log_proba.numpy()[np.arange(len(self.y)), self.y]
        return -np.where(self.y < 0, LEAST_LOG, own.clip(min=LEAST_LOG)).astype(float)

    @cached_property
    def log_odds(self) -> np.ndarray:
        return log_odds(self.log_proba).numpy()


def risk(rows: Predictions) -> np.ndarray:
    return rows.cost


def accuracy(rows: Predictions) -> np.ndarray:
    return (rows.decided == rows.y) * 1.0


def log_loss(rows: Predictions) -> np.ndarray:
    return rows.log_loss


def brier(rows: Predictions) -> np.ndarray:
    """The squared error of the probabilities: of all, or with two classes of one."""
    probabilities = rows.log_proba.double().exp().numpy()
    own = np.where(rows.y < 0, 0, np.take_along_axis(probabilities, rows.y.clip(min=0)[:, None], 1)[:, 0])
    return (np.square(probabilities).sum(1) - 2 * own + 1) / (2 if probabilities.shape[1] == 2 else 1)


def _inverse(totals: np.ndarray) -> np.ndarray:
    """Return 1 / totals, or 0 for an empty class and for the unseen ones, which no mean over the classes counts."""
    return np.append(np.divide(1, totals[:-1], np.zeros(len(totals) - 1), where=totals[:-1] > 0), 0)


def balanced_accuracy(rows: Predictions) -> np.ndarray:
    right = accuracy(rows)
    inverse = _inverse(rows.by_class(rows.y))
    recall = rows.by_class(rows.y, right) * inverse
    return (recall.sum() + (right - recall[rows.y]) * inverse[rows.y]) / np.count_nonzero(inverse)


def macro_f1(rows: Predictions) -> np.ndarray:
    right = accuracy(rows)
    inverse = _inverse(rows.by_class(rows.y) + rows.by_class(rows.decided))
    f1 = 2 * rows.by_class(rows.y, right) * inverse
    influence = (2 * right - f1[rows.y]) * inverse[rows.y] - (f1 * inverse)[rows.decided]
    return (f1.sum() + influence) / np.count_nonzero(inverse)


def share_called(rows: Predictions, target: int, among_its_own: bool) -> np.ndarray:
    """The recall of a class, or its rate of false alarms: the share of the other rows that are given that class."""
    among = (rows.y == target) == among_its_own
    called = rows.decided == target
    size = rows.share[among].sum()
    if not size:
        return np.full(len(called), np.nan)
    rate = rows.share[among & called].sum() / size
    return rate + among * (called - rate) / size


def _against_the_rest(rows: Predictions, of_class: Callable[..., np.ndarray]) -> np.ndarray:
    """Average a metric of ranks over the classes, or with two take the second's. It is NaN if only one has rows."""
    present = np.flatnonzero(rows.by_class(rows.y))
    classes = [1] if rows.log_proba.shape[1] == 2 else present[present < rows.log_proba.shape[1]]
    if len(present) < 2 or not set(classes) <= set(present):
        return np.full(len(rows.y), np.nan)
    total = np.zeros(len(rows.y))
    for c in classes:
        level = np.unique(-rows.log_odds[:, c], return_inverse=True)[1]  # the surest first
        positive = rows.y == c
        total += of_class(level, positive, *(np.bincount(level, rows.share * side) for side in (positive, ~positive)))
    return total / len(classes)


def _auroc(level: np.ndarray, positive: np.ndarray, ups: np.ndarray, downs: np.ndarray) -> np.ndarray:
    outranked = 1 - (downs.cumsum() - downs / 2) / downs.sum()  # the share of the negatives below a level
    outranking = (ups.cumsum() - ups / 2) / ups.sum()
    area = (ups * outranked).sum() / ups.sum()
    return area + np.where(positive, (outranked[level] - area) / ups.sum(), (outranking[level] - area) / downs.sum())


def auroc(rows: Predictions) -> np.ndarray:
    """The chance that a positive row outranks a negative one, a tie counting half.

    torchmetrics' has no weights, sums in float32, and takes scores for logits, whose sigmoid ties the surest rows.
    """
    return _against_the_rest(rows, _auroc)


def _average_precision(level: np.ndarray, positive: np.ndarray, ups: np.ndarray, downs: np.ndarray) -> np.ndarray:
    called = (ups + downs).cumsum().clip(min=1e-300)
    precision = ups.cumsum() / called
    mean = (ups * precision).sum() / ups.sum()
    raised, lowered = ((ups * change / called)[::-1].cumsum()[::-1] for change in (1 - precision, precision))
    return mean + np.where(positive, (precision + raised - mean)[level], -lowered[level]) / ups.sum()


def average_precision(rows: Predictions) -> np.ndarray:
    return _against_the_rest(rows, _average_precision)


_LOSSES = (risk, log_loss, brier)
_MERITS = (accuracy, balanced_accuracy, macro_f1, auroc, average_precision)
METRICS = {function.__name__: function for function in (*_LOSSES, *_MERITS)}


def sign_of_loss(name: str) -> int:
    """Return the factor that makes a metric one of which less is better."""
    return 1 if METRICS[name] in _LOSSES else -1

"""Metrics as a value for each row, whose weighted mean is the metric.

Where the metric is not itself a mean, a row's value is the metric plus the row's influence: the derivative of the
metric with respect to the row's share of the weight. Intervals, paired tests and the bootstrap can then treat all
metrics as means. For the AUROC that is DeLong's method.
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
    """What a classifier said of some labelled rows. The arrays are (N,)."""

    log_proba: Tensor  # (N, C)
    y: np.ndarray  # the true class, or -1 for a class that training never saw
    weight: np.ndarray
    decided: np.ndarray  # the predicted class
    cost: np.ndarray  # of each row's decision

    @cached_property
    def share(self) -> np.ndarray:
        """Each row's share of the total weight."""
        return self.weight / self.weight.sum()

    def by_class(self, classes: np.ndarray, values: np.ndarray | float = 1) -> np.ndarray:
        """Return the (C + 1,) sums of share * values, grouped by `classes`. The last is of the unseen classes."""
        size = self.log_proba.shape[1] + 1
        return np.bincount(classes % size, self.share * values, size)

    @cached_property
    def log_loss(self) -> np.ndarray:
        of_true_class = self.log_proba.numpy()[np.arange(len(self.y)), self.y]
        return -np.where(self.y < 0, LEAST_LOG, of_true_class.clip(min=LEAST_LOG)).astype(float)

    @cached_property
    def log_odds(self) -> np.ndarray:
        return log_odds(self.log_proba).numpy()


def risk(predictions: Predictions) -> np.ndarray:
    return predictions.cost


def accuracy(predictions: Predictions) -> np.ndarray:
    return (predictions.decided == predictions.y) * 1.0


def log_loss(predictions: Predictions) -> np.ndarray:
    return predictions.log_loss


def brier(predictions: Predictions) -> np.ndarray:
    """The squared error of the probabilities, summed over the classes. With two classes, only one is counted."""
    probabilities = predictions.log_proba.double().exp().numpy()
    y = predictions.y
    of_true_class = np.where(y < 0, 0, np.take_along_axis(probabilities, y.clip(min=0)[:, None], 1)[:, 0])
    return (np.square(probabilities).sum(1) - 2 * of_true_class + 1) / (2 if probabilities.shape[1] == 2 else 1)


def _reciprocals(totals: np.ndarray) -> np.ndarray:
    """Return 1 / totals. Empty classes and the last, unseen, class get 0, as no mean over the classes counts them."""
    return np.append(np.divide(1, totals[:-1], np.zeros(len(totals) - 1), where=totals[:-1] > 0), 0)


def balanced_accuracy(predictions: Predictions) -> np.ndarray:
    right = accuracy(predictions)
    inverse = _reciprocals(predictions.by_class(predictions.y))
    recall = predictions.by_class(predictions.y, right) * inverse
    return (recall.sum() + (right - recall[predictions.y]) * inverse[predictions.y]) / np.count_nonzero(inverse)


def macro_f1(predictions: Predictions) -> np.ndarray:
    right = accuracy(predictions)
    inverse = _reciprocals(predictions.by_class(predictions.y) + predictions.by_class(predictions.decided))
    f1 = 2 * predictions.by_class(predictions.y, right) * inverse
    influence = (2 * right - f1[predictions.y]) * inverse[predictions.y] - (f1 * inverse)[predictions.decided]
    return (f1.sum() + influence) / np.count_nonzero(inverse)


def share_called(predictions: Predictions, target: int, among_its_own: bool) -> np.ndarray:
    """The share of rows that are predicted as `target`.

    With `among_its_own` it is taken over that class's rows, and is the recall. Otherwise it is taken over the other
    rows, and is the false positive rate.
    """
    is_counted = (predictions.y == target) == among_its_own
    is_predicted = predictions.decided == target
    counted_share = predictions.share[is_counted].sum()
    if not counted_share:
        return np.full(len(is_predicted), np.nan)
    rate = predictions.share[is_counted & is_predicted].sum() / counted_share
    return rate + is_counted * (is_predicted - rate) / counted_share


def _one_vs_rest(predictions: Predictions, binary_metric: Callable[..., np.ndarray]) -> np.ndarray:
    """Average a ranking metric over the classes, each against the rest. With two classes, the second is positive.

    The result is NaN if only one class has rows. `binary_metric` takes each row's rank and whether it is positive, and
    then the weights of the positive and of the negative rows at each rank.
    """
    present = np.flatnonzero(predictions.by_class(predictions.y))
    classes = [1] if predictions.log_proba.shape[1] == 2 else present[present < predictions.log_proba.shape[1]]
    if len(present) < 2 or not set(classes) <= set(present):
        return np.full(len(predictions.y), np.nan)
    total = np.zeros(len(predictions.y))
    for c in classes:
        rank = np.unique(-predictions.log_odds[:, c], return_inverse=True)[1]  # 0 for the highest score
        positive = predictions.y == c
        positive_weight = np.bincount(rank, predictions.share * positive)
        negative_weight = np.bincount(rank, predictions.share * ~positive)
        total += binary_metric(rank, positive, positive_weight, negative_weight)
    return total / len(classes)


def _auroc(
    rank: np.ndarray, positive: np.ndarray, positive_weight: np.ndarray, negative_weight: np.ndarray
) -> np.ndarray:
    # These are shares, for each rank. A tie counts half.
    negatives_below = 1 - (negative_weight.cumsum() - negative_weight / 2) / negative_weight.sum()
    positives_above = (positive_weight.cumsum() - positive_weight / 2) / positive_weight.sum()
    area = (positive_weight * negatives_below).sum() / positive_weight.sum()
    influence_if_positive = (negatives_below[rank] - area) / positive_weight.sum()
    influence_if_negative = (positives_above[rank] - area) / negative_weight.sum()
    return area + np.where(positive, influence_if_positive, influence_if_negative)


def auroc(predictions: Predictions) -> np.ndarray:
    """The chance that a positive row outranks a negative one, a tie counting half.

    The AUROC of torchmetrics has no weights, sums in float32, and applies a sigmoid that ties the surest rows.
    """
    return _one_vs_rest(predictions, _auroc)


def _average_precision(
    rank: np.ndarray, positive: np.ndarray, positive_weight: np.ndarray, negative_weight: np.ndarray
) -> np.ndarray:
    predicted_weight = (positive_weight + negative_weight).cumsum().clip(min=1e-300)
    precision = positive_weight.cumsum() / predicted_weight
    mean = (positive_weight * precision).sum() / positive_weight.sum()
    # A positive row raises the precision at its own rank and at all later ones, and a negative row lowers it.
    raised, lowered = (
        (positive_weight * change / predicted_weight)[::-1].cumsum()[::-1] for change in (1 - precision, precision)
    )
    return mean + np.where(positive, (precision + raised - mean)[rank], -lowered[rank]) / positive_weight.sum()


def average_precision(predictions: Predictions) -> np.ndarray:
    return _one_vs_rest(predictions, _average_precision)


_LOSSES = (risk, log_loss, brier)
_MERITS = (accuracy, balanced_accuracy, macro_f1, auroc, average_precision)
METRICS = {function.__name__: function for function in (*_LOSSES, *_MERITS)}


def sign_of_loss(name: str) -> int:
    """Return the factor that turns a metric into a loss: 1 if lower is better, and -1 if higher is."""
    return 1 if METRICS[name] in _LOSSES else -1

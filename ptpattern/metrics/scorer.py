"""The metric by which models are chosen: a built-in one, or the user's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ptpattern.decisions import Decision
from ptpattern.errors import InputError, described, option, quiet, suggest
from ptpattern.kernels.metrics import METRICS, Predictions, share_called, sign_of_loss

_JACKKNIFE_BLOCKS = 20  # the jackknife leaves out one of this many blocks of rows at a time

Function = Callable[[np.ndarray, np.ndarray, np.ndarray], float]  # of class indexes, (N, C) probabilities and weights


@dataclass(frozen=True)
class Scorer:
    """A metric, in a form that gives a value for each row, as intervals and paired tests need."""

    name: str = "risk"
    sign: int = 1  # 1 if less is better, and -1 if more is; the metric times its sign is a loss
    function: Function | None = None  # the user's own metric
    target: int | None = None  # the class of an operating point, whose recall or false alarms this is

    @property
    def is_named(self) -> bool:
        """Whether this is one of the built-in `METRICS`."""
        return self.function is None and self.target is None

    def units(self, unit: np.ndarray) -> np.ndarray:
        """Return each row's independent unit. For the user's function, the units are the jackknife's blocks."""
        return unit if self.function is None else unit % _JACKKNIFE_BLOCKS

    def of_rows(self, rows: Predictions, unit: np.ndarray) -> np.ndarray:
        """Return a value for each row whose weighted mean is the metric. A user's function gets jackknife values."""
        if self.target is not None:
            return share_called(rows, self.target, among_its_own=self.name == "recall")
        if self.function is None:
            return METRICS[self.name](rows)
        block = self.units(unit)
        arguments = (rows.y, rows.log_proba.double().exp().numpy(), rows.weight)
        shares = np.bincount(block, rows.share).clip(min=1e-12)
        without_block = np.array([self.function(*(part[block != n] for part in arguments)) for n in range(len(shares))])
        influence = np.nan_to_num((np.nanmean(without_block) - without_block) * (1 - shares) / shares)
        return self.function(*arguments) + (influence - shares @ influence)[block]

    def under(self, decision: Decision) -> "Scorer":
        """Return the scorer to use under a decision.

        At an operating point, the risk is replaced by the rate that the user left free: the false alarms if the recall
        is fixed, and otherwise the recall.
        """
        if self != RISK:
            return self
        point = decision.point
        if not point:
            return self
        if point.aim == "recall":
            return Scorer("false_alarms", sign=1, target=point.target)
        return Scorer("recall", sign=-1, target=point.target)


def scorer_of(metric: Any, classes: int) -> Scorer:
    """Return the `Scorer` of a user's metric, for a problem with this number of `classes`.

    The metric is a name, a torchmetrics Metric, or a function of the class indexes and the (N, C) probabilities.
    """
    if isinstance(metric, str) and metric in METRICS:
        return Scorer(metric, sign_of_loss(metric))
    if not callable(metric):
        raise InputError(f"{option('metric', metric)} is not a metric. {suggest(metric, METRICS)}")
    name = getattr(metric, "__name__", type(metric).__name__).strip("<>")
    call = _of_torchmetrics(metric) if hasattr(metric, "compute") else metric

    def function(y: np.ndarray, probabilities: np.ndarray, weight: np.ndarray) -> float:
        weights = {} if (weight == weight[:1]).all() else {"sample_weight": weight}
        try:
            with quiet(Warning):
                return float(call(y, probabilities, **weights))
        except Exception as error:
            takes = "the class indexes (N,), the probabilities (N, C) and any sample_weight, and give one number"
            raise InputError(f"the metric {name} must take {takes}. It raised {described(error)}") from error

    # Scoring right and wrong predictions shows whether more or less of the metric is better.
    y = np.arange(4 * classes) % classes
    right, wrong = (0.9 * np.eye(classes)[predicted] + 0.1 / classes for predicted in (y, (y + 1) % classes))
    gain = function(y, right, np.ones(len(y))) - function(y, wrong, np.ones(len(y)))
    if not abs(gain) > 0:
        raise InputError(f"the metric {name} scores right and wrong answers alike, so it cannot rank models.")
    return Scorer(name, -1 if gain > 0 else 1, function)


def _of_torchmetrics(metric: Any) -> Callable[..., Any]:
    """Return a torchmetrics Metric as a function of the class indexes and the probabilities."""
    own = metric.clone().cpu()
    is_binary = type(metric).__name__.startswith("Binary")

    def call(y: np.ndarray, probabilities: np.ndarray) -> Any:
        own.reset()
        own.update(torch.from_numpy(probabilities[:, 1] if is_binary else probabilities), torch.from_numpy(y))
        return own.compute()

    return call


RISK = Scorer()

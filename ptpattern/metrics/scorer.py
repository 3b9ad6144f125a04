"""The metric that a choice goes by: one of the package's, or the user's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ptpattern.decisions import Decision
from ptpattern.errors import InputError, described, option, quiet, suggest
from ptpattern.kernels.metrics import METRICS, Predictions, share_called, sign_of_loss

_BLOCKS = 20

Function = Callable[[np.ndarray, np.ndarray, np.ndarray], float]  # of class indexes, (N, C) probabilities and weights


@dataclass(frozen=True)
class Scorer:
    name: str = "risk"
    sign: int = 1  # which makes it a loss
    function: Function | None = None
    target: int | None = None  # the class of an operating point, whose recall or false alarms this is

    @property
    def is_named(self) -> bool:
        """Whether it is one of `METRICS`."""
        return self.function is None and self.target is None

    def units(self, unit: np.ndarray) -> np.ndarray:
        """Return each row's independent unit. A function is only known for blocks of them."""
        return unit if self.function is None else unit % _BLOCKS

    def of_rows(self, rows: Predictions, unit: np.ndarray) -> np.ndarray:
        """Return a value for each row whose weighted mean is the metric. A function's come from the jackknife."""
        if self.target is not None:
            return share_called(rows, self.target, among_its_own=self.name == "recall")
        if self.function is None:
            return METRICS[self.name](rows)
        block = self.units(unit)
        known = (rows.y, rows.log_proba.double().exp().numpy(), rows.weight)
        shares = np.bincount(block, rows.share).clip(min=1e-12)
        without = np.array([self.function(*(part[block != n] for part in known)) for n in range(len(shares))])
        influence = np.nan_to_num((np.nanmean(without) - without) * (1 - shares) / shares)
        return self.function(*known) + (influence - shares @ influence)[block]

    def under(self, decision: Decision) -> "Scorer":
        """Return the scorer to use under a decision.

        At an operating point, the risk gives way to the side of the trade that was left open.
        """
        if self != RISK:
            return self
        point = decision.point
        if not point:
            return self
        if point.aim == "recall":
            return Scorer("false_alarms", 1, target=point.target)
        return Scorer("recall", -1, target=point.target)


def scorer_of(metric: Any, classes: int) -> Scorer:
    """Return the `Scorer` of a user's metric.

    Take a name, a torchmetrics Metric, or a function of the class indexes and the (N, C) probabilities.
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

    # Which way is better shows in how it scores right answers and wrong ones.
    y = np.arange(4 * classes) % classes
    right, wrong = (0.9 * np.eye(classes)[said] + 0.1 / classes for said in (y, (y + 1) % classes))
    gain = function(y, right, np.ones(len(y))) - function(y, wrong, np.ones(len(y)))
    if not abs(gain) > 0:
        raise InputError(f"the metric {name} scores right and wrong answers alike, so it cannot rank models.")
    return Scorer(name, -1 if gain > 0 else 1, function)


def _of_torchmetrics(metric: Any) -> Callable[..., Any]:
    own = metric.clone().cpu()
    is_binary = type(metric).__name__.startswith("Binary")

    def call(y: np.ndarray, probabilities: np.ndarray) -> Any:
        own.reset()
        own.update(torch.from_numpy(probabilities[:, 1] if is_binary else probabilities), torch.from_numpy(y))
        return own.compute()

    return call


RISK = Scorer()

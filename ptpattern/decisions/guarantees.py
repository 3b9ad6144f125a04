"""What a user may ask of a decision: an operating point, a bound on the error, and sets that cover the true class.

Each is met by a threshold on log-odds. A request that is out of reach gives the most cautious threshold, with an error
message that the caller may raise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ptpattern.data import find_name
from ptpattern.decisions.thresholds import ALWAYS, NEVER, Ranking, rows_needed
from ptpattern.errors import InputError, listing, option
from ptpattern.options import OpenShare, check_option

_AIMS = ("recall", "precision", "false_alarms")


class ThresholdResult(NamedTuple):
    """A threshold, with the error message to raise if what was asked is out of reach."""

    threshold: float | list[float]  # for prediction sets, one for each class
    refusal: str = ""


@dataclass(frozen=True)
class OperatingPoint:
    """Decide one class wherever its log-odds reach a threshold: Neyman and Pearson's rule."""

    target: int  # the index of the class
    name: str  # the name of that class
    aim: str  # the rate that is held: recall, precision or false_alarms
    level: float  # the value at which it is held

    @classmethod
    def read(cls, given: Any, classes: Sequence[str]) -> Self:
        """Check and parse the user's option, such as {"class": "fraud", "recall": 0.9}."""
        what = option("operating_point")
        aims = [aim for aim in _AIMS if isinstance(given, Mapping) and aim in given]
        if len(aims) != 1 or set(given) != {"class", *aims}:
            raise InputError(f"{what} takes a class, and one of {listing(_AIMS)}: {{class: fraud, recall: 0.9}}.")
        check_option(f"{what}: {aims[0]}", given[aims[0]], OpenShare)
        target = find_name(given["class"], classes, what)
        return cls(target, classes[target], aims[0], float(given[aims[0]]))

    def threshold(self, odds: np.ndarray, y: np.ndarray, weight: np.ndarray, start: float | None) -> ThresholdResult:
        """Return the threshold that holds the aim on held-out rows, and is at least as cautious as any `start`."""
        score = odds[:, self.target]
        is_target = y == self.target
        if self.aim == "recall":
            rate = 1 - self.level
            among = f"{is_target.sum():,} held-out rows of {self.name!r}"
            curve = Ranking.of(score[is_target], weight[is_target]).misses()
            curve = curve.where(curve.thresholds > score.min())  # a threshold that calls every row is useless
        elif self.aim == "false_alarms":
            rate = self.level
            among = f"{(~is_target).sum():,} held-out rows of the other classes"
            curve = Ranking.of(score[~is_target], weight[~is_target]).false_alarms()
            curve = curve.where(curve.thresholds <= score.max())  # so is one that calls none
        else:
            rate = 1 - self.level
            among = f"{len(y):,} held-out rows, {is_target.sum():,} of them {self.name!r}"
            curve = Ranking.of(score, weight, ~is_target).errors_among_passing()
        threshold = curve.first_within(rate, start)
        if threshold is not None:
            return ThresholdResult(threshold)
        best = curve.least_rate if self.aim == "false_alarms" else 1 - curve.least_rate
        asked = f"{option('operating_point')} asks for {self.aim} {self.level:g}"
        return ThresholdResult(ALWAYS if self.aim == "recall" else NEVER, _out_of_reach(asked, among, best))


def _out_of_reach(asked: str, among: str, best: float) -> str:
    promise, remedy = (f"{best:.6g} at best", "Ask for that, or use") if 0 < best < 1 else ("nothing", "Use")
    return f"{asked}, but this model's {among} promise {promise}. {remedy} more rows or a better model."


def acceptance_threshold(
    confidence: np.ndarray, is_wrong: np.ndarray, weight: np.ndarray, bound: float, start: float | None
) -> ThresholdResult:
    """Return the confidence threshold that accepts the most rows while their error rate stays within `bound`."""
    curve = Ranking.of(confidence, weight, is_wrong).errors_among_passing()
    threshold = curve.first_within(bound, start)
    if threshold is not None:
        return ThresholdResult(ALWAYS if start is None and threshold < confidence.min() else threshold)
    asked = f"{option('max_error')} asks for {bound:g}"
    return ThresholdResult(NEVER, _out_of_reach(asked, f"{len(weight):,} held-out rows", curve.least_rate))


def coverage_thresholds(
    odds: np.ndarray, y: np.ndarray, weight: np.ndarray, coverage: float, classes: Sequence[str], by_class: bool
) -> ThresholdResult:
    """Return the log-odds from which each class is in a prediction set.

    Thresholds on the probabilities give the smallest sets (Sadinle et al., 2019).
    """
    score = np.take_along_axis(odds, y[:, None], 1)[:, 0]
    masks = [y == c for c in range(len(classes))] if by_class else [y >= 0]
    curves = [Ranking.of(score[mask], weight[mask]).misses() for mask in masks]
    found = [each.first_within(1 - coverage) for each in curves]
    thresholds = [ALWAYS if each is None else each for each in found]
    if not by_class:
        thresholds *= len(classes)
    if None not in found:
        return ThresholdResult(thresholds)
    worst = max(range(len(masks)), key=lambda number: curves[number].least_rate)
    among = f"{masks[worst].sum():,} held-out rows"
    if by_class:
        among += f" of {classes[worst]!r}"
    best = 1 - curves[worst].least_rate
    needed = rows_needed(1 - coverage)
    asked = f"{option('coverage')} asks for {coverage:g}, which takes {needed:,} rows or more"
    at_hand = f"there are {among}, which promise {best:.6g} at best"
    return ThresholdResult(thresholds, f"{asked}, but {at_hand}. Ask for less, or use more rows.")

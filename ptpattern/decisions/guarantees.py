"""What a user may ask of a decision: an operating point, a bound on the error, and sets that cover the true class.

Each is a threshold on log-odds. One that is out of reach gives the most cautious threshold, and a refusal to raise.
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


class Found(NamedTuple):
    threshold: float | list[float]  # for sets, one for each class
    refusal: str = ""


@dataclass(frozen=True)
class OperatingPoint:
    """Decide one class wherever its log-odds reach a threshold: Neyman and Pearson's rule."""

    target: int
    name: str
    aim: str
    level: float

    @classmethod
    def read(cls, given: Any, classes: Sequence[str]) -> Self:
        what = option("operating_point")
        aims = [aim for aim in _AIMS if isinstance(given, Mapping) and aim in given]
        if len(aims) != 1 or set(given) != {"class", *aims}:
            raise InputError(f"{what} takes a class, and one of {listing(_AIMS)}: {{class: fraud, recall: 0.9}}.")
        check_option(f"{what}: {aims[0]}", given[aims[0]], OpenShare)
        target = find_name(given["class"], classes, what)
        return cls(target, classes[target], aims[0], float(given[aims[0]]))

    def threshold(self, odds: np.ndarray, y: np.ndarray, weight: np.ndarray, start: float | None) -> Found:
        score = odds[:, self.target]
        is_own = y == self.target
        if self.aim == "recall":
            rate = 1 - self.level
            among = f"{is_own.sum():,} held-out rows of {self.name!r}"
            options = Ranking.of(score[is_own], weight[is_own]).misses()
            options = options.where(options.thresholds > score.min())  # to call every row is no decision
        elif self.aim == "false_alarms":
            rate = self.level
            among = f"{(~is_own).sum():,} held-out rows of the other classes"
            options = Ranking.of(score[~is_own], weight[~is_own]).false_alarms()
            options = options.where(options.thresholds <= score.max())  # nor is it to call none
        else:
            rate = 1 - self.level
            among = f"{len(y):,} held-out rows, {is_own.sum():,} of them {self.name!r}"
            options = Ranking.of(score, weight, ~is_own).errors_among_passing()
        threshold = options.first_within(rate, start)
        if threshold is not None:
            return Found(threshold)
        best = options.least_rate if self.aim == "false_alarms" else 1 - options.least_rate
        asked = f"{option('operating_point')} asks for {self.aim} {self.level:g}"
        return Found(ALWAYS if self.aim == "recall" else NEVER, _out_of_reach(asked, among, best))


def _out_of_reach(asked: str, among: str, best: float) -> str:
    promise, remedy = (f"{best:.6g} at best", "Ask for that, or use") if 0 < best < 1 else ("nothing", "Use")
    return f"{asked}, but this model's {among} promise {promise}. {remedy} more rows or a better model."


def acceptance_threshold(
    sureness: np.ndarray, is_wrong: np.ndarray, weight: np.ndarray, bound: float, start: float | None
) -> Found:
    """Accept as many rows as hold the error among them under the bound."""
    options = Ranking.of(sureness, weight, is_wrong).errors_among_passing()
    threshold = options.first_within(bound, start)
    if threshold is not None:
        return Found(ALWAYS if start is None and threshold < sureness.min() else threshold)
    asked = f"{option('max_error')} asks for {bound:g}"
    return Found(NEVER, _out_of_reach(asked, f"{len(weight):,} held-out rows", options.least_rate))


def set_thresholds(
    odds: np.ndarray, y: np.ndarray, weight: np.ndarray, coverage: float, classes: Sequence[str], by_class: bool
) -> Found:
    """Return the least log-odds of each class in a set, which gives the smallest sets (Sadinle et al., 2019)."""
    score = np.take_along_axis(odds, y[:, None], 1)[:, 0]
    masks = [y == c for c in range(len(classes))] if by_class else [y >= 0]
    options = [Ranking.of(score[mask], weight[mask]).misses() for mask in masks]
    found = [each.first_within(1 - coverage) for each in options]
    thresholds = [ALWAYS if each is None else each for each in found]
    if not by_class:
        thresholds *= len(classes)
    if None not in found:
        return Found(thresholds)
    worst = max(range(len(masks)), key=lambda number: options[number].least_rate)
    among = f"{masks[worst].sum():,} held-out rows"
    if by_class:
        among += f" of {classes[worst]!r}"
    best = 1 - options[worst].least_rate
    needed = rows_needed(1 - coverage)
    asked = f"{option('coverage')} asks for {coverage:g}, which takes {needed:,} rows or more"
    at_hand = f"there are {among}, which promise {best:.6g} at best"
    return Found(thresholds, f"{asked}, but {at_hand}. Ask for less, or use more rows.")

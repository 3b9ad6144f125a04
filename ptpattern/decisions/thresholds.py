"""Thresholds that hold a rate of mistakes on new rows, found from the scores of held-out rows.

All use the count of conformal prediction. A new row may be one more mistake, so m mistakes among n held-out rows
promise a rate of (m + 1) / (n + 1), on average. A score passes a threshold if it is greater or equal.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

_ROUNDING = 5e-7  # relative to a score; held-out posteriors are kept in float32, and scores this close are tied
ALWAYS = -1e300  # a threshold that every score passes
NEVER = 1e300  # a threshold that no score passes


@dataclass(frozen=True)
class ThresholdCurve:
    """Possible thresholds, from the boldest to the most cautious, and the rate of mistakes that each promises."""

    thresholds: np.ndarray
    rates: np.ndarray
    rising: bool = True  # whether the more cautious thresholds are the higher ones
    lie_below_scores: bool = True  # whether each threshold lies just below a row's score, and not just above it

    def first_within(self, rate: float, start: float | None = None) -> float | None:
        """Return the boldest threshold that holds `rate`, or None if none does.

        Given a threshold to `start` from, return that if it holds the rate, and otherwise only a more cautious one.
        """
        holds_rate = self.rates <= rate + 1e-12
        if start is not None:
            is_more_cautious = self.thresholds > start if self.rising else self.thresholds < start
            n_bolder = int((~is_more_cautious).sum())
            # This is the index of the listed threshold that passes the same rows as `start`.
            equivalent = n_bolder if self.rising == self.lie_below_scores else max(0, n_bolder - 1)
            if holds_rate[equivalent : equivalent + 1].all():
                return start
            holds_rate &= is_more_cautious
        return float(self.thresholds[holds_rate][0]) if holds_rate.any() else None

    @property
    def least_rate(self) -> float:
        """The lowest rate on offer, rounded up to two digits so that a user who asks for it gets it."""
        least = float(self.rates.min(initial=1))
        scale = 10 ** (1 - math.floor(math.log10(least)))
        return min(1, math.ceil(least * scale - 1e-9) / scale)

    def where(self, kept: np.ndarray) -> "ThresholdCurve":
        return replace(self, thresholds=self.thresholds[kept], rates=self.rates[kept])


@dataclass(frozen=True)
class Ranking:
    """Rows ranked by score. Each array has an entry for each distinct score, from the highest down."""

    above: np.ndarray  # thresholds just above each distinct score
    below: np.ndarray  # thresholds just below each distinct score
    passing: np.ndarray  # the weight of the rows with this score or a higher one
    marked: np.ndarray  # the part of `passing` that belongs to rows marked as mistakes
    new_row_weight: float  # what one more row is expected to weigh

    @classmethod
    def of(cls, score: np.ndarray, weight: np.ndarray, is_mistake: np.ndarray | None = None) -> Self:
        order = np.argsort(-score, kind="stable")
        order = order[weight[order] > 0]
        score = score[order]
        weight = weight[order]
        slack = _ROUNDING * (1 + abs(score))
        # `starts` and `ends` are the first and the last position of each run of tied scores.
        ends = np.flatnonzero(np.diff(score, append=-np.inf) < -slack)
        starts = np.append(0, ends + 1)[:-1]
        marked = weight * (0 if is_mistake is None else is_mistake[order])
        new_row_weight = np.square(weight).sum() / weight.sum() if len(weight) else 1
        above = (score + slack / 2)[starts]
        below = (score - slack / 2)[ends]
        return cls(above, below, weight.cumsum()[ends], marked.cumsum()[ends], new_row_weight)

    def _rates(self, mistakes: np.ndarray, among: np.ndarray) -> np.ndarray:
        return (mistakes + self.new_row_weight) / (among + self.new_row_weight)

    def misses(self) -> ThresholdCurve:
        """Return the share of rows that fail though they should pass, from the highest threshold down."""
        total = self.passing[-1:]
        return ThresholdCurve(self.below, self._rates(total - self.passing, total), rising=False)

    def _standard_error(self, mistakes: np.ndarray, among: np.ndarray) -> np.ndarray:
        return np.sqrt(self.new_row_weight * mistakes * (1 - mistakes / among).clip(min=0))

    def false_alarms(self, margin: float = 0) -> ThresholdCurve:
        """Return the share of rows that pass but should not, plus `margin` standard errors, from the lowest up."""
        higher = np.append(0, self.passing)[:-1]
        total = self.passing[-1:]
        rates = self._rates(higher + margin * self._standard_error(higher, total), total)
        return ThresholdCurve(self.above[::-1], rates[::-1], lie_below_scores=False)

    def errors_among_passing(self) -> ThresholdCurve:
        """Return the share of mistakes among the rows that pass, from the lowest threshold up.

        One standard error is added, since that share fluctuates and a search would find its lucky dips.
        """
        error = self._standard_error(self.marked, self.passing)
        return ThresholdCurve(self.below[::-1], self._rates(self.marked + error, self.passing)[::-1])


def rows_needed(rate: float) -> int:
    """Return how many rows, none a mistake, promise this rate.

    >>> rows_needed(0.01)
    99
    """
    return math.ceil(1 / rate - 1 - 1e-9)

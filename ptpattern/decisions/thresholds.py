"""Thresholds that keep a rate of mistakes on new rows, from scores of held-out ones.

All rest on one count, that of conformal prediction. A new row may be one more mistake, so m mistakes among n held-out
rows promise a rate of (m + 1) / (n + 1), on average. A score passes a threshold if it is at least that.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

_ROUNDING = 5e-7  # of a score: held-out posteriors are kept in float32, and scores this close are tied
ALWAYS = -1e300
NEVER = 1e300


@dataclass(frozen=True)
class Options:
    """Thresholds, the preferred first, and the rate of mistakes that each promises."""

    thresholds: np.ndarray
    rates: np.ndarray
    rising: bool = True
    pass_their_rows: bool = True  # whether each lies just below a score, or else just above it

    def first_within(self, rate: float, start: float | None = None) -> float | None:
        """Return the preferred threshold that keeps the rate. Given one to `start` from, return that if it does."""
        is_kept = self.rates <= rate + 1e-12
        if start is not None:
            is_beyond = self.thresholds > start if self.rising else self.thresholds < start
            bolder = int((~is_beyond).sum())
            alike = bolder if self.rising == self.pass_their_rows else max(0, bolder - 1)  # passes the same rows
            if is_kept[alike : alike + 1].all():
                return start
            is_kept &= is_beyond
        return float(self.thresholds[is_kept][0]) if is_kept.any() else None

    @property
    def least_rate(self) -> float:
        """Rounded up to two digits, so that a user who asks for it gets it."""
        least = float(self.rates.min(initial=1))
        scale = 10 ** (1 - math.floor(math.log10(least)))
        return min(1, math.ceil(least * scale - 1e-9) / scale)

    def where(self, kept: np.ndarray) -> "Options":
        return replace(self, thresholds=self.thresholds[kept], rates=self.rates[kept])


@dataclass(frozen=True)
class Ranking:
    """Rows by their scores. For each threshold from the highest down, it has the weight of the rows that pass."""

    above: np.ndarray  # thresholds just above each distinct score
    below: np.ndarray  # and just below it
    passing: np.ndarray
    marked: np.ndarray  # the part of that weight that is a mistake
    row: float  # the weight of a new row

    @classmethod
    def of(cls, score: np.ndarray, weight: np.ndarray, is_mistake: np.ndarray | None = None) -> Self:
        order = np.argsort(-score, kind="stable")
        order = order[weight[order] > 0]
        score = score[order]
        weight = weight[order]
        slack = _ROUNDING * (1 + abs(score))
        ends = np.flatnonzero(np.diff(score, append=-np.inf) < -slack)
        starts = np.append(0, ends + 1)[:-1]
        marked = weight * (0 if is_mistake is None else is_mistake[order])
        row = np.square(weight).sum() / weight.sum() if len(weight) else 1
        above = (score + slack / 2)[starts]
        below = (score - slack / 2)[ends]
        return cls(above, below, weight.cumsum()[ends], marked.cumsum()[ends], row)

    def _rates(self, mistakes: np.ndarray, among: np.ndarray) -> np.ndarray:
        return (mistakes + self.row) / (among + self.row)

    def misses(self) -> Options:
        """Return the share of rows that fail though they should pass, from the highest threshold down."""
        return Options(self.below, self._rates(self.passing[-1:] - self.passing, self.passing[-1:]), rising=False)

    def _standard_error(self, mistakes: np.ndarray, among: np.ndarray) -> np.ndarray:
        return np.sqrt(self.row * mistakes * (1 - mistakes / among).clip(min=0))

    def false_alarms(self, margin: float = 0) -> Options:
        """Return the share of rows that pass but should not, plus `margin` standard errors, from the lowest up."""
        higher = np.append(0, self.passing)[:-1]
        every = self.passing[-1:]
        rates = self._rates(higher + margin * self._standard_error(higher, every), every)
        return Options(self.above[::-1], rates[::-1], pass_their_rows=False)

    def errors_among_passing(self) -> Options:
        """Return the share of mistakes among the rows that pass, from the lowest threshold up.

        It wavers along the thresholds, and a search finds its lucky dips. So one standard error is added.
        """
        error = self._standard_error(self.marked, self.passing)
        return Options(self.below[::-1], self._rates(self.marked + error, self.passing)[::-1])


def rows_needed(rate: float) -> int:
    """Return how many rows, none a mistake, promise this rate.

    >>> rows_needed(0.01)
    99
    """
    return math.ceil(1 / rate - 1 - 1e-9)

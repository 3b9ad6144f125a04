"""One class against the rest, at every threshold: the ROC, precision-recall and gains curves."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from ptpattern.data import by_value, find_name
from ptpattern.decisions.thresholds import Ranking
from ptpattern.errors import InputError
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.report.performance import class_of_interest
from ptpattern.report.plot import style
from ptpattern.report.plot.arguments import takes_results

_POINTS = 300


def usual_target(evaluation: Evaluation) -> int:
    """Return the class of interest; or else the second of two classes, or the one with the lowest recall."""
    rows = evaluation.rows
    names = evaluation.labels.names
    sizes = rows.by_class(rows.y)[:-1]
    found = rows.by_class(rows.y, evaluation.right)[:-1]
    target = class_of_interest(evaluation.decision, sizes)
    if target is not None:
        return target
    if len(names) == 2:
        return by_value(names)[1]
    recalls = np.where(sizes > 0, found / sizes.clip(1e-300), 2)  # 2 rules out a class with no rows
    return int(recalls.argmin())


@dataclass(frozen=True)
class _Positives:
    """The true and the false positives of one class, as shares of all rows, at each threshold.

    The entries go from flagging no row to flagging all. One more entry, the last, is the decision's operating point.
    """

    name: str
    true: np.ndarray
    false: np.ndarray

    @classmethod
    def of(cls, evaluation: Evaluation, target: Any) -> Self:
        rows = evaluation.rows
        names = evaluation.labels.names
        index = usual_target(evaluation) if target is None else find_name(target, names, "target")
        is_other = rows.y != index
        called = rows.share * (rows.decided == index)
        if is_other.all() or not is_other.any():
            raise InputError(f"the curves of {names[index]!r} need rows of that class and of another.")
        ranking = Ranking.of(rows.log_odds[:, index], rows.share, is_other)
        true = ranking.passing - ranking.marked
        false = ranking.marked
        # Only some thresholds are kept, evenly spaced along the ROC curve.
        length = true / true[-1] + false / false[-1]
        kept = np.unique([0, *np.searchsorted(length, np.linspace(0, length[-1], _POINTS)).clip(max=len(true) - 1)])
        return cls(names[index], np.r_[0, true[kept], called @ ~is_other], np.r_[0, false[kept], called @ is_other])

    @property
    def share(self) -> float:
        """The class's share of all rows, which is the true positives when every row is flagged."""
        return float(self.true[-2])

    @property
    def recall(self) -> np.ndarray:
        return self.true / self.share


def _draw(ax: Axes | None, x: np.ndarray, y: np.ndarray, chance: list[float], xlabel: str, ylabel: str) -> Axes:
    """Draw a curve, with a ring at the last entry of x and y. `chance` is the dashed line's height at 0 and at 1."""
    ax = style.canvas(ax)
    ax.plot(x[:-1], y[:-1], color=style.BLUE)
    line = ax.plot([0, 1], chance, "--", color=style.GREY, linewidth=1)
    ring = ax.plot(x[-1], y[-1], "o", markersize=11, color=style.RED, fillstyle="none", mew=1.8, clip_on=False)
    ax.set(xlabel=xlabel, ylabel=ylabel, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    style.percent_ticks(ax.xaxis)
    style.percent_ticks(ax.yaxis)
    style.legend(ax, [*ring, *line], ["operating point", "chance"])
    return ax


def _recall_label(positives: _Positives) -> str:
    return f"recall: '{style.label(positives.name, 18)}' found"


@takes_results
def roc(evaluation: Evaluation, target: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a class's recall against its false alarms, and mark the decision's operating point."""
    positives = _Positives.of(evaluation, target)
    false_alarms = positives.false / (1 - positives.share)
    xlabel = "false positives, of the other rows"
    return _draw(ax, false_alarms, positives.recall, [0, 1], xlabel, _recall_label(positives))


@takes_results
def precision_recall(evaluation: Evaluation, target: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the share of a class's flagged rows that are right against its recall, and mark the operating point."""
    positives = _Positives.of(evaluation, target)
    called = positives.true + positives.false
    precision = positives.true / np.where(called > 0, called, np.nan)
    chance = [positives.share, positives.share]
    ylabel = "precision: flagged rows that are right"
    return _draw(ax, positives.recall, precision, chance, _recall_label(positives), ylabel)


@takes_results
def gains(evaluation: Evaluation, target: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a class's recall against the share of all rows that is called, and mark the operating point."""
    positives = _Positives.of(evaluation, target)
    called = positives.true + positives.false
    return _draw(ax, called, positives.recall, [0, 1], "rows called, the likeliest first", _recall_label(positives))

"""Plots of held-out predictions, as `cross_validate` returns them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.statistics import wilson_interval
from ptpattern.report.plot import style
from ptpattern.report.plot.arguments import takes_results

MOST_CLASSES = 30
_MOST_NUMBERED = 12  # up to this many classes, a confusion matrix shows its counts
_FEWEST_IN_BIN = 10  # a bin of the calibration plot with fewer rows is grey, and the line skips it


def is_crowded(names: Sequence[str]) -> bool:
    """Say whether classes are too many, and their names too long, for a plot of the usual width."""
    return len(names) > _MOST_NUMBERED and max(map(len, names)) > 8


@takes_results
def confusion(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Draw true against predicted classes, shaded by the share of the true class.

    With more than 30 classes, it shows the 30 that are in the commonest confusions.
    """
    ax = style.canvas(ax)
    counts = np.array(evaluation.metrics["confusion"])
    shares = counts / counts.sum(1, keepdims=True).clip(min=1e-9)
    errors = counts * ~np.eye(len(counts), dtype=bool)
    shown = np.sort(np.argsort(-np.maximum(errors.max(0), errors.max(1)), kind="stable")[:MOST_CLASSES])
    counts = counts[np.ix_(shown, shown)]
    shares = shares[np.ix_(shown, shown)]
    # The square root keeps rare confusions visible.
    image = ax.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), aspect="auto", interpolation="none")
    if len(shown) <= _MOST_NUMBERED:
        size = "small" if len(shown) * len(f"{counts.max():,.0f}") > 24 else "medium"
        for true, decided in np.argwhere((counts > 0) | (len(shown) <= 4)):
            text = f"{round(counts[true, decided], 1):,.10g}"
            ink = "white" if shares[true, decided] > 0.4 else style.INK
            ax.text(decided, true, text, ha="center", va="center", color=ink, fontsize=size)
    else:
        bar = ax.figure.colorbar(image, ax=ax, aspect=30, pad=0.02)
        bar.set_ticks([0, 0.05, 0.25, 1], labels=["0", "5 %", "25 %", "all"])
    names = [evaluation.labels.names[index] for index in shown]
    style.name_ticks(ax.xaxis, names, 16)
    style.name_ticks(ax.yaxis, names, 20 if is_crowded(names) else 16)
    if is_crowded(names):  # each name is written once, and has a number
        ax.set_yticklabels([f"{text.get_text()}  {n:>2}" for n, text in enumerate(ax.get_yticklabels(), 1)])
        ax.set_xticklabels([str(n) for n in range(1, len(names) + 1)], rotation=0)
    ax.spines[:].set_visible(False)
    ax.set(xlabel="predicted class", ylabel="true class")
    return ax


@takes_results
def calibration(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Draw how often the likeliest class was right against the probability that it was given, with intervals."""
    ax = style.canvas(ax)
    confidence, accuracy, share = np.array(evaluation.calibration).T
    row_weights = np.bincount(evaluation.positions, evaluation.rows.weight)  # a row's repeats count as one row
    # Each bin gets its share of the effective sample size.
    effective_rows = share * row_weights.sum() ** 2 / np.square(row_weights).sum()
    lower, upper = np.array(list(map(wilson_interval, accuracy.clip(0, 1), effective_rows))).T
    is_reliable = effective_rows >= min(_FEWEST_IN_BIN, effective_rows.max())
    low = max(0, min(confidence.min(), lower.min(), 0.6) - 0.08)
    ideal = ax.plot([low, 1], [low, 1], "--", color=style.GREY, linewidth=1)
    ax.plot(confidence[is_reliable], accuracy[is_reliable], color=style.BLUE, linewidth=1)
    colours = list(np.where(is_reliable, style.BLUE, style.GREY))
    ax.vlines(confidence, lower, upper, colors=colours, linewidth=1)
    ax.scatter(confidence, accuracy, 10 + 150 * share, color=colours, clip_on=False, zorder=3)
    ax.set(xlim=(max(0, min(confidence.min(), 0.6) - 0.08), 1.04), ylim=(low - 0.02, 1.05))
    ax.set(xlabel="probability given to the likeliest class", ylabel="how often it was right")
    style.percent_ticks(ax.xaxis)
    style.percent_ticks(ax.yaxis)
    style.legend(ax, ideal, ["perfect calibration"])
    return ax


@takes_results
def rejection(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Draw the risk of the rows that are kept against the share that is rejected, the most doubtful first."""
    ax = style.canvas(ax)
    decision = evaluation.decision
    rows = evaluation.rows
    decided, expected_risk, rejected = evaluation.choices
    none_rejected = rejected.new_zeros(len(rejected))
    cost = decision.charged(evaluation.held_out.y, decided, none_rejected).numpy()
    _, risk_rank = np.unique(expected_risk.numpy(), return_inverse=True)  # no threshold can separate equal risks
    kept, paid = (np.bincount(risk_rank, weight).cumsum() for weight in (rows.weight, rows.weight * cost))
    points = np.unique(np.searchsorted(kept, np.linspace(0.05, 1, 200) * kept[-1]))
    line_format = "o-" if len(points) < 30 else "-"
    ax.plot(1 - kept[points] / kept[-1], paid[points] / kept[points], line_format, color=style.BLUE, markersize=4)
    accepted = rows.weight * ~rejected.numpy()
    name = "reject_cost" if decision.max_error is None else "max_error"
    if getattr(decision, name) is not None and accepted.any():
        operating_point = 1 - accepted.sum() / kept[-1], np.average(cost, weights=accepted)
        ring = ax.plot(*operating_point, "o", markersize=11, color=style.RED, fillstyle="none", mew=1.8)
        style.legend(ax, ring, [f"{name}={getattr(decision, name):g}"])
    is_error_rate = decision.costs_ is None
    ax.set(xlabel="rows rejected", ylabel=f"{'error' if is_error_rate else 'risk'} on the rest", xlim=(-0.03, 1))
    ax.update_datalim([(0, 0), (0, 0 if paid.any() else 0.01)])
    ax.autoscale(axis="y")
    style.percent_ticks(ax.xaxis)
    if is_error_rate:
        style.percent_ticks(ax.yaxis)
    return ax

"""Plots of a choice: among models, among one model's hyperparameters, and among numbers of clusters."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ptpattern.errors import InputError
from ptpattern.estimators import Clusterer
from ptpattern.metrics.measure import Measure, metric_of
from ptpattern.report.plot import style
from ptpattern.report.plot.arguments import takes_results
from ptpattern.runtime.quantities import duration, size
from ptpattern.selection.candidates import BASELINE
from ptpattern.selection.comparison import Comparison
from ptpattern.selection.hyperparameters import Selection
from ptpattern.selection.leaderboard import format_params

MOST_MODELS = 20
_MOST_CURVES = 6
_RESOURCES = {
    "fit_seconds": ("time to fit", duration),
    "predict_seconds_per_row": ("time to predict a row", duration),
    "model_bytes": ("size of the model file", size),
}


def _contenders(comparison: Comparison | pd.DataFrame) -> pd.DataFrame:
    """Return the best rows of a leaderboard, with a `name` and a `colour`.

    The baseline is left out unless it wins, as it would squeeze the others into a corner.
    """
    table = comparison.table if isinstance(comparison, Comparison) else comparison
    table = table[(table["error"] == "") & ((table["model"] != BASELINE) | (table.index == 0))][:MOST_MODELS]
    models = table["model"]
    params = table["params"]
    if models.is_unique:
        names = models
    elif models.nunique() == 1:
        names = params
    else:
        names = models + " " + params
    colours = np.where(Measure.of_table(table).is_worse(table), style.GREY, style.BLUE)
    return table.assign(name=names, colour=[style.RED, *colours[1:]])


def _label_y_axis(table: pd.DataFrame, ax: Axes) -> bool:
    """Label the vertical axis, which shows the column `measure`. Return whether that is just the error rate."""
    is_error_rate = not metric_of(table) and bool(np.allclose(table["risk"], 1 - table["accuracy"]))
    measure = Measure(metric_of(table) or "risk")
    ax.set_ylabel("error" if is_error_rate else measure.title)
    if is_error_rate or measure.is_share:
        style.percent_ticks(ax.yaxis)
    return is_error_rate


def _with_measure(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the metric that ranks it as `measure`, and as `loss` signed so that less is better."""
    measure = table[metric_of(table) or "risk"]
    winner = measure[table["best"]].iloc[0] if "best" in table else measure.sort_index().iloc[0]
    more_is_better = metric_of(table) and winner > measure.min()
    return table.assign(measure=measure, loss=-measure if more_is_better else measure)


@takes_results
def leaderboard(comparison: Comparison | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the measure that ranked the models, with its 95 % interval, from the result of `compare` or its table."""
    ax = style.canvas(ax)
    table = _contenders(comparison)
    positions = np.arange(len(table))
    measure = Measure.of_table(table)
    low, high = table[measure.ends].to_numpy().T
    ax.hlines(positions, low, high, colors=list(table["colour"]), linewidth=2)
    kinds = {style.RED: ("winner", "D"), style.BLUE: ("as good", "o"), style.GREY: ("worse", "X")}
    dots = {}
    for colour, (name, shape) in kinds.items():
        among = (table["colour"] == colour).to_numpy()
        if among.any():
            dots[name] = ax.plot(table[measure.name][among], positions[among], shape, color=colour)[0]
    style.name_ticks(ax.yaxis, table["name"], 24)
    if measure.is_share:
        style.percent_ticks(ax.xaxis)
    ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel=f"{measure.title}, with the 95 % interval", ylim=(len(table) - 0.5, -0.5))
    ax.grid(axis="x", alpha=0.3)
    style.legend(ax, list(dots.values()), dots)
    return ax


@takes_results
def tradeoff(
    comparison: Comparison | pd.DataFrame,
    against: Literal["fit_seconds", "predict_seconds_per_row", "model_bytes"] = "fit_seconds",
    ax: Axes | None = None,
) -> Axes:
    """Draw error against time or size. A line joins the models that no other beats on both."""
    if against not in _RESOURCES:
        raise InputError(f"against={against!r} is not possible. Give one of {', '.join(_RESOURCES)}.")
    ax = style.canvas(ax)
    table = _with_measure(_contenders(comparison).dropna(subset="rank")).sort_values([against, "loss"])
    pareto_front = table[table["loss"] < table["loss"].cummin().shift(fill_value=np.inf)]
    ax.step(pareto_front[against], pareto_front["measure"], where="post", color=style.GREY, linewidth=0.8, zorder=1)
    winner, *others = table.index.sort_values()
    ax.scatter(table[against][others], table["measure"][others], c=list(table["colour"][others]), zorder=2)
    diamond = ax.plot(table[against][winner], table["measure"][winner], "D", color=style.RED, zorder=3)
    style.legend(ax, diamond, ["winner"])
    title, format_tick = _RESOURCES[against]
    low = table[against].min() / 3.2
    high = table[against].max() * 3.2  # at least a decade above low, so there are two ticks
    ax.set(xscale="log", xlabel=title, xlim=(low, high))
    ax.margins(y=0.15)
    placed: list[np.ndarray] = []
    for row in [winner, *pareto_front.index[::-1], *others]:  # each is named if there is still room
        point = table[against][row], table["measure"][row]
        spot = np.array([np.log(point[0] / low) / np.log(high / low), point[1] / np.ptp(ax.get_ylim())])
        if not any((abs(spot - other) < (0.24, 0.06)).all() for other in placed):
            placed.append(spot)
            name = style.label(table["name"][row], 20)
            ax.annotate(name, point, (0, 5), textcoords="offset points", ha="center", fontsize="small")
    ax.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 3)))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_tick(value).replace(".0 ", " ")))
    _label_y_axis(table, ax)
    return ax


def _ascending(values: list[str]) -> list[str]:
    try:
        return sorted(values, key=float)
    except ValueError:
        return values


@takes_results
def orders(selection: Selection | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw risk against the option with most values, and mark the choice, from `select_order`'s result or table.

    Each setting of the other options is a curve; the best six are shown. The best curve has its training error too.
    """
    table = selection.table if isinstance(selection, Selection) else selection
    options = table.iloc[:, : list(table.columns).index("risk")]
    if options.empty:
        raise InputError("no option was varied, so there is no curve to draw. Give select_order a grid.")
    # Each value is written as `format_params` writes it, without the leading "=".
    options = options.astype(object).map(lambda v: "default" if pd.isna(v) is True else format_params({"": v})[1:])
    x_option = options.nunique().idxmax()
    values = _ascending(list(options[x_option].unique()))
    other_settings = [
        format_params({k: v for k, v in row.items() if k != x_option}) for row in options.to_dict("records")
    ]
    table = _with_measure(table).assign(place=options[x_option].map(values.index), curve=other_settings)
    names = table.sort_values(["best", "loss"], ascending=[False, True])["curve"].unique()[:_MOST_CURVES]
    ax = style.canvas(ax)
    lines = []
    training = []
    is_error_rate = _label_y_axis(table, ax)
    for number, name in enumerate(names):
        curve = table[table["curve"] == name].sort_values("place")
        look = {"color": style.colour(number), "marker": style.marker(number)}
        lines += ax.plot("place", "measure", data=curve, markersize=4, **look)  # type: ignore[arg-type]
        if number == 0:
            band = [1 - curve[end] if is_error_rate else curve[end] for end in Measure.of_table(table).ends]
            ax.fill_between(curve["place"], *band, color=style.BLUE, alpha=0.12, linewidth=0)
            training_column = f"training_{metric_of(table) or 'risk'}"
            if training_column in curve:
                training = ax.plot(curve["place"], curve[training_column], "--", color=style.BLUE, linewidth=1)
    best = table[table["best"]]
    ring = ax.plot(best["place"], best["measure"], "o", markersize=13, color=style.RED, fillstyle="none", mew=1.8)
    # Only every `stride`-th value gets a tick, so that the labels fit in about 44 letters.
    stride = -(-len(values) * (min(10, max(map(len, values))) + 1) // 44)
    shown = range(best["place"].iloc[0] % stride, len(values), stride)
    ax.set_xticks(shown, [style.label(values[place], 10) for place in shown])
    ax.set_xlabel(style.label(x_option, 40))
    titles = [name or "validation" for name in names]
    if training:
        titles.append("training")
    style.legend(ax, [*lines, *training, *ring], [*titles, "chosen"])
    return ax


@takes_results
def cluster_scores(clusterer: Clusterer, ax: Axes | None = None) -> Axes:
    """Draw the score by which `k="auto"` chose the number of clusters."""
    scores = {int(k): score for k, score in clusterer.scores_.items()}
    if not scores:
        raise InputError("only one number of clusters was tried. Fit with k='auto'.")
    ax = style.canvas(ax)
    ax.plot(list(scores), list(scores.values()), "o-", markersize=4, color=style.BLUE)
    ring = ax.plot(clusterer.k_, scores[clusterer.k_], "o", markersize=13, color=style.RED, fillstyle="none", mew=1.8)
    meaning = "scatter ratio (more is better)" if clusterer.method == "kmeans" else "BIC (less is better)"
    ax.set(xlabel="number of clusters", ylabel=meaning)
    ax.margins(0.06)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.legend(ax, ring, ["chosen"])
    return ax

"""Plots of the columns that a model relies on, of the columns that have drifted, and of the metrics by group."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ptpattern.monitoring.checkup import Checkup
from ptpattern.report.plot import style
from ptpattern.report.plot.arguments import takes_results

MOST_COLUMNS = 15
MOST_GROUPS = 30


def _bars(ax: Axes | None, values: pd.Series, stands_out: pd.Series, xlabel: str) -> Axes:
    ax = style.canvas(ax)
    ax.barh(np.arange(len(values)), values, 0.65, color=np.where(stands_out, style.BLUE, style.GREY))
    style.name_ticks(ax.yaxis, [f"column {name}" if name.isdecimal() else name for name in values.index], 22)
    ax.set(xlabel=xlabel, ylim=(len(values) - 0.5, -0.5))
    ax.locator_params(axis="x", nbins=5)
    return ax


@takes_results
def importance(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the first 15 columns of the result of `pp.importance`. Those whose interval includes 0 are grey."""
    table = table[:MOST_COLUMNS]
    ax = _bars(ax, table["importance"], table["low"] > 0, "harm of shuffling it")
    ax.hlines(np.arange(len(table)), table["low"], table["high"], color=style.INK, linewidth=1)
    return ax


@takes_results
def drift(checkup: Checkup, ax: Axes | None = None) -> Axes:
    """Draw the 15 worst shifts in the result of `pp.evaluate`. Those of columns that have not drifted are grey."""
    table = checkup.drift[:MOST_COLUMNS]
    ax = _bars(ax, table["shift"], table["drifted"], "rows that have moved")
    ax.set_xlim(0, max(0.2, ax.get_xlim()[1]))
    style.percent_ticks(ax.xaxis)
    return ax


@takes_results
def groups(by_group: pd.DataFrame, rate: str = "accuracy", ax: Axes | None = None) -> Axes:
    """Draw one rate of a `by_group` table, with its 95 % intervals, for the 30 largest groups."""
    table = by_group[by_group["rows"].rank(method="first", ascending=False) <= MOST_GROUPS]
    ax = style.canvas(ax)
    positions = np.arange(len(table))
    ax.hlines(positions, table[f"{rate}_low"], table[f"{rate}_high"], color=style.INK, linewidth=1)
    ax.plot(table[rate], positions, "o", color=style.BLUE)
    style.name_ticks(ax.yaxis, table.index, 22)
    style.percent_ticks(ax.xaxis)
    ax.set(xlabel=style.label(rate.replace("_", " of ", 1), 44), ylim=(len(table) - 0.5, -0.5))
    return ax

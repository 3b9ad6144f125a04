"""The columns that a model relies on, and those that have changed since it was trained."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ptpattern.evaluation.monitoring import Checkup
from ptpattern.report.plot import style

MOST_COLUMNS = 15


def _bars(ax: Axes | None, values: pd.Series, stands_out: pd.Series, xlabel: str) -> Axes:
    ax = style.canvas(ax)
    ax.barh(np.arange(len(values)), values, 0.65, color=np.where(stands_out, style.BLUE, style.GREY))
    style.name_ticks(ax.yaxis, [f"column {name}" if name.isdecimal() else name for name in values.index], 22)
    ax.set(xlabel=xlabel, ylim=(len(values) - 0.5, -0.5))
    ax.locator_params(axis="x", nbins=5)
    return ax


def importance(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the first 15 columns of the result of `pp.importance`. Those whose interval includes 0 are grey."""
    table = table[:MOST_COLUMNS]
    ax = _bars(ax, table["importance"], table["low"] > 0, "harm of shuffling it")
    ax.hlines(np.arange(len(table)), table["low"], table["high"], color=style.INK, linewidth=1)
    return ax


def drift(checkup: Checkup, ax: Axes | None = None) -> Axes:
    """Draw the 15 worst shifts in the result of `pp.evaluate`. Those of columns that have not drifted are grey."""
    table = checkup.drift[:MOST_COLUMNS]
    ax = _bars(ax, table["shift"], table["drifted"], "rows that have moved")
    ax.set_xlim(0, max(0.2, ax.get_xlim()[1]))
    style.percent_ticks(ax.xaxis)
    return ax

"""The course of an iterative fit."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ptpattern.base import Estimator
from ptpattern.errors import InputError
from ptpattern.estimators import Classifier, Clusterer
from ptpattern.models import KMeans
from ptpattern.report.plot import style
from ptpattern.report.plot.arguments import takes_results

_CURVES = {"loss": "training rows", "validation_loss": "held-out rows"}


@takes_results
def learning(fitted: Classifier | Clusterer | Estimator, ax: Axes | None = None) -> Axes:
    """Draw the `history_` of a fitted classifier, clusterer or bare model: loss, distortion or log-likelihood."""
    model: Any = getattr(fitted, "model_", fitted)
    history = getattr(model, "history_", None)
    if not history:
        raise InputError(f"this {type(model).__name__} has no history. Give a model that was fitted in iterations.")
    ax = style.canvas(ax)
    marker_size = 4 if len(history) < 40 else 0
    if isinstance(history[0], dict):
        table = pd.DataFrame(history)
        x = table["step"] if "step" in table else table.index + 1
        curves = {name: table[key] for key, name in _CURVES.items() if key in table}
        lines = [
            ax.plot(x, values, color=style.colour(number), marker=style.marker(number), markersize=marker_size)[0]
            for number, values in enumerate(curves.values())
        ]
        ax.set(xlabel="gradient steps" if "step" in table else "round of training", ylabel="loss")
        style.legend(ax, lines, curves)
    else:
        ax.plot(history, "o-", color=style.BLUE, markersize=marker_size)
        ax.set(xlabel="iteration", ylabel="distortion" if isinstance(model, KMeans) else "mean log-likelihood")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return ax

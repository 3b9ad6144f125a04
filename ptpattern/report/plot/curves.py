"""The curve of each column in an additive model, in the user's own units."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ptpattern.data import by_value, find_column
from ptpattern.errors import InputError
from ptpattern.estimators import Classifier
from ptpattern.explanation.scorecard import Terms
from ptpattern.models import Additive
from ptpattern.report.plot import style
from ptpattern.report.plot.arguments import takes_results
from ptpattern.report.plot.sample import Sample

_POINTS = 200
_MOST_CATEGORIES = 12
_MOST_CLASSES = 6


@takes_results
def curve(classifier: Classifier, X: Any, y: Any, column: Any = None, ax: Axes | None = None) -> Axes:
    """Draw what a column adds to an `Additive` model's scores; by default the column that matters most."""
    sample = Sample.of(classifier, X, y)
    return draw_curve(classifier, sample, by_effect(classifier, sample)[0] if column is None else column, ax)


def _terms(classifier: Classifier) -> Terms:
    if not isinstance(classifier.model_, Additive):
        raise InputError("only an additive model has a curve for each column. Fit pp.Additive().")
    return classifier.terms()


def by_effect(classifier: Classifier, sample: Sample) -> list[str]:
    """Return the columns' names, starting with the one whose curve varies most over the rows."""
    names = classifier.schema_.columns.names
    rows = sample.x[: max(20, 20_000 // sample.x.shape[1])][:500]
    terms = _terms(classifier)
    spreads = [terms.gains([position], values).var(0).sum() for position, values in enumerate(rows.T)]
    return [names[position] for position in np.argsort(np.negative(spreads), kind="stable")]


def draw_curve(classifier: Classifier, sample: Sample, column: Any, ax: Axes | None) -> Axes:
    """Draw `curve` for a sample that is already made."""
    columns = classifier.schema_.columns
    position = find_column(column, columns.names, "column")
    values = sample.x[:, position]
    categories = columns.symbols[position]
    known, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if categories:
        known = known[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]
    points = known[np.unique(np.linspace(0, len(known) - 1, _POINTS).astype(int))] if len(known) else known
    effects = _terms(classifier).gains([position], points)
    names = list(classifier.labels_.names)
    if len(names) == 2:
        negative, positive = by_value(names)
        names = [f"{names[positive]} against {names[negative]}"]
    ax = style.canvas(ax)
    x = np.arange(len(points)) if categories else points
    lines: list[Any] = []
    for number in np.sort(np.argsort(-effects.var(0), kind="stable")[:_MOST_CLASSES]):
        look = {"marker": style.marker(len(lines)), "linestyle": ""} if categories or len(points) < 3 else {}
        lines += ax.plot(x, effects[:, number], color=style.colour(len(lines)), label=names[number], **look)  # type: ignore[arg-type]
    ax.axhline(0, color=style.GREY, linewidth=0.8, zorder=1)
    if categories:
        style.name_ticks(ax.xaxis, [categories[int(code)] for code in points], 14)
    elif columns.names[position] in classifier.schema_.dates:
        style.date_ticks(ax.xaxis)
    ax.set(xlabel=style.column_label(columns.names[position], 44), ylabel="log-odds" if len(names) == 1 else "score")
    style.legend(ax, lines, [str(line.get_label()) for line in lines])
    return ax

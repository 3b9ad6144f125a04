"""Plots of single columns: how they separate the classes, and how a linear model weighs them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from ptpattern.data import find_column
from ptpattern.estimators import Classifier
from ptpattern.report.plot import style
from ptpattern.report.plot.arguments import takes_results
from ptpattern.report.plot.quality import MOST_CLASSES, is_crowded
from ptpattern.report.plot.sample import Sample, centre_and_spread

_BINS = 24
_MOST_OVERLAID = 5
_MOST_CATEGORIES = 8
_MOST_WEIGHTS = 15


def by_separation(classifier: Classifier, sample: Sample) -> list[str]:
    """Return the columns' names, starting with the one whose class histograms differ most.

    The score is the chi-squared statistic less its degrees of freedom, which is its expected value by chance.
    """
    columns = classifier.schema_.columns
    x = sample.x
    y = np.unique(np.asarray(sample.y), return_inverse=True)[1]
    sizes = np.bincount(y)
    scores = []
    edges = np.sort(x, 0)[np.arange(8) * len(x) // 8]
    for values, column_edges, categories in zip(x.T, edges.T, columns.symbols, strict=True):
        codes = values if categories else np.searchsorted(column_edges, values)
        bins = np.where(np.isnan(values), 0, 1 + codes).astype(int)  # bin 0 has the missing values
        counts = np.bincount(bins * len(sizes) + y, minlength=(bins.max() + 1) * len(sizes)).reshape(-1, len(sizes))
        counts = counts[counts.any(1)]
        expected = counts.sum(1, keepdims=True) * sizes / len(y)
        chi_squared = ((counts - expected) ** 2 / expected).sum() - (len(counts) - 1) * (len(sizes) - 1)
        scores.append(chi_squared)
    return [columns.names[position] for position in np.argsort(np.negative(scores), kind="stable")]


@takes_results
def histogram(classifier: Classifier, X: Any, y: Any, column: Any = None, ax: Axes | None = None) -> Axes:
    """Draw each class's histogram of a column, by default of the one that separates the classes best."""
    sample = Sample.of(classifier, X, y)
    return draw_histogram(classifier, sample, by_separation(classifier, sample)[0] if column is None else column, ax)


def _number_bins(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges, and each value's bin or -1 if it is missing. The end bins take the outliers."""
    known = values[~np.isnan(values)]
    low, high = np.quantile(known, [0.002, 0.998], method="nearest") if len(known) else (0, 0)
    if high - low <= 2 * _BINS and (known == known.round()).all():
        low, high = (low - 2, high + 2) if low == high else (low, high)  # one bin would fill the whole picture
        edges = low - 0.5 + np.arange(high - low + 2)
    else:
        margin = 1 if low == high else 0
        edges = np.linspace(low - margin, high + margin, _BINS + 1)
    return edges, np.where(np.isnan(values), -1, np.searchsorted(edges[1:-1], values, "right"))


def _category_bins(values: np.ndarray, categories: tuple[str, ...]) -> tuple[list[str], np.ndarray]:
    """Return the commonest categories' names, and each value's bin."""
    codes, bins, counts = np.unique(np.nan_to_num(values, nan=-1).astype(int), return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    names = [[*categories, "(missing)"][code] for code in codes[order[:_MOST_CATEGORIES]]]
    if len(codes) > _MOST_CATEGORIES:
        names.append("(others)")
    ranks = order.argsort()  # 0 for the commonest category
    return names, ranks[bins].clip(max=_MOST_CATEGORIES)


def draw_histogram(classifier: Classifier, sample: Sample, column: Any, ax: Axes | None) -> Axes:
    """Draw `histogram` for a sample that is already made."""
    columns = classifier.schema_.columns
    y = np.asarray(sample.y)
    position = find_column(column, columns.names, "column")
    ax = style.canvas(ax)
    values = sample.x[:, position]
    categories = columns.symbols[position]
    if categories:
        ticks, bins = _category_bins(values, categories)
        edges = np.arange(len(ticks) + 1) - 0.5
    else:
        edges, bins = _number_bins(values)
    sizes = np.bincount(y)
    classes = np.sort(np.argsort(-sizes, kind="stable")[: min(MOST_CLASSES, np.count_nonzero(sizes))])
    shares = np.array([np.bincount(bins[y == c] + 1, minlength=len(edges))[1:] / sizes[c] for c in classes])
    names = [classifier.labels_.names[c] for c in classes]
    if len(classes) > _MOST_OVERLAID:
        extent = edges[0], edges[-1], len(classes) - 0.5, -0.5
        peaks = shares.max(1, keepdims=True).clip(min=1e-9)
        ax.imshow(shares / peaks, cmap="Blues", vmin=0, extent=extent, aspect="auto", interpolation="none")
        style.name_ticks(ax.yaxis, names, 20 if is_crowded(names) else 18)
        ax.set_ylabel("class (darker: more of its rows)")
    else:
        handles: list[Any] = []
        for number, (c, heights) in enumerate(zip(classes, shares, strict=True)):
            colour = style.colour(c)
            width = 0.8 / len(classes)
            if categories:
                handles.append(ax.bar(edges[:-1] + 0.1 + number * width, heights, width, align="edge", color=colour))
            else:
                handles.append(ax.stairs(heights, edges, fill=True, fc=to_rgba(colour, 0.3), ec=colour, linewidth=1.3))
        style.percent_ticks(ax.yaxis)
        ax.set_ylabel("share of the class")
        style.legend(ax, handles, names)
    if categories:
        style.name_ticks(ax.xaxis, ticks, 14)
        if len(ticks) == 1:
            ax.set_xlim(-1.5, 1.5)
    elif columns.names[position] in classifier.schema_.dates:
        style.date_ticks(ax.xaxis)
    else:
        ax.locator_params(axis="x", nbins=6, integer=bool((np.diff(edges) == 1).all()))
    ax.set_xlabel(style.column_label(columns.names[position], 44))
    return ax


@takes_results
def weights(classifier: Classifier, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Draw a linear model's 15 largest weights, each times its column's standard deviation so that they compare."""
    return draw_weights(classifier, Sample.of(classifier, X, y), ax)


def draw_weights(classifier: Classifier, sample: Sample, ax: Axes | None) -> Axes:
    """Draw `weights` for a sample that is already made."""
    table = classifier.linear_weights().iloc[:, :-1]  # without the intercept
    spreads = []
    deviations = centre_and_spread(sample.x)[1]
    for values, spread, categories in zip(sample.x.T, deviations, classifier.schema_.columns.symbols, strict=True):
        # A column of categories has a weight for each category, and a column of numbers has one.
        spreads += [(values == code).std() for code in range(len(categories))] or [spread]
    effects = (table - table.mean()).to_numpy() * spreads  # what all classes share decides nothing
    ax = style.canvas(ax)
    largest = np.argsort(-np.linalg.norm(effects, axis=0), kind="stable")[:_MOST_WEIGHTS]
    if len(table) == 2:
        difference = effects[1, largest] - effects[0, largest]
        sides = [
            ax.barh(range(len(difference)), np.where(sign * difference > 0, difference, 0), color=style.colour(number))
            for number, sign in enumerate((-1, 1))
        ]
        ax.axvline(0, color=style.INK, linewidth=0.8)
        ax.set(ylim=(len(difference) - 0.5, -0.5), xlabel="weight for one std. deviation")
        style.legend(ax, sides, [f"for {name}" for name in table.index])
        style.name_ticks(ax.yaxis, table.columns[largest], 26)
    else:
        classes_on_y = is_crowded(list(map(str, table.index)))  # long names read best at the side
        shown = effects[:MOST_CLASSES, largest] if classes_on_y else effects[:MOST_CLASSES, largest].T
        limit = abs(shown).max() or 1
        image = ax.imshow(shown, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto", interpolation="none")
        ax.figure.colorbar(image, ax=ax, aspect=30, pad=0.02)
        class_axis, column_axis = (ax.yaxis, ax.xaxis) if classes_on_y else (ax.xaxis, ax.yaxis)
        style.name_ticks(class_axis, table.index[:MOST_CLASSES], 20 if classes_on_y else 14)
        style.name_ticks(column_axis, table.columns[largest], 18)
        class_axis.set_label_text("class (blue: speaks for it)")
    return ax

"""Which plots a report has, and what it says under each."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from ptpattern.estimators import Classifier, Clusterer
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.measure import Measure
from ptpattern.models import Additive
from ptpattern.monitoring.checkup import Checkup
from ptpattern.report import plot
from ptpattern.report.performance import FEW_CLASSES
from ptpattern.report.plot import columns, curves, detection, maps, reliance
from ptpattern.report.plot.quality import MOST_CLASSES, is_crowded
from ptpattern.report.plot.ranking import MOST_MODELS
from ptpattern.report.plot.sample import Sample
from ptpattern.report.plot.style import GREY, INK
from ptpattern.report.run_result import RunResult
from ptpattern.runtime.quantities import percent

_MOST_CURVES = 24
_WIDTH = 4.5  # inches; the text is still legible when a phone scales this down
_SETTINGS = {
    "svg.fonttype": "none",  # text stays text, and the browser finds a font for any script
    "svg.hashsalt": "ptpattern",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9.5,
    "savefig.dpi": 150,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "text.color": INK,
}


@dataclass(frozen=True)
class Picture:
    """A plot of the page, which is drawn only when `svg` is called."""

    title: str
    caption: str
    draw: Callable[..., Any]  # takes `ax`
    height: float = 3.3
    is_wide: bool = False  # whether it has a row of the page to itself, and scrolls on a phone
    is_key: bool = False  # whether the reader needs it to decide, so that it is not folded away

    def svg(self) -> str:
        """Return the drawing as an element of the page. The user's matplotlib settings neither count nor change."""
        defaults = {name: value for name, value in matplotlib.rcParamsDefault.items() if name != "backend"}
        with matplotlib.rc_context(defaults | _SETTINGS):  # type: ignore[arg-type]
            width = 2 * _WIDTH if self.is_wide else _WIDTH
            figure = Figure((width, self.height), layout="constrained")
            stream = io.StringIO()
            self.draw(ax=figure.add_subplot())
            figure.savefig(stream, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        svg = stream.getvalue()
        svg = re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg[svg.index("<svg") :], count=2)
        return re.sub(r'\n\s*(?=<)|(?<=<g) id="\w+_\d+"', "", svg)  # the groups' ids would repeat on the page


def _height_for(lines: int) -> float:
    """Return the height, in inches, of a plot with so many labelled lines."""
    return max(3.3, 1.1 + 0.135 * min(lines, MOST_CLASSES))


def _swept_settings(leaderboard: pd.DataFrame) -> pd.DataFrame | None:
    """Return a sweep's leaderboard as a table of settings for `plot.orders`; None unless it varies one model."""
    scored = leaderboard[leaderboard["error"] == ""]
    options = pd.DataFrame([dict(re.findall(r"(\S+?)=(.*?)(?= \S+=|$)", params)) for params in scored["params"]])
    if scored["model"].nunique() > 1 or len(options.drop_duplicates()) < 2:
        return None
    measure = Measure.of_table(scored)
    scores = ["risk", "accuracy", measure.name, *measure.ends]
    if "metric" in scored:
        scores.append("metric")
    scores += [name for name in scored if name.startswith("training_")]
    return options.join(scored[list(dict.fromkeys(scores))]).assign(best=scored.index == 0)


def of_choice(result: RunResult) -> Iterator[Picture]:
    """Yield the plots of the choice among models, and among the settings of the hyperparameters."""
    table = result.leaderboard
    settings = result.grid_scores
    n_scored = 0 if table is None else int((table["error"] == "").sum())
    if table is not None and n_scored > 1:
        caption = "The best come first. Grey models are measurably worse than the winner on the same rows."
        if "metric" not in table:
            caption += " Those that are as good are ranked by log loss."
        name = Measure.of_table(table).name
        height = _height_for(3 * min(n_scored, MOST_MODELS) // 2)
        title = name.replace("false_alarms", "False positives") if "metric" in table else name.title()
        yield Picture(title, caption, partial(plot.leaderboard, table), height)
        caption = "The line joins the models that no other beats on both."
        loss = "Error" if name == "accuracy" else title
        yield Picture(f"{loss} against time", caption, partial(plot.tradeoff, table, "fit_seconds"))
        yield Picture(f"{loss} against size", caption, partial(plot.tradeoff, table, "model_bytes"))
        settings = _swept_settings(table) if result.command == "sweep" else settings
    if settings is not None:
        caption = "The ring marks the choice, and the band is the 95 % interval. The dashed line is for rows that the "
        caption += "model has learnt from. Where that improves and validation does not, the model is overfitting."
        yield Picture(f"Hyperparameters of {result.record['model']}", caption, partial(plot.orders, settings))


def of_quality(evaluation: Evaluation) -> Iterator[Picture]:
    names = evaluation.labels.names
    n_classes = len(names)
    caption = "Whatever is off the diagonal is a mistake. The shade is the share of the true class."
    if n_classes > MOST_CLASSES:
        caption += f" These are the {MOST_CLASSES} most confused of {n_classes:,} classes."
    draw = partial(plot.confusion, evaluation)
    yield Picture("Confusion matrix", caption, draw, _height_for(n_classes), is_wide=is_crowded(names), is_key=True)
    difference = percent(evaluation.metrics["calibration_error"])
    caption = "Below the dashed line the model is too sure, and above it too modest. Larger dots hold more rows, "
    caption += f"and each has its 95 % interval. The mean difference is {difference}."
    yield Picture("Calibration", caption, partial(plot.calibration, evaluation))
    caption = "What is gained by passing the most doubtful rows to a person. "
    caption += "decision.max_error or reject_cost sets how many."
    yield Picture("Rejecting doubtful rows", caption, partial(plot.rejection, evaluation))


def of_detection(evaluation: Evaluation, target: int | None) -> Iterator[Picture]:
    """Yield the ROC, precision-recall and gains curves of the class `target`, or else of the usual one."""
    if target is None and len(evaluation.labels) > FEW_CLASSES:  # no single class is of interest
        return
    target = detection.usual_target(evaluation) if target is None else target
    if not 0 < (evaluation.held_out.y == target).sum() < len(evaluation.held_out.y):
        return
    name = evaluation.labels.names[target]
    caption = f"Each point is a threshold on the probability of {name!r}. decision.operating_point moves the ring."
    yield Picture("ROC curve", caption, partial(plot.roc, evaluation, name))
    caption = "The more of the class is to be found, the fewer of the flagged rows are right."
    yield Picture("Precision and recall", caption, partial(plot.precision_recall, evaluation, name))
    caption = "How much of the class is found by working down a list that is sorted by its probability."
    yield Picture("Gains", caption, partial(plot.gains, evaluation, name))


def of_importance(table: pd.DataFrame | None) -> Iterator[Picture]:
    if table is not None:
        caption = "The rise in the Brier score of held-out rows when a column is shuffled, with its 95 % interval. "
        caption += "Columns that say the same hide one another. importance.csv has all."
        height = _height_for(min(len(table), reliance.MOST_COLUMNS) * 4 // 3)
        yield Picture("What the model relies on", caption, partial(plot.importance, table), height, is_key=True)


def of_groups(evaluation: Evaluation) -> Iterator[Picture]:
    assert evaluation.by_group is not None
    table = evaluation.by_group
    names = evaluation.labels.names if len(evaluation.labels) <= FEW_CLASSES else ()
    titles = {"accuracy": "Accuracy", "coverage": "Coverage of the sets", "rejected": "Share rejected"}
    titles |= {f"share_{name}": f"Share called {name!r}" for name in names[: 1 if len(names) == 2 else None]}
    titles |= {f"recall_{name}": f"Recall of {name!r}" for name in names}
    caption = "Each line is a 95 % interval."
    height = _height_for(min(len(table), reliance.MOST_GROUPS) * 4 // 3)
    for rate, title in titles.items():
        if rate in table:
            yield Picture(title, caption, partial(plot.groups, table, rate), height if len(table) > 8 else 2.4)
            caption = ""


def of_drift(checkup: Checkup) -> Iterator[Picture]:
    if not checkup.drift.empty:
        caption = "The largest change in the share of a category, of missing values, "
        caption += "or of the values up to some point. Grey ones may be chance, or are trifles."
        height = _height_for(min(len(checkup.drift), reliance.MOST_COLUMNS) * 4 // 3)
        yield Picture("How far each column has moved", caption, partial(plot.drift, checkup), height)


def of_model(classifier: Classifier, sample: Sample) -> Iterator[Picture]:
    if not (classifier.model_.takes_shape and classifier.schema_.columns.shape):  # no plane can show such rows
        caption = "Each region is named after the class that is decided there, and the marks are training rows. "
        caption += "If the map is only a slice, a row may be classified rightly though it lies in another shade."
        yield Picture("Decision regions", caption, partial(maps.draw_regions, classifier, sample), height=4)
    if classifier.model_.linear and all(step.affine for step in classifier.features_):
        caption = "The largest weights, each times its column's standard deviation. weights.csv has all, unscaled."
        if len(classifier.classes_) > MOST_CLASSES:
            caption += f" These are the first {MOST_CLASSES} classes."
        is_wide = is_crowded(classifier.labels_.names)
        height = 6 if is_wide else 4
        yield Picture("Weights", caption, partial(columns.draw_weights, classifier, sample), height, is_wide)
    if isinstance(classifier.model_, Additive) and not classifier.schema_.media:
        names = curves.by_effect(classifier, sample)
        caption = "What the column adds to the log-odds, or to each class's score, in a row that is otherwise typical."
        if len(names) > _MOST_CURVES:
            caption += f" These are the {_MOST_CURVES} strongest of {len(names):,} columns."
        for name in names[:_MOST_CURVES]:
            draw = partial(curves.draw_curve, classifier, sample, name)
            yield Picture(f"The curve of {name}", caption, draw, height=2.8)
            caption = ""
    if len(getattr(classifier.model_, "history_", ())) > 1:
        caption = "The loss during the final fit. If it is still falling at the end, longer training may help."
        yield Picture("Learning curve", caption, partial(plot.learning, classifier))


def of_columns(classifier: Classifier, sample: Sample) -> Iterator[Picture]:
    non_media = set(classifier.schema_.plain.names)
    if not non_media or classifier.schema_.shape:  # one number of a vector or an image tells a reader nothing
        return
    ranked = [name for name in columns.by_separation(classifier, sample) if name in non_media]
    height = _height_for(len(classifier.classes_))
    is_wide = is_crowded(classifier.labels_.names)
    draw = partial(columns.draw_histogram, classifier, sample)
    caption = "The less the classes overlap, the more a column tells on its own."
    if len(classifier.classes_) > MOST_CLASSES:
        caption += f" These are the {MOST_CLASSES} largest classes."
    yield Picture("Most separating column", caption, partial(draw, ranked[0]), height, is_wide)
    if len(ranked) > 1:
        yield Picture("Second most separating column", "", partial(draw, ranked[1]), height, is_wide)


def of_clusters(clusterer: Clusterer, X: pd.DataFrame) -> Iterator[Picture]:
    caption = "Each number marks its cluster's centre. If the map is only a slice, a row may lie in another's shade."
    yield Picture("Centres and boundaries", caption, partial(plot.clusters, clusterer, X), height=3.8, is_key=True)
    if clusterer.scores_:
        caption = "A flat curve means that the rows have no clear number of clusters."
        yield Picture("How many clusters", caption, partial(plot.cluster_scores, clusterer))
    if len(getattr(clusterer.model_, "history_", ())) > 2:
        yield Picture("Convergence", "The best of the random starts.", partial(plot.learning, clusterer))

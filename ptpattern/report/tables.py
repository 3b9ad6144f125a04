"""The tables of the report, as plain text in cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ptpattern.errors import listing
from ptpattern.estimators import Clusterer
from ptpattern.io import Table
from ptpattern.io.table import BUNDLED
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.measure import Measure, metric_of
from ptpattern.report.run_result import RunResult
from ptpattern.report.thumbnails import thumbnail
from ptpattern.report.wording import entry_name
from ptpattern.runtime.quantities import counted, duration, number, percent, size
from ptpattern.runtime.text import shortened
from ptpattern.schema import Schema

MOST_ROWS = 100
_MOST_MISTAKES = 10
_MOST_CLUSTERS = 30
_FEW_COLUMNS = 4  # the table of mistakes shows all columns if there are no more than this
_MOST_LETTERS = 300
_METRIC_TITLES = {
    "accuracy": ("Accuracy", "the share of rows that are right"),
    "balanced_accuracy": ("Balanced accuracy", "the mean of the classes' recalls"),
    "macro_f1": ("Macro F1", "the mean of the classes' F1"),
    "auroc": ("AUROC", "1 ranks perfectly, 0.5 is chance"),
    "log_loss": ("Log loss", "less is better; it punishes sure mistakes"),
    "risk": ("Risk", "the mean cost of a row"),
}


@dataclass(frozen=True)
class Grid:
    """A table of the page, with its cells already written as text."""

    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: range  # the columns to align on the right
    caption: str = ""
    leads: bool = False  # whether the table comes before its section's pictures
    is_key: bool = False  # whether the reader needs it to decide, so that it is not folded away


def _percent_cell(value: float | None) -> str:
    return "-" if value is None else percent(value)


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return "-"
    return number(value) if isinstance(value, float) else shortened(str(value).removesuffix(" 00:00:00"), 40)


def _media_cell(value: Any, kind: str | None) -> str:
    """Return a cell of a column of this `kind`: a shortened text, a thumbnail, or with no kind the plain value."""
    if kind is None or pd.isna(value):
        return _cell(value)
    if kind == "text":
        return shortened(" ".join(value.split()), _MOST_LETTERS)
    return thumbnail(value, kind, "/".join(Path(value).parts[-2:]))


def leaderboard(table: pd.DataFrame) -> Grid:
    scored = table[table["error"] == ""]
    rows = []
    measure = Measure.of_table(table)
    for row in scored.assign(is_worse=measure.is_worse(scored))[:MOST_ROWS].to_dict("records"):
        quality = measure.cell(row[measure.name]), measure.span(*(row[end] for end in measure.ends))
        resources = duration(row["fit_seconds"]), duration(row["predict_seconds_per_row"]), size(row["model_bytes"])
        verdicts = {True: "worse" if row["is_worse"] else "better", False: "as good"}
        verdict = "winner" if row["rank"] == 1 else verdicts.get(row["differs"], "not comparable")
        rows.append([entry_name(row["model"], row["params"]), *quality, f"{row['log_loss']:.3f}", *resources, verdict])
    title = {"accuracy": "Right", "risk": "Risk"}.get(measure.name, measure.title)
    head = ["Model", title, "95 % interval", "Log loss", "Fit", "Predict a row", "Size", "Verdict"]
    caption = "'As good' means that a paired test could not tell it from the winner."
    if measure.name == "risk":
        caption += " Risk is the mean cost of a row."
    if not metric_of(table):
        caption += " Models that are as good are ranked by log loss."
    if "baseline" in set(scored["model"]):
        caption += " The baseline ignores the columns."
    if len(scored) > MOST_ROWS:
        caption += " The other rows are in leaderboard.csv."
    return Grid("Leaderboard", head, rows, range(1, 7), caption, leads=True, is_key=True)


def failures(table: pd.DataFrame) -> Grid:
    """Return a table of the leaderboard's models that have no result, with the reasons."""
    failed = table[table["error"] != ""][["model", "params", "error"]].to_numpy()[:MOST_ROWS]
    rows = [[entry_name(model, params), why] for model, params, why in failed]
    return Grid("Without a result", ["Model", "Why"], rows, range(0), leads=True, is_key=True)


def scores(result: RunResult) -> Grid:
    """Return a table of the usual metrics, for validation and for the test file."""
    metrics_by_source = {name.title(): result.record[name] for name in ("validation", "test") if result.record[name]}

    def cells_of(key: str) -> list[str]:
        values = (metrics[key] for metrics in metrics_by_source.values())
        return [_percent_cell(value) if value is None or "accuracy" in key else f"{value:.3f}" for value in values]

    rows = [[name, *cells_of(key), meaning] for key, (name, meaning) in _METRIC_TITLES.items()]
    return Grid("Figures", ["Figure", *metrics_by_source, "Meaning"], rows, range(1, 1 + len(metrics_by_source)))


def classes(evaluation: Evaluation) -> Grid:
    """Return a table of each class's recall, precision and F1, the lowest F1 first."""
    per_class = evaluation.metrics["per_class"]
    names = evaluation.labels.names
    errors = np.array(evaluation.metrics["confusion"]) * ~np.eye(len(names), dtype=bool)
    rows = []
    f1 = [2 if each["f1"] is None else each["f1"] for each in per_class.values()]  # a class with no F1 sorts last
    for index in np.argsort(f1, kind="stable"):
        rates = per_class[names[index]]
        rival = errors[index].argmax()
        taken_for = f"{names[rival]} ({counted(errors[index, rival], 'row')})" if errors[index, rival] else ""
        shares = (_percent_cell(rates[key]) for key in ("recall", "precision", "f1"))
        rows.append([names[index], f"{rates['rows']:,.0f}", *shares, taken_for])
    caption = "Recall is the share of a class that was found; precision, the share of its predictions that were right."
    if len(rows) > MOST_ROWS:
        caption += " result.json has all classes."
    head = ["Class", "Rows", "Recall", "Precision", "F1", "Most often taken for"]
    return Grid("Each class, the hardest first", head, rows[:MOST_ROWS], range(1, 5), caption, is_key=True)


def groups(by_group: pd.DataFrame) -> Grid:
    rows = [
        [_cell(group), f"{line['rows']:,}", percent(line["accuracy"]), f"{line['log_loss']:.3f}", line["differs"]]
        for group, line in by_group.iloc[:MOST_ROWS].iterrows()
    ]
    head = [str(by_group.index.name), "Rows", "Right", "Log loss", "What differs beyond chance"]
    caption = "Each rate is tested against the other rows', allowing for the number of tests. groups.csv has all."
    return Grid("Each group", head, rows, range(1, 4), caption, is_key=True)


def scorecard(table: pd.DataFrame) -> Grid:
    rows = [
        [line.term, line.bin, f"{line.log_odds:+.3f}", f"{line.points:+.1f}", _cell(line.per_unit)]
        for line in table[: 10 * MOST_ROWS].itertuples()
    ]
    caption = f"A row's log-odds of {table['of'][0]!r} are the intercept plus its bin of each term, and 20 points "
    caption += "double the odds. A number's figures are for the first value that its bin names, and the log-odds go on "
    caption += "by so much for each unit. A pair's term goes straight between its values. scorecard.csv has all."
    head = ["Term", "Bin", "Log-odds", "Points", "Log-odds for each unit"]
    return Grid("What each bin adds", head, rows, range(2, 5), caption)


def mistakes(evaluation: Evaluation, table: Table, schema: Schema) -> Grid:
    """Return a table of the wrong predictions that had most probability, each row once."""
    assert table.y is not None
    wrong = np.flatnonzero(~evaluation.right)
    decided = evaluation.choices.decided.numpy()
    wrong = wrong[np.argsort(-evaluation.log_proba[wrong, decided[wrong]], kind="stable")]
    wrong = wrong[~pd.Index(evaluation.positions[wrong]).duplicated()][:_MOST_MISTAKES]
    identifiers = [name for name in schema.identifiers if name in table.X]
    identifying = list(table.X) if table.X.shape[1] <= _FEW_COLUMNS else identifiers[:1]
    shown = list(dict.fromkeys([*schema.media, *identifying]))
    rows = []
    for index, row in zip(wrong, evaluation.positions[wrong], strict=True):
        confidence = percent(round(float(np.exp(evaluation.log_proba[index, decided[index]])), 3))
        label = str(table.y.iloc[row])
        predicted = evaluation.labels.names[decided[index]]
        values = (_media_cell(table.X[name].iloc[row], schema.media.get(name)) for name in shown)
        rows.append([str(table.lines[row]), confidence, label, predicted, *values])
    place = "Row" if table.name in BUNDLED or table.order[:1] == ("file",) else "Line"
    head = [place, "How sure", "Label", "Predicted", *map(_cell, shown)]
    caption = "Look at these rows first: a sure mistake is often a wrong label."
    if evaluation.method != "test":
        caption += " suspect_labels.csv lists every row for which another class is likelier than its label."
    return Grid(f"The most confident mistakes in {table.name}", head, rows, range(2), caption)


def columns(result: RunResult) -> Grid:
    """Return a table of what became of each column, starting with those that are not simply used."""
    data = result.record["data"]
    used = result.estimator.schema_.plain
    roles = {name: ("left out", why) for name, why in data["ignored"].items()}
    roles |= {name: ("dropped by a feature step", why) for name, why in data["dropped"].items()}
    if data["target"] is not None:
        clustered = result.command == "cluster"
        roles[data["target"]] = "label", "not used for clustering" if clustered else listing(data["classes"], 6)
    for name, encoder in result.estimator.schema_.encoders.items():
        revision = f" at {encoder.revision_[:19]}" if encoder.has("revision_") else ""
        roles[name] = data["media"][name], f"{math.prod(encoder.shape_):,} numbers by {encoder!r}{revision}"
    fields = {field.name: field for field in result.estimator.schema_.fields}
    for name, categories in zip(used.names, used.symbols, strict=True):
        low = fields[name].low
        high = fields[name].high
        if categories:
            roles.setdefault(name, ("categories", listing([shortened(category, 30) for category in categories], 6)))
        elif name in data["dates"]:
            roles.setdefault(name, ("date", "counted in days"))
        else:
            values = f"always {_cell(low)}" if low == high else f"from {_cell(low)} to {_cell(high)}"
            roles.setdefault(name, ("number", "" if low is None or high is None else values))
    rows = [[name, *role] for name, role in roles.items()]
    caption = f"These are the first {MOST_ROWS} of {len(rows):,}; result.json has all." if len(rows) > MOST_ROWS else ""
    head = ["Column", "Role", "Details"]
    return Grid("What was decided about each column", head, rows[:MOST_ROWS], range(0), caption)


def centers(clusterer: Clusterer) -> Grid:
    table = clusterer.centers_.iloc[:_MOST_CLUSTERS, :MOST_ROWS]
    rows = [[str(name), *map(_cell, values.tolist())] for name, values in table.items()]
    caption = "The mean of each number and the commonest category, in the units of the file."
    if table.shape != clusterer.centers_.shape:
        caption += " The rest is in centers.csv."
    return Grid("Centres", ["Cluster", *map(str, table.index)], rows, range(1, len(table) + 1), caption, is_key=True)


def labels_by_cluster(clusterer: Clusterer, y: pd.Series) -> Grid:
    """Return a table that counts the rows of each label in each cluster."""
    counts = pd.crosstab(y.astype(str).to_numpy(), clusterer.labels_).iloc[:MOST_ROWS, :_MOST_CLUSTERS]
    rows = [[str(name), *(f"{count:,}" for count in row)] for name, row in counts.iterrows()]
    caption = "The rows of each label in each cluster. The clustering did not see the labels."
    return Grid("Labels", ["Cluster", *map(str, counts)], rows, range(1, counts.shape[1] + 1), caption)

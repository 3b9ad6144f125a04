"""What `evaluate` has found, in words and tables. A model's "promise" is its metrics from validation in training."""

from collections.abc import Iterator

import pandas as pd

from ptpattern.metrics.measure import Measure
from ptpattern.monitoring.checkup import Checkup
from ptpattern.report.performance import account, headline_detail, interval_line
from ptpattern.report.run_result import RunResult
from ptpattern.report.tables import MOST_ROWS, Grid
from ptpattern.report.wording import decision_line, differences, reliance
from ptpattern.runtime.quantities import counted, first_few, percent


def headline(result: RunResult, checkup: Checkup) -> str:
    """Return the verdict in one line: the metric beside its promise, and how many columns have drifted."""
    drifted = int(checkup.drift["drifted"].sum())
    drift = f"{counted(drifted, 'column has', 'columns have')} drifted" if drifted else "no column has drifted"
    drift = "the drift is unknown" if checkup.drift.empty else drift
    if checkup.evaluation is None:
        return f"In {counted(len(result.table), 'row')} without labels, {drift}"
    measure = Measure.of(checkup.evaluation)
    metrics = checkup.evaluation.metrics
    verdict = {True: ", worse than promised", False: ", which keeps its promise", None: ""}[checkup.is_worse]
    score = f"{result.record['model']} has {measure.phrase(metrics[measure.name])}{verdict}"
    return f"{score}{headline_detail(checkup.classifier, metrics)}; {drift}"


def under_headline(checkup: Checkup) -> str:
    """Return the sentence with the interval of the headline's metric, or "" if there are no labels."""
    evaluation = checkup.evaluation
    return interval_line(Measure.of(evaluation), evaluation.metrics) if evaluation else ""


def _changes(table: pd.DataFrame) -> str:
    """Describe the first few drifted lines of a table of columns or of class shares; "" if none has drifted."""
    phrases = []
    for name, line in table[table["drifted"]].iterrows():
        subject = f"{name!r} is {line['where']} in" if "where" in line else f"{name!r} has"
        phrases.append(f"{subject} {percent(line['now'])} of the rows (was {percent(line['training'])})")
    return first_few(phrases)


def verdicts(result: RunResult, checkup: Checkup) -> Iterator[tuple[str, str]]:
    """Yield a heading and a few sentences for each thing that the reader needs to know."""
    classifier = checkup.classifier
    evaluation = checkup.evaluation
    data = result.record["data"]
    labels = f"{data['rows'] - data['unlabelled']:,} with a label" if evaluation else "without labels"
    yield "Data", f"{data['source']}: {counted(data['rows'], 'row')}, {labels}."
    line = decision_line(classifier)
    if line:
        yield "Decision", line
    if evaluation:
        yield "Now", account(classifier, evaluation, evaluation.metrics, in_headline=True)
        yield "Promised", _promise(checkup, Measure.of(evaluation))
        if evaluation.by_group is not None:
            yield "Groups", differences(evaluation)
    if not checkup.drift.empty:
        changes = _changes(checkup.drift)
        yield "Drift", f"{changes}." if changes else "No column differs from training by more than chance or a trifle."
    shares = checkup.class_shares
    if shares is not None:
        changes = _changes(shares)
        what = "labels" if evaluation else "predictions"
        yield "Classes", f"By the {what}, {changes}." if changes else f"The {what} have about their usual shares."
    if checkup.unfamiliar is not None:
        usual = percent(classifier.decision_.unfamiliar or 0)
        yield "Unfamiliar", f"{percent(checkup.unfamiliar)} of the rows, where {usual} is usual."
    if result.importance is not None:
        yield "Relies on", reliance(result.importance)


def _promise(checkup: Checkup, measure: Measure) -> str:
    """Return the sentences that give the promised metrics, and say whether the model still reaches them."""
    if checkup.promised is None or (checkup.is_worse is None and not checkup.has_training_rows):
        return "Nothing: the model keeps no figures of a validation."
    verdict = {
        True: "The model now does worse than chance explains",
        False: "The model keeps that promise",
        None: "Rows that the model has learnt cannot show whether it keeps that promise",
    }[checkup.is_worse]
    aims = (f"{aim.replace('_', ' ')} {percent(checkup.promised[aim])}" for aim in checkup.missed_aims)
    return f"At training, {' and '.join([*aims, measure.phrase(measure.expected(checkup.promised))])}. {verdict}."


def advice(checkup: Checkup) -> Iterator[str]:
    """Yield what to do next."""
    if checkup.is_worse:
        yield "Train again on recent rows."
    elif checkup.drift["drifted"].any():
        yield "Check how the drifted columns are now recorded."
        if not checkup.evaluation:
            yield "Labels would show any harm."


def metric_cell(value: float) -> str:
    return "-" if pd.isna(value) else f"{value:.4f}"


def promises(checkup: Checkup) -> Grid:
    """Return the table of the promised metrics beside the present ones."""
    rows = [[str(name), *map(metric_cell, line)] for name, line in checkup.table.iterrows()]
    caption = "The promise is from rows that were held out in training, under the same decision."
    return Grid("Promised and now", ["Metric", "Promised", "Now"], rows, range(1, 3), caption, leads=True, is_key=True)


def drift_grids(checkup: Checkup) -> Iterator[Grid]:
    yield _drift_grid("Each column, the worst first", checkup.drift)
    if checkup.class_shares is not None:
        yield _drift_grid(f"Shares of the {'labels' if checkup.evaluation else 'predictions'}", checkup.class_shares)


def _drift_grid(title: str, table: pd.DataFrame) -> Grid:
    has_where = "where" in table
    rows = []
    for name, line in table[:MOST_ROWS].iterrows():
        names = [str(name), line["where"]] if has_where else [str(name)]
        verdict = "drifted" if line["drifted"] else ""
        rows.append([*names, percent(line["training"]), percent(line["now"]), verdict])
    head = [str(table.index.name).title()]
    if has_where:
        head.append("Rows that are")
    head += ["In training", "Now", "Verdict"]
    caption = "result.json has all." if len(table) > MOST_ROWS else ""
    return Grid(title, head, rows, range(len(head) - 3, len(head) - 1), caption, leads=True, is_key=True)

"""The summary that a run ends with. It fits 80 columns."""

import re
import textwrap
from collections.abc import Iterable

import pandas as pd
from rich.cells import cell_len

from ptpattern.metrics.measure import Measure, metric_of
from ptpattern.monitoring.checkup import Checkup
from ptpattern.report import checkup
from ptpattern.report.run_result import RunResult
from ptpattern.report.wording import entry_name, headline, under_headline, verdicts
from ptpattern.runtime.quantities import duration, number, size
from ptpattern.runtime.text import printable, shortened
from ptpattern.selection.leaderboard import format_params

_WIDTH = 80
_INDENT = 13  # the column at which a text starts, beside its heading
_MOST_ROWS = 16


def _grid(columns: dict[str, list[str]]) -> list[str]:
    """Return the lines of a table whose first column has names, and the others numbers.

    A name that is too long continues on the next line, or is shortened.
    """
    table = [[printable(cell) for cell in (name, *values)] for name, values in columns.items()]
    name_width, *widths = (max(map(cell_len, column)) for column in table)
    name_width = min(name_width, max(8, _WIDTH - sum(widths) - 2 * len(widths)))
    lines = []
    for name, *numbers in zip(*table, strict=True):
        pieces = textwrap.wrap(
            name, name_width, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
        )
        name, *rest = (shortened(piece, name_width) for piece in pieces or [""])
        padded = (" " * (2 + width - cell_len(text)) + text for text, width in zip(numbers, widths, strict=True))
        lines += [name + " " * (name_width - cell_len(name)) + "".join(padded), *rest]
    return lines


def _wrapped(text: str, first: str, later: str) -> list[str]:
    """Wrap a text to the terminal's width. `first` starts the first line, and `later` starts the others."""
    # Two control characters steer the wrapping, and are removed after it.
    text = re.sub(r"(?<=\d) (?=%|[mu]?s\b|[kMG]B)", "\0", printable(text))  # a number stays with its unit
    text = "".join(letter + "\1" if cell_len(letter) > 1 else letter for letter in text)  # a wide letter counts twice
    lines = textwrap.wrap(text, _WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)
    return [line.replace("\0", " ").replace("\1", "") for line in lines]


def _scores(table: pd.DataFrame) -> dict[str, list[str]]:
    """Return the columns that show a ranked table's metric and its interval, by their titles."""
    measure = Measure.of_table(table)
    scale, digits = (100, 1) if measure.is_share else (1, 3)
    word = {"accuracy": "right", "false_alarms": "false positives"}.get(measure.name, measure.name)
    title = f"{word} %" if measure.is_share else word
    value_digits = digits if measure.is_share or measure.name == "risk" else digits + 1
    return {
        title: [f"{scale * value:.{value_digits}f}" for value in table[measure.name]],
        "interval": [f"{low:.{digits}f}-{high:.{digits}f}" for low, high in scale * table[measure.ends].to_numpy()],
    }


def _leaderboard(table: pd.DataFrame) -> list[str]:
    scored = table[table["error"] == ""]
    shown = scored[(scored.index < _MOST_ROWS) | scored["rank"].isna()]
    shown = shown.assign(differs=Measure.of_table(table).is_worse(shown))
    names = [
        f"{'*' if worse else ' '} {entry_name(name, params)}"
        for name, params, worse in shown[["model", "params", "differs"]].fillna(False).to_numpy()
    ]
    resources = {
        "fit": [duration(seconds) for seconds in shown["fit_seconds"]],
        "a row": [duration(seconds) for seconds in shown["predict_seconds_per_row"]],
        "size": [size(count) for count in shown["model_bytes"]],
    }
    scores = _scores(shown)
    is_reordered = not metric_of(table) and not shown["risk"][shown["rank"].notna()].round(9).is_monotonic_increasing
    if is_reordered:
        scores["log loss"] = [f"{value:.3f}" for value in shown["log_loss"]]
    lines = _grid({"  model": names, **scores, **resources})
    if shown["differs"].any():
        lines.append("(* is measurably worse than the winner, by a paired test)")
    if is_reordered:
        lines.append("(the models that are as good are ranked by log loss)")
    if len(scored) > len(shown):
        lines.append(f"({len(scored) - len(shown)} more rows are in leaderboard.csv)")
    for reason, rows in table[table["error"] != ""].groupby("error", sort=False):
        which = ", ".join(entry_name(name, params) for name, params in rows[["model", "params"]].to_numpy())
        lines += _wrapped(f"No result for {which}: {reason}", "", "  ")
    return lines


def _grid_scores(result: RunResult, table: pd.DataFrame) -> list[str]:
    """Return the lines that show the best settings of the hyperparameters, with their scores."""
    measure = Measure.of_table(table)
    shown = table.sort_values([measure.name, "best"], ascending=[measure.is_loss, False], kind="stable")
    shown = shown[: _MOST_ROWS // 2]
    names = [format_params(row) for row in shown[list(result.best_params)].to_dict("records")]
    lines = _grid({"hyperparameters": names, **_scores(shown)})
    if len(table) > len(shown):
        lines.append(f"({len(table) - len(shown)} more rows are in orders.csv)")
    return lines


def _center_cell(value: object) -> str:
    if isinstance(value, float):
        return number(value) if abs(value) < 1e7 else f"{value:.3g}"
    return shortened(re.sub(r"(?<=^\d{4}-\d\d-\d\d) [\d:]+$", "", str(value)), 10)  # a date without its time


def _centers(table: pd.DataFrame) -> list[str]:
    shown = table.iloc[:6, 1 : _MOST_ROWS + 1]
    columns = {f"#{k}": [_center_cell(value) for value in row] for k, row in shown.iterrows()}
    lines = _grid({"centre": list(shown.columns), **columns})
    if shown.shape != table.iloc[:, 1:].shape:
        lines.append("(the rest is in centers.csv)")
    return lines


def _beside_headings(topics: Iterable[tuple[str, str]]) -> list[str]:
    """Return the lines of some texts, each beside its heading."""
    return [line for heading, text in topics for line in _wrapped(text, heading.ljust(_INDENT), " " * _INDENT)]


def _headline_lines(first: str, rest: str) -> list[str]:
    return _wrapped(f"{first}.", "", "") + _wrapped(rest, "", "")


def _training_lines(result: RunResult) -> list[str]:
    lines = [*_headline_lines(headline(result), under_headline(result)), ""]
    if result.leaderboard is not None:
        lines += [*_leaderboard(result.leaderboard), ""]
    elif result.grid_scores is not None:
        lines += [*_grid_scores(result, result.grid_scores), ""]
    elif result.command == "cluster":
        lines += [*_centers(result.estimator.centers_), ""]
    return lines + _beside_headings(verdicts(result))


def _checkup_lines(result: RunResult, found: Checkup) -> list[str]:
    lines = [*_headline_lines(checkup.headline(result, found), checkup.under_headline(found)), ""]
    lines += _beside_headings(checkup.verdicts(result, found))
    table = found.table
    if len(table):
        columns = {str(name): list(map(checkup.metric_cell, table[name])) for name in table}
        lines += ["", *_grid({"metric": list(table.index), **columns}), ""]
    return lines


def summary(result: RunResult, with_report: bool) -> str:
    """Return the text that a run ends with: the verdict, what it rests on, and the command to run next."""
    lines = _checkup_lines(result, result.checkup) if result.checkup else _training_lines(result)
    saved = f"{result.folder} (open report.html)" if with_report else str(result.folder)
    lines.append("Saved in".ljust(_INDENT) + printable(saved))
    return "\n".join([*lines, "", "To predict with this model:", f"  {printable(result.predict_command)}"])

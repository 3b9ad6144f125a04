"""The summary that a run ends with. It fits 80 columns."""

import re
import textwrap

import pandas as pd

from ptpattern.evaluation.leaderboard import spelt
from ptpattern.report.findings import Findings
from ptpattern.report.wording import duration, size, verdicts

_WIDTH = 80
_MOST_ROWS = 16


def printable(text: str) -> str:
    """Show the control characters in a user's text, instead of letting the terminal obey them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def _grid(columns: dict[str, list[str]], left: int = 1) -> list[str]:
    """Lay out a table whose first `left` columns are text. The last of them gives way if the line is too long."""
    cells = [[printable(cell) for cell in (name, *values)] for name, values in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    widths[left - 1] -= min(max(0, sum(widths) + 2 * (len(widths) - 1) - _WIDTH), max(0, widths[left - 1] - 8))
    lines = []
    for row in zip(*cells, strict=True):
        fitted = (
            cell if len(cell) <= width else cell[: width - 2] + ".." for cell, width in zip(row, widths, strict=True)
        )
        padded = (c.ljust(w) if n < left else c.rjust(w) for n, (c, w) in enumerate(zip(fitted, widths, strict=True)))
        lines.append("  ".join(padded).rstrip())
    return lines


def _scores(table: pd.DataFrame) -> dict[str, list[str]]:
    return {
        "risk": [f"{risk:.3f}" for risk in table["risk"]],
        "right %": [f"{100 * accuracy:.1f}" for accuracy in table["accuracy"]],
        "interval": [
            f"{100 * a:.1f}-{100 * b:.1f}" for a, b in zip(table["interval_low"], table["interval_high"], strict=True)
        ],
    }


def _leaderboard(table: pd.DataFrame) -> list[str]:
    scored = table[table["error"] == ""]
    shown = scored[:_MOST_ROWS]
    names = [
        f"{'*' if worse else ' '} {name} {params}"
        for name, params, worse in shown[["model", "params", "differs"]].fillna(False).to_numpy()
    ]
    costs = {
        "fit": [duration(seconds) for seconds in shown["fit_seconds"]],
        "a row": [duration(seconds) for seconds in shown["predict_seconds_per_row"]],
        "size": [size(count) for count in shown["model_bytes"]],
    }
    lines = _grid({"  model": names, **_scores(shown), **costs})
    lines += ["* measurably worse than the winner, by a paired test"] * bool(shown["differs"].any())
    lines += [f"({len(scored) - len(shown)} more rows are in leaderboard.csv)"] * (len(scored) > len(shown))
    for reason, rows in table[table["error"] != ""].groupby("error", sort=False):
        which = ", ".join(f"{name} {params}".strip() for name, params in rows[["model", "params"]].to_numpy())
        lines += textwrap.wrap(printable(f"{which}: {reason}"), _WIDTH, subsequent_indent="  ")
    return lines


def _orders(findings: Findings, table: pd.DataFrame) -> list[str]:
    shown = table.sort_values(["risk", "best"], ascending=[True, False], kind="stable")[: _MOST_ROWS // 2]
    names = [spelt(row) for row in shown[list(findings.chosen)].to_dict("records")]
    rest = [f"({len(table) - len(shown)} more rows are in orders.csv)"] * (len(table) > len(shown))
    return _grid({"order": names, **_scores(shown)}) + rest


def _centers(table: pd.DataFrame) -> list[str]:
    shown = table.iloc[:6, 1 : _MOST_ROWS + 1]
    columns = {
        f"#{k}": [f"{v:.4g}" if isinstance(v, float) else str(v)[:10] for v in row] for k, row in shown.iterrows()
    }
    rest = ["(the rest is in centers.csv)"] * (shown.shape != table.iloc[:, 1:].shape)
    return _grid({"centre": list(shown.columns), **columns}) + rest


def summary(findings: Findings) -> str:
    lines = []
    if findings.leaderboard is not None:
        lines += [*_leaderboard(findings.leaderboard), ""]
    elif findings.orders is not None:
        lines += [*_orders(findings, findings.orders), ""]
    elif findings.command == "cluster":
        lines += [*_centers(findings.estimator.centers_), ""]  # type: ignore[union-attr]
    for heading, text in verdicts(findings):
        text = re.sub(r"(?<=\d) (?=%|[mu]?s\b|[kMG]B)", "\0", printable(text))  # a number stays with its unit
        wrapped = textwrap.wrap(text, _WIDTH, initial_indent=f"{heading:<13}", subsequent_indent=" " * 13)
        lines += [line.replace("\0", " ") for line in wrapped]
    page = findings.folder / "report.html"
    lines.append(printable(f"{'Saved in':<13}{findings.folder}" + " (open report.html)" * page.exists()))
    return "\n".join([*lines, "", "To predict with this model:", f"  {printable(findings.next_command)}"])

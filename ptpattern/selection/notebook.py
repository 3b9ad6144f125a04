"""A comparison as a notebook shows it: the verdict, and the leaderboard with its intervals."""

from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd

from ptpattern.metrics.measure import Measure
from ptpattern.runtime.quantities import duration, size
from ptpattern.runtime.text import shortened

_LONGEST_OPTIONS = 70


def as_html(leaderboard: pd.DataFrame, metrics: Mapping[str, Any], measure: Measure) -> str:
    """Return the HTML that a notebook shows for a comparison's table and its winner's metrics."""
    has_result = leaderboard["error"] == ""
    failures = leaderboard[~has_result]
    notes = [
        f"No result for {model}: {error}" for model, error in zip(failures["model"], failures["error"], strict=True)
    ]
    if "metric" not in metrics:
        notes.insert(0, "The models that are not measurably worse are ranked by their log loss.")
    paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
    verdict = _verdict(leaderboard["model"][0], metrics, measure)
    # MathJax would take the text between two dollar signs for a formula.
    content = f"<p><b>{escape(verdict)}</b></p>{_table(leaderboard[has_result], measure)}{paragraphs}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def _verdict(winner: str, metrics: Mapping[str, Any], measure: Measure) -> str:
    if metrics["beats_guessing"] is False:
        return "No model is measurably better than guessing. More rows, or other columns, may help."
    is_corrected = "corrected_interval" in metrics
    interval = measure.expected_interval(metrics) if is_corrected else measure.interval(metrics)
    expected = measure.phrase(measure.expected(metrics))
    return f"{winner} wins. On new rows, expect {expected} (95 % interval: {measure.span(*interval)})."


def _table(rows: pd.DataFrame, measure: Measure) -> str:
    columns = {
        "model": rows["model"],
        "options": [shortened(options, _LONGEST_OPTIONS) for options in rows["params"]],
        measure.title: rows[measure.name].map(measure.cell),
        "95 % interval": [measure.span(low, high) for low, high in rows[measure.ends].to_numpy()],
        "measurably worse": ["yes" if is_worse else "" for is_worse in measure.is_worse(rows)],
        "time to fit": rows["fit_seconds"].map(duration),
        "file": rows["model_bytes"].map(size),
    }
    table = pd.DataFrame(columns)
    figures = table.columns[2:]
    table[figures] = table[figures].replace(" ", "\N{NO-BREAK SPACE}", regex=True)
    return table.to_html(index=False, border=0)

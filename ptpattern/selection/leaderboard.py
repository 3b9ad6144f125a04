"""One ranked table, for `compare` and for sweeps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.statistics import LEVEL, p_value_of


def summary(evaluation: Evaluation) -> dict[str, Any]:
    """Return the columns that every ranked table has, and those of a metric other than the risk."""
    headline = evaluation.headline
    row = {"risk": headline["risk"], "accuracy": headline["accuracy"]}
    row["interval_low"], row["interval_high"] = headline["interval"]
    row["log_loss"] = headline["log_loss"]
    row["risk_low"], row["risk_high"] = headline["risk_interval"]
    row["accuracy_low"], row["accuracy_high"] = headline["accuracy_interval"]
    name = headline.get("metric")
    if name:
        row |= {"metric": name, name: headline[name]}
    training = evaluation.training
    if training:
        row["training_error"] = float(np.average(~training.right, weights=training.rows.weight))
        is_defined = math.isfinite(training.loss)
        row[f"training_{training.scorer.name}"] = training.scorer.sign * training.loss if is_defined else math.nan
    return row


def format_params(params: Mapping[str, Any]) -> str:
    """Write options as they are typed on the command line."""
    values = (f"{value:g}" if isinstance(value, float) else value for value in params.values())
    return " ".join(f"{name}={value}" for name, value in zip(params, values, strict=True))


@dataclass(frozen=True)
class Entry:
    """A row of the leaderboard. One that failed or was skipped has only its reason."""

    model: str
    params: str
    columns: Mapping[str, Any] = field(default_factory=dict)  # the metrics and the resources
    losses: np.ndarray | None = None  # of each independent unit
    reason: str = ""
    is_reference: bool = False  # such a row has no rank, as its model is never saved


def leaderboard(entries: Sequence[Entry]) -> pd.DataFrame:
    """Return the table of some entries, given in the order of their ranks.

    References and those with no result go to the end.
    """
    entries = sorted(entries, key=lambda entry: (bool(entry.reason), entry.is_reference))
    rows = []
    best = entries[0].losses
    for rank, entry in enumerate(entries, 1):
        p_value = None
        if best is not None and entry.losses is not None and entry.losses.shape == best.shape:
            p_value = p_value_of(entry.losses - best)
        named = {"rank": None if entry.reason or entry.is_reference else rank, "model": entry.model}
        named |= {"params": entry.params or ("(reference)" if entry.is_reference else "")}
        tested = {"p_value": p_value, "differs": None if p_value is None else p_value < LEVEL, "error": entry.reason}
        rows.append({**named, **entry.columns, **tested})
    table = pd.DataFrame(rows).astype({"rank": "Int64", "differs": "boolean"})
    last = ["p_value", "differs", "error"]
    return table[[*table.columns.drop(last), *last]]

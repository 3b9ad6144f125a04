"""One ranked table, for `compare` and for sweeps."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone

from ptpattern.estimators import Classifier, EncodedTable
from ptpattern.evaluation.statistics import paired_p_value
from ptpattern.io.model_file import serialize
from ptpattern.runtime import Run

_LEVEL = 0.05


def fit_measured(
    classifier: Classifier, encoded: EncodedTable, run: Run | None = None
) -> tuple[Classifier, dict[str, Any]]:
    """Fit a clone to all rows, and return it with the time and room that it takes."""
    start = time.perf_counter()
    fitted = clone(classifier).learn(encoded, run)
    return fitted, resources(fitted, encoded, time.perf_counter() - start)


def resources(fitted: Classifier, encoded: EncodedTable, fit_seconds: float) -> dict[str, Any]:
    per_row = seconds_per_row(fitted, encoded.parts[0].x)
    size = len(serialize(fitted.pipeline.content()))  # without what any model's file holds besides
    return {"fit_seconds": fit_seconds, "predict_seconds_per_row": per_row, "model_bytes": size}


def seconds_per_row(fitted: Classifier, x: torch.Tensor) -> float:
    x = x[:1000]

    def seconds(rows: torch.Tensor) -> float:
        start = time.perf_counter()
        with torch.inference_mode():
            fitted.pipeline(rows).cpu()
        return time.perf_counter() - start

    seconds(x[:100])  # the first call may load kernels and build an index
    if (few := seconds(x[:100])) < 0.01:
        seconds(x)
    return seconds(x) / len(x) if few < 0.01 else few / len(x[:100])


def is_worse(losses: np.ndarray, least: np.ndarray) -> bool:
    """Say whether a paired test tells the units' losses from the least ones."""
    return losses.shape != least.shape or (losses.sum() > least.sum() and paired_p_value(losses - least) < _LEVEL)


def format_params(params: Mapping[str, Any]) -> str:
    """Write options as they are typed on the command line."""
    values = (f"{value:g}" if isinstance(value, float) else value for value in params.values())
    return " ".join(f"{name}={value}" for name, value in zip(params, values, strict=True))


@dataclass(frozen=True)
class Entry:
    """A row of the leaderboard. One that failed or was skipped has only its reason."""

    model: str
    params: Mapping[str, Any]
    figures: Mapping[str, Any] = field(default_factory=dict)  # the metrics and the resources
    cost: np.ndarray | None = None  # the criterion as a loss, summed over each independent unit
    loss: float = math.inf  # its mean
    simplicity: tuple[Any, ...] = ()
    reason: str = ""
    is_reference: bool = False  # another library's, which follows the ranked rows


def ranked(entries: Sequence[Entry]) -> tuple[pd.DataFrame, list[int]]:
    """Return the table, best first, and the position among `entries` of each of its rows."""
    scored = [i for i, entry in enumerate(entries) if not (entry.reason or entry.is_reference)]
    order = sorted(scored, key=lambda i: (round(entries[i].loss, 12), entries[i].simplicity))
    if len({entries[i].model for i in order}) > 1 and "metric" not in entries[order[0]].figures:
        # Few errors say little, above all of a rare class. The probabilities tell such models apart.
        costs: list[Any] = [entry.cost for entry in entries]
        equals = [i for i in order if not is_worse(costs[i], costs[order[0]])]
        order = sorted(equals, key=lambda i: entries[i].figures["log_loss"]) + [i for i in order if i not in equals]
    best = entries[order[0]].cost if order else None
    order += [i for i, entry in enumerate(entries) if entry.is_reference and not entry.reason]
    order += [i for i, entry in enumerate(entries) if entry.reason]
    rows = []
    for rank, entry in enumerate((entries[i] for i in order), 1):
        paired = best is not None and entry.cost is not None and entry.cost.shape == best.shape
        p = paired_p_value(entry.cost - best) if paired else None  # type: ignore[operator]
        named = {"rank": None if entry.reason or entry.is_reference else rank, "model": entry.model}
        named |= {"params": "(reference)" if entry.is_reference else format_params(entry.params)}
        tested = {"p_value": p, "differs": None if p is None else p < _LEVEL, "error": entry.reason}
        rows.append({**named, **entry.figures, **tested})
    table = pd.DataFrame(rows).astype({"rank": "Int64", "differs": "boolean"})
    last = ["p_value", "differs", "error"]
    return table[[*table.columns.drop(last), *last]], order


def cheapest(table: pd.DataFrame) -> int:
    """Return the row that takes least time to fit and to score 10,000 rows, of those not measurably worse."""
    equals = table[table["differs"].eq(False).fillna(False) & table["rank"].notna()]
    return int((equals["fit_seconds"] + 1e4 * equals["predict_seconds_per_row"]).idxmin())

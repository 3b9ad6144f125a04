"""The candidates from which the presets are learnt, and what each says of each table."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import ptpattern as pp
from ptpattern.selection.presets import PresetEntry, Shape
from ptpattern.selection.resources import lightened_bytes
from ptpattern.selection.search import Candidate, Search
from ptpattern.validation.cross_validation import CrossValidation

_FOLDS = 5
_FIXED = {"trees": 300, "learning_rate": 0.05, "column_share": 0.25, "early_stopping": False}
_STOPPED = {"trees": 2000, "learning_rate": 0.12, "column_share": 0.25, "refit": False}

_SHOWN: dict[str, Any] = {"since": "balanced", "role": "shown", "share": 0.06}
_SHOWN_IN_THOROUGH = _SHOWN | {"since": "thorough", "share": 0.12}

FIRST = [
    PresetEntry("lda", "auto", role="shown", share=0.3),
    PresetEntry("boosting", _FIXED | {"depth": 6}, role="required"),
    PresetEntry("logistic", "auto", role="required", share=0.6),
]
OPTIONAL = [
    PresetEntry("boosting", _FIXED | {"depth": 5, "crossed": 8}),
    PresetEntry("boosting", _FIXED | {"depth": 8, "learning_rate": 0.04}),
    PresetEntry("boosting", _STOPPED | {"depth": 7}),
    PresetEntry("additive", {}),
    PresetEntry("additive", {"l2": 6.0}),
    PresetEntry("forest", {"trees": 40}),
    PresetEntry("forest", {"trees": 40, "leaf_rows": 4, "column_share": 0.25}),
    PresetEntry("kernel", {"centers": 700, "rounds": 2, "bins": 0}),
    PresetEntry("mlp", {"members": 1}),
    PresetEntry("mlp", {"members": 1, "bins": 0, "sparsity": 1.0}),
    PresetEntry("mlp", {"members": 1, "width": 256, "dropout": 0.2}),
    PresetEntry("mlp", {"members": 1, "width": 256, "dropout": 0.2, "bins": 0}),
    PresetEntry("mlp", {"members": 1, "early_stopping": False, "dropout": 0.15}),
    PresetEntry("boosting", _FIXED | {"depth": 6, "crossed": 14, "column_share": 0.08, "bins": 64}),
    PresetEntry("forest", {"trees": 100, "leaf_rows": 2}),
]
FOR_SHOW = [
    PresetEntry("naive_bayes", "auto", **_SHOWN),
    # With two classes these two decide as lda does.
    PresetEntry("least_squares", "auto", **_SHOWN, fewest_classes=3),
    PresetEntry("fisher", "auto", **_SHOWN, fewest_classes=3),
    PresetEntry("qda", "auto", **_SHOWN),
    PresetEntry("knn", "auto", **_SHOWN),
    PresetEntry("kernel", {"centers": 700, "rounds": 2}, since="balanced", role="shown", share=0.12),
    PresetEntry("kernel", {"bins": 0, "rounds": 3}, **_SHOWN_IN_THOROUGH),
    PresetEntry("kmeans", "auto", **_SHOWN_IN_THOROUGH),
    PresetEntry("perceptron", "auto", **_SHOWN_IN_THOROUGH),
    PresetEntry("gmm", "auto", **_SHOWN_IN_THOROUGH),
    PresetEntry("soft_knn", "auto", **_SHOWN_IN_THOROUGH),
]

# Rows, columns and classes of shapes that the public tables lack. Only their times are used.
SHAPES = [(80, 1000, 2), (400, 500, 2), (1000, 100, 6), (1200, 10, 40), (2500, 300, 2), (50_000, 20, 2)]
WIDE_SHAPES = [(500, 10_000, 2), (1500, 3000, 2), (4000, 1000, 5), (3000, 2100, 2)]  # for the linear models alone


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    cv: CrossValidation
    shape: Shape

    @classmethod
    def of(cls, name: str, x: Any, y: np.ndarray) -> "Table":
        template = pp.Classifier()
        encoded = template.encode(x, y)
        metric = "auroc" if len(encoded.labels) == 2 else "log_loss"
        return cls(name, CrossValidation.of(template, encoded, _FOLDS, 1, 0.2, metric), Shape.of(template, encoded))


@dataclass(frozen=True, eq=False)
class Outcome:
    """What the best point of an entry's grid gave on a table."""

    proba: torch.Tensor  # (N, C), out of fold
    seconds: float
    size: int  # bytes in an ensemble's file


def generated(shapes: Sequence[tuple[int, int, int]]) -> Iterator[Table]:
    for rows, columns, classes in shapes:
        random = np.random.default_rng(0)
        x = random.normal(size=(rows, columns))
        hidden = np.tanh(x[:, :10] @ random.normal(size=(10, 30)) / 2)
        score = hidden @ random.normal(size=30) + random.logistic(size=rows)
        y = pd.qcut(score, classes, labels=False)
        yield Table.of(f"generated_{rows}_{columns}_{classes}", x, y)


def outcome(store: Path, table: Table, entry: PresetEntry) -> Outcome:
    """Validate an entry on a table, unless the store has that already."""
    options = {} if entry.options == "auto" else entry.options
    words = [f"{name}={value}" for name, value in options.items()]
    file = store / f"{'-'.join([table.name, entry.model, *words])}.npz"
    if not file.exists():
        classifier = pp.Classifier(pp.MODELS[entry.model]())
        candidate = Candidate.of(entry.model, classifier, entry.options_for(table.shape), table.cv.encoded)
        search = Search(table.cv, scores_training=True, is_comparison=True)
        start = time.process_time()
        search.run([candidate])
        seconds = time.process_time() - start
        best = min(search.trials, key=lambda trial: trial.score.log_loss.sum())
        size = 0 if entry in FOR_SHOW else _FOLDS * lightened_bytes(best, table.cv)
        np.savez(file, proba=best.evaluation.held_out.log_proba.float().exp().numpy(), seconds=seconds, size=size)
    stored = np.load(file)
    return Outcome(torch.from_numpy(stored["proba"]), float(stored["seconds"]), int(stored["size"]))

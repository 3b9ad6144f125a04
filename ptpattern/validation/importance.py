"""Which columns a model relies on: how much worse it does on held-out rows when one is shuffled."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from ptpattern.data import OutOfFold, Rows
from ptpattern.errors import InputError
from ptpattern.estimators import Classifier
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.scorer import Scorer, scorer_of
from ptpattern.metrics.statistics import mean_interval
from ptpattern.options import Count, Whole, check_option
from ptpattern.validation.new_rows import tested


def importance(
    classifier: Classifier,
    X: Any,
    y: Any = None,
    *,
    metric: Any = "brier",
    repeats: int = 5,
    sample_weight: Any = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Return each used column's `importance`, the greatest first, and its 95 % interval from `low` to `high`.

    That is how much the metric worsens when the column is shuffled among these rows, which the model must not have
    learnt from. Columns that carry the same information hide one another's importance.

    Args:
        metric: as for `cross_validate`. The Brier score notices any change of the probabilities, and is bounded.
        repeats: shuffles of each column.
    """
    check_option("repeats", repeats, Count)
    check_option("seed", seed, Whole)
    rows = classifier.labelled(X, y, sample_weight)
    summary = classifier.training_summary
    if summary:
        summary.warn_of_training_rows(rows.inputs, "columns that were learnt by heart will seem important")
    return importance_on(classifier, rows, scorer_of(metric, len(classifier.labels_)), repeats, seed)


def importance_on(classifier: Classifier, rows: Rows, scorer: Scorer, repeats: int, seed: int) -> pd.DataFrame:
    """Return the table of `importance` for rows that are encoded already."""
    rows = rows.stacked()
    x = rows.x.clone()
    names = classifier.schema_.used_names
    owner = classifier.schema_.owners
    counts = classifier.model_.counts_
    decision = classifier.decision_.settled(classifier.scored(x), counts)

    def evaluate_current_x() -> Evaluation:
        return tested(classifier, OutOfFold.of(classifier.scored(x), rows), scorer, decision)

    intact = evaluate_current_x()
    generator = np.random.default_rng(seed)
    lines = []
    if not np.isfinite(intact.loss):
        raise InputError(f"{scorer.name} is not defined on these rows. Give rows of each class.")
    shuffles = [torch.from_numpy(generator.permutation(len(x))) for _ in range(repeats)]
    sizes = intact.summed(1)
    for number in range(len(names)):
        column = slice(*np.searchsorted(owner, [number, number + 1]))  # one column, or an encoder's vector
        loss_increase = -intact.losses
        for order in shuffles:
            x[:, column] = rows.x[order, column]
            loss_increase = loss_increase + evaluate_current_x().losses / repeats
        x[:, column] = rows.x[:, column]
        lines.append([loss_increase.sum() / sizes.sum(), *mean_interval(loss_increase, sizes)])
    table = pd.DataFrame(lines, pd.Index(names, name="column"), ["importance", "low", "high"])
    return table.sort_values("importance", ascending=False, kind="stable")

"""Shortcuts that give the same held-out predictions as fitting each classifier to each fold, in less time."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from sklearn.base import clone
from torch import Tensor

from ptpattern.data import Dataset, Rows
from ptpattern.data.items import Inputs
from ptpattern.estimators import Classifier
from ptpattern.features.far_bands import far_bands
from ptpattern.models.model import Fold
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.runtime import Run, has_room
from ptpattern.validation.fold_results import FoldAnswer


def can_share_work(classifier: Classifier) -> bool:
    """Say whether several settings of this classifier's model can share one fit in each fold."""
    return classifier.chosen_model().shares_work() and not classifier.finetuning


def with_shared_work(
    classifiers: Sequence[Classifier], encoded: EncodedTable, datasets: Iterable[Dataset], queries: Iterable[Inputs]
) -> Iterator[tuple[int, FoldAnswer]]:
    """Yield a classifier's position, and its answer for one fold.

    The classifiers have the same steps, which are fitted once to each fold. The rest is left to `Model.across_folds`.
    """
    first = classifiers[0]
    models = [classifier.chosen_model() for classifier in classifiers]
    monotone = first.monotone_signs(encoded)
    counts = []

    def folds() -> Iterator[Fold]:
        for data, x in zip(datasets, queries, strict=True):
            data = data.keyed_by(models).constrained(monotone)
            pipeline, data = Pipeline.prepare(encoded.schema, first.features, models[0], data)
            counts.append(data.counts)
            yield data, pipeline.transform(x.to(data.run.device))

    for fold, position, log_proba in models[0].across_folds(models, folds()):
        yield position, FoldAnswer(fold, log_proba.cpu(), counts[fold].cpu())


def leave_one_out(
    classifier: Classifier, encoded: EncodedTable, run: Run, training_rows: Rows | None
) -> FoldAnswer | None:
    """Return all leave-one-out predictions as one answer, with no refit; or None if there is no such shortcut."""
    if not _has_plain_rows(encoded, run) or not _is_indifferent_to_its_steps(classifier):
        return None
    data = encoded.dataset(run)
    model = clone(classifier.chosen_model())
    if classifier.features is None and model.tames_far_values and far_bands(data, data.columns.numbers):
        return None
    log_proba = model.leave_one_out(data)
    if log_proba is None:
        return None
    if training_rows:
        fitted = model if model.learnt() else model.learn(data)
        log_proba = torch.cat([log_proba, fitted(training_rows.x.to(run.device))])
    # The model of each row saw the class counts without that row.
    own_class: Tensor = torch.nn.functional.one_hot(encoded.parts[0].y.cpu(), len(data.classes))
    return FoldAnswer(0, log_proba.cpu(), data.counts.cpu() - own_class)


def _has_plain_rows(encoded: EncodedTable, run: Run) -> bool:
    """Say whether the rows fit on the device and are all numeric, with no missing values, groups or weights."""
    rows = encoded.parts[0]
    if rows.group is not None or rows.weight is not None or rows.source:
        return False
    if encoded.schema.columns.symbolic or encoded.schema.encoders:
        return False
    return not rows.x.isnan().any() and has_room(rows.x, run.device)


def _is_indifferent_to_its_steps(classifier: Classifier) -> bool:
    """Say whether a classifier's model would answer the same without the steps before it."""
    steps = classifier.features
    if classifier.finetuning:
        return False
    if classifier.chosen_model().measures_distances:
        return steps is not None and not steps
    return all(step.changes_units_only for step in steps or ())

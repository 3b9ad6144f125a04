"""Judging classifiers on rows that they have not seen."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch

from ptpattern.data import OutOfFold, Population, Rows
from ptpattern.data.workers import keeps_workers
from ptpattern.decisions import Decision
from ptpattern.errors import quiet
from ptpattern.estimators import Classifier
from ptpattern.metrics.by_group import groups_of, with_groups
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.scorer import Scorer, scorer_of
from ptpattern.pipeline.cross_validation import CrossValidation, FoldResults
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.pipeline.folds import Splits, make_splits
from ptpattern.runtime import Run, progress_bar
from ptpattern.validation.leakage import warn_of_leaks

_TRAINING_ROWS = 1000


@dataclass(frozen=True)
class Validator:
    """One table, one set of folds, one metric and one population, by which any number of classifiers are judged."""

    encoded: EncodedTable
    splits: Splits
    run: Run
    scorer: Scorer
    population: Population  # of all the classifiers, whatever priors one of them decides by

    @classmethod
    def of(
        cls,
        classifier: Classifier,
        encoded: EncodedTable,
        folds: Any,
        repeats: int,
        test_share: float,
        metric: Any,
        seed: int | None = None,
    ) -> Self:
        """Return the validator of a classifier on a table.

        The folds have the classifier's seed, unless they are given their own.
        """
        run = classifier.run()
        splits = make_splits(encoded, folds, run.seed if seed is None else seed, repeats, test_share)
        warn_of_leaks(encoded, splits)
        if splits.method != "custom":  # the user's own folds may keep them apart
            encoded.tell_of_shared_entities()
        with quiet():
            decision = classifier.decision(encoded.labels)
        scorer = scorer_of(metric, len(encoded.labels)).under(decision)
        return cls(encoded, splits, run, scorer, decision.population)

    @cached_property
    def training_rows(self) -> Rows:
        """Some rows that the first fold's models learn from, whose score shows overfitting."""
        train = self.splits[0][0]
        rows = self.encoded.parts[train][0] if isinstance(train, slice) else self.splits.rows
        train = torch.arange(len(rows), device="cpu") if isinstance(train, slice) else train
        order = torch.randperm(len(train), generator=self.run.generator(14), device="cpu")
        return rows.take(train[order[:_TRAINING_ROWS]])

    def predict(
        self,
        classifiers: Sequence[Classifier],
        on_fold: Callable[[], None],
        scores_training: bool = False,
        keeps_pipelines: bool = False,
    ) -> list[FoldResults]:
        """Fit classifiers that differ only in their model's options, or in their decision, to each fold."""
        with quiet():
            recipes = [classifier.recipe(self.encoded) for classifier in classifiers]
        run = replace(self.run, seed=classifiers[0].seed)
        training_rows = self.training_rows if scores_training else None
        folds = CrossValidation(self.encoded, self.splits, run, training_rows, keeps_pipelines)
        return folds.predict(recipes, on_fold)

    def evaluate(self, classifier: Classifier, results: FoldResults) -> Evaluation:
        """Judge what a classifier's folds predicted, under its decision."""
        labels = self.encoded.labels
        with quiet():
            decision = classifier.decision(labels)
        counts = results.counts[0][0] if decision.priors is None else results.training_counts(self.splits)
        held_out = results.out_of_fold(self.splits)
        log_proba = decision.cross_fit(held_out, counts)
        training = self._on_training(decision, results)
        method = self.splits.method
        return Evaluation(
            method=method,
            labels=labels,
            held_out=held_out,
            decision=decision,
            posterior=log_proba,
            scorer=self.scorer,
            population=self.population,
            training=training,
        )

    def _on_training(self, decision: Decision, results: FoldResults) -> Evaluation | None:
        if results.on_training_rows is None:
            return None
        rows = OutOfFold.of(results.on_training_rows, self.training_rows)
        with quiet(UserWarning):
            log_proba = decision.posterior(rows.log_proba, results.counts[0][0])
        return Evaluation(
            method="training",
            labels=self.encoded.labels,
            held_out=rows,
            decision=decision,
            posterior=log_proba,
            scorer=self.scorer,
            population=self.population,
        )


def as_classifier(given: Any) -> Classifier:
    return given if isinstance(given, Classifier) else Classifier(given)


@keeps_workers
def cross_validate(
    classifier: Classifier,
    X: Any,
    y: Any = None,
    folds: Any = 5,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    repeats: int = 1,
    test_share: float = 0.2,
    metric: Any = "risk",
    time: Any = None,
    by: Any = None,
) -> Evaluation:
    """Judge a classifier on rows that it has not seen. Steps and model are fitted anew in each fold.

    Args:
        folds: a number of stratified folds, "loo", "holdout", "auto", a scikit-learn splitter or (train, test) pairs.
        groups: rows of one group are never split.
        repeats: of the folds, shuffled anew. Their predictions follow one another.
        test_share: of a hold-out.
        metric: what the interval and any choice go by: risk, accuracy, balanced_accuracy, macro_f1, log_loss, brier,
            auroc, average_precision, a torchmetrics Metric, or a function of class indexes and probabilities.
        time: each row's date or number, or the name of such a column. Every split then tests on later rows.
        by: the name of a column, or a value for each row. `.by_group` then has the figures for each value.
    """
    classifier = as_classifier(classifier)
    encoded = classifier.encode(X, y, sample_weight, groups, time)
    subgroups = None if by is None else groups_of(by, X, len(encoded.parts[0]), classifier.symbolic)
    validator = Validator.of(classifier, encoded, folds=folds, repeats=repeats, test_share=test_share, metric=metric)
    with progress_bar("validating", len(validator.splits), validator.run.progress) as show:
        done = itertools.count(1)
        (results,) = validator.predict([classifier], lambda: show(next(done), ""))
    evaluation = validator.evaluate(classifier, results)
    evaluation.decision.require_reached()
    return evaluation if subgroups is None else with_groups(evaluation, subgroups)

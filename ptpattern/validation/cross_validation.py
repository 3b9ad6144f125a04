"""Judging classifiers on rows that they have not seen, by fitting them to each fold."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch

from ptpattern.base import fitting
from ptpattern.data import OutOfFold, Population, Rows
from ptpattern.data.items import Inputs
from ptpattern.data.workers import keeps_workers
from ptpattern.decisions import Decision
from ptpattern.errors import quiet
from ptpattern.estimators import Classifier
from ptpattern.folds.options import make_splits
from ptpattern.folds.splits import Splits
from ptpattern.metrics.by_group import groups_of, with_groups
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.scorer import Scorer, scorer_of
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.runtime import Run, Stream, has_room, progress_bar, require_memory
from ptpattern.validation import shortcuts
from ptpattern.validation.fold_results import FoldAnswer, FoldResults
from ptpattern.validation.leakage import warn_of_leaks

MOST_KEPT = 10  # the most folds whose fitted pipelines are kept
_TRAINING_ROWS = 1000


@dataclass(frozen=True)
class CrossValidation:
    """One table, one set of folds, one metric and one population, by which any number of classifiers are judged."""

    encoded: EncodedTable
    splits: Splits
    run: Run
    scorer: Scorer
    population: Population  # shared by all the classifiers, even one that decides by other priors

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
        """Return the cross-validation of a classifier on a table.

        The folds have the classifier's seed, unless they are given their own.
        """
        run = classifier.run()
        splits = make_splits(encoded, folds, run.seed if seed is None else seed, repeats, test_share)
        warn_of_leaks(encoded, splits)
        if splits.method != "custom":  # the user's own folds may keep the entities apart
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
        order = torch.randperm(len(train), generator=self.run.generator(Stream.TRAINING_ROWS), device="cpu")
        return rows.take(train[order[:_TRAINING_ROWS]])

    def predict(
        self,
        classifiers: Sequence[Classifier],
        after_fit: Callable[[], None] = lambda: None,
        scores_training: bool = False,
        keeps_pipelines: bool = False,
    ) -> list[FoldResults]:
        """Fit classifiers that differ only in their model's options, or in their decision, to each fold.

        With `scores_training`, the first fold's models score `training_rows` too.
        """
        n_bytes = 8 * len(classifiers) * len(self.splits.order) * len(self.encoded.labels)
        require_memory(n_bytes, f"judging {len(classifiers):,} candidates", "Try fewer at once.")
        run = replace(self.run, seed=classifiers[0].seed)
        training_rows = self.training_rows if scores_training else None
        answers: list[list[FoldAnswer]] = [[] for _ in classifiers]
        with fitting(), quiet():
            for position, answer in self._answers(classifiers, run, training_rows):
                is_kept = keeps_pipelines and answer.fold < MOST_KEPT
                answers[position].append(answer if is_kept else replace(answer, pipeline=None))
                after_fit()
        return [FoldResults.of(each, self.splits, len(training_rows or ())) for each in answers]

    def _answers(
        self, classifiers: Sequence[Classifier], run: Run, training_rows: Rows | None
    ) -> Iterator[tuple[int, FoldAnswer]]:
        """Yield a classifier's position and its answer for one fold, by the quickest way that its model offers."""
        encoded = self.encoded
        waiting = []
        for position, classifier in enumerate(classifiers):
            answer = None
            if self.splits.method == "loo":
                answer = shortcuts.leave_one_out(classifier, encoded, run, training_rows)
            if answer:
                yield position, answer
            else:
                waiting.append(position)
        if waiting and shortcuts.can_share_work(classifiers[0]) and has_room(self.splits.rows.x, run.device):
            sharing = [classifiers[position] for position in waiting]
            datasets = self.splits.datasets(encoded, run)
            for number, answer in shortcuts.with_shared_work(sharing, encoded, datasets, self._queries(training_rows)):
                yield waiting[number], answer
            return
        for position in waiting:
            pipelines = classifiers[position].fit_pipelines(encoded, self.splits.datasets(encoded, run))
            for fold, (pipeline, x) in enumerate(zip(pipelines, self._queries(training_rows), strict=True)):
                yield position, FoldAnswer(fold, pipeline(x).cpu(), pipeline.model.counts_.cpu(), pipeline)

    def _queries(self, training_rows: Rows | None) -> Iterator[Inputs]:
        """Yield the rows that each fold's model is to score: its test rows, and in fold 0 any `training_rows` too."""
        rows = self.splits.rows
        for fold, test in enumerate(self.splits.tests):
            x = rows.x[test]
            if training_rows and fold == 0:
                x = torch.cat([x, training_rows.x])
            yield replace(rows, x=x).inputs

    def evaluate(self, classifier: Classifier, results: FoldResults) -> Evaluation:
        """Judge what a classifier's folds predicted, under its decision."""
        labels = self.encoded.labels
        with quiet():
            decision = classifier.decision(labels)
        counts = results.first_counts if decision.priors is None else self.splits.pooled(results.counts)
        log_proba = decision.cross_fit(results.held_out, counts)
        return Evaluation(
            method=self.splits.method,
            labels=labels,
            held_out=results.held_out,
            decision=decision,
            log_posterior=log_proba,
            scorer=self.scorer,
            population=self.population,
            training=self._on_training(decision, results),
        )

    def _on_training(self, decision: Decision, results: FoldResults) -> Evaluation | None:
        """Return the evaluation of the first fold's model on `training_rows`, if it has scored them."""
        if results.on_training_rows is None:
            return None
        rows = OutOfFold.of(results.on_training_rows, self.training_rows)
        with quiet(UserWarning):
            log_proba = decision.log_posterior(rows.log_proba, results.first_counts)
        return Evaluation(
            method="training",
            labels=self.encoded.labels,
            held_out=rows,
            decision=decision,
            log_posterior=log_proba,
            scorer=self.scorer,
            population=self.population,
        )


def as_classifier(given: Any) -> Classifier:
    """Return a `Classifier` as it is, and wrap a bare model in one."""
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
        repeats: how often the rows are shuffled and split anew. The repeats' predictions follow one another.
        test_share: the share of the rows that a hold-out tests.
        metric: used for the interval and any choice: risk, accuracy, balanced_accuracy, macro_f1, log_loss, brier,
            auroc, average_precision, a torchmetrics Metric, or a function of class indexes and probabilities.
        time: each row's date or number, or the name of such a column. Every split then tests on later rows.
        by: the name of a column, or a value for each row. `.by_group` then has the figures for each value.
    """
    classifier = as_classifier(classifier)
    encoded = classifier.encode(X, y, sample_weight, groups, time)
    subgroups = None if by is None else groups_of(by, X, len(encoded.parts[0]), classifier.symbolic)
    cv = CrossValidation.of(classifier, encoded, folds=folds, repeats=repeats, test_share=test_share, metric=metric)
    with progress_bar("validating", len(cv.splits), cv.run.progress) as show:
        done = itertools.count(1)
        (results,) = cv.predict([classifier], lambda: show(next(done), ""))
    evaluation = cv.evaluate(classifier, results)
    evaluation.decision.require_reached()
    return evaluation if subgroups is None else with_groups(evaluation, subgroups)

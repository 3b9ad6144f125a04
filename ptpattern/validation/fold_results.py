"""The predictions of a classifier's folds, one fold at a time and all together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from ptpattern.data import OutOfFold
from ptpattern.folds.splits import Splits
from ptpattern.pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class FoldAnswer:
    """The predictions of one fold's model, on the CPU."""

    fold: int  # from 0
    log_proba: Tensor  # of the held-out rows; in the first fold, any training rows follow
    counts: Tensor  # the class weights that the model saw: (C,), or for each held-out row (N, C)
    pipeline: Pipeline | None = None  # if it is kept


@dataclass(frozen=True)
class FoldResults:
    """The answers of all folds of one classifier."""

    held_out: OutOfFold
    counts: Sequence[Tensor]  # for each fold, the (N, C) class weights that the model of each held-out row saw
    on_training_rows: Tensor | None = None  # the first fold's log-posteriors of some of its training rows
    pipelines: Sequence[Pipeline] = ()  # of the first folds; none after a shortcut

    @classmethod
    def of(cls, answers: Sequence[FoldAnswer], splits: Splits, n_training_rows: int) -> Self:
        """Join the folds' answers. The first fold's ends with `n_training_rows` predictions of training rows."""
        answers = sorted(answers, key=lambda answer: answer.fold)
        log_probas = [answer.log_proba for answer in answers]
        on_training_rows = None
        if n_training_rows:
            on_training_rows = log_probas[0][-n_training_rows:].clone()
            log_probas[0] = log_probas[0][:-n_training_rows]
        return cls(
            held_out=splits.out_of_fold(log_probas),
            counts=[answer.counts.expand_as(rows) for answer, rows in zip(answers, log_probas, strict=True)],
            on_training_rows=on_training_rows,
            pipelines=[answer.pipeline for answer in answers if answer.pipeline],
        )

    @property
    def first_counts(self) -> Tensor:
        """The (C,) class weights that the first fold's model saw."""
        return self.counts[0][0]

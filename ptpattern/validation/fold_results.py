"""What the models of a classifier's folds said, one fold at a time and all together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from ptpattern.data import OutOfFold
from ptpattern.folds.splits import Splits
from ptpattern.pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class FoldAnswer:
    """What the model of one fold said of the rows that it was asked about, on the CPU."""

    fold: int  # from 0
    log_proba: Tensor  # of the held-out rows; in the first fold, any training rows follow
    counts: Tensor  # the class weights that the model saw: (C,), or for each held-out row (N, C)
    pipeline: Pipeline | None = None  # if it is kept


@dataclass(frozen=True)
class FoldResults:
    """The answers of all folds of one classifier."""

    held_out: OutOfFold
    counts: Sequence[Tensor]  # for each fold, the (N, C) class weights that the model of each held-out row saw
    on_training_rows: Tensor | None = None  # of the first fold's model
    pipelines: Sequence[Pipeline] = ()  # of the first folds; none after a shortcut

    @classmethod
    def of(cls, answers: Sequence[FoldAnswer], splits: Splits, training_rows: int) -> Self:
        """Join the answers, of which the first fold's ends with so many training rows."""
        answers = sorted(answers, key=lambda answer: answer.fold)
        log_probas = [answer.log_proba for answer in answers]
        on_training_rows = None
        if training_rows:
            on_training_rows = log_probas[0][-training_rows:].clone()
            log_probas[0] = log_probas[0][:-training_rows]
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

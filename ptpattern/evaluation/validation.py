"""Cross-validation, of one classifier or of many that share work."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor

from ptpattern.data import Rows
from ptpattern.errors import InputError, note, quiet
from ptpattern.estimators import Classifier, EncodedTable, Pipeline
from ptpattern.evaluation.criterion import RISK, Criterion, criterion_of
from ptpattern.evaluation.leakage import warn_of_leaks
from ptpattern.evaluation.metrics import Evaluation, GroundTruth
from ptpattern.evaluation.splits import Splits, make_splits
from ptpattern.models.model import Fold
from ptpattern.modules import fitting
from ptpattern.runtime import Run, has_room, progress_bar, require_memory

Answer = tuple[int, int, Tensor, Tensor]  # a fold, a candidate, its own log-posteriors, and the class weights it saw

_TRAINING_ROWS = 1000


class HeldOut(NamedTuple):
    """What a candidate said of the rows of some folds, in the order of those folds."""

    own: Tensor  # (N, C), log-posteriors before the decision
    counts: Tensor  # (N, C), the class weights that each row's model had seen
    of_training: Tensor | None = None  # what the first fold's model said of some of its own rows

    @classmethod
    def joined(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        own, counts, of_training = zip(*parts, strict=True)
        return parts[0] if len(parts) == 1 else cls(torch.cat(own), torch.cat(counts), of_training[0])


@dataclass(frozen=True)
class Validator:
    """One table and one set of folds, on which any number of candidates are tried."""

    encoded: EncodedTable
    splits: Splits
    run: Run
    criterion: Criterion = RISK
    scores_training: bool = False  # whether the first fold's models also score rows that they have learnt from

    @cached_property
    def training_rows(self) -> Rows | None:
        if not self.scores_training or self.splits.first > 1:
            return None
        train = next(iter(self.splits))[0]
        rows = self.encoded.parts[train][0] if isinstance(train, slice) else self.splits.rows
        train = torch.arange(len(rows), device="cpu") if isinstance(train, slice) else train
        order = torch.randperm(len(train), generator=self.run.generator(14), device="cpu")
        return rows.take(train[order[:_TRAINING_ROWS]])

    def _queries(self, number: int, test: Tensor) -> Tensor:
        x = self.splits.rows.x[test]
        return torch.cat([x, self.training_rows.x]) if number == 1 and self.training_rows else x

    def answered(self, fold: int, own: Tensor, counts: Tensor) -> HeldOut:
        """Take the answers to a fold's queries, from 0, apart."""
        extra = len(self.training_rows or ()) if fold == 0 else 0
        own, of_training = own.cpu().split([len(own) - extra, extra])
        return HeldOut(own, counts.cpu().expand_as(own), of_training.clone() if extra else None)

    @cached_property
    def truth(self) -> GroundTruth:
        rows, at = self.splits.rows, self.splits.positions
        groups, time = (None if part is None else part.cpu()[at].numpy() for part in (rows.group, rows.time))
        y, weight = rows.y.cpu()[at], rows.weights.cpu()[at].numpy()
        return GroundTruth(self.encoded.labels, y, at.numpy(), weight, groups, time)

    def evaluate(self, candidates: Sequence[Classifier]) -> list[Evaluation]:
        with progress_bar("validating", len(candidates) * len(self.splits.tests), self.run.progress) as show:
            found = {index: self.pooled(held, candidates[index]) for index, held in self.held_out(candidates, show)}
        for remark in dict.fromkeys(self.run.remarks):
            note(remark)
        return [found[index] for index in range(len(candidates))]

    def held_out(
        self, candidates: Sequence[Classifier], show: Callable[[float, str], None] = lambda done, remark: None
    ) -> Iterator[tuple[int, HeldOut]]:
        """Yield each candidate's position and answers, as soon as its last fold is done."""
        splits, labels = self.splits, self.encoded.labels
        size = 8 * len(candidates) * len(splits.order) * len(labels)
        require_memory(size, f"judging {len(candidates):,} candidates", "Try fewer at once.")
        answers: list[dict[int, HeldOut]] = [{} for _ in candidates]
        families: dict[str, list[int]] = defaultdict(list)
        for index, candidate in enumerate(candidates):
            candidate.decision(labels)
            candidate.chosen_model().check()
            families[_family(candidate, index)].append(index)
        done = 0
        with fitting(), quiet():
            for members in families.values():
                for fold, member, own, counts in self._answers([candidates[index] for index in members]):
                    mine = answers[members[member]]
                    mine[fold] = self.answered(fold, own, counts)
                    show(done := done + 1, "")
                    if sum(len(part.own) for part in mine.values()) == len(splits.order):
                        yield members[member], HeldOut.joined([mine.pop(fold) for fold in sorted(mine)])

    def pooled(self, held: HeldOut, candidate: Classifier) -> Evaluation:
        if held.own.sum().isnan():
            raise InputError("a held-out row has a value too large to score, or outside a step's domain. Check it.")
        with quiet():
            decision = candidate.decision(self.encoded.labels)
        own = held.own.index_select(0, self.splits.order)
        counts = held.counts[0] if decision.priors is None else held.counts[self.splits.order]
        evaluation = Evaluation.rehearsed(self.splits.method, self.truth, decision, own, counts, self.criterion)
        if held.of_training is None or not (rows := self.training_rows):
            return evaluation
        truth = GroundTruth(self.encoded.labels, rows.y.cpu(), np.arange(len(rows)), rows.weights.cpu().numpy())
        with quiet(UserWarning):
            posterior = decision.posterior(held.of_training, held.counts[0])
        return replace(evaluation, training=Evaluation("training", truth, decision, posterior, self.criterion))

    def fitted_folds(self, candidate: Classifier) -> Iterator[tuple[Pipeline, Tensor]]:
        """Yield each fold's fit, by no shortcut, with its rows to score."""
        run, decision = replace(self.run, seed=candidate.seed), candidate.decision(self.encoded.labels)
        for number, (train, test) in enumerate(self.splits, self.splits.first):
            data = self.encoded.dataset(run, train).in_fold(number)
            yield candidate.fitted_pipeline(self.encoded.schema, data, decision), self._queries(number, test)

    def _answers(self, family: Sequence[Classifier]) -> Iterator[Answer]:
        first, run = family[0], replace(self.run, seed=family[0].seed)
        models, schema = [candidate.chosen_model() for candidate in family], self.encoded.schema
        if first.finetuning or not has_room(self.splits.rows.x, run.device):  # shortcuts take a fold's rows at once
            for member, candidate in enumerate(family):
                for fold, (pipeline, x) in enumerate(self.fitted_folds(candidate)):
                    yield fold, member, pipeline(x), pipeline.model.counts_
            return
        closed = dict(self._closed_forms(family, run))
        for member, (own, counts) in closed.items():
            yield 0, member, own, counts
        rest, seen = [member for member in range(len(family)) if member not in closed], list[Tensor]()

        def folds() -> Iterator[Fold]:
            for number, (train, test) in enumerate(self.splits, self.splits.first):
                data = self.encoded.dataset(run.about(models), train).in_fold(number)
                pipeline, data = Pipeline.prepare(schema, first.features, models[0], data)
                seen.append(data.counts)
                yield data, pipeline.transform(self._queries(number, test).to(run.device))

        for fold, member, own in models[0].across_folds([models[member] for member in rest], folds()) if rest else ():
            yield fold, rest[member], own, seen[fold]

    def _closed_forms(self, family: Sequence[Classifier], run: Run) -> Iterator[tuple[int, tuple[Tensor, Tensor]]]:
        """Leave one out without refitting, where no step would learn anything that changes the answer."""
        rows, features = self.splits.rows, family[0].features
        if self.splits.method != "loo" or rows.group is not None or rows.weight is not None:
            return
        if self.encoded.schema.columns.symbolic or self.encoded.schema.encoders or rows.x.isnan().any():
            return
        if not all(step.changes_units_only for step in features or ()):
            return
        if family[0].chosen_model().measures_distances and (features is None or features):
            return
        data, tested = self.encoded.dataset(run), torch.cat(list(self.splits.tests))
        counts = data.counts.cpu() - torch.nn.functional.one_hot(rows.y.cpu(), len(data.classes))
        for member, candidate in enumerate(family):
            model = clone(candidate.chosen_model())
            if (own := model.leave_one_out(data)) is None:
                continue
            own = own[tested]
            if self.training_rows:
                fitted = model if model.learnt() else model.learn(data)
                own = torch.cat([own, fitted(self.training_rows.x.to(run.device))])
            yield member, (own, counts[tested])


def _family(candidate: Classifier, index: int) -> str:
    """Candidates of one family differ in the model's options or the decision alone, so they can share fitted steps."""
    model = candidate.chosen_model()
    steps = None if candidate.features is None else [(type(s), s.options()) for s in candidate.features]
    needs = model.preparation, model.linear, model.embeds_symbols
    with np.printoptions(threshold=2**31):
        return repr((type(model), needs, steps, candidate.seed, index if candidate.finetuning else None))


def make_validator(
    classifier: Classifier, encoded: EncodedTable, folds: Any, repeats: int, test_share: float, metric: Any
) -> Validator:
    run = classifier.run()
    warn_of_leaks(encoded)
    splits = make_splits(encoded, folds, run.seed, repeats, test_share)
    with quiet():
        criterion = criterion_of(metric, len(encoded.labels)).under(classifier.decision(encoded.labels))
    return Validator(encoded, splits, run, criterion)


def as_classifier(given: Any) -> Classifier:
    return given if isinstance(given, Classifier) else Classifier(given)


def cross_validate(
    classifier: Classifier,
    X: Any,
    y: Any,
    folds: Any = 5,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    repeats: int = 1,
    test_share: float = 0.2,
    metric: Any = "risk",
    time: Any = None,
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
    """
    classifier = as_classifier(classifier)
    encoded = classifier.encode(X, y, sample_weight, groups, time)
    validator = make_validator(classifier, encoded, folds, repeats, test_share, metric)
    (evaluation,) = validator.evaluate([classifier])
    evaluation.decision.require_reached()
    return evaluation

"""Cross-validation, of one classifier or of many that share work."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptpattern.core import Run, fitting, progress_bar, require_memory
from ptpattern.errors import InputError, quiet
from ptpattern.estimators import Classifier, EncodedTable, Pipeline
from ptpattern.evaluation.leakage import warn_of_leaks
from ptpattern.evaluation.metrics import Evaluation, GroundTruth
from ptpattern.evaluation.splits import Splits, make_splits
from ptpattern.models.model import Fold

Answer = tuple[int, int, Tensor, Tensor]  # a fold, a candidate, its own log-posteriors, and the class weights it saw


@dataclass(frozen=True)
class Validator:
    """One table and one set of folds, on which any number of candidates are tried."""

    encoded: EncodedTable
    splits: Splits
    run: Run

    @cached_property
    def truth(self) -> GroundTruth:
        rows, at = self.splits.rows, self.splits.positions
        groups = None if rows.group is None else rows.group.cpu()[at].numpy()
        return GroundTruth(self.encoded.labels, rows.y.cpu()[at], at.numpy(), rows.weights.cpu()[at].numpy(), groups)

    def evaluate(self, candidates: Sequence[Classifier]) -> list[Evaluation]:
        done: dict[int, Evaluation] = {}
        self.evaluate_into(candidates, done.__setitem__)
        return [done[index] for index in range(len(candidates))]

    def evaluate_into(self, candidates: Sequence[Classifier], keep: Callable[[int, Evaluation], None]) -> None:
        """Hand over each candidate's position and evaluation as soon as its last fold is done."""
        splits, labels = self.splits, self.encoded.labels
        size = 8 * len(candidates) * len(splits.order) * len(labels)
        require_memory(size, f"judging {len(candidates):,} candidates", "Try fewer at once.")
        decisions = [candidate.decision(labels) for candidate in candidates]
        answers: list[dict[int, tuple[Tensor, Tensor]]] = [{} for _ in candidates]
        families: dict[str, list[int]] = defaultdict(list)
        for index, candidate in enumerate(candidates):
            candidate.chosen_model().check()
            families[_family(candidate, index)].append(index)
        total, done = len(candidates) * len(splits.tests), 0
        with fitting(), quiet(), progress_bar("validating", total, self.run.progress) as show:
            for members in families.values():
                for fold, member, own, counts in self._answers([candidates[index] for index in members]):
                    index = members[member]
                    answers[index][fold] = own.cpu(), counts.cpu().expand_as(own)
                    if sum(len(part[0]) for part in answers[index].values()) == len(splits.order):
                        keep(index, self._pooled(answers[index], decisions[index]))
                        answers[index].clear()
                    show(done := done + 1, "")
                    self.run.check_time()

    def _pooled(self, answers: dict[int, tuple[Tensor, Tensor]], decision: Any) -> Evaluation:
        own, counts = zip(*(answers[fold] for fold in sorted(answers)), strict=True)
        posterior = torch.cat(own)
        if posterior.sum().isnan():
            raise InputError("a held-out row has a value too large to score, or outside a step's domain. Check it.")
        if decision.priors is not None:
            posterior = decision.posterior(posterior, torch.cat(counts))
        return Evaluation(self.splits.method, self.truth, decision, posterior.index_select(0, self.splits.order))

    def _answers(self, family: Sequence[Classifier]) -> Iterator[Answer]:
        first, run = family[0], replace(self.run, seed=family[0].seed)
        models, schema = [candidate.chosen_model() for candidate in family], self.encoded.schema
        if first.finetuning:
            decision = first.decision(self.encoded.labels)
            for fold, (train, test) in enumerate(self.splits):
                pipeline = first.fitted_pipeline(schema, self.encoded.dataset(run, train), decision)
                yield fold, 0, pipeline(self.splits.rows.x[test]), pipeline.model.counts_
            return
        closed = dict(self._closed_forms(family, run))
        for member, (own, counts) in closed.items():
            yield 0, member, own, counts
        rest, seen = [member for member in range(len(family)) if member not in closed], list[Tensor]()

        def folds() -> Iterator[Fold]:
            for train, test in self.splits:
                pipeline, data = Pipeline.prepare(schema, first.features, models[0], self.encoded.dataset(run, train))
                seen.append(data.counts)
                yield data, pipeline.transform(self.splits.rows.x[test].to(run.device))

        for fold, member, own in models[0].across_folds([models[member] for member in rest], folds()) if rest else ():
            yield fold, rest[member], own, seen[fold]

    def _closed_forms(self, family: Sequence[Classifier], run: Run) -> Iterator[tuple[int, tuple[Tensor, Tensor]]]:
        """Leave one out without refitting, where no step would learn anything that changes the answer."""
        rows, features = self.splits.rows, family[0].features
        if self.splits.method != "loo" or rows.group is not None or rows.weight is not None:
            return
        if self.encoded.schema.columns.symbolic or rows.x.isnan().any():
            return
        if not all(step.changes_units_only for step in features or ()):
            return
        if family[0].chosen_model().measures_distances and (features is None or features):
            return
        data = self.encoded.dataset(run)
        counts = data.counts.cpu() - torch.nn.functional.one_hot(rows.y.cpu(), len(data.classes))
        for member, candidate in enumerate(family):
            model = candidate.chosen_model()
            own = type(model)(**model.options()).leave_one_out(data)
            if own is not None:
                yield member, (own, counts)


def _family(candidate: Classifier, index: int) -> str:
    """Candidates of one family differ in the model's options or the decision alone, so they can share fitted steps."""
    model = candidate.chosen_model()
    steps = None if candidate.features is None else [(type(s), s.options()) for s in candidate.features]
    with np.printoptions(threshold=2**31):
        return repr((type(model), model.preparation, steps, candidate.seed, index if candidate.finetuning else None))


def make_validator(
    classifier: Classifier, X: Any, y: Any, folds: Any, groups: Any, sample_weight: Any, **splitting: Any
) -> Validator:
    encoded = classifier.encode(X, y, sample_weight, groups)
    run = classifier.run()
    warn_of_leaks(encoded)
    return Validator(encoded, make_splits(encoded, folds, run.seed, **splitting), run)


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
) -> Evaluation:
    """Judge a classifier on rows that it has not seen. Steps and model are fitted anew in each fold.

    Args:
        folds: a number of stratified folds, "loo", "holdout", "auto", a scikit-learn splitter or (train, test) pairs.
        groups: rows of one group are never split.
        repeats: of the folds, shuffled anew. Their predictions follow one another.
        test_share: of a hold-out.
    """
    classifier = as_classifier(classifier)
    validator = make_validator(classifier, X, y, folds, groups, sample_weight, repeats=repeats, test_share=test_share)
    return validator.evaluate([classifier])[0]

"""The ensemble of a comparison, from the trials of its search."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import torch
from sklearn.base import clone
from torch import Tensor, nn

from ptpattern.data import OutOfFold
from ptpattern.ensemble.model import Ensemble
from ptpattern.errors import quiet
from ptpattern.estimators import Classifier
from ptpattern.estimators.saved_scale import for_mean_of_folds, rescaled
from ptpattern.kernels.blending import Sizes, blended, fit_weights, softened
from ptpattern.pipeline.encoders import encoders_among
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.selection.resources import bytes_besides_the_model, lightened_bytes
from ptpattern.selection.search import Trial
from ptpattern.validation.cross_validation import MOST_KEPT, CrossValidation
from ptpattern.validation.fold_results import FoldResults

ENSEMBLE = "ensemble"

_MOST_TRIALS_PER_MODEL = 3  # the most trials of one model that may become members
_PARTS = 5  # the held-out rows are split into parts, each blended with weights fitted to the others
_LARGEST_FILE = 9.5e6  # bytes, with a margin for folds whose models differ in size
_LEAST_MEMBER_BYTES = 2e6  # bytes that the members may take, however large the rest of the file is


@dataclass(frozen=True)
class Blend:
    """An ensemble of a comparison's trials, as a trial of its own."""

    members: list[Trial]
    trial: Trial
    folds: int  # the number of fold models that each member averages
    by_final_weights: Tensor  # (N, C), the members' held-out answers as the saved ensemble would blend them

    @classmethod
    def of(cls, trials: Sequence[Trial], template: Classifier, cv: CrossValidation, weighs_bytes: bool) -> Self:
        """Return the best blend of some trials. With `weighs_bytes`, a member must gain enough for its file size."""
        pool = _best_of_each_model(trials)
        folds = _reusable_folds(cv)
        held_out = pool[0].evaluation.held_out
        sizes = _sizes(pool, folds, cv) if weighs_bytes else None
        probabilities = torch.stack([trial.evaluation.held_out.log_proba for trial in pool]).double().exp()
        answers = softened(probabilities, held_out.y.bincount(held_out.weight, probabilities.shape[2]))
        weights = fit_weights(answers, held_out.y, held_out.weight, sizes)
        shares = {trial: share for trial, share in zip(pool, (weights / weights.sum()).tolist(), strict=True) if share}
        members = list(shares)
        log_proba = _cross_fitted(answers, held_out, sizes)
        model = Ensemble(list(map(_as_member, members)), list(shares.values()), folds, float(weights.sum()))
        classifier = clone(template).set_params(model=model, features=encoders_among(template.features))
        results = FoldResults(replace(held_out, log_proba=log_proba), members[0].results.counts)
        by_model = Counter[str]()
        for member, share in shares.items():
            by_model.update({member.name: share})
        params = {name: round(share, 2) for name, share in by_model.most_common()}
        seconds = folds * sum(member.seconds for member in members)
        evaluation = cv.evaluate(classifier, results)
        trial = Trial(
            name=ENSEMBLE,
            params=params,
            classifier=classifier,
            evaluation=evaluation,
            results=results,
            seconds=seconds,
            is_blend=len(members) > 1,
        )
        return cls(members, trial, folds, blended(answers, weights).log_softmax(1).float())

    def fitted(self, cv: CrossValidation, metrics: Mapping[str, Any]) -> Classifier:
        """Return the fitted ensemble. It reuses the validation's fold models where its own fit would give the same."""
        encoded = cv.encoded
        classifier = self.trial.classifier
        held_out = self.trial.evaluation.held_out
        # Each part of the rows was blended by weights of its own, which differ by chance from the final ones.
        log_proba = rescaled(held_out.log_proba, held_out.log_proba, self.by_final_weights, held_out.weight)
        pipeline = None
        if self.folds > 1:
            kept = [[each.module for each in member.results.pipelines[: self.folds]] for member in self.members]
            with quiet(UserWarning):
                data = encoded.dataset(cv.run).constrained(classifier.monotone_signs(encoded))
                model = clone(classifier.model).learn(data, kept)  # this fits any fold models that were not kept
            pipeline = Pipeline(encoded.schema, nn.Sequential(model).eval())
            if encoded.sample:
                log_proba = for_mean_of_folds(log_proba, model, encoded.sample.rows)
        held_out = replace(held_out, log_proba=log_proba)
        return clone(classifier).fit_encoded(encoded, held_out, metrics, pipeline)


def _sizes(pool: Sequence[Trial], folds: int, cv: CrossValidation) -> Sizes:
    """Return each trial's bytes as a member, computed on demand, and the bytes that all members may take."""

    @cache
    def size_of(member: int) -> float:
        return folds * lightened_bytes(pool[member], cv)

    room = _LARGEST_FILE - bytes_besides_the_model(pool[0], cv)
    return Sizes(size_of, max(_LEAST_MEMBER_BYTES, room))


def _best_of_each_model(trials: Sequence[Trial]) -> list[Trial]:
    taken = Counter[str]()
    pool = []
    for trial in sorted(trials, key=lambda trial: trial.score.log_loss.sum()):
        taken[trial.name] += 1
        if taken[trial.name] <= _MOST_TRIALS_PER_MODEL:
            pool.append(trial)
    return pool


def _reusable_folds(cv: CrossValidation) -> int:
    """Return the number of folds if the ensemble's own fit would make the same folds as `cv`.

    Otherwise return 1, which means that each member is fitted once to all rows.
    """
    splits = cv.splits
    rows = cv.splits.rows
    folds = len(splits) // splits.repeats
    has_every_row = rows.time is None and (rows.weight is None or bool(rows.weight.all()))
    is_usual = splits.method == "kfold" and splits.seed == cv.run.seed and folds <= MOST_KEPT
    return folds if is_usual and has_every_row else 1


def _cross_fitted(answers: Tensor, held_out: OutOfFold, sizes: Sizes | None) -> Tensor:
    """Blend each part of the rows with weights fitted to the other parts, or equal ones if those have no rows."""
    log_proba = torch.empty_like(answers[0], dtype=torch.float32)
    for others, scored in held_out.cross_fits(_PARTS):
        weights = held_out.weight.new_full([len(answers)], 1 / len(answers))
        if held_out.weight[others].any():
            weights = fit_weights(answers[:, others], held_out.y[others], held_out.weight[others], sizes)
        log_proba[scored] = blended(answers[:, scored], weights).log_softmax(1).float()
    return log_proba


def _as_member(trial: Trial) -> object:
    """Return a trial as an entry of `Ensemble.members`."""
    classifier = clone(trial.classifier)
    return classifier.model if classifier.features is None else (classifier.model, classifier.features)

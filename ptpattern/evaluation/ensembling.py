"""The ensemble of a comparison, from the fold models that its race has fitted."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import torch
from sklearn.base import clone
from torch import Tensor, nn

from ptpattern.errors import InputError, OutOfTime
from ptpattern.estimators import Classifier, Ensemble, Pipeline
from ptpattern.estimators.encoders import encoders_among
from ptpattern.estimators.ensemble import fit_blend
from ptpattern.evaluation.attempts import Attempt
from ptpattern.evaluation.race import Race
from ptpattern.evaluation.selection import Trial
from ptpattern.evaluation.validation import HeldOut
from ptpattern.kernels.blending import blended
from ptpattern.kernels.cross_fitting import cross_parts
from ptpattern.modules import fitting
from ptpattern.runtime import Run

_ORDERS = 3  # of each model, that may become members
_MOST_FOLDS = 10
_PARTS = 5  # of the held-out rows, each scored by weights from the others
_REFIT = 0.01  # of the budget, for a member whose fold models were not kept


@dataclass(frozen=True)
class Blend:
    race: Race
    whole: Mapping[Attempt, Classifier]  # the candidates that have been fitted to all rows
    members: list[Attempt]
    sharpness: Tensor
    trial: Trial

    @classmethod
    def of(cls, race: Race, template: Classifier, names: Sequence[str], whole: Mapping[Attempt, Classifier]) -> Self:
        """Weigh the finished candidates of some models."""
        if not (pool := [attempt for name in names for attempt in _eligible(race, name, whole)]):
            raise InputError("no other model has a result, so there is nothing to combine.")
        validator, order = race.validator, race.validator.splits.order
        held = [HeldOut.joined(attempt.held) for attempt in pool]
        answers = torch.stack([each.own.float()[order] for each in held])
        y, weight = validator.truth.y, torch.from_numpy(validator.truth.weight)
        own = torch.empty_like(answers[0])
        for others, inside in cross_parts(*validator.truth.dependence, _PARTS):
            weights, sharpness = weight.new_full([len(pool)], 1 / len(pool)), weight.new_ones(())
            if others.any():
                weights, sharpness = fit_blend(answers[:, others], y[others], weight[others])
            used = weights > 0
            own[inside] = (sharpness * blended(answers[used][:, inside], weights[used])).log_softmax(1).float()
        weights, sharpness = fit_blend(answers, y, weight)
        shares = {attempt: share for attempt, share in zip(pool, weights.tolist(), strict=True) if share}
        classifier = clone(template).set_params(model=_ensemble_of(shares), features=encoders_among(template.features))
        evaluation = validator.pooled(HeldOut(own[order.argsort()], held[0].counts), classifier)
        if len(shares) == 1:  # the mean of one candidate's folds, whose choice is allowed for as any other's is
            sharpness, evaluation = sharpness**0, validator.pooled(held[int(weights.argmax())], classifier)
        by_model: dict[str, float] = defaultdict(float)
        for attempt, share in shares.items():
            by_model[attempt.name] += share
        params = {name: round(share, 2) for name, share in sorted(by_model.items(), key=lambda item: -item[1])}
        return cls(race, whole, list(shares), sharpness, Trial(params, classifier, evaluation))

    @property
    def fit_seconds(self) -> float:
        return sum(attempt.seconds * len(self.race.stages) for attempt in self.members)

    @property
    def wins_ties(self) -> bool:
        """Networks differ from fit to fit, so their mean is better than any score of single fits can show."""
        return any(attempt.candidate.classifier.chosen_model().stops_early for attempt in self.members)

    def fitted(self, run: Run) -> Classifier:
        classifier, encoded = clone(self.trial.classifier), self.race.validator.encoded
        with fitting():
            folds = [self._fold_models(attempt, run) for attempt in self.members]
            model = clone(classifier.model).adopting(folds, self.sharpness, encoded.dataset(run))
        return classifier.holding(Pipeline(encoded.schema, nn.Sequential(model).eval()), encoded)

    def _fold_models(self, attempt: Attempt, run: Run) -> list[nn.Sequential]:
        """One fit to all rows stands for fold models that were not kept, and are too many or too dear to fit again."""
        validator, classifier = replace(self.race.validator, run=run), attempt.candidate.classifier
        is_timed, folds = self.race.is_timed, len(validator.splits.tests)
        if attempt.pipelines and not is_timed:
            return [pipeline.module for pipeline in attempt.pipelines[:_MOST_FOLDS]]
        if folds <= _MOST_FOLDS and _is_affordable(self.race, attempt, folds) and not is_timed:
            return [pipeline.module for pipeline, _ in validator.fitted_folds(classifier)]
        if attempt.pipelines:  # no fold has seen the latest rows, but the first is the nearest to them
            with suppress(OutOfTime):
                return [clone(classifier).learn(validator.encoded, self.race.last_run).module_]
            return [attempt.pipelines[0].module]
        return [(self.whole.get(attempt) or clone(classifier).learn(validator.encoded, run)).module_]


def _is_affordable(race: Race, attempt: Attempt, fits: int) -> bool:
    return fits * race.fit_seconds(attempt) <= max(_REFIT * race.budget, 0.2)


def _eligible(race: Race, name: str, whole: Mapping[Attempt, Classifier]) -> list[Attempt]:
    ready = [each for each in race.finished(name) if each.pipelines or each in whole or _is_affordable(race, each, 1)]
    return sorted(ready, key=lambda a: a.trial.evaluation.headline["log_loss"] if a.trial else math.inf)[:_ORDERS]


def _ensemble_of(shares: dict[Attempt, float]) -> Ensemble:
    classifiers = [clone(attempt.candidate.classifier) for attempt in shares]
    members = [each.model if each.features is None else (each.model, each.features) for each in classifiers]
    return Ensemble(members, list(shares.values()))

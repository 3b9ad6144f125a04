"""The one search, of `train`, `select`, sweeps and `compare`: it validates a list of candidates, in their order."""

import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from ptpattern.errors import described, quiet
from ptpattern.estimators import Classifier
from ptpattern.kernels.metrics import log_loss
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.scorer import RISK
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.runtime import progress_bar
from ptpattern.selection.grids import Setting, combinations
from ptpattern.selection.ranking import Score
from ptpattern.validation.cross_validation import CrossValidation
from ptpattern.validation.fold_results import FoldResults
from ptpattern.validation.shortcuts import can_share_work

BASELINE = "baseline"
FAR_BEHIND = 1.5  # a model whose log loss exceeds the best by this factor gets no further trials


class _OutOfTime(Exception):
    """The deadline of a search has passed."""


@dataclass(frozen=True)
class Candidate:
    """A classifier, with a grid of its hyperparameters or "auto" for its model's own. Several may share a name."""

    name: str
    classifier: Classifier
    grid: Any
    fixed: Sequence[str] = ()  # options that the model's own grid is to leave alone
    also_unscaled: bool = False  # whether each point is also tried without the default standardisation
    cost: float = 0  # what trying it takes from the search's allowance

    @classmethod
    def of(cls, name: str, classifier: Classifier, grid: Any, encoded: EncodedTable, cost: float = 0) -> Self:
        """Return a candidate of a comparison. The options that are set in its model stay as they are."""
        model = classifier.chosen_model()
        is_scaled = model.measures_distances and classifier.features is None and bool(encoded.schema.plain.numbers)
        return cls(
            name=name,
            classifier=classifier,
            grid=grid,
            fixed=list(model.changed_options()),
            also_unscaled=is_scaled,
            cost=cost,
        )


@dataclass(frozen=True, eq=False)
class Trial:
    """One point of a candidate's grid, validated."""

    name: str
    params: dict[str, Any]
    classifier: Classifier  # not fitted
    evaluation: Evaluation
    results: FoldResults
    seconds: float  # of one fit, roughly
    is_blend: bool = False

    @property
    def log_loss(self) -> float:
        return self.evaluation.headline["log_loss"]

    @cached_property
    def score(self) -> Score:
        """What the ranking needs of this trial."""
        evaluation = self.evaluation
        step_values = [value for name, value in self.params.items() if name.startswith("features__")]
        numbers = [value for value in step_values if isinstance(value, int | float)]
        return Score(
            self.name,
            simplicity=[*self.classifier.chosen_model().flexibility(), *numbers],
            is_risk=evaluation.scorer == RISK,
            loss=evaluation.losses,
            log_loss=evaluation.summed(log_loss(evaluation.rows)),
            right=evaluation.summed(evaluation.right),
            size=evaluation.summed(1),
            is_blend=self.is_blend,
            is_baseline=self.name == BASELINE,
            grid_flattens=self.classifier.chosen_model().grid_flattens,
        )

    def fitted(self, encoded: EncodedTable, metrics: Mapping[str, Any]) -> Classifier:
        """Return the classifier fitted to all rows, with these held-out predictions and the metrics to expect."""
        return clone(self.classifier).fit_encoded(encoded, self.evaluation.held_out, metrics)


@dataclass
class Search:
    """Validates the points of each candidate's grid, and keeps them as trials.

    A comparison goes on after a candidate has failed, and keeps its trials when the time is up or Ctrl-C comes.
    """

    cv: CrossValidation
    scores_training: bool = False
    is_comparison: bool = False
    deadline: float = math.inf  # on time.monotonic(); checked between fits, once there are two trials
    allowance: float = math.inf  # what is left to pay the candidates' costs with
    trials: list[Trial] = field(default_factory=list)
    planned: Counter[str] = field(default_factory=Counter)  # trials by name; an unexpanded grid counts as one
    errors: dict[str, str] = field(default_factory=dict)
    is_out_of_time: bool = False
    is_interrupted: bool = False

    def run(self, candidates: Sequence[Candidate]) -> None:
        self.planned.update(candidate.name for candidate in candidates)
        title = "comparing" if self.is_comparison else "validating"
        with progress_bar(title, len(candidates), self.cv.run.progress) as show:
            for number, candidate in enumerate(candidates):
                if self.is_out_of_time or self.is_interrupted:
                    return
                if candidate.cost > self.allowance or self._is_hopeless(candidate.name):
                    self.planned -= Counter([candidate.name])
                    continue
                self.allowance -= candidate.cost
                try:
                    self._try(candidate, lambda share: show(number + share, self._status(candidate)))  # noqa: B023
                except _OutOfTime:
                    self.is_out_of_time = True
                except (Exception, KeyboardInterrupt) as error:
                    if not (self.is_comparison and self.trials):  # if even the baseline fails, the input is wrong
                        raise
                    if isinstance(error, KeyboardInterrupt):
                        self.is_interrupted = True
                    else:
                        self.errors[candidate.name] = described(error)

    def _is_hopeless(self, name: str) -> bool:
        """Say whether a model's earlier trials were so far behind that other settings would hardly help."""
        own = [trial.log_loss for trial in self.trials if trial.name == name]
        if not own:
            return False
        best = min(trial.log_loss for trial in self.trials)
        return min(own) > FAR_BEHIND * best

    def _status(self, candidate: Candidate) -> str:
        if not (self.is_comparison and self.trials):
            return ""
        leader = min(self.trials, key=lambda trial: trial.evaluation.loss)
        scorer = self.cv.scorer
        return f"{candidate.name}; {leader.name} leads, {scorer.name} {scorer.sign * leader.evaluation.loss:.4f}"

    def _check_time(self) -> None:
        if len(self.trials) > 1 and time.monotonic() > self.deadline:
            raise _OutOfTime

    def _try(self, candidate: Candidate, show: Callable[[float], None]) -> None:
        """Add a trial for each point of a candidate's grid. Finished trials are kept even if a later one raises."""
        show(0)
        self._check_time()
        settings = _settings(candidate, self.cv)
        self.planned[candidate.name] += len(settings) - 1
        trials: dict[int, Trial] = {}
        try:
            for batch in _batches(settings):
                self._check_time()
                chosen = [settings[at] for at in batch]
                finished = self._validated(
                    candidate.name, chosen, lambda done: show((len(trials) + done) / len(settings))
                )
                trials.update(zip(batch, finished, strict=True))
        finally:
            self.trials += [trials[at] for at in sorted(trials)]

    def _validated(self, name: str, settings: Sequence[Setting], show: Callable[[float], None]) -> list[Trial]:
        """Return the trials of some settings that share their work. `show` is told how many are done so far."""
        folds = len(self.cv.splits)
        fits = itertools.count(1)

        def after_fit() -> None:
            done = next(fits) / folds
            show(done)
            if done < len(settings):  # after the last fit, the results are kept even if time is up
                self._check_time()

        tuned = tuple(option.removeprefix("model__") for option in settings[0].params)
        cv = replace(self.cv, run=replace(self.cv.run, tuned=tuned))
        classifiers = [setting.classifier for setting in settings]
        start = time.perf_counter()
        every_result = cv.predict(
            classifiers, after_fit, scores_training=self.scores_training, keeps_pipelines=self.is_comparison
        )
        seconds = (time.perf_counter() - start) / (folds * len(settings))
        return [
            Trial(
                name=name,
                params=setting.params,
                classifier=setting.classifier,
                evaluation=cv.evaluate(setting.classifier, results),
                results=results,
                seconds=seconds,
            )
            for setting, results in zip(settings, every_result, strict=True)
        ]


def _settings(candidate: Candidate, cv: CrossValidation) -> list[Setting]:
    """Return a setting for each point of a candidate's grid, with "auto" expanded to the model's own grid."""
    classifier = clone(candidate.classifier).set_params(model=clone(candidate.classifier.chosen_model()))
    model = classifier.chosen_model()
    scorer = cv.scorer
    grid = candidate.grid
    if model.stops_early and model.options()["metric"] is None and scorer != RISK and scorer.is_named:
        model.set_params(metric=scorer.name)
    if isinstance(grid, str) and grid == "auto":
        schema = cv.encoded.schema
        data = cv.encoded.dataset(cv.run)
        with quiet():
            grid = model.grid(Pipeline.prepare(schema, classifier.features, model, data)[1])
        grid = {name: values for name, values in grid.items() if name not in candidate.fixed}
    settings = combinations(classifier, grid)
    if candidate.also_unscaled:
        settings += [_unscaled(setting) for setting in settings]
    for setting in settings:  # a mistake shows before any fit
        setting.classifier.chosen_model().check()
    return settings


def _unscaled(setting: Setting) -> Setting:
    return Setting(setting.params | {"features": "none"}, clone(setting.classifier).set_params(features=[]))


def _batches(settings: Sequence[Setting]) -> list[list[int]]:
    """Return the settings' positions, grouped where they can share fitted steps and their model's shortcut."""
    batches = defaultdict(list)
    for position, (_, classifier) in enumerate(settings):
        model = classifier.chosen_model()
        steps = None if classifier.features is None else [(type(step), step.options()) for step in classifier.features]
        needs = type(model), model.preparation, model.linear, model.embeds_symbols
        with np.printoptions(threshold=2**31):  # so that repr does not abbreviate an array
            key = repr((needs, steps, classifier.seed, classifier.monotone)) if can_share_work(classifier) else position
        batches[key].append(position)
    return list(batches.values())

"""Spending a budget on candidates, a fold at a time: cheap ones first, then those that the first fold speaks for."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch

from ptpattern.errors import OutOfTime, described
from ptpattern.evaluation.attempts import HOPELESS, Attempt, Batch, priority, tiers_of
from ptpattern.evaluation.criterion import RISK, criterion_of
from ptpattern.evaluation.selection import Candidate, Trial
from ptpattern.evaluation.validation import HeldOut, Validator
from ptpattern.modules import fitting
from ptpattern.runtime import Run

_MOST_STAGES = 25
_LEAST_SHARE = 0.5  # seconds, of which a first use of some library may take much
_PROBE_ROWS = 100  # for each second of the budget
_PROBED_ORDERS = 3  # of those that share work, which go on from a probe
_CHEAP = 0.02  # of the budget: work that is done whatever it promises
_FINAL_FIT = 0.06  # of the budget, by which the winner's fit to all rows may pass it
_LAST_MOMENT = 1.08  # budgets, after which no fit goes on
_REFITS = 0.15  # of the budget, for an ensemble's members to learn the latest rows


@dataclass
class Race:
    validator: Validator
    budget: float
    start: float  # of time.monotonic()
    blends: bool  # whether a candidate may be worth its time only beside others
    show: Callable[[str], None]
    on_finish: Callable[[str], None] = lambda name: None  # when a candidate of this model has had all folds
    attempts: dict[str, list[Attempt]] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)  # for which a model may be left with no result
    failed: list[str] = field(default_factory=list)
    waiting: list[Batch] = field(default_factory=list)

    @cached_property
    def stages(self) -> list[Validator]:
        """The validators of each fold, or of a few runs of very many. Few errors say little, so log loss screens."""
        validator, criterion = self.validator, self.validator.criterion
        counts_errors = criterion == RISK or criterion.target is not None
        screen = criterion_of("log_loss", 2) if counts_errors or validator.splits.method == "loo" else criterion
        return [replace(validator, splits=splits, criterion=screen) for splits in validator.splits.stages(_MOST_STAGES)]

    @cached_property
    def probe(self) -> Validator | None:
        """A small part of the first fold, which screens in its place if even one fold is much for the budget."""
        stage, size = self.stages[0], max(2000, _PROBE_ROWS * self.budget)
        if stage.encoded.streamed or len(stage.splits.rows) < 5 * size or len(stage.splits.tests) > 1:
            return None
        generator = stage.run.generator(12)
        train, test = (
            rows[torch.randperm(len(rows), generator=generator, device="cpu")[: int(size)]]  # type: ignore[index, arg-type]
            for rows in next(iter(stage.splits))
        )
        return replace(stage, splits=replace(stage.splits, tests=[test], trains=[train]), scores_training=False)

    @property
    def last_run(self) -> Run:
        """For fits that follow the race."""
        return replace(self.validator.run, deadline=self.start + _LAST_MOMENT * self.budget)

    @property
    def is_timed(self) -> bool:
        return self.validator.splits.rows.time is not None

    def finished(self, name: str | None = None) -> list[Attempt]:
        every = (attempt for attempts in self.attempts.values() for attempt in attempts)
        return [attempt for attempt in every if attempt.trial and name in (None, attempt.name)]

    def fit_seconds(self, attempt: Attempt) -> float:
        """Estimate the time of a fit to all rows."""
        return 1.25 * attempt.seconds / math.sqrt(attempt.company) / len(self.stages[0].splits.tests)

    def _now(self) -> float:
        """Processes that share the work must decide alike, so the slowest one's clock counts."""
        return self.start + max(self.validator.run.gathered(time.monotonic() - self.start))

    def time_left(self) -> float:
        leader = min(self.finished(), key=lambda attempt: attempt.first_loss, default=None)
        reserve = max(0, self.fit_seconds(leader) - _FINAL_FIT * self.budget) if leader else 0
        reserve += min(2, self.budget / 10)  # for the ensemble
        if self.blends and self.is_timed and self.budget < math.inf:
            reserve += _REFITS * self.budget
        return self.start + self.budget - reserve - self._now()

    def enter(self, name: str, candidates: Callable[[float], Sequence[Candidate]], share: float) -> None:
        """Give a model its first fold, within a share of the time that is left. With infinity, it must finish."""
        is_required, left = math.isinf(share), self.time_left()
        share = min(share, 1 / len(self.stages))  # with a slower first fold, it could not finish
        deadline = math.inf if is_required else self._now() + max(share * left, min(_LEAST_SHARE, left))
        with self.excusing(name):
            self.attempts[name] = attempts = [Attempt(name, each) for each in candidates(deadline)]
            shares_work = attempts[0].candidate.classifier.chosen_model().shares_work()
            batches = [attempts[:]] if shares_work else [[attempt] for attempt in attempts]
            if is_required and len(batches[0]) > 1:
                batches = [attempts[:1], attempts[1:]]
            self.waiting += batches
            self._advance(batches[0], deadline)
            if is_required or self._is_cheap(batches[0]):
                self._finish(batches[0], math.inf if is_required else self._now() + self.time_left())

    def run(self, with_hopeless: bool) -> None:
        """Go on with what is waiting, the most promising first."""
        while self.waiting:
            tiers = self._tiers()
            keys = [priority(batch, self.attempts[batch[0].name], tiers) for batch in self.waiting]
            batch, is_hopeless = self.waiting[keys.index(min(keys))], min(keys)[0] >= HOPELESS
            if is_hopeless and not with_hopeless:
                return
            with self.excusing(name := batch[0].name):
                if is_hopeless and not self._is_cheap(batch):
                    self.waiting.remove(batch)
                    self.reasons[name] = "dropped after a fold, on which it was measurably worse"
                elif self._seconds_needed(batch) >= self.time_left():
                    self.waiting.remove(batch)
                    raise OutOfTime
                else:
                    self._continue(batch, self._now() + self.time_left())

    def _continue(self, batch: Batch, deadline: float) -> None:
        try:
            (self._finish if batch[0].first else self._advance)(batch, deadline)
        except OutOfTime:
            self.waiting = [other for other in self.waiting if other is not batch]
            raise

    @contextmanager
    def excusing(self, name: str) -> Iterator[None]:
        """Whatever stops one model, the others go on."""
        self.show(name)
        try:
            yield
        except OutOfTime:
            self.reasons[name] = f"skipped: the budget of {self.budget:g} s ran out"
        except Exception as error:
            if not self.finished():  # even the baseline fails, so the mistake is the user's
                raise
            self.reasons[name], self.waiting = described(error), [b for b in self.waiting if b[0].name != name]
            self.failed.append(name)

    def _seconds_needed(self, batch: Batch) -> float:
        """An order that has not been tried is taken to need as long as its model's others."""
        seconds = batch[0].seconds or max(attempt.seconds for attempt in self.attempts[batch[0].name])
        return seconds * (len(self.stages) - len(batch[0].held))

    def _is_cheap(self, batch: Batch) -> bool:
        return self._seconds_needed(batch) <= _CHEAP * self.budget

    def _finish(self, batch: Batch, deadline: float) -> None:
        while len(batch[0].held) < len(self.stages):
            self._advance(batch, deadline)

    def _try_on_probe(self, batch: Batch, probe: Validator) -> None:
        start = self._now()
        for attempt, held in zip(batch, self._answers(batch, probe), strict=True):
            attempt.first = probe.pooled(held, attempt.candidate.classifier)
        growth = batch[0].candidate.classifier.chosen_model().growth
        seconds = (self._now() - start) * (len(probe.splits.rows) / len(probe.splits.order)) ** growth / 2
        batch[:] = sorted(batch, key=lambda attempt: attempt.first_loss)[:_PROBED_ORDERS]
        for attempt in batch:
            attempt.seconds, attempt.pipelines = seconds, []

    def _advance(self, batch: Batch, deadline: float) -> None:
        """Try a batch on its next stage."""
        is_probed = self.probe is not None and not batch[0].first
        stage, start = self.probe if self.probe and is_probed else self.stages[len(batch[0].held)], self._now()
        timed = replace(stage, run=replace(stage.run, deadline=deadline))
        timed.run.check_time()
        if is_probed:
            self._try_on_probe(batch, timed)
            return
        answers = self._answers(batch, timed)
        seconds = self._now() - start
        for attempt, held in zip(batch, answers, strict=True):
            classifier = attempt.candidate.classifier
            attempt.held.append(held)
            attempt.company = len(batch)
            attempt.first = attempt.first or stage.pooled(held, classifier)
            if len(attempt.held) == 1 or (seconds < attempt.seconds and not self.is_timed):  # later folds are smaller
                attempt.seconds = seconds
            if len(attempt.held) == len(self.stages):
                evaluation = self.validator.pooled(HeldOut.joined(attempt.held), classifier)
                attempt.trial = Trial(attempt.candidate.params, classifier, evaluation)
        if batch[0].trial:
            self.waiting = [other for other in self.waiting if other is not batch]
            self.on_finish(batch[0].name)

    def _answers(self, batch: Batch, stage: Validator) -> list[HeldOut]:
        classifiers = [attempt.candidate.classifier for attempt in batch]
        if len(batch) > 1 or len(stage.splits.tests) > 1 or stage.splits.method == "loo":
            found = dict(stage.held_out(classifiers))
            return [found[index] for index in range(len(batch))]
        with fitting():
            ((pipeline, x),) = stage.fitted_folds(classifiers[0])
            own = torch.cat([pipeline(block).cpu() for block in stage.run.in_time(x.split(8192))])
        batch[0].pipelines.append(pipeline)
        return [stage.answered(0, own, pipeline.model.counts_)]

    def _tiers(self) -> dict[Attempt, int]:
        """A candidate that cannot finish in time sets no standard for the others."""
        alive = {*self.finished(), *(attempt for batch in self.waiting for attempt in batch)}
        models = [[attempt for attempt in attempts if attempt in alive] for attempts in self.attempts.values()]
        return tiers_of(models, self._price if self.blends else None)

    def _price(self, attempt: Attempt) -> float:
        return attempt.seconds * len(self.stages) / self.budget if self.budget else math.inf

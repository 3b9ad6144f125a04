"""The result of a comparison, and how it is drawn up from a race."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd
from sklearn.base import clone

from ptpattern.errors import Note, OutOfTime, held_back
from ptpattern.estimators import Classifier
from ptpattern.evaluation.attempts import Attempt
from ptpattern.evaluation.criterion import RISK
from ptpattern.evaluation.ensembling import Blend
from ptpattern.evaluation.leaderboard import Entry, cheapest, fit_measured, is_worse, ranked, resources
from ptpattern.evaluation.race import Race
from ptpattern.evaluation.selection import Trial, correction, figures, summed
from ptpattern.evaluation.statistics import bayes_error_bracket
from ptpattern.evaluation.validation import Validator

BASELINE, ENSEMBLE = "baseline", "ensemble"


@dataclass
class Comparison:
    """`.table` ranks the models, `.best` is the winner fitted to all rows, and `.metrics` are its figures."""

    validator: Validator
    entries: dict[str, Entry] = field(default_factory=dict)
    trials: dict[str, list[Trial]] = field(default_factory=dict)  # all that each row chose from
    fitted: dict[str, Classifier] = field(default_factory=dict)
    interrupted: bool = False

    @cached_property
    def table(self) -> pd.DataFrame:
        return ranked(list(self.entries.values()))[0]

    @property
    def winner(self) -> str:
        return self.table["model"][0]

    @property
    def cheapest(self) -> str:
        """The quickest model that is not measurably worse than the winner."""
        return self.table["model"][cheapest(self.table)]

    @property
    def best(self) -> Classifier:
        return self.fitted[self.winner]

    @property
    def skipped(self) -> dict[str, str]:
        return {name: entry.reason for name, entry in self.entries.items() if entry.reason}

    @property
    def cut_short(self) -> dict[str, tuple[int, int]]:
        """The models that tried only some of their orders, with how many of how many."""
        counts = {name: (len(trials), self.entries[name].figures["orders"]) for name, trials in self.trials.items()}
        return {name: (tried, orders) for name, (tried, orders) in counts.items() if tried < orders}

    def choice(self, name: str) -> Trial:
        return _preferred(self.trials[name])

    @cached_property
    def metrics(self) -> dict[str, Any]:
        everything = [trial for trials in self.trials.values() for trial in trials]
        winner = self.choice(self.winner).evaluation
        return winner.metrics | correction(winner, summed(everything), self.validator.run.seed)

    @property
    def corrected_accuracy(self) -> float:
        return self.metrics["corrected_accuracy"]

    @property
    def bayes_error(self) -> list[float] | None:
        """The bracket that the 1-NN error puts on the least possible error. It holds for very many rows only."""
        nearest = [trial.evaluation for trial in self.trials.get("knn", ()) if trial.params.get("k") == 1]
        errors = [1 - evaluation.headline["accuracy"] for evaluation in nearest]
        return bayes_error_bracket(min(errors), len(self.validator.encoded.labels)) if errors else None

    def __repr__(self) -> str:
        columns = dict.fromkeys(["model", "params", self.validator.criterion.name, "accuracy"])
        shown = self.table.reindex(columns=list(columns))
        return shown.to_string(index=False, float_format="{:.4f}".format, na_rep="", max_colwidth=40)

    def record(
        self, name: str, trials: list[Trial], orders: int, measured: dict[str, Any], wins_ties: bool = False
    ) -> None:
        """Give a model its row, or new figures of its resources."""
        self.trials[name] = trials
        best = self.choice(name)
        measured = figures(best.evaluation) | measured | {"orders_tried": len(trials), "orders": orders}
        place = (-1 if wins_ties else list(self.trials).index(name),)
        self.entries[name] = Entry(name, best.params, measured, best.evaluation.losses, best.evaluation.loss, place)


def _preferred(trials: Sequence[Trial]) -> Trial:
    """Return the best by the criterion; under risk, the one with the least log loss that is not measurably worse."""
    least = min(trials, key=lambda trial: trial.sort_key)
    if least.evaluation.criterion != RISK:
        return least
    by_log_loss = sorted(trials, key=lambda trial: (round(trial.evaluation.headline["log_loss"], 9), trial.simplicity))
    return next(trial for trial in by_log_loss if not is_worse(trial.evaluation.losses, least.evaluation.losses))


@dataclass
class Standings:
    """Keeps a comparison's rows up to date with a race, and ends with the winner's fit to all rows."""

    race: Race
    result: Comparison
    chosen: dict[str, Attempt] = field(default_factory=dict)
    resources: dict[str, dict[str, Any]] = field(default_factory=dict)
    remarks: dict[str, list[Any]] = field(default_factory=dict)  # the notes and cautions of each fit to all rows

    def _fit(self, attempt: Attempt, is_required: bool) -> None:
        run = self.race.validator.run if is_required else self.race.last_run
        with held_back() as caught:
            fit = fit_measured(attempt.candidate.classifier, self.race.validator.encoded, run)
        self.result.fitted[attempt.name], self.resources[attempt.name] = fit
        self.remarks[attempt.name] = [each.message for each in caught]

    def update(self, name: str) -> None:
        """Give a model its row. A fold's fit shows what it costs; one that kept none has a shortcut, and is quick."""
        finished = {id(attempt.trial): attempt for attempt in self.race.finished(name)}
        trials = [attempt.trial for attempt in finished.values() if attempt.trial]
        attempt, encoded = finished[id(_preferred(trials))], self.race.validator.encoded
        if attempt is not self.chosen.get(name) and attempt.pipelines:
            self.result.fitted[name] = clone(attempt.candidate.classifier).holding(attempt.pipelines[0], encoded)
            self.resources[name] = resources(self.result.fitted[name], encoded, self.race.fit_seconds(attempt))
            self.remarks.pop(name, None)
        elif attempt is not self.chosen.get(name):
            self._fit(attempt, is_required=len(self.chosen) < 2)
        self.chosen[name] = attempt
        self.result.record(name, trials, len(self.race.attempts[name]), self.resources[name])

    def add_ensemble(self, template: Classifier, names: Sequence[str]) -> None:
        with self.race.excusing(ENSEMBLE):
            whole = {self.chosen[name]: self.result.fitted[name] for name in self.remarks}
            blend = Blend.of(self.race, template, [name for name in names if name in self.chosen], whole)
            fitted = self.result.fitted[ENSEMBLE] = blend.fitted(self.race.validator.run)
            measured = resources(fitted, self.race.validator.encoded, blend.fit_seconds)
            self.result.record(ENSEMBLE, [blend.trial], 1, measured, blend.wins_ties)

    def fit_winner(self) -> list[Any]:
        """Fit the winner to all rows, unless that is done or it is the ensemble, and return its remarks."""
        entries = list(self.result.entries.values())
        winner = entries[ranked(entries)[1][0]].model
        if winner != ENSEMBLE and winner not in self.remarks:
            try:
                self._fit(self.chosen[winner], is_required=self.race.fit_seconds(self.chosen[winner]) < 0.5)
            except OutOfTime:
                return [
                    Note(f"there was no time to fit {winner} to all rows, so it is the first fold's. Raise budget.")
                ]
            self.result.record(
                winner, self.result.trials[winner], len(self.race.attempts[winner]), self.resources[winner]
            )
        return self.remarks.get(winner, [])

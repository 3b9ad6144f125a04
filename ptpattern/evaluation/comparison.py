"""Which classifier to use: every model, each at its best order, on the same folds."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import pandas as pd
from sklearn.base import clone

from ptpattern.core import NonNegative, check_option, progress_bar
from ptpattern.errors import InputError, OutOfTime, caution, described, held_back, listing, note, quiet, suggest
from ptpattern.estimators import Classifier
from ptpattern.evaluation.leaderboard import Entry, cheapest, fit_measured, ranked
from ptpattern.evaluation.metrics import Evaluation
from ptpattern.evaluation.selection import Candidate, Trial, candidates, correction, figures
from ptpattern.evaluation.statistics import bayes_error_bracket
from ptpattern.evaluation.validation import Validator, make_validator
from ptpattern.models import MODELS

BASELINE = "baseline"
# Rules are not learnt, two names repeat qda, and the arg-max of C discriminants needs no reduction.
_NOT_BY_DEFAULT = ("rules", "gaussian_map", "gaussian_ml", "one_vs_rest", "one_vs_one")
_FINETUNED = 2
_FIRST_SHARE = 0.04  # of the budget, after which a model's other orders wait until every model has had a turn


@dataclass
class Comparison:
    """`.table` ranks the models, `.best` is the winner fitted to all rows, and `.metrics` are its figures."""

    validator: Validator
    entries: dict[str, Entry] = field(default_factory=dict)
    trials: dict[str, list[Trial]] = field(default_factory=dict)  # all that each row chose from
    fitted: dict[str, Classifier] = field(default_factory=dict)
    interrupted: bool = False
    remarks: dict[str, list[Any]] = field(default_factory=dict)  # the notes and cautions of each row's final fit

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
        return min(self.trials[name], key=lambda trial: trial.sort_key)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        everything = [trial for trials in self.trials.values() for trial in trials]
        winner = self.choice(self.winner)
        return winner.evaluation.metrics | correction(winner, everything, self.validator.run.seed)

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
        shown = self.table.reindex(columns=["model", "params", "risk", "accuracy"])
        return shown.to_string(index=False, float_format="{:.4f}".format, na_rep="", max_colwidth=40)

    def add(self, name: str, options: Sequence[Candidate], deadline: float, seconds: float) -> None:
        """Try the options that a model has not yet tried, start none after `seconds`, and give it its row."""
        before, pause = self.trials.get(name, []), time.monotonic() + seconds
        trials, left = list(before), options[len(before) :]
        validator = replace(self.validator, run=replace(self.validator.run, deadline=deadline))
        try:
            for batch in [left] if left[0].classifier.chosen_model().shares_work() else [[o] for o in left]:
                validator.run.check_time()
                validator.evaluate_into([option.classifier for option in batch], partial(_keep, trials, batch))
                if any(validator.run.gathered(time.monotonic() > pause)):
                    break
        except OutOfTime:
            if not trials:
                raise
        best = min(trials, key=lambda trial: trial.sort_key)
        if before and best is self.choice(name):
            measured = self.entries[name].figures
        else:
            with held_back() as caught:
                self.fitted[name], resources = fit_measured(best.classifier, validator.encoded)
            self.remarks[name] = [each.message for each in caught]
            measured = figures(best.evaluation) | resources
        self.trials[name] = trials
        measured = {**measured, "orders_tried": len(trials), "orders": len(options)}
        cost, place = validator.truth.summed(best.evaluation.cost), list(self.trials).index(name)
        self.entries[name] = Entry(name, best.params, measured, cost, (place,))


def _keep(trials: list[Trial], options: Sequence[Candidate], index: int, evaluation: Evaluation) -> None:
    trials.append(Trial(options[index].params, options[index].classifier, evaluation))


def _turns(
    template: Classifier, names: Sequence[str], done: Comparison, finetune: bool
) -> Iterator[tuple[str, Callable[[], list[Candidate]]]]:
    """Yield a row's name and a function that lists its candidates.

    The cheap models come first. Then those that were cut short go on, the most promising first.
    """

    @cache
    def orders(name: str) -> list[Candidate]:
        classifier = clone(template).set_params(model=MODELS["rules" if name == BASELINE else name]())
        if name == "gaussian_ml" and classifier.priors is None:
            classifier.priors = "uniform"
        options = candidates(classifier, "auto", done.validator)
        scale_matters = classifier.chosen_model().measures_distances
        if scale_matters and template.features is None and done.validator.encoded.schema.columns.numbers:
            options += [
                Candidate({**o.params, "features": "none"}, clone(o.classifier).set_params(features=[]))
                for o in options
            ]
        return options

    def tuned(name: str) -> list[Candidate]:
        choice = done.choice(name)
        return [Candidate({**choice.params, "finetune": "true"}, clone(choice.classifier).set_params(finetuning=True))]

    def best_first(some: Iterable[str]) -> list[str]:
        return sorted(some, key=lambda name: done.choice(name).sort_key)

    for name in (BASELINE, *names):
        yield name, partial(orders, name)
    for name in best_first(done.cut_short):
        yield name, partial(orders, name)
    generative = [name for name in names if MODELS[name].generative and name in done.trials]
    for name in best_first(generative)[: _FINETUNED * finetune]:
        yield f"{name}+finetune", partial(tuned, name)


def compare_on(
    template: Classifier, validator: Validator, budget: float | None, models: Sequence[str] | None, finetune: bool
) -> Comparison:
    check_option("budget", budget, NonNegative | None)
    check_option("models", models, Sequence[str] | None)
    if unknown := [name for name in models or () if name not in MODELS]:
        raise InputError(f"models names {unknown[0]!r}, which is not a model. {suggest(unknown[0], MODELS)}")
    names = [name for name in MODELS if (name in models if models else name not in _NOT_BY_DEFAULT)]
    template.decision(validator.encoded.labels)  # a mistake here is the user's, not one model's
    seconds = math.inf if budget is None else budget
    deadline, result = time.monotonic() + seconds, Comparison(validator)
    failed: list[str] = []
    with (
        quiet(UserWarning),
        progress_bar("comparing", len(names) + 1 + _FINETUNED * finetune, validator.run.progress) as show,
    ):
        for name, options in _turns(template, names, result, finetune):
            show(len(result.entries), name)
            try:
                if result.interrupted:
                    raise KeyboardInterrupt
                # The baseline and one model always run, so that there is something to compare.
                needed = len(result.trials) < 2
                share = math.inf if needed or name in result.trials else _FIRST_SHARE * seconds
                result.add(name, options(), math.inf if needed else deadline, share)
                continue
            except OutOfTime:
                reason = f"skipped: the budget of {budget:g} s ran out"
            except Exception as error:  # whatever it is, the other models go on
                if name == BASELINE:
                    raise
                reason = described(error)
                failed.append(name)
            except KeyboardInterrupt:
                if not result.entries:
                    raise
                result.interrupted, reason = True, "skipped: interrupted"
            result.entries.setdefault(name, Entry(name, {}, reason=reason))
    for remark in result.remarks[result.winner]:
        warnings.warn(remark, stacklevel=3)
    if failed := [name for name in failed if name not in result.trials]:
        caution(f"there is no result for {listing(failed)}. {result.entries[failed[0]].reason}")
    if short := [f"{name} ({tried} of {orders})" for name, (tried, orders) in result.cut_short.items()]:
        note(f"there was no time for all orders of {', '.join(short)}. Raise budget to try the rest.")
    return result


def compare(
    X: Any,
    y: Any,
    folds: Any = "auto",
    *,
    budget: float | None = 120,
    models: Sequence[str] | None = None,
    finetune: bool = True,
    groups: Any = None,
    sample_weight: Any = None,
    repeats: int = 1,
    test_share: float = 0.2,
    **options: Any,
) -> Comparison:
    """Rank every learnt model, each with its order selected, beside the most frequent class.

    Ctrl-C returns the rows that are finished, with `.interrupted` set.

    Args:
        budget: seconds, after which the models and orders that are left are skipped. None is no limit.
        models: names from `MODELS`, instead of all.
        finetune: also try fine-tuning the two best generative models.
        options: of `Classifier`, such as `costs`, `features`, `device` and `seed`. The rest are `cross_validate`'s.
    """
    if "model" in options:
        raise InputError("compare tries several models, so it takes no model. Name those to try in models.")
    template = Classifier(**options)
    validator = make_validator(template, X, y, folds, groups, sample_weight, repeats=repeats, test_share=test_share)
    return compare_on(template, validator, budget, models, finetune)

"""Which classifier to use: every model, each at its best order, on the same folds."""

import importlib
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

from sklearn.base import clone

from ptpattern.core import NonNegative, check_option, progress_bar
from ptpattern.errors import InputError, caution, listing, note, quiet, suggest
from ptpattern.estimators import Classifier
from ptpattern.evaluation.attempts import best_first
from ptpattern.evaluation.leaderboard import Entry
from ptpattern.evaluation.race import Race
from ptpattern.evaluation.selection import Candidate, candidates
from ptpattern.evaluation.standings import BASELINE, ENSEMBLE, Comparison, Standings
from ptpattern.evaluation.validation import Validator, make_validator
from ptpattern.models import MODELS

# Rules are not learnt, two names repeat qda, and the arg-max of C discriminants needs no reduction.
_NOT_BY_DEFAULT = ("rules", "gaussian_map", "gaussian_ml", "one_vs_rest", "one_vs_one", "mlp_textbook")
_FINETUNED = 2
_ROWS_A_SECOND = 150  # of the budget, beyond which models start with their thrifty options


def _orders(template: Classifier, name: str, race: Race, deadline: float) -> list[Candidate]:
    validator = race.validator
    classifier = clone(template).set_params(model=MODELS["rules" if name == BASELINE else name]())
    if name == "gaussian_ml" and classifier.priors is None:
        classifier.priors = "uniform"
    timed = replace(validator, run=replace(validator.run, deadline=deadline))
    timed.run.check_time()
    options = candidates(classifier, "auto", timed)
    rows = len(validator.splits.rows)
    if rows > _ROWS_A_SECOND * race.budget and (thrift := classifier.chosen_model().thrifty(rows)):
        quick = clone(options[0].classifier).set_params(**{f"model__{key}": value for key, value in thrift.items()})
        options.insert(0, Candidate(options[0].params | thrift, quick))
    scale_matters = classifier.chosen_model().measures_distances
    if scale_matters and template.features is None and validator.encoded.schema.columns.numbers:
        unscaled = (clone(option.classifier).set_params(features=[]) for option in options)
        options += [Candidate({**o.params, "features": "none"}, c) for o, c in zip(options, unscaled, strict=True)]
    return options


def _run(race: Race, template: Classifier, names: Sequence[str], finetune: bool) -> None:
    importlib.import_module("ptpattern.training.trainer")  # or the first model to train would seem seconds slower
    # The baseline and one model always run, so that there is something to compare.
    efforts = [MODELS[name].effort for name in names]
    race.enter(BASELINE, partial(_orders, template, BASELINE, race), math.inf)
    for place, name in enumerate(names):
        share = min(1, 1.5 * efforts[place] / sum(efforts[place:])) if len(race.finished()) > 1 else math.inf
        race.enter(name, partial(_orders, template, name, race), share)
    race.run(with_hopeless=False)
    generative = [race.attempts.get(name, []) for name in names if MODELS[name].generative]
    leaders = best_first(attempt for attempts in generative for attempt in best_first(attempts)[:1])
    for attempt in leaders[: _FINETUNED * finetune]:
        race.enter(f"{attempt.name}+finetune", partial(_tuned, attempt.candidate), 0.5)
    race.run(with_hopeless=True)


def _tuned(start: Candidate, deadline: float) -> list[Candidate]:
    return [Candidate({**start.params, "finetune": "true"}, clone(start.classifier).set_params(finetuning=True))]


def compare_on(
    template: Classifier,
    validator: Validator,
    budget: float | None,
    models: Sequence[str] | None,
    finetune: bool,
    start: float,
) -> Comparison:
    """`start` is the `time.monotonic()` from which the budget counts."""
    check_option("budget", budget, NonNegative | None)
    check_option("models", models, Sequence[str] | None)
    if unknown := [name for name in models or () if name not in (*MODELS, ENSEMBLE)]:
        raise InputError(
            f"models names {unknown[0]!r}, which is not a model. {suggest(unknown[0], [*MODELS, ENSEMBLE])}"
        )
    names = [name for name in MODELS if name in (models or ())] or [n for n in MODELS if n not in _NOT_BY_DEFAULT]
    if template.finetuning and ENSEMBLE in (models or ()):
        raise InputError("the ensemble's members are not fine-tuned. Leave out finetuning, or the ensemble.")
    blends = (not models or ENSEMBLE in models) and not template.finetuning
    template.decision(validator.encoded.labels)  # a mistake here is the user's, not one model's
    seconds, result = math.inf if budget is None else budget, Comparison(validator)
    with quiet(UserWarning), progress_bar("comparing", budget or 600, validator.run.progress) as show:
        race = Race(validator, seconds, start, blends, lambda name: show(monotonic() - start, name))
        standings = Standings(race, result)
        race.on_finish = standings.update
        try:
            _run(race, template, names, finetune)
        except KeyboardInterrupt:
            if not result.entries:
                raise
            result.interrupted = True
        if blends:
            standings.add_ensemble(template, names)
        for name in dict.fromkeys([*names, *race.attempts, *race.reasons]):
            result.entries.setdefault(name, Entry(name, {}, reason=race.reasons.get(name, "skipped: interrupted")))
        remarks = standings.fit_winner()
    result.choice(result.winner).evaluation.vouching_for(result.best)
    for remark in remarks:
        warnings.warn(remark, stacklevel=3)
    _tell_what_is_missing(result, race)
    return result


def _tell_what_is_missing(result: Comparison, race: Race) -> None:
    if failed := [name for name in race.failed if name not in result.trials]:
        caution(f"there is no result for {listing(failed)}. {race.reasons[failed[0]]}")
    late = {
        name: counts for name, counts in result.cut_short.items() if race.reasons.get(name, "").startswith("skipped")
    }
    if short := [f"{name} ({tried} of {orders})" for name, (tried, orders) in late.items()]:
        note(f"there was no time for all orders of {', '.join(short)}. Raise budget to try the rest.")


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
    metric: Any = "risk",
    time: Any = None,
    **options: Any,
) -> Comparison:
    """Rank every learnt model, each with its order selected, beside the most frequent class.

    Ctrl-C returns the rows that are finished, with `.interrupted` set.

    Args:
        budget: seconds for the whole call, which may take a seventh more. None is no limit.
        models: names from `MODELS`, instead of all. "ensemble" combines the others.
        finetune: also try fine-tuning the two best generative models.
        options: of `Classifier`, such as `costs`, `features`, `device` and `seed`. The rest are `cross_validate`'s.
    """
    if "model" in options:
        raise InputError("compare tries several models, so it takes no model. Name those to try in models.")
    start, template = monotonic(), Classifier(**options)
    encoded = template.encode(X, y, sample_weight, groups, time)
    validator = make_validator(template, encoded, folds, repeats, test_share, metric)
    return compare_on(template, validator, budget, models, finetune, start)

"""Which classifier to use: every model, each at its best order, on the same folds."""

import importlib
import math
import time as clock
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.base import clone

from ptpattern.errors import InputError, caution, listing, note, quiet
from ptpattern.estimators import Classifier
from ptpattern.evaluation.attempts import best_first
from ptpattern.evaluation.entrants import Entrants
from ptpattern.evaluation.leaderboard import Entry
from ptpattern.evaluation.race import Race
from ptpattern.evaluation.reference import reference_entry
from ptpattern.evaluation.selection import Candidate, candidates
from ptpattern.evaluation.standings import BASELINE, Comparison, Standings
from ptpattern.evaluation.validation import Validator, make_validator
from ptpattern.models import MODELS
from ptpattern.options import NonNegative, check_option
from ptpattern.runtime import progress_bar

_FINETUNED = 2
_ROWS_A_SECOND = 150  # of the budget, beyond which models start with their thrifty options


def _orders(template: Classifier, entrants: Entrants, name: str, race: Race, deadline: float) -> list[Candidate]:
    """The options that the user has set in a model stay as they are."""
    validator, model = race.validator, MODELS["rules"]() if name == BASELINE else entrants.models[name]
    classifier = clone(template).set_params(model=model, features=entrants.steps.get(name, template.features))
    if name == "gaussian_ml" and classifier.priors is None:
        classifier.priors = "uniform"
    timed = replace(validator, run=replace(validator.run, deadline=deadline))
    timed.run.check_time()
    fixed = model.changed_options()
    options = candidates(classifier, "auto", timed, fixed)
    rows = len(validator.splits.rows)
    if rows > _ROWS_A_SECOND * race.budget and not fixed and (thrift := model.thrifty(rows)):
        quick = clone(options[0].classifier).set_params(**{f"model__{key}": value for key, value in thrift.items()})
        options.insert(0, Candidate(options[0].params | thrift, quick))
    if model.measures_distances and classifier.features is None and validator.encoded.schema.plain.numbers:
        unscaled = (clone(option.classifier).set_params(features=[]) for option in options)
        options += [Candidate({**o.params, "features": "none"}, c) for o, c in zip(options, unscaled, strict=True)]
    return options


def _run(race: Race, template: Classifier, entrants: Entrants, finetune: bool) -> None:
    importlib.import_module("ptpattern.training.trainer")  # or the first model to train would seem seconds slower
    # The baseline and one model always run, so that there is something to compare.
    names, efforts = list(entrants.models), [model.effort for model in entrants.models.values()]
    race.enter(BASELINE, partial(_orders, template, entrants, BASELINE, race), math.inf)
    for place, name in enumerate(names):
        share = min(1, 1.5 * efforts[place] / sum(efforts[place:])) if len(race.finished()) > 1 else math.inf
        race.enter(name, partial(_orders, template, entrants, name, race), share)
    race.run(with_hopeless=False)
    generative = [race.attempts.get(name, []) for name in names if entrants.models[name].generative]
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
    entrants: Entrants,
    finetune: bool,
    start: float,
) -> Comparison:
    """`start` is the `time.monotonic()` from which the budget counts."""
    check_option("budget", budget, NonNegative | None)
    if template.finetuning and entrants.wants_ensemble:
        raise InputError("the ensemble's members are not fine-tuned. Leave out finetuning, or the ensemble.")
    names, blends = list(entrants.models), entrants.wants_ensemble is not False and not template.finetuning
    template.decision(validator.encoded.labels)  # a mistake here is the user's, not one model's
    seconds, result = math.inf if budget is None else budget, Comparison(validator)
    with quiet(UserWarning), progress_bar("comparing", budget or 600, validator.run.progress) as show:
        race = Race(
            replace(validator, scores_training=True),
            seconds,
            start,
            blends,
            lambda name: show(clock.monotonic() - start, name),
        )
        standings = Standings(race, result)
        race.on_finish = standings.update
        try:
            _run(race, template, entrants, finetune)
        except KeyboardInterrupt:
            if not result.entries:
                raise
            result.interrupted = True
        if blends:
            standings.add_ensemble(template, names)
        for name in dict.fromkeys([*names, *race.attempts, *race.reasons]):
            result.entries.setdefault(name, Entry(name, {}, reason=race.reasons.get(name, "skipped: interrupted")))
        remarks = standings.fit_winner()
        for name, estimator in entrants.references.items() if not result.interrupted else ():
            race.show(name)
            result.entries[name] = reference_entry(name, estimator, template, validator)
    result.choice(result.winner).evaluation.vouching_for(result.best)
    for remark in remarks:
        warnings.warn(remark, stacklevel=3)
    _tell_what_is_missing(result, race)
    return result


def _tell_what_is_missing(result: Comparison, race: Race) -> None:
    failed = [
        name for name, entry in result.entries.items() if entry.reason and (entry.is_reference or name in race.failed)
    ]
    if failed:
        caution(f"there is no result for {listing(failed)}. {result.entries[failed[0]].reason}")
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
    models: Sequence[Any] | Mapping[str, Any] | None = None,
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
        budget: seconds for the whole call, but for encoding media. It may take a seventh more. None is no limit.
        models: names from `MODELS` or model objects, instead of all. "ensemble" combines the others. A scikit-learn
            classifier is a reference row, which is outside the budget and never wins. A mapping names the rows.
        finetune: also try fine-tuning the two best generative models.
        options: of `Classifier`, such as `costs`, `features`, `device` and `seed`. The rest are `cross_validate`'s.
    """
    if "model" in options:
        raise InputError("compare tries several models, so it takes no model. Name those to try in models.")
    start, template = clock.monotonic(), Classifier(**options)
    entrants = Entrants.of(models)
    reader = max(entrants.models.values(), key=lambda model: model.takes_shape)  # the others get such rows flat
    encoded = clone(template).set_params(model=reader).encode(X, y, sample_weight, groups, time)
    start = clock.monotonic() if encoded.schema.encoders else start  # encoding may outlast any budget
    validator = make_validator(template, encoded, folds, repeats, test_share, metric)
    return compare_on(template, validator, budget, entrants, finetune, start)

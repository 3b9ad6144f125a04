"""Which classifier to use: a list of candidates on the same folds, their blend, and the winner fitted to all rows."""

import importlib
import math
import time as clock
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd
from sklearn.base import clone

from ptpattern.data.workers import keeps_workers
from ptpattern.errors import InputError, caution, listing, note, option, quiet
from ptpattern.estimators import Classifier
from ptpattern.features.screening import Screen
from ptpattern.metrics.measure import Measure
from ptpattern.metrics.statistics import bayes_error_bracket
from ptpattern.options import NonNegative, check_option
from ptpattern.selection.blend import ENSEMBLE, Blend
from ptpattern.selection.candidates import CandidateList
from ptpattern.selection.leaderboard import Entry, format_params, leaderboard, summary
from ptpattern.selection.notebook import as_html
from ptpattern.selection.presets import Preset
from ptpattern.selection.ranking import expectation, ranking
from ptpattern.selection.reference import reference_entry
from ptpattern.selection.resources import Resources, if_saved, of_members
from ptpattern.selection.search import BASELINE, Candidate, Search, Trial
from ptpattern.validation.cross_validation import CrossValidation

_FINETUNED = 2  # how many of the best generative models are also tried with fine-tuning


@dataclass(repr=False)
class Comparison:
    """The result of `compare`.

    `.table` ranks the models, `.best` is the winner fitted to all rows, and `.metrics` are its figures.
    """

    table: pd.DataFrame
    best: Classifier
    metrics: dict[str, Any]
    choice: Trial  # the winning trial
    trials: dict[str, list[Trial]]  # all trials of each model in the table
    cut_short: dict[str, tuple[int, int]]  # for models that tried only some of their settings: (tried, planned)
    interrupted: bool
    ranked: list[Trial]  # each model's best trial, which its row of the table shows
    resources: Resources  # of the winner

    @property
    def winner(self) -> str:
        return self.choice.name

    @property
    def cheapest(self) -> str:
        """The quickest model to fit and to score 10,000 rows that is not measurably worse than the winner."""
        equals = self.table[self.table["differs"].eq(False).fillna(False) & self.table["rank"].notna()]
        seconds = equals["fit_seconds"] + 1e4 * equals["predict_seconds_per_row"]
        return equals["model"][seconds.idxmin()]

    @property
    def skipped(self) -> dict[str, str]:
        """The models that have no result, each with the reason."""
        return {name: reason for name, reason in self.table[["model", "error"]].to_numpy() if reason}

    @property
    def corrected_accuracy(self) -> float:
        """The winner's accuracy, corrected for the bias of having chosen it."""
        return self.metrics["corrected_accuracy"]

    @property
    def bayes_error(self) -> list[float] | None:
        """The bracket that the 1-NN error puts on the least possible error. It holds for very many rows only.

        Under declared priors there is none, since a row's nearest neighbour is drawn in the table's shares.
        """
        if self.choice.evaluation.population.priors is not None:
            return None
        nearest = [trial.evaluation.held_out for trial in self.trials.get("knn", ()) if trial.params.get("k") == 1]
        errors = [
            float(rows.weight @ (rows.log_proba.argmax(1) != rows.y).double() / rows.weight.sum()) for rows in nearest
        ]
        return bayes_error_bracket(min(errors), len(self.best.classes_)) if errors else None

    def __repr__(self) -> str:
        columns = dict.fromkeys(["model", "params", self.choice.evaluation.scorer.name, "accuracy"])
        shown = self.table.reindex(columns=list(columns))
        return shown.to_string(index=False, float_format="{:.4f}".format, na_rep="", max_colwidth=40)

    def _repr_html_(self) -> str:
        return as_html(self.table, self.metrics, Measure.of(self.choice.evaluation))


def compare_on(
    template: Classifier, cv: CrossValidation, candidate_list: CandidateList, budget: float | None
) -> Comparison:
    """Return the comparison of some candidates on the same folds.

    If the `template`'s calibration is None, the held-out rows decide whether the winner is calibrated.
    """
    check_option("budget", budget, NonNegative | None)
    if template.finetuning and candidate_list.wants_ensemble:
        raise InputError("the ensemble's members are not fine-tuned. Leave out finetuning, or the ensemble.")
    template.decision(cv.encoded.labels)  # a mistake here is the user's, not one model's
    with quiet(UserWarning):
        search = _searched(template, cv, candidate_list, budget)
        eligible = [trial for trial in search.trials if candidate_list.may_be_saved(trial.classifier)]
        unranked = [trial for trial in search.trials if trial not in eligible]
        members = [trial for trial in eligible if trial.name != BASELINE and not trial.classifier.finetuning]
        blend = None
        if members and candidate_list.wants_ensemble is not False:
            blend = Blend.of(members, template, cv, weighs_bytes=not candidate_list.models)
            eligible.append(blend.trial)
    ranked = _best_of_each(eligible) + _best_of_each(unranked)
    # An ensemble's sharpness is a calibration already.
    if template.calibration is None and ranked[0].name != ENSEMBLE:
        ranked[0] = _calibrated(ranked[0], cv)
    winner = ranked[0]
    metrics = expectation(winner.evaluation, [trial.score for trial in eligible], cv.run.seed)

    # The others are measured before the winner is fitted, since an ensemble rounds its members' models in place.
    with quiet(UserWarning):
        may_refit = budget is None and not search.is_interrupted
        other_resources = [_resources(trial, cv, blend, may_refit) for trial in ranked[1:]]
    if blend and winner is blend.trial:
        best = blend.fitted(cv, metrics)
    else:
        best = winner.fitted(cv.encoded, metrics)

    by_name = {row.name: [trial for trial in eligible + unranked if trial.name == row.name] for row in ranked}
    counts = {name: (len(tried), search.planned[name] or 1) for name, tried in by_name.items()}
    with quiet(UserWarning):
        resources = [Resources.of(best, cv.encoded.parts[0].inputs, winner.seconds), *other_resources]
        entries = [
            _entry(trial, used, *counts[trial.name], holds_rows=trial in unranked)
            for trial, used in zip(ranked, resources, strict=True)
        ]
        entries += _without_result(search, budget)
        try:
            if not search.is_interrupted:
                for name, estimator in candidate_list.references.items():
                    entries.append(reference_entry(name, estimator, template, cv))
        except KeyboardInterrupt:
            search.is_interrupted = True
    cut_short = {name: (tried, planned) for name, (tried, planned) in counts.items() if tried < planned}
    _tell_what_is_missing(search, entries, cut_short)
    return Comparison(
        table=leaderboard(entries),
        best=best,
        metrics=metrics,
        choice=winner,
        trials=by_name,
        cut_short=cut_short,
        interrupted=search.is_interrupted,
        ranked=ranked,
        resources=resources[0],
    )


def _searched(template: Classifier, cv: CrossValidation, candidate_list: CandidateList, budget: float | None) -> Search:
    """Return the finished search over the candidates, and over any fine-tuned forms of them."""
    # Lightning is imported now, or the first model to train would seem seconds slower.
    importlib.import_module("ptpattern.training.trainer")
    # The search leaves time for one more fit to all rows.
    n_rows = len(cv.splits.rows)
    trained_on = (n_rows * len(cv.splits) - len(cv.splits.positions)) or n_rows  # summed over the folds
    deadline = math.inf if budget is None else clock.monotonic() + budget * trained_on / (trained_on + n_rows)
    candidates, allowance = candidate_list.for_table(template, cv.encoded)
    search = Search(cv, scores_training=True, is_comparison=True, deadline=deadline, allowance=allowance)
    search.run(candidates)
    if candidate_list.finetune:
        generative = [trial for trial in search.trials if trial.classifier.chosen_model().generative]
        search.run([_finetuned(trial) for trial in _best_of_each(generative)[:_FINETUNED]])
    return search


def _best_of_each(trials: Sequence[Trial]) -> list[Trial]:
    """Return each model's best trial, in the order of their ranks."""
    return [trials[position] for position in ranking([trial.score for trial in trials])] if trials else []


def _finetuned(trial: Trial) -> Candidate:
    grid = {name: [value] for name, value in trial.params.items()}
    return Candidate(f"{trial.name}+finetune", clone(trial.classifier).set_params(finetuning=True), grid)


def _calibrated(trial: Trial, cv: CrossValidation) -> Trial:
    """Return the trial with a calibration, if its held-out rows show that one helps."""
    classifier = clone(trial.classifier).set_params(calibration="auto")
    evaluation = cv.evaluate(classifier, trial.results)
    helps = evaluation.headline["log_loss"] < trial.evaluation.headline["log_loss"]
    return replace(trial, classifier=classifier, evaluation=evaluation) if helps else trial


def _resources(trial: Trial, cv: CrossValidation, blend: Blend | None, may_refit: bool) -> Resources:
    if blend and trial is blend.trial:
        return of_members(blend.members, blend.folds, cv)
    return if_saved(trial, cv, may_refit)


def _entry(trial: Trial, resources: Resources, tried: int, planned: int, holds_rows: bool) -> Entry:
    """Return a trial's row of the leaderboard. `tried` and `planned` count its model's settings."""
    columns = summary(trial.evaluation) | asdict(resources) | {"orders_tried": tried, "orders": planned}
    params = format_params(trial.params)
    if trial.name == ENSEMBLE:
        params = " + ".join(f"{share:.0%} {name}" for name, share in trial.params.items())
    for step in trial.classifier.features or ():
        if isinstance(step, Screen):
            params = f"{params} (on {step.keep} columns)".lstrip()
    if holds_rows:
        params = f"{params} (holds rows)".lstrip()
    return Entry(trial.name, params, columns, trial.evaluation.losses, is_reference=holds_rows)


def _without_result(search: Search, budget: float | None) -> list[Entry]:
    """Return a row for each model that failed or was skipped."""
    stopped = f"skipped: the budget of {budget:g} s ran out" if search.is_out_of_time else "skipped: interrupted"
    finished = {trial.name for trial in search.trials}
    return [Entry(name, "", reason=search.errors.get(name, stopped)) for name in search.planned if name not in finished]


def _tell_what_is_missing(search: Search, entries: Sequence[Entry], cut_short: Mapping[str, Any]) -> None:
    errors = search.errors | {entry.model: entry.reason for entry in entries if entry.is_reference and entry.reason}
    if errors:
        caution(f"there is no result for {listing(errors)}. {next(iter(errors.values()))}")
    if search.is_out_of_time:
        unfinished = [*cut_short, *(entry.model for entry in entries if entry.reason and entry.model not in errors)]
        cut = f"the budget cut {listing(unfinished)} off the list, in part or whole"
        note(f"{cut}, so another machine may give another result. Pass {option('budget', None)} to try all.")


@keeps_workers
def compare(
    X: Any,
    y: Any = None,
    folds: Any = "auto",
    *,
    preset: Preset = "balanced",
    budget: float | None = None,
    models: Sequence[Any] | Mapping[str, Any] | None = None,
    finetune: bool = False,
    groups: Any = None,
    sample_weight: Any = None,
    repeats: int = 1,
    test_share: float = 0.2,
    metric: Any = "risk",
    time: Any = None,
    **options: Any,
) -> Comparison:
    """Rank a list of models and their ensemble, beside the most frequent class. One seed gives one result.

    Ctrl-C returns the rows that are finished, with `.interrupted` set.

    Args:
        preset: the list: quick, balanced or thorough. It goes as far as the shape of the table allows.
        budget: a time limit in seconds; later models are skipped. The result then depends on the machine.
        models: names from `MODELS` or model objects, instead of a preset. "ensemble" combines the others. A
            scikit-learn classifier is a reference row, which is outside the budget and never wins. A mapping names
            the rows. A model that holds training rows, such as knn, wins or joins the ensemble only if it is named.
        finetune: also try fine-tuning the two best generative models.
        options: of `Classifier`, such as `costs`, `features`, `monotone` and `seed`. The rest are `cross_validate`'s.
            Without a `calibration`, the winner gets one if its held-out rows show a gain.
    """
    if "model" in options:
        raise InputError("compare tries several models, so it takes no model. Name those to try in models.")
    options.setdefault("calibration", None)
    template = Classifier(**options)
    candidate_list = CandidateList.of(models, preset, finetune)
    # If any model takes arrays such as images, the table keeps their shape. The other models get them flattened.
    shaped_model = next((model for model in candidate_list.models.values() if model.takes_shape), None)
    encoded = clone(template).set_params(model=shaped_model).encode(X, y, sample_weight, groups, time)
    cv = CrossValidation.of(template, encoded, folds=folds, repeats=repeats, test_share=test_share, metric=metric)
    return compare_on(template, cv, candidate_list, budget)

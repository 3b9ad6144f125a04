"""A run's result in plain words, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from ptpattern.decisions import Decision
from ptpattern.decisions.calibration import Temperature
from ptpattern.errors import enumeration, listing
from ptpattern.estimators import Classifier
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.measure import Measure
from ptpattern.models import Model
from ptpattern.report.performance import account, headline_detail, interval_line
from ptpattern.report.run_result import RunResult
from ptpattern.runtime.quantities import counted, duration, first_few, percent, size
from ptpattern.selection.leaderboard import format_params

_MOST_GROUPS = 4


def entry_name(model: str, params: str) -> str:
    """Return the name of a row of the leaderboard."""
    return f"{model} {params}".strip()


def data_line(result: RunResult) -> str:
    """Describe the table: its rows, its kinds of column, its label, and what was left out."""
    data = result.record["data"]
    dates = len(data["dates"])
    ignored = data["ignored"]
    kinds = {"numbers": len(data["numeric"]) - dates, "categories": len(data["symbolic"]), "dates": dates}
    kinds |= Counter("images" if kind == "image" else kind for kind in data["media"].values())
    roles = enumeration([f"{counted(count, 'column')} of {kind}" for kind, count in kinds.items() if count])
    line = f"{data['source']}: {counted(data['rows'], 'row')}, {roles}."
    if "classes" in data:
        line += f" The label is {data['target']!r}, with {counted(len(data['classes']), 'class', 'classes')}."
    if ignored:
        line += f" Left out: {listing(ignored, 5)}."
    return line


def model_line(result: RunResult) -> str:
    """Describe the saved model: its name, its chosen hyperparameters and its feature steps."""
    record = result.record
    chosen = result.leaderboard["params"][0] if result.leaderboard is not None else format_params(result.best_params)
    steps = [step for step in record["features"] if step not in ("fill_gaps", "vector_scale")]
    line = record["model"]
    if chosen:
        line += f" ({chosen})"
    if steps:
        line += f" after {', '.join(steps)}"
    if record["finetuned"] and "finetune" not in chosen:
        line += ", fine-tuned"
    return f"{line}."


def decision_line(classifier: Classifier) -> str:
    """Describe the options of the decision that are in force; "" if they are the usual ones."""
    decision = classifier.decision_
    names = classifier.labels_.names
    sentences = []
    if decision.estimates_priors:
        sentences.append("The priors are estimated from the rows being decided.")
    elif decision.priors_ is not None:
        shares = [f"{name!r} {percent(share)}" for name, share in zip(names, decision.priors_.tolist(), strict=True)]
        equal = bool((decision.priors_ == decision.priors_[0]).all())
        sentences.append(f"The priors are {'equal' if equal else first_few(shares)}.")
    if classifier.population.priors is not None:
        sentences.append("All rates and means are for rows in those shares.")
    if decision.costs_ is not None:
        costs = decision.costs_.numpy(force=True)
        unusual = sorted(np.argwhere(costs != 1 - np.eye(len(costs))), key=lambda at: -costs[tuple(at)])
        prices = [
            f"taking {names[true]!r} for {names[decided]!r} costs {costs[true, decided]:g}" for true, decided in unusual
        ]
        sentences.append(f"An error costs 1, but {first_few(prices)}." if prices else "An error costs 1.")
    if decision.reject_cost is not None:
        sentences.append(f"Rejecting a row costs {decision.reject_cost:g}.")
    if decision.has_costs:
        sentences.append("Risk is the mean cost.")
    return " ".join([*sentences, *_tuning(decision)])


def _tuning(decision: Decision) -> Iterator[str]:
    """Yield a sentence for each part of the decision that is tuned on held-out rows."""
    if decision.has("calibrator_"):
        kind = "a temperature" if isinstance(decision.calibrator_, Temperature) else "isotonic regression"
        yield f"The probabilities are calibrated by {kind}."
    elif decision.calibration == "auto":
        yield "No calibration helped, so the probabilities are the model's own."
    point = decision.point
    if point:
        threshold = torch.tensor(decision.thresholds_["operating_point"], dtype=torch.float64, device="cpu").sigmoid()
        aim = f"{percent(point.level)} {point.aim.replace('false_alarms', 'false positives')}"
        yield f"For {aim}, a row is called {point.name!r} from a probability of {threshold:.3g}."
    if decision.max_error is not None:
        yield f"Doubtful rows are rejected, to hold the error of the others under {percent(decision.max_error)}."
    if decision.coverage is not None:
        among = "each class's" if decision.coverage_by_class else "the"
        yield f"The sets are to hold the true class for {percent(decision.coverage)} of {among} rows."
    if decision.unfamiliar is not None:
        yield f"Unfamiliar rows are marked, as {percent(decision.unfamiliar)} of familiar ones will be."


def reliance(importance: pd.DataFrame) -> str:
    """Name the columns whose importance is measurably above 0."""
    needed = importance[importance["low"] > 0]
    if needed.empty:
        return "No one column: shuffling any leaves the probabilities about as good."
    them = "these" if len(needed) > 1 else "it"
    return f"{listing(needed.index, 5)}: shuffling {them} harms the probabilities most."


def differences(evaluation: Evaluation) -> str:
    """Describe the clearest difference of each of the first few groups that differ from the other rows."""
    assert evaluation.by_group is not None
    column = evaluation.by_group.index.name
    found = [(str(group), phrases) for group, phrases in evaluation.differences.items() if phrases]
    if not found:
        return f"No value of {column!r} differs from the other rows beyond chance."
    sentences = [f"For {group!r}, {phrases[0]}." for group, phrases in found[:_MOST_GROUPS]]
    if sum(len(phrases) for _, phrases in found) > len(sentences):
        sentences.append("groups.csv has the rest.")
    return f"By {column!r}, these differ beyond chance. " + " ".join(sentences)


def method_words(result: RunResult) -> str:
    """Describe the method of validation, as in "5-fold cross-validation, 3 times"."""
    assert result.cv is not None
    splits = result.cv.splits
    repeats = splits.repeats
    grouped = result.cv.encoded.parts[0].group is not None
    if splits.method == "loo":
        return f"leaving out one {'group' if grouped else 'row'} at a time"
    words = f"{len(splits.tests) // repeats}-fold cross-validation" if splits.method == "kfold" else "a hold-out"
    if splits.rows.time is not None:
        periods = counted(len(splits.tests), "later period") if splits.method == "kfold" else "the latest rows"
        words = f"learning from the past and testing on {periods}"
    if repeats > 1:
        words += f", {repeats} times"
    if grouped:
        words += ", with groups kept whole"
    return words


def is_guessing(result: RunResult) -> bool:
    """Say whether validation could not tell the chosen model from one that ignores the rows."""
    validation = result.record.get("validation") or {}
    return validation.get("beats_guessing") is False


def headline(result: RunResult) -> str:
    """Return the verdict in one line. Its metric is the test file's, or else validation's less selection bias."""
    record = result.record
    if not isinstance(result.estimator, Classifier):
        return f"{counted(record['data']['rows'], 'row')} in {counted(len(record['sizes']), 'cluster')}"
    name = f"{record['model']}+finetune" if record["finetuned"] else record["model"]
    metrics = record["test"] or record["validation"]
    if result.evaluation is None:
        return f"{name} is fitted, but not validated"
    if is_guessing(result):
        subject = f"{name} is not" if result.leaderboard is None else "No model is"
        return f"{subject} measurably better than guessing"
    table = result.leaderboard
    if table is not None and table["model"].nunique() == 1:
        name = entry_name(table["model"][0], table["params"][0])
    subject = name if table is None else f"{name} wins, and"
    measure = Measure.of(result.evaluation)
    detail = headline_detail(result.estimator, metrics)
    if measure.name != "accuracy":
        return f"{subject} has {measure.phrase(measure.expected(metrics))}{detail}"
    if record["test"]:
        return f"{subject} gets {percent(metrics['accuracy'])} of the test rows right{detail}"
    return f"{subject} should get about {measure.phrase(measure.expected(metrics))}{detail}"


def under_headline(result: RunResult) -> str:
    """Return the rest of the verdict: the interval of the headline's metric, or advice if the model only guesses."""
    if result.evaluation is None:
        return ""
    if is_guessing(result):
        return "More rows, or other columns, may help."
    return interval_line(Measure.of(result.evaluation), result.record["test"] or result.record["validation"])


def bayes_error_line(result: RunResult) -> str:
    """Say between which bounds a comparison puts the least possible error; nothing, if it has none."""
    bounds = result.record.get("comparison", {}).get("bayes_error")
    if not bounds:
        return ""
    between = f"between {percent(bounds[0]).removesuffix(' %')} and {percent(bounds[1])}"
    caveat = "That estimate is for large samples, and is often too high"
    return f"1-NN puts the Bayes error, which is the least possible error, {between}. {caveat}."


def advice(result: RunResult) -> Iterator[str]:
    """Yield what else may be worth running."""
    if not isinstance(result.estimator, Classifier):
        yield "Run cluster again with another k or method to see whether the groups hold."
        return
    if result.command != "compare":
        yield "To see whether another model does better, run compare on the same data."
    if result.importance is None and len(result.estimator.schema_.used_names) > 1:
        yield "To see which columns the model relies on, add importance=true."
    if not (result.estimator.decision_.has_costs or result.estimator.decision_.point):
        yield "If some errors cost more than others, add decision.costs; that needs no new training."


def verdicts(result: RunResult) -> Iterator[tuple[str, str]]:
    """Yield a heading and a few sentences for each thing that the reader needs to know."""
    record = result.record
    yield "Data", data_line(result)
    if not isinstance(result.estimator, Classifier):
        yield from _cluster_verdicts(record)
        return
    classifier = result.estimator
    yield "Model" if result.leaderboard is None else "Winner", model_line(result)
    line = decision_line(result.estimator)
    if line:
        yield "Decision", line
    headline_has_metric = not is_guessing(result)
    if result.validation is not None:
        method = method_words(result)
        in_headline = headline_has_metric and not result.test
        text = account(classifier, result.validation, record["validation"], in_headline=in_headline, method=method)
        yield "Validation", text
    elif result.test:
        yield "Validation", "None was asked for."
    else:
        yield "Validation", "None was asked for. How good the model is remains unknown."
    if result.test:
        yield "Test", account(classifier, result.test, record["test"], in_headline=headline_has_metric)
    if result.evaluation and result.evaluation.by_group is not None:
        yield "Groups", differences(result.evaluation)
    if result.importance is not None:
        yield "Relies on", reliance(result.importance)
    if "ambiguous_training_rows" in record:
        rows = counted(record["ambiguous_training_rows"], "training row")
        yield "Ambiguous", f"{rows} claimed by no class or by several. predict marks such rows."
    comparison = record.get("comparison")
    if comparison:
        quickest = "The winner" if comparison["cheapest"] == comparison["winner"] else comparison["cheapest"]
        task = "to fit and then predict 10,000 rows"
        yield "Quickest", f"{quickest} takes the least time {task}, of the models that are not measurably worse."
    if result.leaderboard is None:  # a leaderboard's first row already shows these
        resources = record["resources"]
        fit = duration(resources["fit_seconds"])
        predict = duration(resources["predict_seconds_per_row"])
        yield "Resources", f"{fit} to fit, {predict} to predict a row, {size(resources['model_bytes'])} to store."
    if any(isinstance(part, Model) and part.holds_rows for part in result.estimator.model_.modules()):
        yield "Privacy", "The model file holds training rows, which anyone who has it can read."


def _cluster_verdicts(record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    kmeans = record["model"] == "kmeans"
    sizes = record["sizes"]
    tried = list(record["scores"])
    method = "k-means" if kmeans else "a Gaussian mixture"
    listed = enumeration([f"{rows:,}" for rows in sizes]) if len(sizes) <= 12 else f"{min(sizes):,} to {max(sizes):,}"
    yield "Clusters", f"They were found by {method}, and have {listed} rows."
    if tried:
        rule = "the best ratio of between- to within-cluster scatter" if kmeans else "the least BIC"
        yield "Choice", f"Of k = {tried[0]} to {tried[-1]}, this has {rule}."
    if kmeans:
        meaning = "the sum of squared distances to the centres, after the features"
        yield "Distortion", f"{record['distortion']:,.6g}: {meaning}."
    else:
        yield "BIC", f"{record['bic']:,.6g}. Less is better, on the same rows and features."

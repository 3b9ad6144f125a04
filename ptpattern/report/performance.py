"""How a classifier did, in sentences that use the user's own measure and classes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ptpattern.decisions import Decision
from ptpattern.estimators import Classifier
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.measure import Measure
from ptpattern.runtime.quantities import counted, percent

_RARE = 0.6  # of an equal share
FEW_CLASSES = 10  # among more, the smallest is nothing special
_DOMINANT = 0.7  # the share of one class from which the accuracy says little


def class_of_interest(decision: Decision, sizes: np.ndarray) -> int | None:
    """Return the class of the operating point, or the dearest to miss, or a rare one, given the classes' sizes."""
    point = decision.point
    if point:
        return point.target
    if decision.costs_ is not None:
        costs = decision.costs_.numpy(force=True)
        misses = costs.max(1) - costs.diagonal()
        if np.count_nonzero(misses == misses.max()) == 1:
            return int(misses.argmax())
    rarest = int(np.where(sizes > 0, sizes, np.inf).argmin())
    is_rare = sizes[rarest] < _RARE * sizes.mean()
    stands_out = len(sizes) <= FEW_CLASSES or sizes.max() >= _DOMINANT * sizes.sum()
    return rarest if decision.costs_ is not None or (is_rare and stands_out) else None


def watched_class(classifier: Classifier) -> int | None:
    return class_of_interest(classifier.decision_, classifier.model_.counts_.numpy(force=True))


def headline_detail(classifier: Classifier, metrics: Mapping[str, Any]) -> str:
    """Say what the headline's figure hides, where one class is what it is all about."""
    decision = classifier.decision_
    counts = classifier.model_.counts_
    target = watched_class(classifier)
    is_lopsided = counts.max() >= _DOMINANT * counts.sum()
    if target is None or not (is_lopsided or decision.point or decision.costs_ is not None):
        return ""
    name = classifier.labels_.names[target]
    rates = metrics["per_class"][name]
    if not rates["recall"]:
        return "" if rates["recall"] is None else f"; it finds none of {name!r}"
    return f"; it finds {percent(rates['recall'])} of {name!r}, with a precision of {percent(rates['precision'])}"


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def _interval(measure: Measure, metrics: Mapping[str, Any]) -> str:
    """Return the ends of the 95 % interval of the figure to expect."""
    is_chosen = metrics.get("selected_from", 1) > 1
    low, high = measure.expected_interval(metrics) if is_chosen else measure.interval(metrics)
    return measure.span(low, high)


def _luck(metrics: Mapping[str, Any]) -> str:
    candidates = metrics.get("selected_from", 1)
    return f" This allows for the luck of the best of {candidates} candidates." if candidates > 1 else ""


def interval_line(measure: Measure, metrics: Mapping[str, Any]) -> str:
    """Say how sure the headline's figure is."""
    name = measure.name.replace("false_alarms", "false positives").replace("_", " ")
    return f"The 95 % interval of the {name} is {_interval(measure, metrics)}.{_luck(metrics)}"


def _score_line(measure: Measure, metrics: Mapping[str, Any]) -> str:
    score = measure.phrase(measure.expected(metrics))
    line = f"{score} (95 % interval: {_interval(measure, metrics)}).{_luck(metrics)}"
    return _capitalised(line) if measure.name == "risk" else line


def _rows_line(measure: Measure, metrics: Mapping[str, Any], method: str) -> str:
    rows = counted(metrics["rows"], "row")
    is_of_counts = np.isclose(metrics["accuracy"], 1 - metrics["errors"] / metrics["rows"])  # unless rows are weighted
    if measure.name == "accuracy" and is_of_counts:
        line = f"It made {counted(metrics['errors'], 'error')} in {rows}"
    else:
        line = f"It was tested on {rows}"
    return f"{line}, by {method}." if method else f"{line}."


def yardstick(evaluation: Evaluation, with_saving: bool) -> str:
    """Say what can be had without looking at a row, in the measure that chose."""
    measure = Measure.of(evaluation)
    point = evaluation.decision.point
    constant, risk = evaluation.constant
    policy = "rejecting every row" if constant is None else f"always deciding {evaluation.labels.names[constant]!r}"
    if measure.name == "risk":
        line = f"The best constant decision, {policy}, has {measure.phrase(risk)}"
    elif point:
        is_random = measure.name != point.aim != "precision" and evaluation.scorer.target is not None
        return f"Calling rows at random would get {measure.phrase(point.level)}." if is_random else ""
    else:
        line = f"{_capitalised(policy)} would get {measure.phrase(evaluation.guessing.headline[measure.name])}"
    if not with_saving or risk <= 0:
        return f"{line}."
    saved = 1 - evaluation.headline["risk"] / risk
    what = "cost" if evaluation.decision.has_costs else "errors"
    return f"{line}; the model saves {percent(saved) if saved > 0 else 'none'} of that decision's {what}."


def _class_line(metrics: Mapping[str, Any], target: int, with_rates: bool) -> str:
    """Say how many rows of a class are found, and how many of those called so are right; if weighted, as rates."""
    confusion = np.array(metrics["confusion"])
    name = list(metrics["per_class"])[target]
    found = confusion[target, target]
    rows = confusion[target].sum()
    called = confusion[:, target].sum()
    if not rows:
        return f"No row is {name!r}, and it calls {counted(called, 'row')} so."
    rates = metrics["per_class"][name]
    if called and not np.allclose([rates["recall"], rates["precision"]], [found / rows, found / called]):
        line = f"It finds {percent(rates['recall'])} of {name!r}, with a precision of {percent(rates['precision'])}."
        return line if with_rates else ""
    line = f"It finds {round(found, 1):,.10g} of the {counted(rows, 'row')} of {name!r}"
    if not called:
        return f"{line}, and calls no row so."
    calls = f"the {counted(called, 'row')} that it calls so"
    if not with_rates:
        return f"{line}, among {calls}."
    return f"{line} ({percent(found / rows)}). Of {calls}, {percent(found / called)} really are."


def _promises(metrics: Mapping[str, Any]) -> Iterator[str]:
    if "accepted_error" in metrics:
        rejected = f"{counted(metrics['rejected'], 'row')} rejected ({percent(metrics['rejected'] / metrics['rows'])})"
        error = metrics["accepted_error"]
        yield f"{rejected}." if error is None else f"{rejected}, and {percent(error)} of the others are wrong."
    if "coverage" in metrics:
        held = f"The sets hold the true class for {percent(metrics['coverage'])} of the rows"
        yield f"{held}, with {metrics['set_size']:.2f} classes on average."


def account(
    classifier: Classifier, evaluation: Evaluation, metrics: Mapping[str, Any], *, in_headline: bool, method: str = ""
) -> str:
    """Return what there is to say of one set of held-out predictions, less any figures that are in the headline."""
    measure = Measure.of(evaluation)
    target = watched_class(classifier)
    sentences = [] if in_headline else [_score_line(measure, metrics)]
    sentences.append(_rows_line(measure, metrics, method))
    if target is not None:
        has_rates_in_headline = in_headline and bool(headline_detail(classifier, metrics))
        sentences.append(_class_line(metrics, target, with_rates=not has_rates_in_headline))
    sentences.extend(_promises(metrics))
    sentences.append(yardstick(evaluation, with_saving=target is not None or evaluation.decision.has_costs))
    return " ".join(filter(None, sentences))

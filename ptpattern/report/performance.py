"""How a classifier did, in sentences that use the user's own measure and classes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ptpattern.decisions import Decision
from ptpattern.estimators import Classifier
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.measure import Measure
from ptpattern.runtime.quantities import counted, percent

_RARE = 0.6  # a class is rare below this multiple of the mean class size
FEW_CLASSES = 10  # among more classes than this, the smallest is of no special interest
_DOMINANT = 0.7  # the share of one class from which the accuracy says little


def class_of_interest(decision: Decision, sizes: np.ndarray) -> int | None:
    """Return the class that a report should focus on, or None, given the classes' sizes.

    That is the class of the operating point, or else the most expensive one to miss, or else a rare one.
    """
    point = decision.point
    if point:
        return point.target
    if decision.costs_ is not None:
        costs = decision.costs_.numpy(force=True)
        miss_costs = costs.max(1) - costs.diagonal()
        if np.count_nonzero(miss_costs == miss_costs.max()) == 1:
            return int(miss_costs.argmax())
    rarest = int(np.where(sizes > 0, sizes, np.inf).argmin())
    is_rare = sizes[rarest] < _RARE * sizes.mean()
    stands_out = len(sizes) <= FEW_CLASSES or sizes.max() >= _DOMINANT * sizes.sum()
    return rarest if decision.costs_ is not None or (is_rare and stands_out) else None


def watched_class(classifier: Classifier) -> int | None:
    """Return the `class_of_interest` of a classifier, by the class sizes of its training rows."""
    return class_of_interest(classifier.decision_, classifier.model_.counts_.numpy(force=True))


def headline_detail(classifier: Classifier, metrics: Mapping[str, Any]) -> str:
    """Return the clause that adds one class's recall and precision to the headline, or "".

    It is added where the classes are imbalanced, or the decision has costs or an operating point.
    """
    decision = classifier.decision_
    counts = classifier.model_.counts_
    target = watched_class(classifier)
    is_imbalanced = counts.max() >= _DOMINANT * counts.sum()
    if target is None or not (is_imbalanced or decision.point or decision.costs_ is not None):
        return ""
    name = classifier.labels_.names[target]
    rates = metrics["per_class"][name]
    if not rates["recall"]:
        return "" if rates["recall"] is None else f"; it finds none of {name!r}"
    return f"; it finds {percent(rates['recall'])} of {name!r}, with a precision of {percent(rates['precision'])}"


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def _interval(measure: Measure, metrics: Mapping[str, Any]) -> str:
    """Return, as text, the 95 % interval of the metric to expect on new rows."""
    is_chosen = metrics.get("selected_from", 1) > 1
    low, high = measure.expected_interval(metrics) if is_chosen else measure.interval(metrics)
    return measure.span(low, high)


def _selection_bias_note(metrics: Mapping[str, Any]) -> str:
    candidates = metrics.get("selected_from", 1)
    return f" This allows for the luck of the best of {candidates} candidates." if candidates > 1 else ""


def interval_line(measure: Measure, metrics: Mapping[str, Any]) -> str:
    """Return the sentence that gives the 95 % interval of the headline's metric."""
    name = measure.name.replace("false_alarms", "false positives").replace("_", " ")
    return f"The 95 % interval of the {name} is {_interval(measure, metrics)}.{_selection_bias_note(metrics)}"


def _score_line(measure: Measure, metrics: Mapping[str, Any]) -> str:
    score = measure.phrase(measure.expected(metrics))
    line = f"{score} (95 % interval: {_interval(measure, metrics)}).{_selection_bias_note(metrics)}"
    return _capitalised(line) if measure.name == "risk" else line


def _rows_line(measure: Measure, metrics: Mapping[str, Any], method: str) -> str:
    rows = counted(metrics["rows"], "row")
    # If the rows are weighted, the count of errors would contradict the accuracy.
    matches_counts = np.isclose(metrics["accuracy"], 1 - metrics["errors"] / metrics["rows"])
    if measure.name == "accuracy" and matches_counts:
        line = f"It made {counted(metrics['errors'], 'error')} in {rows}"
    else:
        line = f"It was tested on {rows}"
    return f"{line}, by {method}." if method else f"{line}."


def _baseline_line(evaluation: Evaluation, with_saving: bool) -> str:
    """Return the sentence that says what a decision that ignores the columns would score, or "".

    `with_saving` adds how much of that decision's cost or errors the model saves.
    """
    measure = Measure.of(evaluation)
    point = evaluation.decision.point
    constant, risk = evaluation.constant
    policy = "rejecting every row" if constant is None else f"always deciding {evaluation.labels.names[constant]!r}"
    if measure.name == "risk":
        line = f"The best constant decision, {policy}, has {measure.phrase(risk)}"
    elif point:
        # For random calls, the recall equals the rate of false positives. So the aim's level gives the other one.
        is_other_rate = measure.name != point.aim and point.aim != "precision" and evaluation.scorer.target is not None
        return f"Calling rows at random would get {measure.phrase(point.level)}." if is_other_rate else ""
    else:
        line = f"{_capitalised(policy)} would get {measure.phrase(evaluation.guessing.headline[measure.name])}"
    if not with_saving or risk <= 0:
        return f"{line}."
    saved = 1 - evaluation.headline["risk"] / risk
    what = "cost" if evaluation.decision.has_costs else "errors"
    return f"{line}; the model saves {percent(saved) if saved > 0 else 'none'} of that decision's {what}."


def _class_line(metrics: Mapping[str, Any], target: int, with_rates: bool) -> str:
    """Return the sentence with a class's recall and precision: as counts, or as rates if the rows are weighted."""
    confusion = np.array(metrics["confusion"])
    name = list(metrics["per_class"])[target]
    n_found = confusion[target, target]
    n_rows = confusion[target].sum()
    n_called = confusion[:, target].sum()
    if not n_rows:
        return f"No row is {name!r}, and it calls {counted(n_called, 'row')} so."
    rates = metrics["per_class"][name]
    if n_called and not np.allclose([rates["recall"], rates["precision"]], [n_found / n_rows, n_found / n_called]):
        line = f"It finds {percent(rates['recall'])} of {name!r}, with a precision of {percent(rates['precision'])}."
        return line if with_rates else ""
    line = f"It finds {round(n_found, 1):,.10g} of the {counted(n_rows, 'row')} of {name!r}"
    if not n_called:
        return f"{line}, and calls no row so."
    calls = f"the {counted(n_called, 'row')} that it calls so"
    if not with_rates:
        return f"{line}, among {calls}."
    return f"{line} ({percent(n_found / n_rows)}). Of {calls}, {percent(n_found / n_called)} really are."


def _rejection_and_coverage(metrics: Mapping[str, Any]) -> Iterator[str]:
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
    """Return the paragraph about one set of held-out predictions. `in_headline` omits what the headline says."""
    measure = Measure.of(evaluation)
    target = watched_class(classifier)
    sentences = [] if in_headline else [_score_line(measure, metrics)]
    sentences.append(_rows_line(measure, metrics, method))
    if target is not None:
        has_rates_in_headline = in_headline and bool(headline_detail(classifier, metrics))
        sentences.append(_class_line(metrics, target, with_rates=not has_rates_in_headline))
    sentences.extend(_rejection_and_coverage(metrics))
    sentences.append(_baseline_line(evaluation, with_saving=target is not None or evaluation.decision.has_costs))
    return " ".join(filter(None, sentences))

"""The answer in plain words, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ptpattern.decisions import Decision
from ptpattern.errors import enumeration, listing
from ptpattern.estimators import Classifier
from ptpattern.evaluation.leaderboard import format_params
from ptpattern.evaluation.metrics import Evaluation
from ptpattern.report.findings import Findings


def counted(number: float, noun: str, plural: str | None = None) -> str:
    """
    >>> counted(1, "row"), counted(1200, "class", "classes")
    ('1 row', '1,200 classes')
    """
    return f"{round(number, 1):,.10g} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """One decimal, or as many as it takes not to round a few errors away."""
    return f"{100 * share:.{1 if share < 0.9995 or share == 1 else 3}f} %"


def number(value: float) -> str:
    """
    >>> number(3.14159), number(2008.0), number(123456.7), number(1e20)
    ('3.142', '2008', '123,457', '1e+20')
    """
    return f"{value:,.0f}" if 9999 < abs(value) < 1e12 else f"{value:.4g}"


def metric_of(table: pd.DataFrame) -> str | None:
    """Return the column that a table is ranked by, and that its intervals are of, unless it goes by risk."""
    return table["metric"].dropna().iloc[0] if "metric" in table else None


def entry_name(model: str, params: str) -> str:
    """Name a row of the leaderboard, without saying twice that it is fine-tuned."""
    return f"{model} {params.replace('finetune=true', '') if model.endswith('+finetune') else params}".strip()


def duration(seconds: float) -> str:
    unit, size = next((pair for pair in (("s", 1), ("ms", 1e-3)) if seconds >= pair[1]), ("us", 1e-6))
    return f"{seconds / size:,.{int(seconds / size < 10)}f} {unit}"


def size(count: float) -> str:
    unit, scale = next((pair for pair in (("GB", 1e9), ("MB", 1e6)) if count >= pair[1]), ("kB", 1e3))
    return f"{count / scale:,.{int(count / scale < 10)}f} {unit}"


def data_line(findings: Findings) -> str:
    data = findings.result["data"]
    dates, ignored = len(data["dates"]), data["ignored"]
    kinds = {"numbers": len(data["numeric"]) - dates, "symbols": len(data["symbolic"]), "dates": dates}
    roles = enumeration([f"{counted(count, 'column')} of {kind}" for kind, count in kinds.items() if count])
    line = f"{data['source']}: {counted(data['rows'], 'row')}, {roles}."
    if "classes" in data:
        line += f" The label is {data['target']!r}, with {counted(len(data['classes']), 'class', 'classes')}."
    return line + f" Left out: {listing(ignored, 5)}." * bool(ignored)


def model_line(findings: Findings) -> str:
    result = findings.result
    chosen = findings.leaderboard["params"][0] if findings.leaderboard is not None else format_params(findings.chosen)
    steps = [step for step in result["features"] if step != "fill_gaps"]
    line = result["model"] + f" ({chosen})" * bool(chosen) + f" after {', '.join(steps)}" * bool(steps)
    return line + ", fine-tuned" * (result["finetuned"] and "finetune" not in chosen) + "."


def decision_line(classifier: Classifier) -> str:
    """Say which priors and costs are in force; nothing, if they are the usual ones."""
    decision, names, sentences = classifier.decision_, classifier.labels_.names, []
    if decision.estimates_priors:
        sentences.append("The priors are estimated from the rows being decided.")
    elif decision.priors_ is not None:
        shares = [f"{name!r} {percent(share)}" for name, share in zip(names, decision.priors_.tolist(), strict=True)]
        equal = bool((decision.priors_ == decision.priors_[0]).all())
        sentences.append(f"The priors are {'equal' if equal else _first_few(shares)}.")
    if decision.costs_ is not None:
        costs = decision.costs_.numpy(force=True)
        unusual = sorted(np.argwhere(costs != 1 - np.eye(len(costs))), key=lambda at: -costs[tuple(at)])
        prices = [f"taking {names[true]!r} for {names[said]!r} costs {costs[true, said]:g}" for true, said in unusual]
        sentences.append(f"An error costs 1, but {_first_few(prices)}." if prices else "An error costs 1.")
    if decision.reject_cost is not None:
        sentences.append(f"Rejecting a row costs {decision.reject_cost:g}.")
    return " ".join(sentences + ["Risk is the mean cost."] * _by_cost(decision))


def _first_few(phrases: list[str]) -> str:
    return ", ".join(phrases[:4]) + f" and {len(phrases) - 4:,} more" * (len(phrases) > 4)


def method_words(findings: Findings) -> str:
    assert findings.validator is not None
    splits = findings.validator.splits
    repeats = len(splits.positions) // len(splits.positions.unique())
    grouped = splits.rows.group is not None
    if splits.method == "loo":
        return f"leaving out one {'group' if grouped else 'row'} at a time"
    words = f"{len(splits.tests) // repeats}-fold cross-validation" if splits.method == "kfold" else "a hold-out"
    return words + f", {repeats} times" * (repeats > 1) + ", with groups kept whole" * grouped


def metric_figure(name: str, value: float) -> str:
    return f"{name} {value:.4g}"


def score_line(metrics: dict[str, Any], by_cost: bool) -> str:
    low, high = metrics.get("accuracy_interval", metrics["interval"])
    line = f"{percent(metrics['accuracy'])} right (95 % interval: {percent(low)[:-2]} to {percent(high)}), "
    line += f"{counted(metrics['errors'], 'error')} in {counted(metrics['rows'], 'row')}."
    if (name := metrics.get("metric", "accuracy")) != "accuracy":
        low, high = metrics["interval"]
        line = f"{metric_figure(name, metrics[name])} (95 % interval: {low:.4g} to {high:.4g}). {line}"
    if by_cost:
        line += f" The risk is {metrics['risk']:.3g} a row."
    return line + f" {counted(metrics['rejected'], 'row')} rejected." * bool(metrics["rejected"])


def _yardstick(validation: Evaluation, result: dict[str, Any], by_cost: bool) -> str:
    """Say what can be had without looking at a row."""
    if not by_cost:
        common = max(result["data"]["classes"].values()) / result["data"]["rows"]
        return f"always naming the commonest class would get {percent(common)}."
    truth, decision = validation.truth, validation.decision
    shares = np.bincount(truth.y.numpy(), truth.weight, len(truth.labels)) / truth.weight.sum()
    risk = min(shares @ decision.cost_matrix(validation.posterior).numpy())
    risk = risk if decision.reject_cost is None else min(risk, decision.reject_cost)
    return f"treating all rows alike would at best have a risk of {risk:.3g}."


def _by_cost(decision: Decision) -> bool:
    return decision.costs_ is not None or decision.reject_cost is not None


def headline(findings: Findings) -> str:
    """The answer in one line, by the figure that choosing has flattered least."""
    result = findings.result
    if not isinstance(findings.estimator, Classifier):
        return f"{counted(result['data']['rows'], 'row')} in {counted(len(result['sizes']), 'cluster')}"
    name, metrics = result["model"] + "+finetune" * result["finetuned"], result["test"] or result["validation"]
    if not metrics:
        return f"{name} is fitted, but not validated"
    table = findings.leaderboard
    if table is not None and table["model"].nunique() == 1:
        name = entry_name(table["model"][0], table["params"][0])
    subject = name if table is None else f"{name} wins, and"
    if (metric := metrics.get("metric", "accuracy")) != "accuracy":
        return f"{subject} has {metric_figure(metric, metrics.get(f'corrected_{metric}', metrics[metric]))}"
    if _by_cost(findings.estimator.decision_):
        return f"{subject} has a risk of {metrics['risk']:.3g} a row"
    if result["test"]:
        return f"{subject} gets {percent(metrics['accuracy'])} of the test rows right"
    return f"{subject} should get about {percent(metrics.get('corrected_accuracy', metrics['accuracy']))} right"


def advice(findings: Findings) -> Iterator[str]:
    """Yield what else may be worth running."""
    if not isinstance(findings.estimator, Classifier):
        yield "Run cluster again with another k or method to see whether the groups hold."
        return
    if findings.command != "compare":
        yield "To see whether another model does better, run compare on the same data."
    if not _by_cost(findings.estimator.decision_):
        yield "If some errors cost more than others, add decision.costs; that needs no new training."


def verdicts(findings: Findings) -> Iterator[tuple[str, str]]:
    """Yield a heading and a few sentences for each thing that the reader needs to know."""
    result = findings.result
    yield "Data", data_line(findings)
    if not isinstance(findings.estimator, Classifier):
        yield from _cluster_verdicts(result)
        return
    by_cost = _by_cost(findings.estimator.decision_)
    yield "Model" if findings.leaderboard is None else "Winner", model_line(findings)
    if line := decision_line(findings.estimator):
        yield "Decision", line
    if findings.validation is None:
        yield "Validation", "None was asked for." + " How good the model is remains unknown." * (not result["test"])
    else:
        validation = result["validation"]
        line = f"{score_line(validation, by_cost)} That is by {method_words(findings)};"
        yield "Validation", f"{line} {_yardstick(findings.validation, result, by_cost)}"
        if validation.get("selected_from", 1) > 1:
            luck = f"The best of {validation['selected_from']} candidates may have been lucky"
            expected = f"{percent(validation['corrected_accuracy'])} right"
            if (name := validation.get("metric", "accuracy")) != "accuracy":
                expected = f"{metric_figure(name, validation[f'corrected_{name}'])} and {expected}"
            yield "Expect", f"{expected} on new rows. {luck}, and this allows for that."
    if result["test"]:
        yield "Test", score_line(result["test"], by_cost)
    if "ambiguous_training_rows" in result:
        rows = counted(result["ambiguous_training_rows"], "training row")
        yield "Ambiguous", f"{rows} claimed by no class or by several. predict marks such rows."
    if comparison := result.get("comparison"):
        quickest = "The winner" if comparison["cheapest"] == comparison["winner"] else comparison["cheapest"]
        yield "Cheapest", f"{quickest} is the quickest model that is not measurably worse than the best."
        if bracket := comparison["bayes_error"]:
            between = f"between {percent(bracket[0])[:-2]} and {percent(bracket[1])}"
            caveat = "a large-sample estimate, often too high"
            yield "Bayes error", f"1-NN puts the least possible error {between}: {caveat}."
    used = result["resources"]
    cost = f"{duration(used['fit_seconds'])} to fit, {duration(used['predict_seconds_per_row'])} to predict a row"
    yield "Cost", f"{cost}, {size(used['model_bytes'])} to store."


def _cluster_verdicts(result: dict[str, Any]) -> Iterator[tuple[str, str]]:
    kmeans, sizes, tried = result["model"] == "kmeans", result["sizes"], list(result["scores"])
    method = "k-means" if kmeans else "a Gaussian mixture"
    listed = enumeration([f"{rows:,}" for rows in sizes]) if len(sizes) <= 12 else f"{min(sizes):,} to {max(sizes):,}"
    yield "Clusters", f"{counted(len(sizes), 'cluster')} by {method}, of {listed} rows."
    if tried:
        rule = "the best ratio of between- to within-cluster scatter" if kmeans else "the least BIC"
        yield "Choice", f"Of k = {tried[0]} to {tried[-1]}, this has {rule}."
    if kmeans:
        meaning = "the sum of squared distances to the centres, after the features"
        yield "Distortion", f"{result['distortion']:,.6g}: {meaning}."
    else:
        yield "BIC", f"{result['bic']:,.6g}. Less is better, on the same rows and features."

"""The answer in plain words, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import Any

from ptpattern.errors import listing
from ptpattern.evaluation.leaderboard import spelt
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
    roles = " and ".join(f"{counted(count, 'column')} of {kind}" for kind, count in kinds.items() if count)
    line = f"{data['source']}: {counted(data['rows'], 'row')}, {roles}."
    if "classes" in data:
        line += f" The label is {data['target']!r}, with {counted(len(data['classes']), 'class', 'classes')}."
    return line + f" Left out: {listing(ignored, 5)}." * bool(ignored)


def model_line(findings: Findings) -> str:
    result = findings.result
    chosen = findings.leaderboard["params"][0] if findings.leaderboard is not None else spelt(findings.chosen)
    steps = [step for step in result["features"] if step != "fill_gaps"]
    line = result["model"] + f" ({chosen})" * bool(chosen) + f" after {', '.join(steps)}" * bool(steps)
    return line + ", fine-tuned" * (result["finetuned"] and "finetune" not in chosen) + "."


def method_words(findings: Findings) -> str:
    assert findings.bench is not None
    splits = findings.bench.splits
    repeats = len(splits.positions) // len(splits.positions.unique())
    grouped = splits.rows.group is not None
    if splits.method == "loo":
        return f"leaving out one {'group' if grouped else 'row'} at a time"
    words = f"{len(splits.tests) // repeats}-fold cross-validation" if splits.method == "kfold" else "a hold-out"
    return words + f", {repeats} times" * (repeats > 1) + ", with groups kept whole" * grouped


def score_line(metrics: dict[str, Any], by_cost: bool) -> str:
    low, high = metrics["interval"]
    line = (
        f"{percent(metrics['accuracy'])} right (95 % interval: {percent(low)[:-2]} to {percent(high)}), "
        f"{counted(metrics['errors'], 'error')} in {counted(metrics['rows'], 'row')}."
    )
    if by_cost:
        line += f" The risk is {metrics['risk']:.3g} a row."
    return line + f" {counted(metrics['rejected'], 'row')} rejected." * bool(metrics["rejected"])


def verdicts(findings: Findings) -> Iterator[tuple[str, str]]:
    """Yield a heading and a few sentences for each thing that the reader needs to know."""
    result = findings.result
    yield "Data", data_line(findings)
    if findings.command == "cluster":
        yield from _cluster_verdicts(result)
        return
    decision = findings.estimator.decision_  # type: ignore[union-attr]
    by_cost = decision.costs is not None or decision.reject_cost is not None
    yield "Model" if findings.leaderboard is None else "Winner", model_line(findings)
    if validation := result["validation"]:
        common = max(result["data"]["classes"].values()) / result["data"]["rows"]
        line = f"{score_line(validation, by_cost)} That is by {method_words(findings)};"
        yield "Validation", f"{line} always naming the commonest class would get {percent(common)}."
        if "corrected_accuracy" in validation:
            luck = f"The best of {validation['selected_from']} candidates may have been lucky"
            yield (
                "Expect",
                f"{percent(validation['corrected_accuracy'])} on new rows. {luck}, and this allows for that.",
            )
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
            yield (
                "Bayes error",
                f"1-NN puts the least possible error {between}: a large-sample estimate, often too high.",
            )
    used = result["resources"]
    cost = f"{duration(used['fit_seconds'])} to fit, {duration(used['predict_seconds_per_row'])} to predict a row"
    yield "Cost", f"{cost}, {size(used['model_bytes'])} to store."


def _cluster_verdicts(result: dict[str, Any]) -> Iterator[tuple[str, str]]:
    kmeans, sizes, tried = result["model"] == "kmeans", result["sizes"], list(result["scores"])
    method = "k-means" if kmeans else "a Gaussian mixture"
    listed = ", ".join(f"{rows:,}" for rows in sizes[:20]) + ", ..." * (len(sizes) > 20)
    yield "Clusters", f"{counted(len(sizes), 'cluster')} by {method}, of {listed} rows."
    if tried:
        rule = "the best ratio of between- to within-cluster scatter" if kmeans else "the least BIC"
        yield "Choice", f"Of k = {tried[0]} to {tried[-1]}, this has {rule}."
    yield (
        ("Distortion", f"{result['distortion']:,.6g}, after the feature steps.")
        if kmeans
        else ("BIC", f"{result['bic']:,.6g}")
    )

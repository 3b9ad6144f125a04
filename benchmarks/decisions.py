"""Whether calibration, operating points, sets and the marks of unfamiliar rows keep their promises on test rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from mapie.classification import SplitConformalClassifier
from sklearn.model_selection import train_test_split

import ptpattern as pp
from benchmarks.race import Row, Setting
from benchmarks.tables import Split, public

_TABLES = ("adult", "telco_churn", "letter", "satimage")
_MODELS = {
    "winner of compare": None,
    "naive_bayes": pp.NaiveBayes(),
    "logistic": pp.Logistic(),
    "knn": pp.KNN(15),
    "mlp": pp.MLP(),
}


def _shuffled(split: Split, seed: int) -> Split:
    """Promises hold for rows like those of training, which the official test files are not always."""
    x = pd.concat([split.x, split.x_test], ignore_index=True)
    y = np.concatenate([split.y, split.y_test])
    x, x_test, y, y_test = train_test_split(x, y, test_size=0.3, random_state=seed, stratify=y)
    return Split(x, y, x_test, y_test)


def _against_mapie(fitted: Any, split: Split) -> float:
    """Return the ratio of the sets' sizes, when both take the same half of the test rows to calibrate on."""
    x, x_rest, y, _ = train_test_split(split.x_test, split.y_test, test_size=0.5, random_state=0)
    peer = SplitConformalClassifier(fitted, confidence_level=0.9, prefit=True).conformalize(x, y)
    return fitted.calibrate(x, y, coverage=0.9).predict_set(x_rest).sum() / peer.predict_set(x_rest)[1].sum()


def _figures(model: Any, split: Split, seed: int, device: str) -> dict[str, float]:
    if model is None:
        fitted = pp.compare(split.x, split.y, seed=seed, device=device).best
    else:
        fitted = pp.select_order(pp.Classifier(model, seed=seed, device=device), split.x, split.y, {}).best

    def metric(name: str, **options: Any) -> float:
        try:
            return (pp.evaluate(fitted.with_decision(**options), split.x_test, split.y_test).metrics or {})[name]
        except pp.InputError:
            return np.nan

    point = {"class": pd.Series(split.y).value_counts().index[-1], "recall": 0.9}
    methods = ("none", "temperature", "isotonic")
    return {
        **{f"ECE, {method}": metric("calibration_error", calibration=method) for method in methods},
        "log loss, auto over none": metric("log_loss", calibration="auto") / metric("log_loss"),
        "coverage 0.9": metric("coverage", coverage=0.9),
        "recall 0.9": metric("recall", operating_point=point),
        "max_error 0.02": metric("accepted_error", max_error=0.02),
        "sets over MAPIE's": _against_mapie(fitted, split),
    }


def _spread(values: pd.Series) -> str:
    refused = f", {values.isna().sum()} refused" * values.hasnans
    return "refused" if values.isna().all() else f"{values.mean():.3f} ({values.min():.3f}-{values.max():.3f}){refused}"


def _unfamiliar_digits(split: Split, device: str) -> Iterator[Row]:
    known = split.y < 5
    is_known = split.y_test < 5
    fitted = pp.Classifier(pp.QDA(), device=device).fit(split.x[known], split.y[known])
    for rate in (0.01, 0.05):
        marked = fitted.with_decision(unfamiliar=rate).decide(split.x_test)["unfamiliar"].to_numpy()
        shares = {"digits 0 to 4": marked[is_known].mean(), "digits 5 to 9": marked[~is_known].mean()}
        yield {"unfamiliar": f"{rate:g}", **{name: f"{share:.1%}" for name, share in shares.items()}}


def rows(setting: Setting) -> Iterator[Row]:
    """Each cell has the mean, the least and the greatest over `repeats` seeds."""
    device = str(setting.device)
    for _, split in public(setting.data, ["optdigits"]):
        yield from _unfamiliar_digits(split, device)
    for table, split in public(setting.data, _TABLES):
        for name, model in _MODELS.items():
            runs = pd.DataFrame(
                _figures(model, _shuffled(split, seed), seed, device) for seed in range(setting.repeats)
            )
            yield {"table": table, "model": name, **{str(column): _spread(runs[column]) for column in runs}}

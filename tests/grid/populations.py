"""Generated populations, samples that are drawn from them in several ways, and what is true of a model on them.

A new way to draw or to declare the rows is one more entry of `SETTINGS`.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

import ptpattern as pp

ROWS = 800
PRIORS = {"bad": 0.15, "good": 0.85}  # where a third of the rows are drawn bad
SETTINGS = {
    "plain": (),
    "priors": ("priors",),
    "weights": ("weights",),
    "groups": ("groups",),
    "time": ("time",),
    "all": ("priors", "weights", "groups", "time"),
}
AIMS = {
    "recall": {"operating_point": {"class": "bad", "recall": 0.8}},
    "false_alarms": {"operating_point": {"class": "bad", "false_alarms": 0.2}},
    "precision": {"operating_point": {"class": "bad", "precision": 0.35}},
    "accepted_error": {"max_error": 0.15},
    "coverage": {"coverage": 0.9},
    "risk": {"costs": {"bad": {"good": 3}}},
    "accuracy": {},
}
OPEN_FIGURES = {"recall": "false_alarms", "false_alarms": "recall", "precision": "recall"}


@dataclass(frozen=True)
class Sample:
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None
    time: np.ndarray | None


def sample(setting, seed, rows=ROWS, strength=1.0):
    """Draw rows. Those of a group are five alike, and the heavy ones are more often bad and harder to tell."""
    generator = np.random.default_rng([seed, list(SETTINGS).index(setting)])  # so that the settings are independent
    parts = SETTINGS[setting]
    unit = np.arange(rows) // (5 if "groups" in parts else 1)
    x = 0.8 * generator.normal(size=(rows, 6))[unit] + 0.6 * generator.normal(size=(rows, 6))
    signal = strength * (1.3 * x[:, 0] + 0.8 * x[:, 1] * x[:, 2]) + 0.7 * generator.normal(size=rows)[unit]
    y = np.where(signal - 1 > generator.logistic(size=rows), "bad", "good")
    weight = generator.lognormal(0, 0.5, rows) * np.where(y == "bad", 1.5, 1) * np.where(abs(x[:, 0]) < 0.5, 2, 1)
    X = pd.DataFrame(x).add_prefix("x")
    return Sample(
        X,
        y,
        weight if "weights" in parts else None,
        unit if "groups" in parts else None,
        np.arange(rows) // 5 if "time" in parts else None,
    )


def _arguments(setting, seed):
    drawn = sample(setting, seed)
    return {"X": drawn.X, "y": drawn.y, "sample_weight": drawn.weight, "groups": drawn.groups, "time": drawn.time}


def priors_of(setting):
    return PRIORS if "priors" in SETTINGS[setting] else None


@cache
def single(setting, seed):
    classifier = pp.Classifier(pp.QDA(), priors=priors_of(setting))
    return pp.select_order(classifier, grid={}, **_arguments(setting, seed)).best


@cache
def blend(setting, seed):
    """Return the winner of a comparison, which is nearly always the blend. Its forest knows its rows by heart."""
    models = [pp.QDA(shrinkage=0.01, pooling=0.01), pp.Forest(12, leaf_rows=3), "ensemble"]
    return pp.compare(models=models, priors=priors_of(setting), **_arguments(setting, seed)).best


def truth(classifier, setting, seed, rows=20_000):
    """Return a model's figures on many fresh rows, worked out by hand in the weights and the priors."""
    drawn = sample(setting, 10**6 + seed, rows)
    is_bad = drawn.y == "bad"
    weight = np.ones(rows) if drawn.weight is None else drawn.weight.copy()
    if priors_of(setting):
        weight *= np.where(is_bad, PRIORS["bad"] / weight[is_bad].sum(), PRIORS["good"] / weight[~is_bad].sum())
    decided = classifier.decide(drawn.X, probabilities=True)
    is_called, is_accepted = (decided["prediction"] == "bad").to_numpy(), ~decided["rejected"].to_numpy()
    is_wrong = is_called != is_bad

    def mean(values, among=True):
        return np.average(values, weights=weight * among) if np.any(among) else np.nan

    figures = {
        "accuracy": mean(~is_wrong),
        "risk": mean(is_wrong * np.where(is_bad, 3 if classifier.costs else 1, 1)),
        "log_loss": mean(-np.log(np.where(is_bad, decided["p_bad"], decided["p_good"]))),
        "recall": mean(is_called, is_bad),
        "false_alarms": mean(is_called, ~is_bad),
        "precision": mean(is_bad, is_called),
        "accepted_error": mean(is_wrong, is_accepted),
    }
    if classifier.coverage:
        figures["coverage"] = mean(classifier.predict_set(drawn.X)[np.arange(rows), 1 * ~is_bad])
    return figures


@cache
def outcomes(fit, setting, seeds):
    """Return a line for each seed and aim: what was promised, what is true, and the alarms on unchanged rows."""
    lines = []
    for seed in range(seeds):
        fitted, later = fit(setting, seed), sample(setting, 5000 + seed)
        for aim, options in AIMS.items():
            try:
                classifier = fitted.with_decision(**options) if options else fitted
            except pp.InputError:  # the aim is out of this model's reach, so nothing is promised
                continue
            true = truth(classifier, setting, seed)
            checkup = pp.evaluate(classifier, later.X, later.y, sample_weight=later.weight)
            promised, figure = checkup.promised, OPEN_FIGURES.get(aim, "risk")
            low, high = promised["interval"]
            line = {
                "aim": aim,
                "true": true[aim],
                "promised": promised[aim],
                "excess": true[aim] - promised[aim],
                "open_excess": true[figure] - promised[figure],
                "log_loss_excess": true["log_loss"] - promised["log_loss"],
                "width": high - low,
                "is_covered": low <= true[figure] <= high,
                "is_worse": checkup.is_worse,
                "predictions_drifted": pp.evaluate(classifier, later.X).class_shares["drifted"].any(),
            }
            if not options:
                line["columns_drifted"] = checkup.drift["drifted"].any()
                line["labels_drifted"] = checkup.class_shares["drifted"].any()
            lines.append(line)
    return pd.DataFrame(lines)

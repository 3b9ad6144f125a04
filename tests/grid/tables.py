"""Generated tables whose best rule is known, and the ways in which the grid makes them dirty.

A new kind of dirt is one more entry of `DIRT`, and a new model is found in `pp.MODELS`.
"""

from functools import cache

import numpy as np
import pandas as pd
from torch import nn

import ptpattern as pp

TRAINING_ROWS, LATER_ROWS = 1500, 4000

MODELS = {name: kind() for name, kind in pp.MODELS.items() if name not in ("rules", "gaussian_ml")}
MODELS["ensemble"] = pp.Ensemble([pp.LDA(), pp.QDA(), pp.Forest(30)], folds=2)
MODELS["network"] = pp.Network(lambda features, classes: nn.Linear(features, classes), learning_rate=0.05)
MODELS["crossed"] = pp.Boosting(depth=7, column_share=0.25, learning_rate=0.12, refit=False, crossed=3)
MODELS["large_leaves"] = pp.Forest(leaf_rows=5)


def applicants(seed, rows):
    """Return a clean table and its labels. The log-odds rise with the age and the rate, and depend on the home."""
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": generator.normal(40, 10, rows).round(1),
            "rate": generator.normal(0.01, 0.002, rows),
            "noise": generator.normal(size=rows),
            "home": generator.choice(["own", "rent", "missing"], rows),
        }
    )
    log_odds = (X["age"] - 40) / 4 + (X["rate"] - 0.01) / 0.0015 + 0.5 * (X["home"] == "own")
    return X, np.where(log_odds > generator.logistic(size=rows), "good", "bad")


def cells(column, value, share, label=None):
    """Return dirt that puts a value, or what a function draws, in a share of the rows: all of one class, if given."""

    def dirty(X, y, generator):
        able = np.arange(len(y)) if label is None else np.flatnonzero(y == label)
        rows = generator.choice(able, max(1, round(share * len(y))), replace=False)
        X.loc[rows, column] = value(generator, len(rows)) if callable(value) else value
        return rows

    return dirty


def bent(function):
    """Return dirt that changes every age by a rising function of its standard value."""

    def dirty(X, y, generator):
        X["age"] = function((X["age"] - 40) / 10)
        return []

    return dirty


def several(*kinds):
    return lambda X, y, generator: np.concatenate([dirty(X, y, generator) for dirty in kinds])


DIRT = {
    "a mistyped age": cells("age", 400, 0, "bad"),
    "a wild cell": cells("age", -1e12, 0, "good"),
    "a code": cells("rate", 999_999_999, 0.1),
    "a near code": cells("age", 99, 0.1),
    "codes and a wild cell": several(cells("age", -999, 0.05), cells("rate", 9, 0.05), cells("age", 1e30, 0)),
    "other units": cells("age", lambda generator, rows: 12_000 * generator.normal(40, 10, rows), 0.05),
    "a telling code": cells("age", 9999, 0.05, "bad"),
    "a code against the trend": cells("age", -1, 0.05, "good"),
    "missing values": cells("age", np.nan, 0.1),
    "tiny values": bent(lambda z: 1e-40 * z),
    "an offset": bent(lambda z: 1.7e9 + z),
    "a long tail": bent(lambda z: np.exp(3 * z)),
    "small p-values": bent(lambda z: 10 ** (5 * z - 20)),
}


@cache
def table(dirt=None, later=False):
    """Return the training rows or later ones, their labels, and which rows the dirt has left alone."""
    X, y = applicants(int(later), LATER_ROWS if later else TRAINING_ROWS)
    is_untouched = np.ones(len(y), bool)
    if dirt:
        is_untouched[DIRT[dirt](X, y, np.random.default_rng(2))] = False
    return X, y, is_untouched


@cache
def fitted(model, dirt=None):
    return pp.Classifier(MODELS[model]).fit(*table(dirt)[:2])


def gaussian_classes(seed, means, shares, rows):
    """Return rows of Gaussian classes of unit variance, their classes, and what the best rule would decide."""
    generator = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(means)), np.round(rows * np.array(shares)).astype(int))
    X = means[y] + generator.normal(size=(len(y), means.shape[1]))
    best = (X @ means.T - np.square(means).sum(1) / 2 + np.log(shares)).argmax(1)
    return X, y, best

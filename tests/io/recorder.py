"""A model of a user's own, which shows the tests what a table has become by the time that a model gets it."""

import numpy as np
import pandas as pd
import torch

import ptpattern as pp

RECORDING = ("train", "model.name=recorder", "features=none", "validation=none", "report=false", "output_dir=out")


class Recorder(pp.Model):
    """Takes columns as they are, remembers them, and gives every class the same score."""

    preparation = "raw"
    takes_gaps = True
    scored = None  # the latest rows that any recorder was asked about

    def _fit(self, data):
        rows = data.whole("the recorder")
        self.names_ = list(data.columns.names)
        self.categories_ = [list(categories) for categories in data.columns.symbols]
        self.x_ = rows.x
        self.y_ = rows.y.tolist()
        self.weights_ = None if rows.weight is None else rows.weight.tolist()
        self.groups_ = None if rows.group is None else rows.group.tolist()
        self.times_ = None if rows.time is None else rows.time.tolist()

    def scores(self, x):
        Recorder.scored = x
        return torch.zeros_like(x[:, :1]).expand(-1, len(self.seen_))


def fit(X, **options):
    """Return a classifier with a recorder and no steps, fitted to X and labels that alternate."""
    return pp.Classifier(Recorder(), [], **options).fit(X, np.arange(len(X)) % 2)


def encode(X, classifier=None):
    """Return the rows that a classifier's model is given for X. By default, the classifier is fitted to X."""
    (classifier or fit(X)).predict(X)
    return Recorder.scored


def dates_of(days):
    """Return days since 1970 as dates."""
    return pd.to_datetime(days.numpy(), unit="D")

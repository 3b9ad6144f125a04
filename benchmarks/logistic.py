"""Logistic regression, to the same objective."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_softmax

import ptpattern as pp
from benchmarks.libraries import builds
from benchmarks.race import Row, Setting, shape
from benchmarks.tables import blobs, public_arrays

_GAP = 1e-4  # the share by which an objective may exceed ptpattern's
_SOLVERS = {"scikit-learn": ["newton-cholesky", "newton-cg", "lbfgs"], "intelex": ["lbfgs"]}  # it passes the rest on


def _race(setting: Setting, name: str, x: np.ndarray, y: np.ndarray) -> Row:
    def objective(fitted: Any) -> float:
        weights = fitted.coef_.astype(float)
        offsets = fitted.intercept_
        if len(weights) == 2:  # scikit-learn keeps the difference alone, and that is what the penalty is on
            weights = np.diff(weights, axis=0)
            offsets = np.diff(offsets)
        scores = x @ weights.T + offsets
        scores = np.pad(scores, [(0, 0), (1, 0)]) if len(weights) == 1 else scores
        own = log_softmax(scores, 1)[np.arange(len(y)), y]
        return np.square(weights).sum() / 2 - own.sum()

    ours = partial(pp.Classifier(pp.Logistic(l2=1), [], device=str(setting.device)).fit, x, y)
    goal = objective(ours()) * (1 + _GAP)
    peers = {}
    # Each solver gets the loosest tolerance that reaches the goal. sag and saga take minutes.
    for library, kind in builds("linear_model", "LogisticRegression").items():
        for solver in _SOLVERS[library]:
            fits = (partial(kind(solver=solver, tol=tol, max_iter=5000).fit, x, y) for tol in 10.0 ** -np.arange(2, 9))
            fit = next((fit for fit in fits if objective(fit()) <= goal), None)
            if fit:
                peers[f"{library} {solver}"] = fit
    work = f"logistic, {name}{shape(*x.shape)}, {y.max() + 1} classes"
    return setting.race(work, ours, peers, lambda a, b: np.isclose(objective(a), objective(b), rtol=_GAP))


def rows(setting: Setting) -> Iterator[Row]:
    x, y = blobs(100_000, 64, 10, apart=2)
    mixing = np.random.default_rng(1).standard_normal((64, 64), dtype=np.float32)
    yield _race(setting, "correlated, ", x @ mixing, y)
    for name, split in public_arrays(setting.data):
        yield _race(setting, f"{name}, ", split.x, split.y)

"""Logistic regression, to the same objective."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

import ptpattern as pp
from benchmarks.race import Row, Setting, shape
from benchmarks.tables import blobs, public_arrays

_GAP = 1e-4  # the share by which an objective may exceed ptpattern's


def _race(setting: Setting, name: str, x: np.ndarray, y: np.ndarray) -> Row:
    def objective(fitted: Any) -> float:
        weights = fitted.coef_.astype(float)
        own = log_softmax(x @ weights.T + fitted.intercept_, 1)[np.arange(len(y)), y]
        return np.square(weights).sum() / 2 - own.sum()

    ours = partial(pp.Classifier(pp.Logistic(l2=1), [], device=str(setting.device)).fit, x, y)
    goal, peers = objective(ours()) * (1 + _GAP), {}
    # Each solver gets the loosest tolerance that reaches the goal. sag and saga take minutes.
    for solver in ("newton-cholesky", "newton-cg", "lbfgs"):
        for tol in 10.0 ** -np.arange(2, 9):
            fit = partial(LogisticRegression(solver=solver, tol=tol, max_iter=5000).fit, x, y)
            if objective(fit()) <= goal:
                peers[f"scikit-learn {solver}"] = fit
                break
    work = f"logistic, {name}{shape(*x.shape)}, {y.max() + 1} classes"
    return setting.race(work, ours, peers, lambda a, b: np.isclose(objective(a), objective(b), rtol=_GAP))


def rows(setting: Setting) -> Iterator[Row]:
    x, y = blobs(100_000, 64, 10, apart=2)
    mixing = np.random.default_rng(1).standard_normal((64, 64), dtype=np.float32)
    yield _race(setting, "correlated, ", x @ mixing, y)
    for name, split in public_arrays(setting.data, standardized=True):
        yield _race(setting, f"{name}, ", split.x, split.y)

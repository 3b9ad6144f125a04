"""QDA and LDA: fit, and predict the same rows. They have no default steps, as the peers tame no far values."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ptpattern as pp
from benchmarks.race import Row, Setting, shape
from benchmarks.tables import Split, blobs, public, public_arrays

_RIDGE = 1e-3  # for the tables with singular classes, which scikit-learn's QDA otherwise refuses


class _Ridged(BaseEstimator):
    """The covariance plus the ridge, as the eigen solver has no option for one."""

    def fit(self, x: np.ndarray) -> None:
        self.covariance_ = np.cov(x.T, bias=True) + _RIDGE * np.eye(x.shape[1])


def _races(setting: Setting, name: str, x: np.ndarray, y: np.ndarray, singular: bool) -> Iterator[Row]:
    size, width, classes = *x.shape, int(y.max()) + 1

    def decided(estimator: Any) -> np.ndarray:
        return estimator.fit(x, y).predict(x)

    def race(model: Any, peers: dict[str, Any], columns: int) -> Row:
        return setting.race(
            f"{type(model).__name__}, {name}{shape(size, width)}, {classes} classes",
            partial(decided, pp.Classifier(model, [], device=str(setting.device))),
            {f"scikit-learn {solver}": partial(decided, peer) for solver, peer in peers.items()},
            lambda a, b: (a == b).mean() >= 0.995,
            setting.products(size, width, width + columns),
        )

    peers = {
        "svd": QuadraticDiscriminantAnalysis(solver="svd", reg_param=_RIDGE * singular),
        "eigen": QuadraticDiscriminantAnalysis(solver="eigen", covariance_estimator=_Ridged() if singular else None),
    }
    if np.bincount(y).min() <= width:
        del peers["svd"]  # it refuses so small a class whatever the ridge
    yield race(pp.QDA(ridge=_RIDGE) if singular else pp.QDA(), peers, classes * width)
    solvers = ["svd", "lsqr"] if x.std(0).min() == 0 else ["svd", "lsqr", "eigen"]
    yield race(pp.LDA(), {solver: LinearDiscriminantAnalysis(solver) for solver in solvers}, classes)


def _from_a_frame(setting: Setting, name: str, split: Split) -> Row:
    def decided(estimator: Any) -> np.ndarray:
        return estimator.fit(split.x, split.y).predict(split.x_test)

    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((one_hot, make_column_selector(dtype_exclude="number")), remainder="passthrough")
    return setting.race(
        f"LDA on a DataFrame with categories, {name}, {shape(*split.x.shape)}",
        partial(decided, pp.Classifier(pp.LDA(), [], device=str(setting.device))),
        {"scikit-learn svd": partial(decided, make_pipeline(columns, LinearDiscriminantAnalysis()))},
        lambda a, b: (a == b).mean() >= 0.98,
    )


def rows(setting: Setting) -> Iterator[Row]:
    yield from _races(setting, "", *blobs(200_000, 64, 10), singular=False)
    for name, split in public_arrays(setting.data):
        yield from _races(
            setting, f"{name}, ", split.x, split.y, singular=name not in ("letter", "satimage", "phoneme", "magic")
        )
    for name, split in public(setting.data, ["german_credit", "adult"]):
        yield _from_a_frame(setting, name, split)

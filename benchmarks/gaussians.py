"""QDA and LDA: fit, and predict the same rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

import ptpattern as pp
from benchmarks.race import Row, Setting, shape
from benchmarks.tables import blobs, public_arrays


def _races(setting: Setting, name: str, x: np.ndarray, y: np.ndarray, quadratic: bool) -> Iterator[Row]:
    size, width, classes = *x.shape, int(y.max()) + 1

    def decided(estimator: Any) -> np.ndarray:
        return estimator.fit(x, y).predict(x)

    def race(model: Any, peers: dict[str, Any], columns: int) -> Row:
        return setting.race(
            f"{type(model).__name__}, {name}{shape(size, width)}, {classes} classes",
            partial(decided, pp.Classifier(model, device=str(setting.device))),
            {f"scikit-learn {solver}": partial(decided, peer) for solver, peer in peers.items()},
            lambda a, b: (a == b).mean() >= 0.995,
            setting.products(size, width, width + columns),
        )

    if quadratic:
        peers = {solver: QuadraticDiscriminantAnalysis(solver=solver) for solver in ("svd", "eigen")}
        yield race(pp.QDA(), peers, classes * width)
    solvers = ["svd", "lsqr", "eigen"] if quadratic else ["svd", "lsqr"]
    yield race(pp.LDA(), {solver: LinearDiscriminantAnalysis(solver) for solver in solvers}, classes)


def rows(setting: Setting) -> Iterator[Row]:
    yield from _races(setting, "", *blobs(200_000, 64, 10), quadratic=True)
    for name, split in public_arrays(setting.data):
        # The peer refuses the singular covariances of the other two.
        yield from _races(setting, f"{name}, ", split.x, split.y, quadratic=name == "letter")

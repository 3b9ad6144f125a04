"""The shortcuts of validation, against refitting."""

from collections.abc import Iterator

import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, LeaveOneOut, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import ptpattern as pp
from benchmarks.race import Row, Setting
from benchmarks.tables import blobs, public_arrays


def _every_k(setting: Setting, name: str, x: np.ndarray, y: np.ndarray) -> Row:
    folds = list(StratifiedKFold(5).split(x, y))
    ks = range(1, 31)
    knn = pp.Classifier(pp.KNN(ties="first"), [], device=str(setting.device))
    search = GridSearchCV(KNeighborsClassifier(algorithm="brute"), {"n_neighbors": ks}, cv=folds, refit=False)
    return setting.race(
        f"5-fold scores of k = 1..30, {name}",
        lambda: pp.select_order(knn, x, y, {"k": ks}, folds).table["accuracy"],
        {"GridSearchCV": lambda: search.fit(x, y).cv_results_["mean_test_score"]},
        lambda a, b: np.allclose(a, b, atol=0.002),  # it chooses otherwise among rows at equal distances
    )


def _leave_one_out(setting: Setting) -> Row:
    x, y = blobs(2000, 16, 4)
    qda = pp.Classifier(pp.QDA(), device=str(setting.device))
    return setting.race(
        "QDA leave-one-out, 2,000 x 16",
        lambda: pp.cross_validate(qda, x, y, "loo").metrics["accuracy"],
        {"scikit-learn": lambda: cross_val_score(QuadraticDiscriminantAnalysis(), x, y, cv=LeaveOneOut()).mean()},
        lambda a, b: abs(a - b) < 0.001,
    )


def rows(setting: Setting) -> Iterator[Row]:
    for name, split in public_arrays(setting.data, ["letter", "magic"]):
        yield _every_k(setting, name, split.x, split.y)
    yield _leave_one_out(setting)

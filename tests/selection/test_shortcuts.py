"""A shortcut of validation never bypasses what a subclass has changed."""

import numpy as np
import pytest
from sklearn.base import clone

import ptpattern as pp


class Contrary:
    def scores(self, x):
        return -super().scores(x).clamp(min=-20)


@pytest.mark.parametrize("folds", [3, "loo"])
@pytest.mark.parametrize("base", [pp.KNN, pp.LDA, pp.LeastSquares, pp.Logistic, pp.NaiveBayes])
def test_a_subclass_is_validated_by_its_own_scores(blobs, base, folds):
    X, y = blobs[0][::4], blobs[1][::4]
    kind = type(f"Contrary{base.__name__}", (Contrary, base), {})

    assert pp.cross_validate(pp.Classifier(kind(), []), X, y, folds).metrics["accuracy"] < 0.3


def test_a_subclass_is_fitted_in_its_own_way(blobs):
    class Blind(pp.Logistic):
        def _fit(self, data):
            super()._fit(data.through(lambda x: 0 * x))

    found = pp.select_order(Blind(), *blobs, {"l2": [1.0, 2.0]}).table["accuracy"]

    np.testing.assert_allclose(found, 50 / 120)


def test_a_subclass_that_changes_no_answer_keeps_the_shortcuts():
    class Wide(pp.KNN):
        k: int = 15

        def grid(self, data):
            return {"k": [15, 31]}

    assert [clone(model).shares_work() for model in (Wide(), pp.LDA(), pp.Prototypes())] == [True, True, False]

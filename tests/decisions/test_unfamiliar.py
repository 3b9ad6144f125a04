import numpy as np
import pytest

import ptpattern as pp


def marked(classifier, X):
    return classifier.decide(X)["unfamiliar"].mean()


@pytest.fixture(scope="module")
def watchful(draw):
    return pp.Classifier(unfamiliar=0.05).fit(*draw(6000, 0))


def test_familiar_rows_are_marked_at_about_the_rate(watchful, draw):
    assert marked(watchful, draw(20_000, 1)[0]) == pytest.approx(0.047, abs=0.012)


def test_rows_within_every_range_are_marked_if_their_pattern_is_new(watchful, draw):
    X = draw(2000, 1)[0]

    assert marked(watchful, X.assign(b=X["a"].mean() * 2 - X["b"])) > 0.5


@pytest.mark.filterwarnings("ignore::ptpattern.errors.Caution")
@pytest.mark.parametrize("value", [25.0, np.nan])
def test_one_wild_or_missing_value_is_marked(value, watchful, draw):
    assert marked(watchful, draw(200, 1)[0].assign(noise=value)) == 1


def test_units_do_not_matter(watchful, draw):
    (X, y), later = draw(6000, 0), draw(2000, 1)[0]
    rescaled = pp.Classifier(unfamiliar=0.05).fit(X * [1e-6, 1, 1e6, 1] + [0, 1e9, 0, 0], y)

    marks = rescaled.decide(later * [1e-6, 1, 1e6, 1] + [0, 1e9, 0, 0])["unfamiliar"]

    assert (marks == watchful.decide(later)["unfamiliar"]).mean() > 0.995


def test_fresh_rows_set_the_threshold_anew(watchful, draw):
    (X, y), later = draw(4000, 1), draw(4000, 2)[0]

    assert marked(watchful, later * 1.5) > 0.12
    assert marked(watchful.calibrate(X * 1.5, y), later * 1.5) == pytest.approx(0.047, abs=0.015)


def test_a_rate_that_so_few_rows_cannot_promise_is_refused(draw):
    with pytest.raises(pp.InputError, match=r"99 held-out rows, but there are 50. Ask for 0.02"):
        pp.Classifier(unfamiliar=0.01).fit(*draw(100, 0))


def test_a_model_of_five_digits_marks_the_others(public):
    (X, y), (X_test, y_test) = public("optdigits_train"), public("optdigits_test")
    fitted = pp.Classifier(pp.QDA(), unfamiliar=0.01).fit(X[y < "5"], y[y < "5"])

    assert marked(fitted, X_test[y_test < "5"]) < 0.02
    assert marked(fitted, X_test[y_test >= "5"]) > 0.5
    assert marked(fitted.with_decision(unfamiliar=0.05), X_test[y_test >= "5"]) > 0.85

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import log_loss, roc_auc_score

import ptpattern as pp


@pytest.fixture(scope="module")
def too_sure(draw):
    return pp.select_order(pp.NaiveBayes(), *draw(3000, 0), {}).best


@pytest.mark.parametrize("method", ["temperature", "isotonic", "auto"])
def test_calibration_halves_the_error_of_a_model_that_is_too_sure_and_keeps_its_ranking(method, too_sure, draw):
    before, after = (
        pp.evaluate(each, *draw(8000, 1)).metrics for each in (too_sure, too_sure.with_decision(calibration=method))
    )

    assert after["calibration_error"] < before["calibration_error"] / 2
    assert after["log_loss"] < before["log_loss"]
    assert after["auroc"] == pytest.approx(before["auroc"], abs=1e-5)


def test_the_temperature_is_that_of_least_log_loss(too_sure, draw):
    X, y = draw(4000, 2)
    own = too_sure.predict_log_proba(X)
    best = minimize_scalar(lambda s: log_loss(y, softmax(s * own, 1)), bounds=(0.01, 3)).x

    calibrated = too_sure.calibrate(X, y, calibration="temperature")

    np.testing.assert_allclose(calibrated.predict_proba(X), softmax(best * own, 1), atol=0.01)
    assert too_sure.calibration == "none"


def test_isotonic_follows_scikit_learns(too_sure, draw):
    X, y = draw(10_000, 2)
    odds = np.diff(too_sure.predict_log_proba(X))[:, 0]
    expected = IsotonicRegression().fit_transform(odds, y == "fraud")

    ours = too_sure.calibrate(X, y, calibration="isotonic").predict_proba(X)[:, 1]

    assert abs(ours - expected).mean() < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_auto_leaves_a_sound_model_alone(seed, draw):
    X, y = draw(400, seed)
    sound = pp.select_order(pp.LDA(), X, y, {}).best

    np.testing.assert_array_equal(sound.with_decision(calibration="auto").predict_proba(X), sound.predict_proba(X))


def test_validation_does_not_calibrate_a_row_by_its_own_label():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(200, 3)), np.arange(200) % 8

    evaluation = pp.cross_validate(pp.Classifier(pp.LDA(), calibration="isotonic"), X, y)

    assert evaluation.metrics["log_loss"] > np.log(8)


def test_priors_are_not_counted_twice_when_the_fresh_rows_follow_them(draw):
    trained = pp.Classifier(pp.NaiveBayes(), priors={"fair": 0.95, "fraud": 0.05}).fit(*draw(3000, 0, share=0.5))

    calibrated = trained.calibrate(*draw(8000, 1, share=0.05), calibration="isotonic")

    assert calibrated.predict_proba(draw(8000, 2, share=0.05)[0])[:, 1].mean() == pytest.approx(0.05, abs=0.008)


def test_a_plain_fit_makes_its_own_held_out_rows_if_it_needs_some(draw):
    X, y = draw(3000, 0)
    plain, calibrated = (pp.Classifier(pp.NaiveBayes(), calibration=method).fit(X, y) for method in ("none", "auto"))
    X, y = draw(3000, 1)

    assert log_loss(y, calibrated.predict_proba(X)) < 0.8 * log_loss(y, plain.predict_proba(X))
    assert roc_auc_score(y, calibrated.predict_proba(X)[:, 1]) > 0.9
    with pytest.raises(pp.InputError, match=r"keeps none.*calibrate"):
        plain.with_decision(calibration="auto")


def test_calibrating_on_the_training_rows_is_cautioned(too_sure, draw):
    with pytest.warns(pp.Caution, match="were training rows"):
        too_sure.calibrate(*draw(3000, 0))


def test_it_halves_the_error_of_naive_bayes_on_adult(public):
    fitted = pp.select_order(pp.NaiveBayes(), *public("adult_train"), {}).best
    errors = {
        method: pp.evaluate(fitted.with_decision(calibration=method), *public("adult_test")).metrics[
            "calibration_error"
        ]
        for method in ("none", "temperature", "isotonic")
    }

    assert max(errors["temperature"], errors["isotonic"]) < errors["none"] / 2

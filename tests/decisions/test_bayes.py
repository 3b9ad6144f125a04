import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import ptpattern as pp

COSTS = np.array([[0, 1, 7], [1, 0, 1], [3, 1, 0.0]])  # of high, low and mid


@pytest.fixture
def fitted(mixed):
    return pp.Classifier(pp.LDA()).fit(*mixed)


@pytest.mark.parametrize(
    "costs",
    [
        {"high": {"mid": 7}, "mid": {"high": 3}},
        [["high", "mid", 7], ["mid", "high", 3]],
        COSTS,
        pd.DataFrame(COSTS, ["high", "low", "mid"], ["high", "low", "mid"])[::-1],
        "true,mid,low,high\nhigh,7,1,0\nmid,0,1,3\n",
        "\ufefftrue;decided;cost\r\nhigh;mid;7\r\nmid;high;3\r\n",
    ],
    ids=["mapping", "entries", "matrix", "frame", "matrix file", "entries file"],
)
def test_each_form_of_costs_decides_by_least_risk(costs, fitted, mixed, tmp_path):
    if isinstance(costs, str):
        (tmp_path / "costs.csv").write_bytes(costs.encode())
        costs = tmp_path / "costs.csv"
    X = mixed[0]
    risk = fitted.predict_proba(X) @ COSTS
    careful = fitted.with_decision(costs=costs, reject_cost=0.4)
    decided = careful.decide(X)

    np.testing.assert_allclose(decided["risk"], risk.min(1))
    assert decided["prediction"].tolist() == careful.predict(X).tolist() == fitted.classes_[risk.argmin(1)].tolist()
    assert decided["rejected"].tolist() == (risk.min(1) > 0.4).tolist()
    assert (careful.predict(X) != fitted.predict(X)).any()
    np.testing.assert_array_equal(careful.predict_proba(X), fitted.predict_proba(X))


def test_priors_follow_bayes_rule_after_any_model(mixed_model, mixed):
    X, y = mixed
    classifier = pp.Classifier(mixed_model).fit(X, y)
    expected = classifier.predict_proba(X) * [0.7 / 30, 0.2 / 50, 0.1 / 40]
    found = classifier.with_decision(priors={"high": 0.7, "low": 0.2, "mid": 0.1}).predict_proba(X)

    np.testing.assert_allclose(found, expected / expected.sum(1, keepdims=True), atol=1e-12)


def test_estimated_priors_find_the_shares_of_new_rows():
    generator = np.random.default_rng(0)
    y, truth = np.repeat([0, 1], 2000), np.repeat([0, 1], [3600, 400])
    classifier = pp.Classifier(pp.LDA()).fit(generator.normal(1.5 * y)[:, None], y)
    new, adapting = generator.normal(1.5 * truth)[:, None], classifier.with_decision(priors="estimate")

    assert adapting.predict_proba(new).mean(0) == pytest.approx([0.9, 0.1], abs=0.03)
    assert adapting.score(new, truth) > classifier.score(new, truth) + 0.1


def test_two_classes_give_the_likelihood_ratio_and_its_threshold(blobs):
    X, y = blobs[0][:90], blobs[1][:90]
    first, second = (multivariate_normal(X[y == c].mean(0), np.cov(X[y == c].T, bias=True)) for c in (0, 1))
    decided = pp.Classifier(pp.QDA(), priors=[0.8, 0.2], costs={1: {0: 5}}).fit(X, y).decide(X)

    np.testing.assert_allclose(decided["log_likelihood_ratio"], second.logpdf(X) - first.logpdf(X), atol=1e-5)
    np.testing.assert_allclose(decided["threshold"], np.log(0.8 / (0.2 * 5)))
    assert (decided["prediction"] == (decided["log_likelihood_ratio"] > decided["threshold"])).all()


def test_a_class_with_a_prior_of_zero_is_never_decided_and_scores_stay_finite(fitted, mixed):
    never = fitted.with_decision(priors=[0, 0.5, 0.5])

    assert "high" not in never.predict(mixed[0])
    assert np.isfinite(never.predict_log_proba(mixed[0])).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"priors": {"high": -0.1, "low": 0.6, "mid": 0.5}}, "'high' is negative"),
        ({"priors": {"high": 0.5, "low": 0.5}}, "no prior for 'mid'"),
        ({"priors": "equal"}, "uniform"),
        ({"costs": {"High": {"low": 2}}}, "'High'"),
        ({"costs": [[0, 1, 1], [1, 0], [1, 1, 0]]}, "ragged"),
        ({"costs": {"high": {"low": "dear"}}}, "'dear'"),
        ({"costs": "absent.csv"}, "absent.csv"),
        ({"reject_cost": -1}, "reject_cost"),
        ({"cost": 1}, "Did you mean 'costs'"),
    ],
    ids=str,
)
def test_a_wrong_decision_is_refused_with_its_name(options, words, fitted):
    with pytest.raises(pp.InputError, match=words):
        fitted.with_decision(**options)

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import ptpattern as pp
from ptpattern.metrics.scorer import RISK
from ptpattern.metrics.statistics import accuracy_interval, bayes_error_bracket, p_value_of
from ptpattern.selection.ranking import Score, correction


@pytest.mark.parametrize("weight", [None, np.linspace(0.2, 3, 120)], ids=["plain", "weighted"])
def test_the_figures_are_scikit_learns_of_the_pooled_predictions(weight, blobs):
    X, y = blobs
    result = pp.cross_validate(pp.NaiveBayes(), X, y, sample_weight=weight)
    found, said, proba, w = result.metrics, result.predictions, np.exp(result.log_proba), {"sample_weight": weight}
    expected = {
        "accuracy": metrics.accuracy_score(y, said, **w),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, said, **w),
        "macro_f1": metrics.f1_score(y, said, average="macro", **w),
        "log_loss": metrics.log_loss(y, proba, **w),
        "auroc": metrics.roc_auc_score(y, proba, multi_class="ovr", **w),
    }
    precision, recall, _, _ = metrics.precision_recall_fscore_support(y, said, **w)

    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["confusion"] == metrics.confusion_matrix(y, said).tolist()
    np.testing.assert_allclose(
        [[c["precision"], c["recall"]] for c in found["per_class"].values()], np.c_[precision, recall]
    )


def test_risk_charges_costs_and_rejections_and_accuracy_counts_all_rows(blobs):
    X, y = blobs
    costs = np.array([[0, 1, 4], [2, 0, 1], [1, 1, 0]])
    result = pp.cross_validate(pp.Classifier(costs=costs, reject_cost=0.3), X, y)
    rejected = (np.exp(result.log_proba) @ costs).min(1) > 0.3

    assert result.metrics["rejected"] == rejected.sum() > 0
    assert result.metrics["risk"] == pytest.approx(np.where(rejected, 0.3, costs[y, result.predictions]).mean())
    assert result.metrics["accuracy"] == pytest.approx((result.predictions == y).mean())


def test_the_true_model_is_calibrated_and_one_that_counts_evidence_five_times_is_not():
    y = np.arange(6000) % 2
    x = np.random.default_rng(0).normal(y)[:, None]

    assert pp.cross_validate(pp.NaiveBayes(), x, y).metrics["calibration_error"] < 0.02
    assert pp.cross_validate(pp.NaiveBayes(), x.repeat(5, 1), y).metrics["calibration_error"] > 0.15


def test_the_interval_is_wilsons_and_widens_where_groups_agree():
    right, weight = np.arange(200) < 160, np.ones(200)
    alone = accuracy_interval(right, weight, np.arange(200), grouped=False)
    grouped = accuracy_interval(right, weight, np.arange(200) // 20, grouped=True)

    assert alone == pytest.approx(list(stats.binomtest(160, 200).proportion_ci(method="wilson")))
    assert np.diff(grouped) > 3 * np.diff(alone)


def test_repeats_do_not_narrow_the_interval(blobs):
    once, often = (pp.cross_validate(pp.LDA(), *blobs, repeats=repeats).metrics for repeats in (1, 5))

    assert often["rows"] == 120
    assert np.diff(often["interval"]) == pytest.approx(np.diff(once["interval"]), rel=0.15)


@pytest.mark.parametrize(("worse", "better"), [(12, 4), (5, 5), (170, 130)])
def test_the_paired_test_is_mcnemars(worse, better):
    difference = np.repeat([1.0, -1, 0], [worse, better, 500])

    assert p_value_of(difference) == pytest.approx(stats.binomtest(worse, worse + better).pvalue, abs=0.006)


def test_the_luck_of_200_candidates_on_random_labels_is_corrected():
    draws = [np.random.default_rng(seed).random((200, 150)) < 0.5 for seed in range(20)]
    winner = SimpleNamespace(headline={"accuracy": 1, "interval": [0, 0.1]}, loss=0, worst_loss=1, scorer=RISK)
    fields = ([Score("knn", [], True, 1.0 - each, 0 * each, each, np.ones(150)) for each in right] for right in draws)
    corrected = [correction(winner, scores, seed=0)["corrected_accuracy"] for scores in fields]

    assert np.mean([right.mean(1).max() for right in draws]) > 0.6
    assert np.mean(corrected) == pytest.approx(0.5, abs=0.02)


def test_the_bayes_bracket_inverts_cover_and_harts_bound():
    assert bayes_error_bracket(2 * 0.1 * 0.9, classes=2) == pytest.approx([0.1, 0.18])

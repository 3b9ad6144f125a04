"""Choices, intervals and tests by any metric."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics as sk
from torchmetrics.classification import BinaryAUROC, MulticlassAccuracy

import ptpattern as pp
from ptpattern.kernels.metrics import METRICS, Predictions


def one_hot(y, p):
    return np.eye(p.shape[1])[y][:, int(p.shape[1] == 2) :], p[:, int(p.shape[1] == 2) :]


PEERS = {
    "accuracy": lambda y, p, **w: sk.accuracy_score(y, p.argmax(1), **w),
    "balanced_accuracy": lambda y, p, **w: sk.balanced_accuracy_score(y, p.argmax(1), **w),
    "macro_f1": lambda y, p, **w: sk.f1_score(y, p.argmax(1), average="macro", **w),
    "log_loss": sk.log_loss,
    "brier": lambda y, p, **w: np.average(
        np.square(np.subtract(*one_hot(y, p))).sum(1), weights=w.get("sample_weight")
    ),
    "auroc": lambda y, p, **w: sk.roc_auc_score(*one_hot(y, p), **w),
    "average_precision": lambda y, p, **w: sk.average_precision_score(*one_hot(y, p), **w),
}


@pytest.fixture
def rare():
    generator = np.random.default_rng(0)
    y = (generator.random(1500) < 0.05).astype(int)
    return generator.normal(size=(1500, 6)) + 0.45 * y[:, None], y


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", PEERS)
def test_the_rows_values_are_the_metric_and_its_slopes_along_their_weights(name, classes):
    generator = np.random.default_rng(0)
    y, weight = generator.integers(classes, size=200), generator.random(200) + 0.5
    kinds = torch.tensor(generator.normal(size=(40, classes))).log_softmax(1)  # so that rows tie
    posterior = kinds[generator.integers(40, size=200)]
    values = METRICS[name](Predictions(posterior, y, weight, posterior.argmax(1).numpy(), np.zeros(200)))

    def peer(extra):
        return PEERS[name](y, posterior.exp().numpy(), sample_weight=weight + extra)

    slopes = [(peer(1e-6 * row) - peer(-1e-6 * row)) / 2e-6 for row in np.eye(200)[:8]]

    assert np.average(values, weights=weight) == pytest.approx(peer(0))
    np.testing.assert_allclose(values[:8] - peer(0), weight.sum() * np.array(slopes), atol=1e-5)


@pytest.mark.parametrize("name", PEERS)
def test_an_order_is_chosen_by_the_metric_and_its_interval_is_the_bootstraps(rare, name):
    X, y = rare
    priors = None if name == "log_loss" else "uniform"  # one more row of the rare class could have a huge log loss
    selection = pp.select_order(pp.Classifier(pp.KNN(), priors=priors), X, y, {"k": [3, 25, 151]}, metric=name)
    found, sign = selection.metrics, -1 if name in ("log_loss", "brier") else 1
    p, generator = np.exp(selection.winner.evaluation.log_proba), np.random.default_rng(0)
    weight = 1 / np.bincount(y)[y] if priors else np.ones(len(y))
    samples = generator.integers(1500, size=(100, 1500))
    drawn = [PEERS[name](y[rows], p[rows], sample_weight=weight[rows]) for rows in samples]

    assert found[name] == pytest.approx(PEERS[name](y, p, sample_weight=weight))
    assert found[name] == pytest.approx(sign * (sign * selection.table[name]).max())
    assert np.ptp(found["interval"]) == pytest.approx(3.92 * np.std(drawn), rel=0.25)
    assert 0 <= sign * (found[name] - found[f"corrected_{name}"]) < 0.06


def error(y, probabilities):
    return 1 - sk.roc_auc_score(y, probabilities[:, 1])


@pytest.mark.parametrize(
    ("metric", "name"), [(error, "error"), (BinaryAUROC(), "BinaryAUROC")], ids=["function", "Metric"]
)
def test_a_users_metric_chooses_as_the_same_one_by_name_does(rare, metric, name):
    own, named = (pp.select_order(pp.KNN(), *rare, {"k": [1, 9, 99]}, metric=each) for each in (metric, "auroc"))

    assert own.best_params == named.best_params == {"k": 99}
    assert abs(own.metrics[name] - 0.5) == pytest.approx(named.metrics["auroc"] - 0.5, abs=1e-4)
    assert np.ptp(own.metrics["interval"]) == pytest.approx(np.ptp(named.metrics["interval"]), rel=0.4)


def test_compare_takes_a_metric_of_torchmetrics(blobs):
    own, named = (
        pp.compare(*blobs, models=["lda"], finetune=False, metric=m)
        for m in (MulticlassAccuracy(3), "balanced_accuracy")
    )

    assert own.metrics["MulticlassAccuracy"] == pytest.approx(named.metrics["balanced_accuracy"])
    assert own.table["differs"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("metric", "words"),
    [("auc", "Did you mean 'auroc'"), (lambda y, p: 1, "alike"), (sk.f1_score, "must take the class")],
)
def test_what_is_no_metric_is_refused(blobs, metric, words):
    with pytest.raises(pp.InputError, match=words):
        pp.cross_validate(pp.LDA(), *blobs, metric=metric)


def test_under_risk_models_that_are_not_measurably_apart_go_by_log_loss(rare):
    comparison = pp.compare(*rare, models=["knn", "kmeans", "logistic"], finetune=False)

    assert (comparison.winner != "knn", comparison.metrics["auroc"] > 0.72) == (True, True)
    assert comparison.table["log_loss"].is_monotonic_increasing


def test_a_network_stops_by_the_metric_of_the_choice(rare):
    networks = [pp.Classifier(pp.MLP(width=16, members=1, epochs=30, bins=8), seed=seed) for seed in range(3)]
    chosen = [pp.select_order(network, *rare, {}, "holdout", metric="accuracy").best for network in networks]
    usual = [network.fit(*rare) for network in networks]

    assert chosen[0].model_.metric == "accuracy"
    assert not np.allclose(*([each.predict_proba(rare[0]) for each in fits] for fits in (chosen, usual)))


@pytest.mark.slow
def test_a_sweep_and_its_report_go_by_the_metric(run, rare):
    pd.DataFrame(rare[0]).add_prefix("c").assign(label=rare[1]).to_csv("t.csv", index=False)
    outcome = run(
        "train", "-m", "model=knn", "model.k=1,9,99", "data.path=t.csv", "validation.metric=auroc", "output_dir=out"
    )
    board, validation = pd.read_csv("out/leaderboard.csv"), outcome.result()["validation"]

    assert board["params"].tolist() == ["k=99", "k=9", "k=1"]
    assert (
        validation["interval"][0]
        < validation["corrected_auroc"]
        <= validation["auroc"]
        == pytest.approx(board["auroc"][0])
    )
    assert f"knn k=99 wins, and has auroc {validation['corrected_auroc']:.4g}" in outcome.out
    assert f" {validation['auroc']:.4f} " in outcome.out
    assert "could not be drawn" not in Path("out/report.html").read_text(encoding="utf-8")

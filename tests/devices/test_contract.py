"""Every model, step and decision gives on a second device what it gives on the CPU."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import ptpattern as pp
from tests.features.test_contract import OPTIONS
from tests.media.conftest import sentences

pytestmark = pytest.mark.slow

WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 120)


def net(features, classes):
    return nn.Sequential(nn.Linear(features, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, classes))


def assert_alike(device, X, y, tmp_path, tolerance=0.02, **options):
    weights = WEIGHTS[: len(y)]
    there, here = (pp.Classifier(device=name, **options).fit(X, y, weights) for name in (device, "cpu"))
    answers = there.decide(X, probabilities=True)
    there.save(tmp_path / "m")

    assert {tensor.device.type for tensor in [*there.module_.parameters(), *there.module_.buffers()]} == {device}
    assert np.abs(there.predict_proba(X) - here.predict_proba(X)).mean() < tolerance
    for other in (pp.load(tmp_path / "m", device), pickle.loads(pickle.dumps(there.to("cpu")))):
        pd.testing.assert_frame_equal(other.decide(X, probabilities=True), answers, atol=1e-5)


def test_a_model(mixed_model, mixed, device, tmp_path):
    assert_alike(device, *mixed, tmp_path, model=mixed_model, priors="uniform")


@pytest.mark.parametrize("model", [pp.LDA(), pp.Fisher(), pp.LeastSquares(l2=1.0), pp.Logistic()], ids=repr)
def test_a_linear_model_of_more_columns_than_rows(model, device, tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 50))

    assert_alike(device, X, np.arange(30) % 3, tmp_path, model=model)


def test_a_model_is_validated_and_fine_tuned_on_rows_that_are_there(model, blobs, device):
    x, y = (torch.tensor(part, device=device) for part in blobs)
    classifier = pp.Classifier(model, device=device)

    assert pp.cross_validate(classifier, x, y, 2).metrics["accuracy"] > 0.6
    assert classifier.finetune(x, y, steps=3).score(x, blobs[1]) > 0.6


@pytest.mark.parametrize(
    "model",
    [
        pp.KNN(weights="distance", metric="manhattan", condense=True),
        pp.Gaussian("diag"),
        pp.LeastSquares(solver="gradient"),
        pp.MLP(width=8, epochs=2, members=1, waves=2, metric="auroc"),
        pp.Network(net, epochs=2),
        pp.Network(net, epochs=2, head=pp.QDA()),
        pp.Network(net, epochs=2, head=pp.KNN()),
    ],
    ids=lambda model: model.key(),
)
def test_other_options_and_the_users_network(model, mixed, device, tmp_path):
    assert_alike(device, *mixed, tmp_path, model=model)


@pytest.mark.parametrize("head", [None, pp.LDA()], ids=repr)
def test_a_dataset(head, device):
    y = torch.arange(90) % 3
    x = torch.randn(90, 4, generator=torch.Generator().manual_seed(0)) + y[:, None]
    dataset = torch.utils.data.TensorDataset(x, y)
    model = pp.Network(net, epochs=2, head=head)

    fits = [pp.Classifier(model, calibration="temperature", device=name).fit(dataset) for name in (device, "cpu")]

    torch.testing.assert_close(*(fitted.predict_proba(dataset) for fitted in fits), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", pp.FEATURES)
def test_a_step(name, mixed, device, tmp_path):
    assert_alike(device, *mixed, tmp_path, 1e-4, features=[pp.FEATURES[name](**OPTIONS.get(name, {}))])


def test_an_encoder(device, tmp_path):
    assert_alike(device, *sentences(60), tmp_path, 1e-3, model=pp.LDA(shrinkage=0.5), features=[pp.NGrams(32)])


@pytest.mark.parametrize(
    "options",
    [
        {"costs": {"low": {"mid": 3}}, "reject_cost": 0.4, "priors": "estimate"},
        {"calibration": "isotonic", "coverage": 0.8, "max_error": 0.2, "unfamiliar": 0.1, "priors": "uniform"},
        {"calibration": "temperature", "operating_point": {"class": "high", "recall": 0.8}},
        {"costs": {"low": {"mid": 3}}, "finetuning": {"loss": "cost", "steps": 5}},
    ],
    ids=" ".join,
)
def test_a_decision(options, mixed, device, tmp_path):
    assert_alike(device, *mixed, tmp_path, 1e-3, **options)


@pytest.mark.parametrize("model", [pp.LDA(), pp.KNN()], ids=repr)
def test_choosing_explaining_and_watching(model, mixed, device):
    X, y = mixed[0], mixed[1] == "low"

    def findings(name):
        best = pp.select_order(pp.Classifier(model, device=name), X, y, folds=2).best
        own = best.neighbours(X[:3])[["distance"]] if isinstance(model, pp.KNN) else best.log_odds()[["log_odds"]]
        return own, best.explain(X[:3]), pp.importance(best, X, y), pp.evaluate(best, X[:20], y[:20]).table

    for there, here in zip(findings(device), findings("cpu"), strict=True):
        pd.testing.assert_frame_equal(there, here, atol=1e-5)


@pytest.mark.parametrize("model", [pp.QDA(), pp.KNN(), pp.LeastSquares()], ids=repr)
def test_leaving_one_out(model, blobs, device):
    there, here = (pp.cross_validate(pp.Classifier(model, [], device=name), *blobs, "loo") for name in (device, "cpu"))

    np.testing.assert_allclose(there.log_proba, here.log_proba, atol=1e-6)


@pytest.mark.parametrize("method", ["kmeans", "mixture"])
def test_clustering(method, mixed, device):
    there, here = (pp.Clusterer(method, 3, restarts=1, device=name).fit(mixed[0]) for name in (device, "cpu"))

    pd.testing.assert_frame_equal(there.centers_, here.centers_, atol=1e-3)
    assert (pickle.loads(pickle.dumps(there.to("cpu"))).predict(mixed[0]) == here.labels_).all()


@pytest.mark.parametrize(
    "command", ["compare models=[lda,additive,knn,ensemble] validation.folds=2 finetune=false", "cluster"]
)
def test_a_command_and_its_report(command, device, run, eggs, tmp_path):
    outcome = run(*command.split(), f"data.path={eggs}", f"device={device}", "output_dir=out")

    assert (outcome.status, "No result" in outcome.out) == (0, False)
    assert "could not be drawn" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("model", [pp.QDA(shrinkage=0.1), pp.NaiveBayes(), pp.Fisher()], ids=repr)
def test_statistics_move_with_their_model(model, blobs, device):
    X, y = blobs
    classifier = pp.Classifier(model, device="cpu").partial_fit(X[::3], y[::3])
    classifier.to(device).partial_fit(X[1::3], y[1::3])
    classifier = pickle.loads(pickle.dumps(classifier.to("cpu"))).partial_fit(X[2::3], y[2::3])

    np.testing.assert_allclose(classifier.predict_proba(X), pp.Classifier(model).fit(X, y).predict_proba(X), atol=1e-6)

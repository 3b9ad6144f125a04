"""The models that learn their own bases, metric or space."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

import ptpattern as pp


@pytest.fixture(scope="module")
def hidden_xor():
    """Two columns that matter only together, among ten of noise."""
    x = np.random.default_rng(0).normal(size=(1600, 12))
    y = (x[:, 0] * x[:, 1] > 0).astype(int)
    return x[:800], y[:800], x[800:], y[800:]


@pytest.mark.parametrize(
    ("learnt", "fixed"),
    [
        (pp.KernelLeastSquares(bins=0), pp.KernelLeastSquares(bins=0, rounds=0)),
        (pp.SoftKNN(), pp.KNN(k=9)),
        (pp.Additive(), pp.Additive(pairs=0)),
    ],
    ids=repr,
)
def test_it_finds_the_columns_that_matter(hidden_xor, learnt, fixed):
    X, y, new, truth = hidden_xor
    better, worse = (pp.Classifier(model).fit(X, y).score(new, truth) for model in (learnt, fixed))

    assert better > max(0.9, worse + 0.05)


def test_with_every_row_as_a_centre_the_kernel_model_is_kernel_ridge_regression(blobs):
    x, y = map(torch.tensor, blobs)
    model = pp.KernelLeastSquares(rounds=0, l2=0.5, bins=0, center_rows=1).fit(x, y)
    z = model.embedding_(x) * model.metric_
    kernel, targets = np.exp(-cdist(z, z)), np.eye(3)[y] - np.bincount(y) / 120

    expected = KernelRidge(0.5, kernel="precomputed").fit(kernel, targets).predict(kernel)

    np.testing.assert_allclose(model.scores(x).detach(), expected, atol=1e-4)


def test_the_kernels_centres_are_bounded_and_its_probabilities_honest_on_noise(hidden_xor):
    X, y, new, _ = hidden_xor
    classifier = pp.Classifier(pp.KernelLeastSquares(centers=200)).fit(X[:, 2:], y)

    assert len(classifier.model_.centers_) == 200
    assert np.abs(classifier.predict_proba(new[:, 2:]) - 0.5).mean() < 0.08


def test_an_additive_curve_is_the_true_one_with_its_special_code_and_is_in_the_report(run):
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"age": generator.uniform(0, 6, 6000), "noise": generator.normal(size=6000)})
    table.loc[::8, "age"] = 3

    def true_curve(age):
        return np.where(age == 3, -2, 1.5 * np.sin(age))

    table["label"] = generator.logistic(size=6000) < true_curve(table["age"])
    table.to_csv("t.csv", index=False)
    run("train", "model=additive", "data.path=t.csv", "validation=none", "output_dir=out")
    X, y = pp.read_table("t.csv")
    ages, drawn = pp.plot.curve(pp.load("out"), X, y).lines[0].get_data()

    assert np.std(drawn - true_curve(ages)) < 0.25
    assert np.diff(pp.load("out").predict_log_proba([[3, 0]])) == pytest.approx(-2, abs=0.4)
    assert Path("out/report.html").read_text(encoding="utf-8").count("<h3>The curve of") == 2


def test_the_textbook_network_of_one_unit_draws_a_straight_boundary(hidden_xor):
    X, y = hidden_xor[0][:, :2], hidden_xor[0][:, 0] > hidden_xor[0][:, 1] ** 2 - 1
    x = torch.tensor(X, requires_grad=True)
    pp.TextbookMLP(width=1).fit(X, y)(x)[:, 0].sum().backward()

    assert torch.linalg.svdvals(x.grad).tolist()[1] == pytest.approx(0, abs=1e-9)
    assert pp.Classifier(pp.TextbookMLP()).fit(X, y).score(X, y) > 0.97


@pytest.mark.parametrize("model", [pp.MLP(members=1, waves=24, epochs=60)], ids=repr)
def test_waves_tell_single_values_apart(model):
    generator = np.random.default_rng(0)
    x = generator.integers(60, size=3000)
    X, y = x[:, None], generator.integers(2, size=60)[x]

    assert pp.Classifier(model).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.97

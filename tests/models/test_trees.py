"""The tensors answer as the libraries that grew them do, and need neither afterwards."""

import subprocess
import sys
import tempfile

import numpy as np
import pytest
import torch
from sklearn.base import clone

import ptpattern as pp


def table(classes, rows=400):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(rows, 5)).round(2)
    score = x[:, 0] * x[:, 1] + x[:, 2] + generator.normal(0, 0.3, rows)
    return x, np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)


def of_library(model, x, y, weight):
    """Return the probabilities that the library's own model gives the training rows."""
    rows = pp.Rows(torch.tensor(x), torch.tensor(y), None if weight is None else torch.tensor(weight))
    twin = clone(model)
    grown, stand_ins = twin.grown(pp.Dataset.of(rows, pp.Columns.numeric(range(5)), tuple(map(str, set(y))), pp.Run()))
    return grown.predict_proba(stand_ins(twin.crosses_(rows.x) if twin.has("crosses_") else rows.x))


WRAPPERS = [pp.Boosting(trees=150), pp.Boosting(50, crossed=3), pp.Forest(trees=20, smoothing=0)]


@pytest.mark.parametrize(("classes", "is_weighted"), [(2, False), (4, True)])
@pytest.mark.parametrize("model", [*WRAPPERS, pp.Forest(20, leaf_rows=7, smoothing=0)], ids=repr)
def test_the_probabilities_are_the_librarys(model, classes, is_weighted, form):
    x, y = table(classes)
    weight = np.linspace(0.1, 3, len(y)) if is_weighted else None

    found = clone(model).fit(x, y, weight)(torch.tensor(x)).exp()

    np.testing.assert_allclose(found, of_library(model, x, y, weight), atol=1e-6)


@pytest.mark.parametrize(("classes", "is_weighted"), [(2, False), (4, True)])
def test_boosting_on_columns_of_two_values_is_the_librarys_and_knows_no_third(classes, is_weighted):
    x, y = table(classes)
    x = 1.0 * (x > 0)
    weight = np.linspace(0.1, 3, len(y)) if is_weighted else None
    model = pp.Boosting(100, depth=7, early_stopping=False)

    fitted = clone(model).fit(x, y, weight)

    np.testing.assert_allclose(fitted(torch.tensor(x)).exp(), of_library(model, x, y, weight), atol=1e-6)
    np.testing.assert_array_equal(fitted(torch.tensor(5 * x)), fitted(torch.tensor(x)))


@pytest.mark.slow
@pytest.mark.parametrize("model", WRAPPERS, ids=repr)
def test_the_graphs_probabilities_are_the_librarys(model, tmp_path):
    import onnxruntime

    x, y = table(3)
    fitted = pp.Classifier(model).fit(x, y)
    pp.export_onnx(fitted, tmp_path / "m.onnx")

    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["probabilities"], {"x": np.r_[x, x * 1.5]})[0]

    np.testing.assert_allclose(found, np.r_[of_library(model, x, y, None), fitted.predict_proba(x * 1.5)], atol=1e-6)


@pytest.mark.parametrize("values", [[1.0, 3.0], [1e-300, 3e-300], [1.7e9, 1.7e9 + 1e-3], [-1e100, 1e100]], ids=str)
def test_a_threshold_lies_midway_between_two_values_of_any_size(values):
    low, high = values
    x = np.column_stack([np.resize([low, high, 2e100], 60), np.zeros(60)])

    fitted = pp.Boosting(10, early_stopping=False).fit(x, 1 * (x[:, 0] > low))

    queries = torch.tensor([[low + share * (high - low), 0] for share in (0, 0.45, 0.55, 1)], dtype=torch.float64)
    assert fitted(queries).argmax(1).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("columns", [1, 2, 4, 8])
def test_boosted_trees_are_grown_in_full_on_few_columns(columns):
    x = np.random.default_rng(0).uniform(-1, 1, (1000, columns))
    y = np.sin(6 * x[:, 0]) * np.sin(6 * x[:, -1] + 1) > 0.2
    model = pp.Boosting(60, depth=7, column_share=0.25, early_stopping=False)

    depths = model.fit(np.c_[x, np.zeros((1000, 8))], 1 * y).threshold_.isfinite().sum(1)

    assert depths.double().mean() > 6 and (depths == 0).double().mean() < 0.03


def test_a_wild_value_leaves_the_crosses_of_its_column_whole():
    x = np.random.default_rng(0).normal(size=(3000, 5))
    y, dirty = x[:, 1] > x[:, 3], x[:300].copy()
    dirty[0, 1] = -1e12

    clean_score, score = (
        pp.Classifier(pp.Boosting(crossed=3)).fit(rows, y[:300]).score(x, y) for rows in (x[:300], dirty)
    )

    assert score > clean_score - 0.01


def test_boosting_stops_soon_on_noise_and_late_on_a_rule():
    x, y = table(2)

    on_noise, on_rule = (len(pp.Boosting().fit(x, labels).leaves_) for labels in (np.roll(y, 1), y))

    assert on_noise < 30 < on_rule < 2000


def test_crossed_columns_find_a_slanted_boundary_whatever_the_units():
    x = np.random.default_rng(0).normal(size=(3000, 5))
    y, moved = x[:, 1] > x[:, 3], x * [1, 1e-6, 1, 1e6, 1] + [0, 0, 0, 1e12, 0]

    def errors(model, x):
        return 1 - pp.Classifier(model).fit(x[:300], y[:300]).score(x[300:], y[300:])

    assert errors(pp.Boosting(crossed=3), x) == errors(pp.Boosting(crossed=3), moved) < errors(pp.Boosting(), x) / 2


def test_columns_that_never_vary_give_the_classes_shares():
    x, y = np.ones((40, 2)), np.arange(40) % 4 == 0

    for model in pp.Boosting(), pp.Forest():
        np.testing.assert_allclose(pp.Classifier(model).fit(x, y).predict_proba(x[:1]), [[0.75, 0.25]], atol=1e-6)


@pytest.mark.slow
def test_a_saved_model_predicts_without_the_library(tmp_path):
    x, y = table(2)
    pp.Classifier(pp.Boosting(trees=20)).fit(x, y).save(tmp_path / "m")
    program = "import sys, ptpattern; sys.modules['catboost'] = None; ptpattern.load('m').predict([[0] * 5])"

    outcome = subprocess.run([sys.executable, "-c", program], capture_output=True, cwd=tmp_path)

    assert outcome.returncode == 0, outcome.stderr


@pytest.mark.parametrize("shares", [[0.94, 0.06], [0.8, 0.15, 0.05]])
def test_boosting_starts_from_the_classes_shares(shares):
    x, y = table(2, 200)[0], np.repeat(np.arange(len(shares)), np.multiply(shares, 200).round().astype(int))

    found = [pp.Classifier(pp.Boosting(), seed=seed).fit(x, y).predict_proba(-x).mean(0) for seed in range(4)]

    np.testing.assert_allclose(np.mean(found, 0), shares, atol=0.025)


def test_a_forest_follows_weights_that_make_up_for_undersampling():
    generator = np.random.default_rng(0)
    y = generator.random(6000) < 0.1
    X = generator.normal(size=(6000, 3)) + 0.7 * y[:, None]
    kept = y | (generator.random(6000) < 0.1)

    fitted = pp.Classifier(pp.Forest(30)).fit(X[kept], y[kept], np.where(y[kept], 1, 10))

    assert fitted.predict_proba(X[~kept])[:, 1].mean() == pytest.approx(0.1, abs=0.04)


def test_a_full_temporary_folder_is_named_with_its_remedy(tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(pp.InputError, match=r"temporary folder.*TMPDIR") as refusal:
            pp.Boosting(5).fit(*table(2))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert str(tmp_path) in str(refusal.value)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bare_forest_takes_nan_as_below_every_threshold(value, form):
    x, y = table(3)
    model = pp.Forest(10).fit(x, y)
    first = torch.tensor([0])

    found = model(torch.tensor(x).index_fill(1, first, value))

    torch.testing.assert_close(found, model(torch.tensor(x).index_fill(1, first, -100)))

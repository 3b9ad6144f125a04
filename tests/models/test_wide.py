"""Linear models of more columns than rows, against the form that holds a (D, D) matrix and against the textbook."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge

import ptpattern as pp
from ptpattern.data import Dataset
from ptpattern.kernels import span

ROWS = 40
MODELS = [
    pp.LDA(),
    pp.LDA(shrinkage=0.0),
    pp.LDA(shrinkage=0.0, ridge=0.1),
    pp.LDA(shrinkage=0.01),
    pp.LDA(shrinkage=0.5, ridge=0.01),
    pp.LDA(shrinkage=1.0),
    pp.Fisher(),
    pp.Fisher(dimensions=1),
    pp.LeastSquares(),
    pp.LeastSquares(l2=10.0),
    pp.LeastSquares(l2=10.0, solver="gradient"),
    pp.Logistic(l2=0.01, tol=1e-8),
    pp.Logistic(l2=30.0),
]
USUAL = [pp.LDA(shrinkage=0.3), pp.Fisher(), pp.LeastSquares(l2=10.0), pp.Logistic(tol=1e-8)]


def wide_table(classes=3, columns=90, kind="plain"):
    """Return the training rows, their classes, their weights, and some new rows."""
    random = np.random.default_rng(0)
    y = np.arange(2 * ROWS) % (classes + 1) % classes
    X = random.normal(size=(2 * ROWS, columns)) + 0.3 * random.normal(size=(classes, columns))[y]
    X = X * random.uniform(0.3, 3, columns) + 50
    if kind == "constant columns":
        X[:ROWS, ::9] = 0.1
    if kind == "low rank":
        X = X[:, :6] @ random.normal(size=(6, columns))
    if kind == "copied rows":
        X[ROWS // 2 : ROWS] = X[: ROWS // 2]
        y[ROWS // 2 : ROWS] = y[: ROWS // 2]
    if kind == "one large unit":
        X[:, 5] *= 1e6
    weight = random.uniform(0.2, 3, ROWS) if kind == "weights" else None
    return X[:ROWS], y[:ROWS], weight, X[ROWS:]


def probabilities(model, x):
    return model(torch.from_numpy(x)).detach().exp().numpy()


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", ["plain", "weights", "constant columns", "low rank", "copied rows", "one large unit"])
def test_the_wide_form_gives_the_probabilities_of_the_dense_one(model, classes, kind, monkeypatch):
    X, y, weight, new = wide_table(classes, kind=kind)
    wide = clone(model).fit(X, y, weight)
    monkeypatch.setattr(Dataset, "is_wide", False)
    dense = clone(model).fit(X, y, weight)

    np.testing.assert_allclose(probabilities(wide, new), probabilities(dense, new), atol=1e-4)


@pytest.mark.parametrize("solver", ["exact", "gradient"])
@pytest.mark.parametrize("kind", ["plain", "low rank", "copied rows", "one large unit"])
def test_wide_least_squares_with_no_penalty_has_the_pseudo_inverses_weights(solver, kind):
    X, y, _, _ = wide_table(kind=kind)
    expected = np.linalg.pinv((X - X.mean(0)) / X.std(0), rcond=1e-8) @ np.eye(3)[y]

    np.testing.assert_allclose(pp.LeastSquares(solver=solver).fit(X, y).weight_.detach(), expected, atol=1e-6)


@pytest.mark.parametrize("shrinkage", [0.01, 0.6])
def test_wide_lda_has_the_textbooks_means_covariance_and_probabilities(shrinkage):
    X, y, weight, new = wide_table(kind="weights")
    means = np.stack([np.average(X[y == c], 0, weight[y == c]) for c in range(3)])
    within = np.cov((X - means[y]).T, aweights=weight, bias=True)
    covariance = (1 - shrinkage) * within + shrinkage * within.diagonal().mean() * np.eye(len(within))
    distances = [((new - mean) * np.linalg.solve(covariance, (new - mean).T).T).sum(1) for mean in means]
    expected = torch.from_numpy(np.log(np.bincount(y, weight)) - np.stack(distances, 1) / 2).softmax(1)

    model = pp.LDA(shrinkage=shrinkage, ridge=0.0).fit(X, y, weight)

    np.testing.assert_allclose(probabilities(model, new), expected, atol=1e-8)
    np.testing.assert_allclose(model.means_, means)
    np.testing.assert_allclose(model.covariances_[2], covariance, atol=1e-10)


def test_wide_fisher_has_the_directions_of_the_dense_one(monkeypatch):
    X, y, weight, _ = wide_table(4, kind="weights")
    wide = pp.Fisher().fit(X, y, weight).directions_
    monkeypatch.setattr(Dataset, "is_wide", False)
    dense = pp.Fisher().fit(X, y, weight).directions_

    np.testing.assert_allclose(wide, dense, atol=1e-4 * dense.abs().max())


def test_wide_least_squares_and_logistic_have_scikit_learns_coefficients(monkeypatch):
    monkeypatch.setattr(span, "_BAND", 16)
    X, y, weight, _ = wide_table(kind="weights")
    ridge = Ridge(alpha=10).fit(X, np.eye(3)[y], weight)
    logistic = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y, weight)

    np.testing.assert_allclose(pp.LeastSquares(l2=10.0).fit(X, y, weight).coef_, ridge.coef_, atol=1e-10)
    np.testing.assert_allclose(pp.Logistic().fit(X, y, weight).coef_, logistic.coef_, atol=1e-5)


@pytest.mark.parametrize("model", USUAL, ids=repr)
def test_a_wide_grid_gives_what_separate_fits_would(model):
    X, y, weight, new = wide_table(kind="weights")
    data = model._dataset(X, y, weight)
    ((name, values),) = model.grid(data).items()
    models = [clone(model).set_params(**{name: value}) for value in values]

    with torch.no_grad():
        together = list(model.across_orders(models, data, torch.from_numpy(new)))

    for each, answer in zip(models, together, strict=True):
        np.testing.assert_allclose(answer.exp(), probabilities(each.fit(X, y, weight), new), atol=1e-4)


@pytest.mark.parametrize("model", USUAL[:3], ids=repr)
@pytest.mark.parametrize("columns", [15, 90])
@pytest.mark.parametrize("first", [4, 20])
def test_wide_batches_add_up_to_one_fit(model, columns, first):
    X, y, _, new = wide_table(columns=columns)
    batched = pp.Classifier(model)
    for batch in np.split(np.arange(ROWS), [first, first + 1, first + 3]):
        batched.partial_fit(X[batch], y[batch], classes=[0, 1, 2])

    np.testing.assert_allclose(batched.predict_proba(new), pp.Classifier(model).fit(X, y).predict_proba(new), atol=1e-6)


@pytest.mark.parametrize("model", USUAL, ids=repr)
def test_rows_that_are_all_alike_give_the_priors(model):
    found = probabilities(clone(model).fit(np.ones((6, 10)), [0, 0, 0, 1, 1, 1]), np.zeros((1, 10)))

    np.testing.assert_allclose(found, [[0.5, 0.5]], atol=1e-6)


def test_wide_lda_with_no_ridge_and_no_shrinkage_is_refused():
    X, y, _, _ = wide_table()

    with pytest.raises(pp.InputError, match="singular"):
        pp.LDA(shrinkage=0.0, ridge=0.0).fit(X, y)


@pytest.mark.parametrize("model", USUAL, ids=repr)
def test_the_file_of_a_wide_fit_to_texts_has_no_room_for_the_rows(model, tmp_path):
    X, y, _, _ = wide_table(columns=3)
    texts = [
        f"order {number} was {['late', 'lost', 'fine'][label]} on day {number % 7}" for number, label in enumerate(y)
    ]
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(remark=texts)
    fitted = pp.Classifier(model).fit(table, y)
    fitted.save(tmp_path / "model.ptp")

    loaded = pp.load(tmp_path / "model.ptp")

    tensors = [tensor for part in [*loaded.features_, loaded.model_] for tensor in part.state_dict().values()]
    assert loaded.model_.inputs_ > ROWS
    assert all(min(tensor.shape) <= 3 for tensor in tensors if tensor.ndim > 1)
    np.testing.assert_array_equal(loaded.predict_proba(table), fitted.predict_proba(table))


def test_a_loaded_wide_lda_has_its_means_and_says_why_it_has_no_covariance(tmp_path):
    X, y, _, _ = wide_table()
    pp.Classifier(pp.LDA(shrinkage=0.3), features=[]).fit(X, y).save(tmp_path / "model.ptp")

    model = pp.load(tmp_path / "model.ptp").model_

    np.testing.assert_allclose(model.means_[1], X[y == 1].mean(0))
    with pytest.raises(pp.InputError, match="more columns than rows"):
        _ = model.covariances_


@pytest.mark.parametrize("model", [pp.LDA(shrinkage=0.0), pp.LeastSquares()], ids=repr)
def test_leaving_one_out_of_a_wide_table_is_left_to_refitting(model):
    X, y, _, _ = wide_table()

    assert model.leave_one_out(model._dataset(X, y, None)) is None

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Ridge

import ptpattern as pp
from ptpattern.models import linear


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l2", [0.1, 1, 30])
@pytest.mark.parametrize("whitened", [True, False])
def test_logistic_reaches_the_optimum_of_scikit_learns_objective(blobs, classes, l2, whitened, form, monkeypatch):
    monkeypatch.setattr(linear, "_WIDEST_WHITENED", 100 * whitened)
    X, y = blobs[0] * [1, 30, 0.1, 1] + 100, blobs[1] % classes
    peer = LogisticRegression(C=1 / l2, solver="newton-cholesky", tol=1e-12).fit(X, y)

    np.testing.assert_allclose(
        pp.Classifier(pp.Logistic(l2), features=[]).fit(X, y).predict_proba(X), peer.predict_proba(X), atol=1e-4
    )


@pytest.mark.filterwarnings("error::ptpattern.Caution")
@pytest.mark.parametrize("seed", range(12))
def test_two_classes_reach_the_optimum_in_a_few_newton_steps(seed):
    random = np.random.default_rng(seed)
    rows, width = random.integers(200, 1500), random.integers(1, 30)
    X = random.standard_t(3, size=(rows, width)) @ random.normal(size=(width, width))
    odds = X[:, 0] / X[:, 0].std() * random.choice([1, 5]) + random.choice([0, -2])
    y, weight = odds > random.logistic(size=rows), random.uniform(0.1, 3, rows)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y, weight)

    fitted = pp.Classifier(pp.Logistic(max_iter=15), []).fit(X, y, weight)

    np.testing.assert_allclose(fitted.predict_proba(X), peer.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(("dtype", "outlier"), [("float32", 1e6), ("float64", 1e7)])
@pytest.mark.parametrize("seed", range(3))
def test_one_outlier_does_not_hide_its_column_from_logistic_regression(dtype, outlier, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(400, 6))
    y = 2 * X[:, 0] + X[:, 1] > random.logistic(size=400)
    X[y.argmax(), 0] = outlier  # so surely of its class that the row no longer counts
    others = np.arange(400) != y.argmax()
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X[others], y[others])

    fitted = pp.Classifier(pp.Logistic(), []).fit(X.astype(dtype), y)

    np.testing.assert_allclose(fitted.predict_proba(X[others]), peer.predict_proba(X[others]), atol=0.02)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("outlier", [1e3, 1e5, 1e6, 1e7, 1e9, 1e12, 1e25])
def test_logistic_uses_a_column_with_an_outlier_or_else_names_it(dtype, classes, outlier, recwarn):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 6))
    y = np.digitize(2 * X[:, 4] + X[:, 1] - random.logistic(size=400), [-1, 1][: classes - 1])
    X[y.argmax(), 4] = outlier
    others = np.arange(400) != y.argmax()
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X[others], y[others])

    fitted = pp.Classifier(pp.Logistic(), []).fit(X.astype(dtype), y)

    is_named = any("values of '4' lie so far out" in str(each.message) for each in recwarn)
    assert is_named == (outlier > 1e5)
    assert is_named or np.allclose(fitted.predict_proba(X[others]), peer.predict_proba(X[others]), atol=0.002)


@pytest.mark.filterwarnings("error::ptpattern.errors.Caution")
def test_logistic_sees_no_outliers_in_radial_bases_in_rounding_or_in_two_batches():
    X, y = load_iris(return_X_y=True)
    all_but_constant = np.random.default_rng(0).dirichlet([1, 1, 1], 150).sum(1)
    times = np.repeat([1.6e9, 1.7e9], 75) + 60 * np.arange(150)

    assert pp.Classifier(pp.Logistic(), [pp.RadialBasis()]).fit(X, y).score(X, y) > 0.9
    for column in all_but_constant, times:
        table = np.column_stack([X, column])
        assert pp.Classifier(pp.Logistic(), []).fit(table, y).score(table, y) > 0.9


def test_logistic_says_when_it_has_not_converged(blobs):
    with pytest.warns(pp.Caution, match="max_iter"):
        pp.Logistic(max_iter=2).fit(*blobs)


@pytest.mark.parametrize("solver", ["exact", "gradient"])
@pytest.mark.parametrize("l2", [0, 5])
def test_least_squares_has_the_weights_of_a_regression_on_indicators(blobs, solver, l2):
    X, y = blobs
    peer = Ridge(l2).fit(X, np.eye(3)[y])
    classifier = pp.Classifier(pp.LeastSquares(l2, solver), features=[]).fit(X, y)

    np.testing.assert_allclose(classifier.coef_, peer.coef_, atol=1e-6)
    np.testing.assert_allclose(classifier.intercept_, peer.intercept_, atol=1e-6)


@pytest.mark.parametrize("solver", ["exact", "gradient"])
def test_dependent_columns_get_the_fit_of_the_pseudo_inverse(blobs, solver):
    X, y = np.column_stack([blobs[0], blobs[0][:, 0] - 2 * blobs[0][:, 1]]), blobs[1]
    padded = np.column_stack([X, np.ones(120)])
    weights = pp.Classifier(pp.LeastSquares(solver=solver)).fit(X, y).linear_weights()

    np.testing.assert_allclose(padded @ weights.T, padded @ np.linalg.pinv(padded) @ np.eye(3)[y], atol=1e-6)


def test_fisher_with_all_its_dimensions_is_lda(wine):
    fisher, lda = (pp.Classifier(model).fit(*wine).predict_proba(wine[0]) for model in (pp.Fisher(), pp.LDA()))

    np.testing.assert_allclose(fisher, lda, atol=1e-7)


def test_fishers_direction_for_two_classes_is_the_inverse_scatter_times_the_difference_of_means(blobs):
    X, y = blobs[0][:90], blobs[1][:90]
    expected = np.linalg.solve(pp.scatter_matrices(X, y).within, X[y == 1].mean(0) - X[y == 0].mean(0))
    found = pp.Fisher().fit(X, y).directions_[:, 0].numpy()

    np.testing.assert_allclose(found / found[0], expected / expected[0], rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_perceptron_ends_without_a_mistake_on_separable_classes(seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(300, 4))
    scores = X @ generator.normal(size=(4, 2 + seed))
    clear = np.diff(np.sort(scores)[:, -2:])[:, 0] > 0.1
    classifier = pp.Classifier(pp.Perceptron()).fit(X[clear], scores[clear].argmax(1))

    assert classifier.model_.converged_
    assert classifier.score(X[clear], scores[clear].argmax(1)) == 1


@pytest.mark.parametrize("average", [True, False])
def test_the_perceptron_follows_the_rule_one_row_at_a_time(blobs, average):
    import torch

    from ptpattern.runtime.run import Run

    X, y = blobs
    padded, weights, seen = np.column_stack([(X - X.mean(0)) / X.std(0), np.ones(120)]), np.zeros((3, 5)), []
    for epoch in range(3):
        generator = Run().generator(4, epoch)
        torch.randperm(1, generator=generator)
        for row in torch.randperm(120, generator=generator).tolist():
            rival = (weights @ padded[row] - 1e-9 * np.eye(3)[y[row]]).argmax()
            weights = weights + np.outer(np.eye(3)[y[row]] - np.eye(3)[rival], padded[row])
            seen.append(weights)
    with pytest.warns(pp.Note, match="separable"):
        model = pp.Perceptron(epochs=3, average=average).fit(X, y)

    np.testing.assert_allclose(model.weight_.detach().T, (np.mean(seen, 0) if average else weights)[:, :-1], atol=1e-9)


@pytest.mark.parametrize("model", [pp.Logistic(), pp.LDA()], ids=repr)
def test_weights_are_in_the_users_units_through_any_affine_steps(model, mixed):
    X, y = mixed[0].assign(b=mixed[0]["b"].fillna(0) * 1000 + 5), mixed[1]
    classifier = pp.Classifier(model, [pp.Standardize(), pp.PCA(5)]).fit(X, y)
    terms = X.assign(**{f"tree={tree}": X["tree"] == tree for tree in ("ash", "elm", "oak")}, offset=1)
    weights = classifier.linear_weights()
    scores = terms[weights.columns].to_numpy(float) @ weights.to_numpy().T

    np.testing.assert_allclose(np.diff(scores), np.diff(classifier.predict_log_proba(X)), atol=1e-8)


def test_a_step_of_the_signed_distance_along_the_normal_ends_on_the_boundary(blobs):
    X, y = blobs[0] * [1, 10, 100, 1], blobs[1] % 2
    classifier = pp.Classifier(pp.Logistic()).fit(X, y)
    normal, distance = np.diff(classifier.coef_, axis=0), classifier.boundary_distances(X)[["1 vs 0"]].to_numpy()

    np.testing.assert_array_equal(distance[:, 0] > 0, classifier.predict(X))
    np.testing.assert_allclose(classifier.predict_proba(X - distance * normal / np.linalg.norm(normal)), 0.5)


def test_a_curved_model_has_no_weights(blobs):
    with pytest.raises(pp.InputError, match="not linear"):
        pp.Classifier(pp.Logistic(), [pp.Polynomial()]).fit(*blobs).linear_weights()


def test_one_vs_rest_marks_the_rows_that_no_class_or_several_claim(blobs):
    X, y = blobs
    claims = sum(pp.Classifier(pp.LDA()).fit(X, y == c).predict(X).astype(int) for c in range(3))
    found = pp.Classifier(pp.OneVsRest(pp.LDA())).fit(X, y).decide(X)["ambiguous"]

    assert found.tolist() == (claims != 1).tolist()
    assert found.any()


def test_one_vs_one_marks_the_rows_where_the_duels_go_round_in_a_circle(blobs):
    X, y = blobs
    X = X * np.array([[1, 1, 1, 1], [3, 0.5, 1, 1], [1, 2, 0.5, 2]])[y]  # with one covariance, the duels would agree
    grid = np.random.default_rng(0).normal(X.mean(0), 2, (4000, 4))
    winners = np.stack([pp.Classifier(pp.LDA()).fit(X[y != c], y[y != c]).predict(grid) for c in range(3)])
    found = pp.Classifier(pp.OneVsOne(pp.LDA())).fit(X, y).decide(grid)
    circle = (np.sort(winners, 0).T == [0, 1, 2]).all(1)

    assert circle.any()
    assert found["ambiguous"].tolist() == circle.tolist()
    assert (found["prediction"] == np.median(winners, 0))[~circle].all()

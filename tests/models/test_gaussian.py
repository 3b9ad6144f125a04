import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import multivariate_normal, norm
from sklearn.naive_bayes import CategoricalNB, GaussianNB

import ptpattern as pp


def textbook(X, y, covariance="full", shrinkage=0, pooling=0):
    classes = [X[y == c] for c in np.unique(y)]
    scatters = [len(rows) * np.cov(rows.T, bias=True) for rows in classes]
    pooling, scores = 1 if covariance == "tied" else pooling, []
    for rows, scatter in zip(classes, scatters, strict=True):
        matrix = ((1 - pooling) * scatter + pooling * sum(scatters)) / ((1 - pooling) * len(rows) + pooling * len(X))
        sphere = np.trace(matrix) / len(matrix) * np.eye(len(matrix))
        matrix = {"diag": np.diag(np.diag(matrix)), "spherical": sphere}.get(covariance, matrix)
        density = multivariate_normal(rows.mean(0), (1 - shrinkage) * matrix + shrinkage * sphere)
        scores.append(density.logpdf(X) + np.log(len(rows)))
    return softmax(np.array(scores).T, 1)


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize(("shrinkage", "pooling"), [(0, 0), (0.3, 0), (0.2, 0.6), (1, 1)])
def test_posteriors_follow_friedmans_formula(blobs, covariance, shrinkage, pooling):
    X, y = blobs[0] * [1, 2, 0.5, 3], blobs[1]
    classifier = pp.Classifier(pp.Gaussian(covariance, shrinkage, pooling), features=[]).fit(X, y)

    np.testing.assert_allclose(classifier.predict_proba(X), textbook(X, y, covariance, shrinkage, pooling), atol=1e-6)


def test_means_and_covariances_are_in_the_users_units(blobs):
    X, y = blobs
    model = pp.QDA().fit(X, y)

    np.testing.assert_allclose(model.means_[1], X[y == 1].mean(0))
    np.testing.assert_allclose(model.covariances_[1], np.cov(X[y == 1].T, bias=True), atol=1e-7)


def test_float32_rows_far_from_the_origin_lose_nothing(blobs):
    X, y = (np.round(8 * blobs[0]) + 4e6).astype(np.float32), blobs[1]

    np.testing.assert_allclose(
        pp.Classifier(pp.QDA()).fit(X, y).predict_proba(X), textbook(X.astype(float), y), atol=1e-4
    )


def test_qda_nears_the_bayes_error_and_the_nearest_neighbour_stays_within_twice_it():
    generator = np.random.default_rng(0)
    y = generator.integers(0, 2, 60_000)
    X = generator.normal(size=(60_000, 2)) + 2 * y[:, None] * [1, 0]
    qda, nearest = (
        1 - pp.Classifier(m).fit(X[:5000], y[:5000]).score(X[5000:], y[5000:]) for m in (pp.QDA(), pp.KNN(1))
    )

    assert qda == pytest.approx(norm.cdf(-1), abs=0.005)
    assert norm.cdf(-1) < nearest < 2 * norm.cdf(-1)


@pytest.mark.parametrize("model", [pp.QDA(), pp.Gaussian("diag"), pp.NaiveBayes()], ids=repr)
def test_a_column_that_is_constant_in_one_class_does_not_decide_everything(model):
    generator = np.random.default_rng(0)
    y = np.repeat([0, 1], 200)
    X = np.column_stack([generator.normal(size=400) + 4 * y, y * (generator.random(400) < 0.2)])

    assert pp.Classifier(model).fit(X, y).score(X, y) > 0.94


def test_a_singular_covariance_with_no_ridge_names_the_remedy(blobs):
    with pytest.raises(pp.InputError, match=r"singular.*ridge"):
        pp.LDA(ridge=0).fit(np.column_stack([blobs[0], blobs[1]]), blobs[1])


def test_a_covariance_beyond_memory_is_refused_before_it_is_made():
    with pytest.raises(pp.InputError, match=r"GB.*covariance='diag'"):
        pp.QDA().fit(torch.rand(4, 300_000), [0, 0, 1, 1])


def test_naive_bayes_multiplies_the_evidence_of_numbers_and_categories(mixed):
    X, y = mixed[0].dropna(), mixed[1][mixed[0].notna().all(axis=1)]
    numbers, codes = X.drop(columns="tree"), X["tree"].astype("category").cat.codes.to_frame().to_numpy()
    gaussian = GaussianNB().fit(numbers, y)
    joint = gaussian.predict_log_proba(numbers) + CategoricalNB().fit(codes, y).predict_log_proba(codes)

    found = pp.Classifier(pp.NaiveBayes()).fit(X, y).predict_proba(X)

    np.testing.assert_allclose(found, softmax(joint - np.log(gaussian.class_prior_), 1), atol=1e-6)


def test_naive_bayes_takes_a_missing_value_as_if_the_column_were_not_there(mixed):
    X, y = mixed
    without = pp.Classifier(pp.NaiveBayes()).fit(X.drop(columns=["a", "tree"]), y).predict_proba(X)

    np.testing.assert_allclose(
        pp.Classifier(pp.NaiveBayes()).fit(X, y).predict_proba(X.assign(a=np.nan, tree=None)), without
    )


@pytest.mark.filterwarnings("ignore::ptpattern.errors.Caution")
@pytest.mark.parametrize("model", [pp.QDA(), pp.QDA(shrinkage=0.01), pp.MixtureClassifier(1)], ids=repr)
@pytest.mark.parametrize("shell", [None, "green"])
def test_a_category_that_is_first_missing_at_prediction_leaves_the_answer_to_the_numbers(model, shell, eggs):
    X, y = pp.read_table(eggs)
    X = X.dropna(subset="shell")
    classifier = pp.Classifier(model).fit(X, y[X.index])

    assert classifier.score(X.assign(shell=shell), y[X.index]) > classifier.score(X, y[X.index]) - 0.03


def test_a_row_that_breaks_a_tie_between_columns_is_not_decided_by_rounding(blobs):
    X, y = blobs
    tied = np.column_stack([X, X[:, 0] + X[:, 1]])
    nudged = tied - 0.5 * np.array([1, 1, 0, 0, -1]) * tied.var(0)  # at right angles to the rows, in standard units

    classifier = pp.Classifier(pp.QDA()).fit(tied, y)

    np.testing.assert_allclose(classifier.predict_proba(nudged), classifier.predict_proba(tied), atol=0.02)

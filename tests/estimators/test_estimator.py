import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import ptpattern as pp


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [None, pp.QDA(), pp.NaiveBayes(), pp.Logistic(), pp.LeastSquares()], ids=repr)
def test_it_passes_scikit_learns_checks(model):
    results = check_estimator(pp.Classifier(model), on_fail=None)

    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 50


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [pp.KNN(), pp.Prototypes(), pp.MixtureClassifier(), pp.Perceptron(epochs=20)], ids=repr
)
def test_models_that_count_or_draw_rows_pass_all_but_the_repeated_row_check(model):
    results = check_estimator(pp.Classifier(model), on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}

    assert {name: error for name, error in failed.items() if "sample_weight_equivalence" not in name} == {}


def test_a_grid_search_reaches_the_options_of_the_model_and_its_steps(wine):
    classifier = pp.Classifier(pp.KNN(), [pp.Standardize(), pp.PCA()])
    search = GridSearchCV(classifier, {"model__k": [1, 9], "features__pca__components": [1, 5]}, cv=3).fit(*wine)

    assert search.best_params_["features__pca__components"] == search.best_estimator_.model_.inputs_ == 5
    assert classifier.features[1].components is None


def test_it_ends_a_pipeline(wine):
    assert make_pipeline(StandardScaler(), pp.Classifier(pp.KNN(), [])).fit(*wine).score(*wine) > 0.95


@pytest.mark.parametrize("labels", [[True, False, True], [-1, 1, 7], [0.0, 1.0, 2.0], ["10", "9", "NA"]], ids=str)
def test_labels_keep_their_type_through_a_file(labels, blobs, tmp_path):
    y = np.array(labels)[blobs[1]]
    pp.Classifier(pp.KNN(k=1)).fit(blobs[0], y).save(tmp_path / "m")
    predicted = pp.load(tmp_path / "m").predict(blobs[0])

    assert (predicted.dtype, predicted.tolist()) == (y.dtype, y.tolist())


def test_frames_arrays_and_tensors_give_one_answer(wine):
    X, y = wine
    expected = pp.Classifier(pp.QDA()).fit(X, y).predict_proba(X[X.columns[::-1]])

    for convert in (np.asarray, lambda values: torch.tensor(values.to_numpy())):
        found = pp.Classifier(pp.QDA()).fit(convert(X), convert(y)).predict_proba(convert(X))
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_the_module_is_the_classifier_before_its_decision(mixed):
    X, y = mixed
    classifier = pp.Classifier(pp.Logistic(), [pp.Standardize(), pp.PCA(3)]).fit(X, y)
    scores = classifier.module_(classifier.schema_.encode(X))

    assert scores.requires_grad
    np.testing.assert_allclose(scores.detach(), classifier.predict_log_proba(X), atol=1e-12)


def test_predicting_before_fitting_says_so(blobs):
    with pytest.raises(NotFittedError, match="Call fit"):
        pp.Classifier().predict(blobs[0])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "cuda:7"}, "cuda:7 is missing"),
        ({"device": "gpu"}, "auto, cpu, cuda"),
        ({"model": "knn"}, "not a model"),
        ({"features": pp.PCA()}, "not a list"),
        ({"seed": -1}, "seed=-1"),
        ({"trainer": {"precission": "bf16"}}, "Did you mean 'precision'"),
    ],
    ids=str,
)
def test_a_wrong_option_is_named(options, words, blobs):
    with pytest.raises(pp.InputError, match=words):
        pp.Classifier(**options).fit(*blobs)


@pytest.mark.parametrize(
    "classifier",
    [pp.Classifier(pp.QDA()), pp.Classifier(pp.MLP(width=10**6)), pp.Classifier(features=[pp.Polynomial(3)])],
    ids=["covariance", "network", "lift"],
)
def test_what_cannot_fit_in_memory_is_refused_beforehand(classifier):
    with pytest.raises(pp.InputError, match="GB are free"):
        classifier.fit(np.random.default_rng(0).random((6, 50_000), np.float32), [0, 1] * 3)


@pytest.mark.parametrize("method", ["kmeans", "mixture"])
def test_clusters_are_found_described_in_the_users_units_and_saved(method, tmp_path):
    generator, truth = np.random.default_rng(0), np.repeat([0, 1, 2], 60)
    X = pd.DataFrame(generator.normal(np.array([[0, 0], [12, 0], [6, 11]])[truth]) * [1, 1000], columns=["m", "g"])
    clusterer = pp.Clusterer(method).fit(X)
    clusterer.save(tmp_path / "m")

    assert clusterer.k_ == len(set(zip(truth, clusterer.labels_, strict=True))) == 3
    np.testing.assert_allclose(clusterer.centers_[["m", "g"]], X.groupby(clusterer.labels_).mean())
    np.testing.assert_array_equal(pp.load(tmp_path / "m").predict(X), clusterer.labels_)

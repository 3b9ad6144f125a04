import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut, StratifiedKFold, cross_val_predict

import ptpattern as pp

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def refitted(classifier, X, y, folds):
    return cross_val_predict(clone(classifier), X, y, cv=folds, method="predict_proba")


@pytest.mark.parametrize(
    ("model", "grid", "tolerance"),
    [
        (
            pp.KNN(),
            {"k": [1, 2, 4, 9], "weights": ["uniform", "distance", "kernel"], "ties": ["nearest", "first"]},
            1e-12,
        ),
        (pp.KNN(), {"metric": ["cosine", "manhattan"], "condense": [False, True]}, 1e-12),
        (pp.Gaussian(), {"covariance": ["full", "tied", "diag"], "shrinkage": [0, 0.3], "pooling": [0, 0.5]}, 1e-12),
        (pp.NaiveBayes(), {"smoothing": [0.1, 5]}, 1e-12),
        (pp.LeastSquares(), {"l2": [0, 10]}, 1e-12),
        (pp.Fisher(), {"dimensions": [1, 2]}, 1e-12),
        (pp.Logistic(), {"l2": [0.1, 100, 1]}, 1e-4),
        (pp.MLP(width=8, epochs=5, members=2), {"restarts": [1, 2]}, 1e-4),
    ],
    ids=lambda value: repr(value) if isinstance(value, pp.Model) else "",
)
def test_each_shortcut_gives_what_refitting_gives(model, grid, tolerance, mixed):
    for trial in pp.select_order(pp.Classifier(model), *mixed, grid, FOLDS).trials:
        np.testing.assert_allclose(
            np.exp(trial.evaluation.log_proba), refitted(trial.classifier, *mixed, FOLDS), atol=tolerance
        )


@pytest.mark.parametrize("model", [pp.QDA(), pp.LDA(), pp.Gaussian("diag"), pp.LeastSquares()], ids=repr)
@pytest.mark.parametrize(
    "options", [{}, {"features": [pp.Standardize()], "priors": "uniform"}], ids=["plain", "scaled"]
)
def test_closed_form_leave_one_out_gives_what_refitting_gives_from_one_fit(model, options, blobs, monkeypatch):
    X, y = np.c_[blobs[0], np.ones(120)][::3], blobs[1][::3]
    classifier = pp.Classifier(model, **options)
    expected = refitted(classifier, X, y, LeaveOneOut())
    monkeypatch.setattr(type(model), "across_folds", None)

    np.testing.assert_allclose(np.exp(pp.cross_validate(classifier, X, y, "loo").log_proba), expected, atol=1e-5)


@pytest.mark.parametrize(
    "classifier",
    [
        pp.Classifier(pp.QDA(), [pp.PCA(2)]),
        pp.Classifier(pp.QDA(ridge=0.1)),
        pp.Classifier(pp.LDA(shrinkage=0.3)),
        pp.Classifier(pp.QDA()),
        pp.Classifier(pp.KNN(k=3)),
    ],
    ids=["a fitted step", "a ridge", "shrinkage", "nearly singular", "knn"],
)
def test_leave_one_out_refits_where_the_closed_form_would_differ(classifier, blobs):
    X, y = blobs[0][::6], blobs[1][::6]
    found = np.exp(pp.cross_validate(classifier, X, y, "loo").log_proba)

    np.testing.assert_allclose(found, refitted(classifier, X, y, LeaveOneOut()), atol=1e-6)


def test_equal_risks_go_to_the_simpler_order(blobs):
    X, y = blobs[0] + 50 * np.eye(4)[blobs[1]], blobs[1]

    assert pp.select_order(pp.KNN(), X, y, {"k": [1, 7, 3]}).best_params == {"k": 7}
    assert pp.select_order(pp.MixtureClassifier(), X, y, {"components": [2, 1]}).best_params == {"components": 1}


def test_the_least_risk_wins_and_is_refitted_to_all_rows(wine):
    classifier = pp.Classifier(pp.LDA(), [pp.Standardize(), pp.PCA()])
    selection = pp.select_order(classifier, *wine, {"features__pca__components": [1, 8]})

    assert selection.best_params == {"features__pca__components": 8}
    assert (selection.best.model_.inputs_, selection.best.model_.counts_.sum()) == (8, 178)
    assert selection.metrics["selected_from"] == len(selection.table) == 2


@pytest.mark.slow
def test_choosing_among_200_candidates_on_random_labels_promises_no_more_than_chance():
    won, corrected = [], []
    for seed in range(8):
        generator = np.random.default_rng(seed)
        grid = {"k": range(1, 101, 2), "weights": ["uniform", "distance"], "metric": ["euclidean", "manhattan"]}
        found = pp.select_order(pp.KNN(), generator.normal(size=(400, 5)), np.arange(400) % 2, grid, 10).metrics
        won.append(found["accuracy"])
        corrected.append(found["corrected_accuracy"])

    assert np.mean(won) > 0.53
    assert np.mean(corrected) == pytest.approx(0.5, abs=0.02)


def test_an_unknown_option_is_offered_the_nearest(blobs):
    with pytest.raises(pp.InputError, match="Did you mean 'weights'"):
        pp.select_order(pp.KNN(), *blobs, {"weight": ["distance"]})

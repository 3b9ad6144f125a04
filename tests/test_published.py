"""Published figures on public data. These skip where ../shared/data is absent."""

import numpy as np
import pytest

import ptpattern as pp


def errors(classifier, X, y):
    return int((classifier.predict(X) != y).sum())


@pytest.mark.parametrize(
    ("model", "training", "test", "slack"),
    [
        (pp.LeastSquares(), 252, 308, 0),
        (pp.LDA(), 167, 257, 0),
        (pp.Fisher(), 167, 257, 0),
        (pp.QDA(), 6, 244, 0),
        (pp.Logistic(l2=0), 118, 237, 2),
        (pp.KNN(k=1), 0, 202, 0),
    ],
    ids=repr,
)
def test_vowel_has_the_errors_of_hastie_tibshirani_and_friedman(public, model, training, test, slack):
    classifier = pp.Classifier(model, features=[]).fit(*public("vowel_train"))

    assert errors(classifier, *public("vowel_train")) == pytest.approx(training, abs=slack)
    assert errors(classifier, *public("vowel_test")) == pytest.approx(test, abs=slack)


def test_optdigits_has_the_knn_accuracies_of_its_description(public):
    train, test = public("optdigits_train"), public("optdigits_test")
    found = [100 * pp.Classifier(pp.KNN(k, ties="first"), features=[]).fit(*train).score(*test) for k in range(1, 12)]

    assert np.round(found, 2).tolist() == [98.00, 97.38, 97.83, 97.61, 97.89, 97.77, 97.66, 97.66, 97.72, 97.55, 97.89]


@pytest.mark.parametrize(("name", "most"), [("optdigits", 0.05), ("shuttle", 0.06), ("dna", 0.13), ("gunpoint", 0.15)])
def test_qda_handles_singular_covariances_by_default(public, name, most):
    assert 1 - pp.Classifier(pp.QDA()).fit(*public(f"{name}_train")).score(*public(f"{name}_test")) < most


def test_deciding_by_cost_lowers_the_risk_on_german_credit(public):
    X, y = public("german_credit")
    careful = pp.cross_validate(pp.Classifier(pp.Logistic(), costs={"bad": {"good": 5}}), X, y)
    (_, missed), (refused, _) = pp.cross_validate(pp.Classifier(pp.Logistic()), X, y).metrics["confusion"]

    assert careful.metrics["risk"] <= 0.60 < 0.8 < (5 * missed + refused) / len(y)


def test_four_gaussians_a_class_read_letters(public):
    classifier = pp.Classifier(pp.MixtureClassifier(4)).fit(*public("letter_train"))

    assert errors(classifier, *public("letter_test")) <= 0.055 * 4000


@pytest.mark.parametrize("k", [1, 5])
def test_condensing_keeps_a_quarter_of_the_letters_and_most_of_the_accuracy(public, k):
    whole, condensed = (pp.Classifier(pp.KNN(k, condense=c)).fit(*public("letter_train")) for c in (False, True))

    assert len(condensed.model_.rows_) <= 4000
    assert condensed.score(*public("letter_test")) >= whole.score(*public("letter_test")) - 0.04


def test_splitting_a_speaker_flatters_the_nearest_neighbour(public):
    X, y = public("vowel_speakers")
    speaker, classifier = X.pop("speaker"), pp.Classifier(pp.KNN(1))

    assert pp.cross_validate(classifier, X, y).metrics["accuracy"] > 0.9
    assert pp.cross_validate(classifier, X, y, groups=speaker).metrics["accuracy"] < 0.7

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import ptpattern as pp


def kernel(distance):
    return np.exp(-2 * (distance / distance[:, -1:]) ** 2)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("weights", ["uniform", "distance", "kernel"])
def test_votes_agree_with_scikit_learn(blobs, metric, weights):
    X, y = blobs
    peer = KNeighborsClassifier(7, weights=kernel if weights == "kernel" else weights, metric=metric).fit(X, y)
    found = pp.Classifier(pp.KNN(7, weights, metric), features=[]).fit(X, y).predict_proba(X + 0.1)

    np.testing.assert_allclose(found, peer.predict_proba(X + 0.1), atol=1e-6)


def test_a_rows_weight_multiplies_its_vote():
    classifier = pp.Classifier(pp.KNN(3)).fit([[0], [1], [2], [9]], list("aaba"), sample_weight=[1, 1, 6, 1])

    np.testing.assert_allclose(classifier.predict_proba([[0]]), [[0.25, 0.75]], atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("ties", "winner"), [("nearest", "z"), ("first", "a")])
def test_a_tied_vote_goes_where_it_is_told(dtype, ties, winner):
    X = np.array([[1], [4], [30]], dtype=dtype)

    assert pp.Classifier(pp.KNN(2, ties=ties)).fit(X, list("zaa")).predict(X[:1]).tolist() == [winner]


def test_more_neighbours_than_rows_gives_a_note():
    with pytest.warns(pp.Note, match="k=9"):
        classifier = pp.Classifier(pp.KNN(9)).fit([[0], [1], [5]], list("aab"))

    np.testing.assert_allclose(classifier.predict_proba([[5]]), [[2 / 3, 1 / 3]], atol=1e-6)


def test_the_condensed_rows_are_few_and_still_classify_every_training_row(blobs):
    classifier = pp.Classifier(pp.KNN(1, condense=True)).fit(*blobs)

    assert len(classifier.model_.rows_) < 60
    assert classifier.score(*blobs) == 1

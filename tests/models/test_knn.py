import numpy as np
import pytest
import torch
from sklearn.model_selection import LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier

import ptpattern as pp

pytestmark = pytest.mark.usefixtures("form")


def kernel(distance):
    return np.exp(-2 * (distance / distance[:, -1:]) ** 2)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("weights", ["uniform", "distance", "kernel"])
def test_votes_agree_with_scikit_learn(blobs, metric, weights):
    X, y = blobs
    peer = KNeighborsClassifier(7, weights=kernel if weights == "kernel" else weights, metric=metric).fit(X, y)
    found = pp.Classifier(pp.KNN(7, weights, metric, smoothing=0), features=[]).fit(X, y).predict_proba(X + 0.1)

    np.testing.assert_allclose(found, peer.predict_proba(X + 0.1), atol=1e-6)


def test_a_class_with_no_vote_gets_part_of_one_by_its_share():
    classifier = pp.Classifier(pp.KNN(2)).fit([[0], [1], [2], [8], [9]], list("aaabc"))
    floor = 0.25 / 2 * 1 / 5

    np.testing.assert_allclose(classifier.predict_proba([[0]]), np.array([[1, floor, floor]]) / (1 + 2 * floor))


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


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("k", [1, 4])
def test_leave_one_out_takes_one_fit_and_equals_refitting(k, weights, blobs, monkeypatch):
    X, y = np.round(blobs[0][::2, :2] / 2), blobs[1][::2]  # so that rows have more than k copies
    classifier = pp.Classifier(pp.KNN(k, weights), features=[])
    expected = pp.cross_validate(classifier, X, y, LeaveOneOut()).log_proba
    monkeypatch.delattr(pp.KNN, "across_orders")
    monkeypatch.setattr(pp.KNN, "across_folds", None)

    np.testing.assert_allclose(pp.cross_validate(classifier, X, y, "loo").log_proba, expected, atol=1e-12)


def test_leave_one_out_standardises_without_the_row_that_is_left_out(blobs):
    X, y = blobs[0][::4], blobs[1][::4]
    found, expected = (pp.cross_validate(pp.KNN(3, "distance"), X, y, how).log_proba for how in ("loo", LeaveOneOut()))

    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("bad", [torch.nan, 1e200])
def test_a_row_that_is_no_finite_distance_from_any_gets_no_vote(bad, blobs):
    scores = pp.KNN().fit(*blobs)(torch.tensor([[0, 0, 0, 0], [0, bad, 0, 0]], dtype=torch.float64))

    assert scores.isnan().any(1).tolist() == [False, True]


@pytest.mark.parametrize("unit", [1, 1e6])
def test_in_fine_tuning_a_row_does_not_vote_for_itself_whatever_the_unit(unit):
    x = unit * torch.arange(40.0)[:, None]
    y = (torch.arange(40) == 20).long()
    model = pp.KNN(1).fit(x, y)
    model.make_trainable()

    assert model.train()(x)[20, 1].exp() < 0.001

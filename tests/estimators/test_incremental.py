import numpy as np
import pytest

import ptpattern as pp

MODELS = [
    pp.LDA(),
    pp.QDA(),
    pp.QDA(shrinkage=0.2),
    pp.Gaussian("diag"),
    pp.NaiveBayes(),
    pp.Fisher(),
    pp.LeastSquares(l2=3),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_batches_sorted_by_class_add_up_to_one_fit(model, blobs):
    X, y = blobs[0] + [1e6, 0, 0, 0], blobs[1]
    classifier = pp.Classifier(model)
    for rows in np.array_split(np.arange(120), 7):
        classifier.partial_fit(X[rows], y[rows], classes=[0, 1, 2])

    np.testing.assert_allclose(classifier.predict_proba(X), pp.Classifier(model).fit(X, y).predict_proba(X), atol=1e-7)


def test_a_bare_model_adds_weighted_rows(blobs):
    X, y = blobs
    weight = np.linspace(0.5, 2, 120)
    model = pp.QDA().partial_fit(X[:60], y[:60], 3, weight[:60]).partial_fit(X[60:], y[60:], sample_weight=weight[60:])

    np.testing.assert_allclose(model.covariances_, pp.QDA().fit(X, y, weight).covariances_, atol=1e-12)


def test_a_class_that_the_first_call_did_not_name_is_refused(blobs):
    X, y = blobs
    with pytest.raises(pp.InputError, match="first call"):
        pp.Classifier().partial_fit(X[:90], y[:90]).partial_fit(X[90:], y[90:])


def test_it_is_offered_only_where_it_is_exact():
    assert not hasattr(pp.Classifier(pp.KNN()), "partial_fit")
    assert not hasattr(pp.Classifier(pp.LDA(), [pp.PCA()]), "partial_fit")

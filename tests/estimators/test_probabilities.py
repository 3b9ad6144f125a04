"""Each probability belongs to its class, and is of the right size."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

import ptpattern as pp


@pytest.fixture
def eleven():
    values = np.repeat(np.arange(1, 12), 20)
    return values[:, None] + np.random.default_rng(0).normal(0, 0.05, (220, 2)), values.astype(str)


def rare_classes(shares):
    generator = np.random.default_rng(0)
    y = generator.choice(len(shares), 3000, p=shares)
    return generator.normal(size=(3000, 3)) + 0.9 * y[:, None], y


def test_scikit_learns_scorers_pair_numerals_with_their_columns(eleven):
    classifier = pp.Classifier().fit(*eleven)

    assert classifier.classes_.tolist() == np.unique(eleven[1]).tolist()
    assert get_scorer("roc_auc_ovr")(classifier, *eleven) == 1


def test_lists_take_numerals_by_value_as_they_take_numbers(eleven):
    X, y = eleven
    costs = np.random.default_rng(0).random((11, 11))
    options = {"priors": np.arange(1, 12) / 66, "costs": costs, "model": pp.Prototypes([1] * 10 + [3])}
    with pytest.warns(pp.Note, match="by value"):
        of_text = pp.Classifier(**options).fit(X, y)
    of_numbers, order = pp.Classifier(**options).fit(X, y.astype(int)), of_text.classes_.astype(int) - 1

    assert of_text.decision_.priors_.tolist() == of_numbers.decision_.priors_[order].tolist()
    assert of_text.decision_.costs_.tolist() == costs[np.ix_(order, order)].tolist()
    assert (of_text.model_.centers_[:, 0] > of_text.model_.centers_[:, 0].max() - 0.1).sum() == 3


def test_the_likelihood_ratio_speaks_for_the_greater_numeral(blobs):
    X, y = blobs[0], np.where(blobs[1] == 0, "+1", "-1")
    of_text, of_numbers = (pp.Classifier().fit(X, labels).decide(X) for labels in (y, y.astype(int)))

    pd.testing.assert_frame_equal(of_text.iloc[:, 1:], of_numbers.iloc[:, 1:])


@pytest.mark.parametrize("dtype", [object, "S"])
def test_labels_of_bytes_stay_bytes(eleven, dtype, tmp_path):
    X, y = eleven[0], np.array([b"low" if int(label) < 6 else b"h\xe9" for label in eleven[1]], dtype)
    pp.Classifier(pp.KNN(), costs={"low": {"low": 0}}).fit(X, y).save(tmp_path / "model")
    classifier = pp.load(tmp_path / "model")

    assert (classifier.predict(X).tolist(), classifier.score(X, y)) == (y.tolist(), 1)
    assert "p_low" in classifier.decide(X, probabilities=True)


@pytest.mark.parametrize("shares", [[0.94, 0.06], [0.8, 0.05, 0.15]])
@pytest.mark.parametrize(
    "model",
    [pp.LeastSquares(), pp.LeastSquares(l2=300), pp.Prototypes(), pp.Perceptron(3), pp.OneVsOne(), pp.Rules()],
    ids=repr,
)
def test_a_class_gets_its_share_of_the_probability(model, shares):
    X, y = rare_classes(shares)

    mean = pp.Classifier(model).fit(X, y).predict_proba(X).mean(0)

    np.testing.assert_allclose(mean, np.bincount(y) / len(y), rtol=0.15)


def test_least_squares_of_two_classes_has_the_probabilities_of_lda():
    X, y = rare_classes([0.94, 0.06])
    found, expected = (pp.Classifier(model).fit(X, y).predict_proba(X) for model in (pp.LeastSquares(), pp.LDA()))

    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_rule_that_is_mostly_wrong_still_names_its_class():
    X, y = rare_classes([0.94, 0.06])
    classifier = pp.Classifier(pp.Rules([{"class": 1, "when": [[0, ">", 1]]}])).fit(X, y)

    assert classifier.predict(X).tolist() == (X[:, 0] > 1).tolist()


def test_log_odds_are_those_of_a_regression_on_reference_coded_columns(mixed):
    X, y = mixed[0][["a", "tree"]].fillna("oak"), np.where(mixed[1] == "low", "yes", "no")
    coded = pd.get_dummies(X, drop_first=True)
    peer = LogisticRegression(C=np.inf, tol=1e-10, max_iter=1000).fit(coded, y)

    table = pp.Classifier(pp.Logistic(l2=0)).fit(X, y).log_odds()

    assert table[["column", "symbol", "reference"]].fillna("").to_numpy().tolist() == [
        *(["a", "", ""], ["tree", "elm", "ash"], ["tree", "oak", "ash"], ["(intercept)", "", ""])
    ]
    np.testing.assert_allclose(table["odds_ratio"], np.exp([*peer.coef_[0], *peer.intercept_]), rtol=1e-3)


@pytest.mark.parametrize("model", [pp.LeastSquares(), pp.LDA(), pp.Perceptron(3)], ids=repr)
def test_log_odds_add_up_to_the_prediction(model):
    X, y = rare_classes([0.8, 0.2])
    classifier = pp.Classifier(model, priors=[0.3, 0.7]).fit(X, y)
    *slopes, intercept = classifier.log_odds()["log_odds"]

    np.testing.assert_allclose(X @ slopes + intercept, np.diff(classifier.predict_log_proba(X))[:, 0], atol=1e-6)


def test_estimated_priors_that_rule_a_class_out_say_so(blobs):
    X, y = blobs
    classifier = pp.Classifier(priors="estimate").fit(X, y)

    with pytest.warns(pp.Caution, match="next to no rows of '2'"):
        classifier.predict(X[(y < 2) & (classifier.predict(X) < 2)])


@pytest.mark.parametrize("estimator", [pp.Classifier(), pp.LDA()], ids=["table", "tensors"])
def test_weights_that_remove_a_class_say_so(blobs, estimator):
    with pytest.warns(pp.Caution, match="every row of '1' has the weight 0"):
        estimator.fit(*blobs, sample_weight=blobs[1] != 1)

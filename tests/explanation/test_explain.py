import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

import ptpattern as pp
from ptpattern.explanation.contributions import contributions


def log_odds(classifier, X, names):
    own = classifier.classes_ == np.asarray(names)[:, None]
    scores = classifier.predict_log_proba(X)
    return scores[own] - logsumexp(np.where(own, -np.inf, scores), 1)


def test_every_models_contributions_add_up_to_its_log_odds(mixed_model, mixed):
    X, y = mixed
    fitted = pp.Classifier(mixed_model, priors="uniform").fit(X, y)
    rows = X[:14]

    reasons, for_low = fitted.explain(rows), fitted.explain(rows, target="low")

    assert list(reasons) == [*X, "baseline"] and reasons.index.equals(rows.index)
    np.testing.assert_allclose(reasons.sum(axis=1), log_odds(fitted, rows, fitted.predict(rows)), 1e-5, 1e-4)
    np.testing.assert_allclose(for_low.sum(axis=1), log_odds(fitted, rows, ["low"] * len(rows)), 1e-5, 1e-4)


@pytest.mark.parametrize("width", [3, 70])
def test_a_linear_models_are_its_weights_times_the_distance_from_the_mean(width):
    generator = np.random.default_rng(0)
    X = generator.exponential(size=(500, width)) * np.arange(1, width + 1)
    fitted = pp.Classifier(pp.Logistic()).fit(X, X[:, 0] + generator.normal(size=500) > 1)

    reasons = fitted.explain(X[:9], target=True).to_numpy()[:, :-1]

    np.testing.assert_allclose(reasons, np.diff(fitted.coef_, axis=0) * (X[:9] - X.mean(0)), atol=1e-8)


def test_an_additive_models_are_its_curves(mixed):
    X, y = mixed
    fitted = pp.Classifier(pp.Additive(pairs=0)).fit(X, y == "high")
    reasons = fitted.explain(X, target=True)

    for name in X:
        curve = log_odds(fitted, X.loc[[1] * len(X)].reset_index(drop=True).assign(**{name: X[name]}), [True] * len(X))
        np.testing.assert_allclose(reasons[name] - reasons[name][1], curve - curve[1], atol=1e-8)


def test_they_are_the_shapley_values_of_a_score_with_pairs():
    def score(x, rows=None):
        return x[:, 0] * x[:, 1] + (x[:, 1] > 0) * x[:, 2].sin() + x[:, 3] ** 2

    x, start = torch.randn(2, 1, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64) * 3
    expected = torch.zeros(4, dtype=torch.float64)
    for order in itertools.permutations(range(4)):
        point = start.clone()
        for column in order:
            before, point[0, column] = score(point), x[0, column]
            expected[column] += (score(point) - before)[0] / math.factorial(4)

    torch.testing.assert_close(contributions(score, x, start, [], torch.arange(4))[0][0], expected)


@pytest.mark.parametrize("model", [pp.QDA(pooling=0.9), pp.KNN(25)], ids=repr)
def test_in_a_wide_table_the_column_that_matters_comes_first(model):
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(1500, 50)), np.arange(1500) % 2
    X[:, 7] += 4 * y
    X[:3, 20] = np.nan
    fitted = pp.Classifier(model).fit(X, y)

    reasons = fitted.explain(X[:12])

    assert reasons.drop(columns="baseline").abs().mean().idxmax() == "7"
    np.testing.assert_allclose(reasons.sum(axis=1), log_odds(fitted, X[:12], fitted.predict(X[:12])), atol=1e-6)


def test_a_rows_reasons_do_not_depend_on_its_company(mixed):
    X, y = mixed
    fitted = pp.Classifier(pp.QDA()).fit(X.rename(columns={"a": "baseline"}), y)
    X = X.rename(columns={"a": "baseline"})

    pd.testing.assert_frame_equal(fitted.explain(X[5:6]), fitted.explain(X)[5:6])
    assert list(fitted.explain(X[:1]))[::5] == ["baseline (input)", "baseline"]


@pytest.mark.parametrize("condense", [False, True])
def test_neighbours_go_by_their_row_numbers(condense, blobs, tmp_path):
    x, y = blobs
    X = pd.DataFrame(x, columns=list("abcd")).assign(id=[f"row {number}" for number in range(len(x))])
    weight = np.arange(len(x)) % 3 > 0
    pp.Classifier(pp.KNN(3, condense=condense), features=[]).fit(X, y, weight).save(tmp_path / "model")

    found = pp.load(tmp_path / "model").neighbours(X[10:14])

    positions = found["neighbour"].to_numpy()
    assert found.index.tolist() == np.repeat([10, 11, 12, 13], 3).tolist() and weight[positions].all()
    np.testing.assert_allclose(found["distance"], cdist(x, x)[found.index, positions], atol=1e-9)
    assert found["class"].tolist() == y[positions].tolist()

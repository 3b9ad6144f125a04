"""Columns that outnumber the rows, or that tell nothing, with the default settings."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import ptpattern as pp

WORDS = np.array(["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghijklmnop"), (400, 5))])


def many_classes(seed):
    generator, y = np.random.default_rng(seed), np.arange(1000) % 100
    numbers = np.random.default_rng(0).normal(size=(100, 10))[y] + 0.5 * generator.normal(size=(1000, 10))
    category = np.char.add("c", generator.integers(200, size=1000).astype(str))
    remark = [" ".join(words) for words in generator.choice(WORDS, (1000, 8))]
    return pd.DataFrame(numbers).add_prefix("x").assign(category=category, remark=remark), y


@pytest.mark.parametrize("useless", ["category", "remark"])
@pytest.mark.parametrize("model", [pp.KNN(), pp.Logistic(), pp.LDA()], ids=repr)
@pytest.mark.filterwarnings("ignore::ptpattern.Caution")
def test_a_useless_column_costs_little(model, useless):
    (X, y), (X_new, y_new) = many_classes(1), many_classes(2)
    features = [pp.NGrams(512)] if useless == "remark" else None

    with_it = pp.Classifier(model, features, drop=[name for name in ("category", "remark") if name != useless]).fit(
        X, y
    )
    without = pp.Classifier(model, drop=["category", "remark"]).fit(X, y)

    assert with_it.score(X_new, y_new) > without.score(X_new, y_new) - 0.03


def texts(count, seed):
    generator, y = np.random.default_rng(seed), np.arange(count) % 2
    words = generator.choice(WORDS[20:], (count, 7))
    telling = WORDS[10 * (y ^ (generator.random(count) < 0.15)) + generator.integers(10, size=count)]
    return pd.DataFrame({"text": [" ".join(row) for row in np.column_stack([words, telling])]}), y


def test_a_telling_text_or_category_keeps_its_weight_beside_numbers():
    (X, y), (X_new, y_new) = texts(600, 1), texts(600, 2)
    for frame, labels in (X, y), (X_new, y_new):
        generator = np.random.default_rng(frame["text"].str.count("a").sum())
        frame["noise"] = generator.normal(size=600)
        frame["shop"] = np.char.add("s", (2 * generator.integers(70, size=600) + labels).astype(str))

    for other in "text", "shop":
        assert pp.Classifier(pp.Logistic(), drop=[other]).fit(X, y).score(X_new, y_new) > 0.7


def wide(count, seed):
    y = np.arange(count) % 2
    x = np.random.default_rng(seed).normal(size=(count, 150)) + 0.2 * y[:, None]
    return x * np.geomspace(1e-3, 1e3, 150), y


@pytest.mark.parametrize(("rows", "least"), [(texts, 0.66), (wide, 0.78)], ids=["texts", "numbers"])
def test_the_default_is_right_and_knows_its_risk_with_few_rows_for_its_columns(rows, least):
    X_new, y_new = rows(1000, 2)

    decided = pp.Classifier().fit(*rows(200, 1)).decide(X_new)

    assert (accuracy := (decided["prediction"] == y_new).mean()) > least
    assert decided["risk"].mean() == pytest.approx(1 - accuracy, abs=0.1)


def test_no_shrinkage_stays_the_textbooks():
    (X, y), (X_new, _) = wide(200, 1), wide(50, 2)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X / X.std(0), y).predict_proba(X_new / X.std(0))

    np.testing.assert_allclose(pp.Classifier(pp.LDA(shrinkage=0)).fit(X, y).predict_proba(X_new), expected, atol=1e-4)

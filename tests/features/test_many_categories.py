"""Columns with thousands of symbols."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import ptpattern as pp


@pytest.fixture(scope="module")
def shops():
    """Each of 1,200 shops has its class, but for a tenth of its rows."""
    generator = np.random.default_rng(0)
    shop = generator.integers(1200, size=9000)
    y = generator.integers(2, size=1200)[shop] ^ (generator.random(9000) < 0.1)
    X = pd.DataFrame({"shop": [f"s{each}" for each in shop], "till": generator.choice(list("abc"), 9000)})
    return X[:8000], y[:8000], X[8000:], y[8000:]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ptpattern.errors.Caution")
@pytest.mark.parametrize(
    "model", [pp.Logistic(), pp.QDA(), pp.KNN(k=25), pp.MLP(width=16, members=2, epochs=10, embedding=4)], ids=repr
)
def test_any_model_learns_them_from_few_columns_and_is_exported(shops, model, tmp_path):
    X, y, new, truth = shops
    classifier = pp.Classifier(model).fit(X, y)
    pp.export_onnx(classifier, tmp_path / "m.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        None, {"x": classifier.schema_.encode(new[:50]).numpy()}
    )

    assert (classifier.score(new, truth) > 0.83, classifier.model_.inputs_ < 10) == (True, True)
    np.testing.assert_allclose(exported[0], classifier.predict_proba(new[:50]), atol=1e-4)


def test_a_network_embeds_them_with_no_other_column(shops):
    X, y = shops[0][["shop"]], shops[1]

    assert pp.Classifier(pp.MLP(width=16, members=1, epochs=10, embedding=4)).fit(X, y).score(X, y) > 0.85


def test_a_training_row_never_sees_its_own_label(shops):
    X, y = shops[0], np.random.default_rng(1).integers(2, size=8000)
    classifier = pp.Classifier(pp.Logistic(), [pp.TargetEncode()]).fit(X, y)

    assert np.abs(classifier.predict_proba(X) - 0.5).mean() < 0.03


def test_the_statistics_are_smoothed_ratios_and_counts_and_nothing_for_an_unseen_category():
    X, y = pd.DataFrame({"tree": ["oak"] * 4 + ["elm"] * 4}), [1, 1, 1, 0, 0, 0, 0, 1]
    classifier = pp.Classifier(pp.Logistic(), [pp.TargetEncode(smoothing=2)]).fit(X, y)
    x = classifier.schema_.encode(pd.DataFrame({"tree": ["oak", "fir"]}), warn=False)

    np.testing.assert_allclose(classifier.pipeline_.transform(x), [[np.log(4 / 2), np.log(5)], [0, 0]], atol=1e-6)


def test_a_crossed_pair_tells_what_neither_column_does():
    generator = np.random.default_rng(0)
    codes = generator.integers(10, size=(3000, 6))
    X, y = pd.DataFrame(codes).add_prefix("c").astype("category"), (codes[:, 2] + codes[:, 4]) % 2

    scores = [
        pp.cross_validate(pp.Classifier(pp.LDA(), [pp.TargetEncode(pairs=n)]), X, y).metrics["accuracy"] for n in (0, 1)
    ]

    assert scores == [pytest.approx(0.5, abs=0.05), 1]

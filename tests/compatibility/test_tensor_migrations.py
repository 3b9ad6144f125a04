"""Faults of saved models that loading mends."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import get_scorer, log_loss

import ptpattern as pp
from tests.compatibility.record import HERE


@pytest.fixture
def rows():
    generator, y = np.random.default_rng(0), np.arange(300) % 3
    tree = np.array(["oak", "elm", "ash"])[(y + (generator.random(300) < 0.4) * generator.integers(3, size=300)) % 3]
    return pd.DataFrame({"x": 4 * y + generator.normal(size=300), "tree": tree}), y


@pytest.mark.parametrize("steps", [None, [pp.OneHot()], [pp.OneHot(), pp.Standardize()]], ids=repr)
@pytest.mark.parametrize("model", [pp.QDA(), pp.MixtureClassifier(1)], ids=repr)
@pytest.mark.filterwarnings("ignore::ptpattern.Caution")
def test_a_missing_category_leaves_the_class_to_the_numbers(model, steps, rows, tmp_path):
    fitted, gaps = pp.Classifier(model, steps).fit(*rows), rows[0].assign(tree=None)
    expected = fitted.predict_proba(gaps)
    step = next(step for step in fitted.features_ if isinstance(step, pp.OneHot))
    step.impute = False
    del step.shares_
    fitted.save(tmp_path / "without shares")

    assert (expected.argmax(1) == rows[1]).mean() > 0.9
    np.testing.assert_allclose(pp.load(tmp_path / "without shares").predict_proba(gaps), expected, atol=1e-5)


def test_numerals_of_the_first_release_are_in_scikit_learns_order_with_the_same_answers():
    model, table = pp.load(HERE / "own_models" / "format1_numerals.safetensors"), pd.read_csv(HERE / "train.csv")
    y = table["label"].map({"low": "2", "mid": "10", "high": "30"})
    recorded = pd.read_csv(HERE / "own_models" / "format1_numerals.csv", dtype={"prediction": str})

    assert model.classes_.tolist() == ["10", "2", "30"]
    np.testing.assert_allclose(model.predict_proba(table[:20]), recorded[["p_10", "p_2", "p_30"]], atol=1e-5)
    assert model.predict(table[:20]).tolist() == recorded["prediction"].tolist()
    assert -get_scorer("neg_log_loss")(model, table, y) == pytest.approx(log_loss(y, model.predict_proba(table)))
    assert log_loss(y, model.predict_proba(table)) < np.log(3)

"""Every model, with its defaults, on every kind of dirty or awkward table.

Each is held to its own result on the clean table, to the best rule for the generated rows, or to its library.
"""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from sklearn.ensemble import ExtraTreesClassifier

import ptpattern as pp
from tests.grid.tables import DIRT, MODELS, fitted, gaussian_classes, table

pytestmark = pytest.mark.filterwarnings("ignore::ptpattern.Caution")

every_model = pytest.mark.parametrize("model", MODELS)
BENDS = ["a long tail", "small p-values"]  # which leave nothing of a straight boundary
TREES = ["boosting", "crossed", "forest", "large_leaves"]


@cache
def is_right(model, dirt=None):
    X, y, _ = table(dirt, later=True)
    return fitted(model, dirt).predict(X) == y


@pytest.mark.parametrize("dirt", [dirt for dirt in DIRT if dirt not in BENDS])
@every_model
def test_dirt_costs_the_other_rows_under_two_points(model, dirt):
    is_untouched = table(dirt, later=True)[2]

    assert is_right(model, dirt)[is_untouched].mean() > is_right(model)[is_untouched].mean() - 0.02


@every_model
def test_a_far_value_that_tells_the_class_keeps_telling_it(model):
    is_coded = ~table("a telling code", later=True)[2]

    assert is_right(model, "a telling code")[is_coded].mean() > 0.97


@every_model
def test_a_row_with_a_code_is_judged_by_its_other_columns(model):
    is_coded = ~table("a code", later=True)[2]

    assert is_right(model, "a code")[is_coded].mean() > 0.72  # the age alone allows 0.79


@pytest.mark.parametrize("dirt", BENDS)
@pytest.mark.parametrize("model", [*TREES, "additive"])
def test_a_model_of_thresholds_or_curves_needs_only_the_order(model, dirt):
    assert is_right(model, dirt).mean() > is_right(model).mean() - 0.02


@pytest.mark.parametrize("model", [model for model in MODELS if model not in (*TREES, "additive", "ensemble")])
def test_on_a_long_tail_the_default_steps_are_no_worse_than_the_textbooks(model):
    textbook = pp.Classifier(MODELS[model], [pp.Standardize()]).fit(*table("a long tail")[:2])

    assert is_right(model, "a long tail").mean() > textbook.score(*table("a long tail", later=True)[:2]) - 0.01


@pytest.mark.parametrize("dirt", [None, *DIRT])
@pytest.mark.parametrize(
    ("model", "library"),
    [
        ("boosting", CatBoostClassifier(300, verbose=0, allow_writing_files=False, thread_count=1)),
        ("forest", ExtraTreesClassifier(random_state=0)),
    ],
    ids=["boosting", "forest"],
)
def test_the_trees_are_no_worse_than_their_libraries_on_the_raw_columns(model, library, dirt):
    (X, y, _), (later, labels, _) = table(dirt), table(dirt, later=True)

    theirs = library.fit(pd.get_dummies(X), y).score(pd.get_dummies(later), labels)

    assert is_right(model, dirt).mean() > theirs - 0.01


@every_model
def test_clean_columns_reach_the_model_as_they_are(model):
    assert "far_values" not in [part.key() for part in fitted(model).module_.modules() if isinstance(part, pp.Feature)]


@every_model
def test_a_rare_class_that_lies_far_off_is_found(model):
    means, shares = np.array([[0, 0, 0, 0], [6.0, 0, 0, 0]]), [0.99, 0.01]
    X, y, _ = gaussian_classes(0, means, shares, 2000)
    later, labels, _ = gaussian_classes(1, means, shares, 10_000)

    decided = pp.Classifier(MODELS[model]).fit(X, y).predict(later)

    assert decided[labels == 1].mean() > 0.85 and decided[labels == 0].mean() < 0.002


@pytest.mark.parametrize("columns", [2, 4])
@every_model
def test_class_weights_hardly_matter_where_the_classes_lie_apart(model, columns):
    means = np.outer([0, 5.0], np.eye(columns)[0])
    X, y, _ = gaussian_classes(0, means, [0.5, 0.5], 600)
    later, labels, _ = gaussian_classes(1, means, [0.5, 0.5], 2000)

    assert pp.Classifier(MODELS[model]).fit(X, y, np.where(y, 1, 10)).score(later, labels) > 0.96


STARVED = pytest.mark.xfail(strict=True, reason="two full covariances in each class need many more rows than columns")


@pytest.mark.parametrize(
    ("classes", "columns", "rows", "distance"), [(12, 8, 360, 1.5), (2, 100, 400, 0.5)], ids=["classes", "columns"]
)
@pytest.mark.parametrize("model", [pytest.param(name, marks=[STARVED] if name == "gmm" else []) for name in MODELS])
def test_with_many_classes_or_columns_a_model_is_near_the_best_rule(model, classes, columns, rows, distance):
    means, shares = distance * np.random.default_rng(2).normal(size=(classes, columns)), [1 / classes] * classes
    X, y, _ = gaussian_classes(0, means, shares, rows)
    later, labels, best = gaussian_classes(1, means, shares, 2000)

    assert pp.Classifier(MODELS[model]).fit(X, y).score(later, labels) > (best == labels).mean() - 0.12


@every_model
def test_no_true_class_is_ruled_out_where_the_classes_overlap(model):
    means, shares = 2 * np.eye(4), [0.25] * 4
    X, y, _ = gaussian_classes(0, means, shares, 800)
    later, labels, _ = gaussian_classes(1, means, shares, 3000)

    probabilities = pp.Classifier(MODELS[model]).fit(X, y).predict_proba(later)

    assert probabilities[np.arange(len(labels)), labels].min() > 1e-6

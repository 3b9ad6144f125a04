"""Every view of a model, on every dirty table, in Python and by command. Each is held to `predict_proba`."""

import itertools

import numpy as np
import pandas as pd
import pytest

import ptpattern as pp
from tests.export.conftest import answers_of_the_graph
from tests.grid.by_hand import added_up
from tests.grid.tables import DIRT, MODELS, fitted, table

pytestmark = pytest.mark.filterwarnings("ignore::ptpattern.Caution")

every_dirt = pytest.mark.parametrize("dirt", DIRT)
SAVABLE = [model for model in MODELS if model != "network"]  # whose module is made by a lambda


def some_rows(dirt):
    """Return later rows: dirty ones, others, some that lie between the two or beyond, and one that is all blank."""
    X, _, is_untouched = table(dirt, later=True)
    rows = pd.concat([X[~is_untouched][:12], X[is_untouched][:20]], ignore_index=True)
    numbers = ["age", "rate"]
    low, high = X[numbers].min(), X[numbers].max()
    for row, share in enumerate([-0.2, 1e-7, 1e-3, 0.3, 0.7, 0.999, 1.2], len(rows) - 8):
        rows.loc[row, numbers] = low + share * (high - low)
    rows.iloc[-1] = None
    return rows


def log_odds(classifier, X):
    return np.diff(classifier.predict_log_proba(X))[:, 0]


def in_turn(models, offset=0):
    """Pair each model with a kind of dirt, and each kind of dirt with a model."""
    dirts = itertools.islice(itertools.cycle(DIRT), offset, None)
    return list(itertools.islice(zip(itertools.cycle(models), dirts), max(len(models), len(DIRT))))


@every_dirt
@pytest.mark.parametrize("model", ["logistic", "lda", "additive"])
def test_the_scorecard_adds_up(model, dirt):
    classifier, rows = fitted(model, dirt), some_rows(dirt)

    card = classifier.scorecard()

    np.testing.assert_allclose(added_up(card, rows), log_odds(classifier, rows), atol=1e-5)
    assert not card.duplicated(["term", "bin"]).any()


@pytest.mark.parametrize("dirt", [dirt for dirt in DIRT if dirt != "small p-values"])  # which Standardize merges
@pytest.mark.parametrize("model", [pp.Logistic(), pp.Additive()], ids=repr)
def test_it_also_adds_up_after_the_textbooks_steps(model, dirt):
    classifier, rows = pp.Classifier(model, [pp.Standardize()]).fit(*table(dirt)[:2]), some_rows(dirt)

    np.testing.assert_allclose(added_up(classifier.scorecard(), rows), log_odds(classifier, rows), atol=0.01)


@every_dirt
def test_it_adds_up_where_the_dirty_column_is_in_a_pair(dirt):
    (X, y, is_untouched), clean, rows = table(dirt), table()[0], some_rows(dirt)
    is_inside = (clean["age"] > 40) == (clean["rate"] > 0.01)
    classifier = pp.Classifier(pp.Additive()).fit(X, np.where(is_untouched, np.where(is_inside, "good", "bad"), y))

    card = classifier.scorecard()

    assert "age & rate" in set(card["term"])
    np.testing.assert_allclose(added_up(card, rows), log_odds(classifier, rows), atol=1e-4)


@every_dirt
def test_the_weights_give_the_log_odds_of_ordinary_rows(dirt):
    classifier, (X, _, is_untouched) = fitted("logistic", dirt), table(dirt)
    X = X[is_untouched & X["age"].between(*X["age"].quantile([0.15, 0.85])) & X["noise"].between(-1, 1)][:50]
    X = X.assign(rate=0.01)
    weights = classifier.linear_weights().diff().iloc[1]

    found = pd.get_dummies(X, prefix_sep="=").astype(float).assign(offset=1)[weights.index] @ weights

    np.testing.assert_allclose(found, log_odds(classifier, X), atol=1e-5)
    assert classifier.log_odds().set_index("column")["log_odds"]["rate"] == pytest.approx(weights["rate"])


@pytest.mark.parametrize(("model", "dirt"), in_turn(MODELS))
def test_explanations_add_up_and_no_wild_value_swells_them(model, dirt):
    classifier, rows = fitted(model, dirt), table(dirt, later=True)[0][:12]

    reasons = classifier.explain(rows, target="good")

    np.testing.assert_allclose(reasons.sum(axis=1), log_odds(classifier, rows), atol=1e-4)
    assert reasons["baseline"].abs().max() < 10


@pytest.mark.parametrize(("model", "dirt"), in_turn(MODELS, offset=3))
def test_the_figures_by_group_are_those_of_the_predictions(model, dirt):
    classifier, (X, y, _) = fitted(model, dirt), table(dirt, later=True)
    X = X.assign(home=X["home"].mask(X.index % 50 == 0))
    is_right = pd.Series(classifier.predict(X) == y)

    by_home, by_age = (pp.evaluate(classifier, X, y, by=column).by_group for column in ("home", "age"))

    assert by_home["accuracy"].to_dict() == pytest.approx(
        is_right.groupby(X["home"].fillna("(missing)")).mean().to_dict()
    )
    assert by_age["rows"].sum() == len(X) and by_age["accuracy"] @ by_age["rows"] == pytest.approx(is_right.sum())
    assert len(by_age) == 5 + X["age"].hasnans


@pytest.mark.parametrize(("model", "dirt"), in_turn(SAVABLE, offset=6))
def test_the_saved_file_gives_the_same_probabilities(model, dirt, tmp_path):
    classifier, rows = fitted(model, dirt), some_rows(dirt)

    classifier.save(tmp_path / "model")

    np.testing.assert_allclose(pp.load(tmp_path / "model").predict_proba(rows), classifier.predict_proba(rows), 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "dirt"), in_turn(["qda", "additive", "knn", "crossed", "naive_bayes"], offset=6))
def test_so_does_the_graph(model, dirt, tmp_path):
    classifier, rows = fitted(model, dirt), some_rows(dirt)

    found = answers_of_the_graph(classifier, rows, tmp_path)["probabilities"]

    np.testing.assert_allclose(found, classifier.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize(("model", "dirt"), in_turn(["additive", "logistic"]))
def test_the_commands_give_the_same_views(model, dirt, run):
    (X, y, _), (later, labels, _) = table(dirt), table(dirt, later=True)
    classifier, rows = fitted(model, dirt), some_rows(dirt)[:-1]
    X.assign(label=y).to_csv("train.csv", index=False)
    later.assign(label=labels).to_csv("test.csv", index=False)
    rows.to_csv("rows.csv", index=False)
    data = "data.path=train.csv", "data.test_path=test.csv", "data.by=home"

    trained = run("train", f"model={model}", *data, "validation=none", "report=false", "output_dir=out")
    predicted = run("predict", "model_path=out", "data.path=rows.csv", "output=answers.csv")

    assert trained.status == predicted.status == 0
    np.testing.assert_allclose(pd.read_csv("answers.csv")["p_good"], classifier.predict_proba(rows)[:, 1], atol=1e-5)
    card = pd.read_csv("out/scorecard.csv")
    np.testing.assert_allclose(added_up(card, rows), log_odds(classifier, rows), atol=1e-4)
    by_home = pp.evaluate(classifier, later, labels, by="home").by_group
    np.testing.assert_allclose(pd.read_csv("out/groups.csv")["accuracy"], by_home["accuracy"], atol=1e-5)

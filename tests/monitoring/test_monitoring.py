import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss

import ptpattern as pp
from tests.compatibility.record import HERE


def draw(count, seed, share=0.3):
    generator = np.random.default_rng(seed)
    y = generator.random(count) < share
    columns = {
        "noise": generator.normal(size=count),
        "weak": generator.normal(size=count) + 0.7 * y,
        "tree": np.where(generator.random(count) < 0.2 + 0.4 * y, "oak", generator.choice(["elm", "ash"], count)),
        "strong": (generator.normal(size=count) + 2 * y).round(1),
    }
    return pd.DataFrame(columns), y


@pytest.fixture(scope="module")
def selection():
    return pp.select_order(pp.LDA(), *draw(3000, 0), {})


def test_importance_ranks_the_users_columns_and_noise_last(selection):
    table = pp.importance(selection.best, *draw(3000, 1))

    assert (table.index[0], table.index[-1], len(table)) == ("strong", "noise", 4)
    assert (table["low"] > 0).tolist() == [True, True, True, False]
    assert ((table["low"] < table["importance"]) & (table["importance"] < table["high"])).all()


def test_importance_is_the_rise_of_the_metric(selection):
    (X, y), best = draw(4000, 1), selection.best
    shuffled = [X.assign(strong=X["strong"].sample(frac=1, random_state=seed).to_numpy()) for seed in range(5)]
    intact, *losses = (brier_score_loss(y, best.predict_proba(rows)[:, 1]) for rows in [X, *shuffled])

    assert pp.importance(best, X, y)["importance"]["strong"] == pytest.approx(np.mean(losses) - intact, rel=0.05)
    assert pp.importance(best, X, y, metric="auroc")["importance"]["strong"] > 0.1


@pytest.mark.parametrize("count", [3, 30, 300, 30_000])
def test_unchanged_rows_raise_no_alarm(count, selection):
    checkups = [pp.evaluate(selection.best, draw(count, seed)[0]) for seed in range(1, 31)]

    assert sum(each.drift["drifted"].any() or each.class_shares["drifted"].any() for each in checkups) <= 1


def test_another_dtype_is_no_drift():
    X, y = draw(3000, 0)
    x = X[["strong"]].to_numpy() % 0.3

    assert not pp.evaluate(pp.Classifier().fit(x.astype("float32"), y), x).drift["drifted"].any()


@pytest.mark.filterwarnings("ignore::ptpattern.errors.Caution")
@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("weak", lambda values: values + 0.4),
        ("noise", lambda values: values * 2),
        ("strong", lambda values: values.mask(values.index % 10 == 0)),
        ("tree", lambda values: values.replace("elm", "oak")),
        ("tree", lambda values: values.replace("ash", "fir")),
    ],
    ids=["shifted", "spread", "gaps", "merged", "new symbol"],
)
def test_a_changed_column_is_named_first_and_alone(column, change, selection):
    X = draw(1000, 1)[0]

    checkup = pp.evaluate(selection.best, X.assign(**{column: change(X[column])}))

    assert checkup.drift.index[0] == column
    assert checkup.drift["drifted"].tolist() == [True, False, False, False]
    assert checkup.metrics is None


def test_each_metric_stands_beside_its_promise(selection):
    X, y = draw(2000, 1)

    checkup, stale = pp.evaluate(selection.best, X, y), pp.evaluate(selection.best, X, y ^ (np.arange(2000) % 7 == 0))

    assert checkup.metrics["accuracy"] == checkup.table["now"]["accuracy"] == selection.best.score(X, y)
    for name, promised in checkup.table["promised"].items():
        assert promised == pytest.approx(selection.metrics[name], abs=1e-6)
    assert (checkup.is_worse, stale.is_worse) == (False, True)


def test_the_promise_follows_a_change_of_the_decision(selection):
    costs = {True: {False: 6}}

    promised = pp.evaluate(selection.best.with_decision(costs=costs), *draw(500, 1)).promised

    assert promised["risk"] == pytest.approx(
        pp.cross_validate(pp.Classifier(costs=costs), *draw(3000, 0)).metrics["risk"]
    )


def test_shares_of_the_classes_drift_with_labels_and_without(selection):
    X, y = draw(1000, 1, share=0.5)

    assert pp.evaluate(selection.best, X, y).class_shares["now"].tolist() == pytest.approx([1 - y.mean(), y.mean()])
    assert all(pp.evaluate(selection.best, X, labels).class_shares["drifted"].all() for labels in (y, None))


def test_all_batches_of_a_partial_fit_count():
    (X, y), (later, z) = draw(2000, 0), draw(2000, 1)
    later["weak"] += 3
    fitted = pp.Classifier().partial_fit(X, y).partial_fit(later, z)

    assert not pp.evaluate(fitted, pd.concat([X, later])).drift["drifted"].any()


def test_a_model_of_the_first_release_is_scored_and_explained_but_has_no_drift():
    old, (X, y) = (
        pp.load(HERE / "models" / "lda.safetensors"),
        pp.read_table(HERE / "train.csv", "label", missing=[-999]),
    )

    with pytest.warns(pp.Note, match="drift is unknown"):
        checkup = pp.evaluate(old, X, y)

    likeliest = old.predict_proba(X[:5]).max(1)
    assert checkup.metrics["accuracy"] == old.score(X, y) and checkup.drift.empty
    np.testing.assert_allclose(old.explain(X[:5]).sum(axis=1), np.log(likeliest / (1 - likeliest)), atol=1e-5)
    assert old.calibrate(X, y, coverage=0.8, unfamiliar=0.1).decide(X)["unfamiliar"].mean() < 0.11


def categories(chances, count, generator):
    return pd.DataFrame(
        {"shop": np.char.add("s", generator.choice(len(chances), count, p=chances / chances.sum()).astype(str))}
    )


@pytest.mark.parametrize(
    "chances",
    [np.ones(200), np.ones(800), 1 / np.arange(1, 3000), np.array([1000, 1000, *[0.02] * 500])],
    ids=["200 alike", "800 alike", "Zipf's law", "two and a long tail"],
)
@pytest.mark.filterwarnings("ignore::ptpattern.Caution")
def test_many_categories_raise_no_alarm_until_they_change(chances):
    generator, alarms = np.random.default_rng(0), 0
    for _ in range(30):
        fitted = pp.Classifier(pp.NaiveBayes(), symbolic=["shop"]).fit(
            categories(chances, 2000, generator), [0, 1] * 1000
        )
        later = categories(chances, 2000, generator)
        alarms += pp.evaluate(fitted, later).drift["drifted"].any()

    assert alarms <= 1
    for cell in "new", None, "s7":
        assert pp.evaluate(fitted, later.mask(generator.random((2000, 1)) < 0.3, cell)).drift["drifted"].all()


def test_a_fourth_of_a_public_table_has_not_drifted_from_the_rest(public):
    X, y = public("credit_default")
    is_fourth = np.arange(len(X)) % 4 == 3

    for earlier in is_fourth, ~is_fourth:
        assert not pp.evaluate(pp.Classifier().fit(X[earlier], y[earlier]), X[~earlier]).drift["drifted"].any()


@pytest.mark.parametrize(
    ("options", "shift", "aim"),
    [
        ({"operating_point": {"class": True, "recall": 0.9}}, -1.5, "recall"),
        ({"operating_point": {"class": True, "false_alarms": 0.05}}, 1.5, "false_alarms"),
        ({"operating_point": {"class": True, "precision": 0.8}}, 1.5, "precision"),
        ({"max_error": 0.05}, 1.5, "accepted_error"),
        ({"coverage": 0.9}, 1.5, "coverage"),
    ],
)
def test_a_model_that_misses_its_aim_is_worse_though_the_open_rate_improves(selection, options, shift, aim):
    classifier, (X, y) = selection.best.with_decision(**options), draw(2000, 1)

    shifted = pp.evaluate(classifier, X.assign(strong=X["strong"] + shift), y)

    assert shifted.is_worse and shifted.missed_aims == [aim]
    unchanged = (
        pp.evaluate(pp.Classifier(**options).fit(*draw(1000, seed)), *draw(1000, 99 + seed)) for seed in range(40)
    )
    assert sum(bool(each.missed_aims) for each in unchanged) <= 4  # 1 is expected


def test_under_priors_a_choice_and_its_promise_are_for_rows_in_those_shares():
    (X, y), later = draw(1500, 0, share=0.5), draw(8000, 1, share=0.05)

    selection = pp.select_order(pp.Classifier(pp.KNN(), priors={False: 0.95, True: 0.05}), X, y, {"k": [1, 45]})

    assert selection.best_params == {"k": 45}
    assert selection.metrics["risk"] == pytest.approx(1 - selection.best.score(*later), abs=0.015)
    assert pp.evaluate(selection.best, *later).is_worse is False
    assert selection.best.held_out_.weight.unique().tolist() == [1]  # which other priors will need


def test_the_promise_in_the_table_is_without_the_luck_of_the_choice():
    chosen = pp.select_order(pp.KNN(), *draw(200, 0), {"k": range(1, 30)})

    promised = pp.evaluate(chosen.best, *draw(200, 1)).table["promised"]

    assert promised["risk"] == chosen.metrics["corrected_risk"] > chosen.metrics["risk"]
    assert promised["accuracy"] == chosen.metrics["corrected_accuracy"]

"""Every aim of a decision, in every population, for a single model and a blend, against fresh rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, t

import ptpattern as pp
from tests.grid.populations import AIMS, OPEN_FIGURES, PRIORS, SETTINGS, blend, outcomes, sample, single

CHANCE = 0.001  # with which a kept promise fails one check
# The saved model may be so much better than promised, since the folds have learnt from fewer rows.
FEWER_ROWS, FEWER_ROWS_WITH_TIME = 0.01, 0.03
MERITS = ("recall", "precision", "coverage", "accuracy")
GOALS = {"recall": 0.8, "false_alarms": 0.2, "precision": 0.35, "accepted_error": 0.15, "coverage": 0.9}
SIZES = [
    (single, 8),
    (blend, 5),
    pytest.param(single, 40, marks=pytest.mark.slow),
    pytest.param(blend, 16, marks=pytest.mark.slow),
]


def sampling_error(values):
    return t.isf(CHANCE / 2, len(values) - 1) * values.sem()


def is_at_most(alarms, rate):
    alarms = alarms.dropna().astype(bool)
    return alarms.sum() <= binom.isf(CHANCE, len(alarms), rate)


@pytest.mark.parametrize(("fit", "seeds"), SIZES)
def test_promises_hold_on_fresh_rows(fit, seeds):
    """Each cell is checked alone, and each aim over several settings, where the sampling error is far less."""
    table = pd.concat({setting: outcomes(fit, setting, seeds) for setting in SETTINGS}, names=["setting", "line"])
    table["has_time"] = ["time" in SETTINGS[setting] for setting, _ in table.index]
    for cell, found in [*table.groupby(["setting", "aim"]), *table.groupby(["has_time", "aim"])]:
        assert len(found) >= seeds / 2, cell
        aim = cell[1]
        caution = FEWER_ROWS_WITH_TIME if found["has_time"].all() else FEWER_ROWS
        figures = {"excess": aim, "open_excess": OPEN_FIGURES.get(aim, "risk"), "log_loss_excess": "log_loss"}
        for column, figure in figures.items():
            shortfall = -found[column] if figure in MERITS else found[column]
            error = sampling_error(shortfall)
            assert -caution - error <= shortfall.mean() <= error, (cell, figure)
        if aim in GOALS:
            sign = -1 if aim in MERITS else 1
            assert (sign * found["promised"] <= sign * GOALS[aim] + 0.005).all(), cell
    for aim, found in table.groupby("aim"):
        assert is_at_most(~found["is_covered"], 0.08), aim
        assert is_at_most(found["is_worse"], 0.05), aim
        for alarm in ("predictions_drifted", "columns_drifted", "labels_drifted"):
            assert is_at_most(found[alarm], 0.01), (aim, alarm)


@pytest.mark.parametrize("setting", SETTINGS)
def test_real_changes_are_found(setting):
    classifier, later = single(setting, 0), sample(setting, 1, rows=3000)
    shifted = pp.evaluate(classifier, later.X.assign(x4=later.X["x4"] + 1))
    assert shifted.drift.index[shifted.drift["drifted"]].tolist() == ["x4"]
    flipped = pp.evaluate(classifier, later.X.assign(x0=-later.X["x0"]), later.y, sample_weight=later.weight)
    assert flipped.is_worse
    is_kept = (later.y == "bad") | (np.arange(3000) % 50 == 0)
    assert pp.evaluate(classifier, later.X[is_kept], later.y[is_kept]).class_shares["drifted"].all()
    finder = classifier.with_decision(**AIMS["recall"])  # since under priors the Bayes rule seldom says bad
    assert pp.evaluate(finder, later.X[is_kept]).class_shares["drifted"].all()


def test_rows_in_the_declared_priors_have_not_drifted():
    later = sample("priors", 1, rows=6000)
    is_bad = later.y == "bad"
    rows = np.r_[np.flatnonzero(~is_bad), np.flatnonzero(is_bad)[: round((~is_bad).sum() * 0.15 / 0.85)]]
    checkup = pp.evaluate(single("priors", 0), later.X.iloc[rows], later.y[rows])
    assert checkup.promised["priors"] == pytest.approx(list(PRIORS.values()))
    assert not checkup.is_worse
    assert not checkup.drift["drifted"].any()
    assert not checkup.class_shares["drifted"].any()


def test_dates_may_move_on_but_not_back():
    drawn = sample("plain", 0, rows=1500)
    X = drawn.X.assign(applied=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(1500), "D"))
    classifier = pp.Classifier(pp.LDA()).fit(X[500:1000], drawn.y[500:1000])
    assert not pp.evaluate(classifier, X[1000:]).drift["drifted"].any()
    assert pp.evaluate(classifier, X[:500]).drift["drifted"]["applied"]


def test_with_time_the_promise_is_the_saved_models():
    """Later periods have more rows to learn from, and more of the rare class, so the folds' scales all differ."""
    generator = np.random.default_rng(0)
    period = np.arange(4000) // 400
    X = generator.normal(size=(4000, 3))
    y = 1 * (1.5 * X[:, 0] - 3.5 + 0.3 * period > generator.logistic(size=4000))
    classifier = pp.Classifier(pp.Logistic(), operating_point={"class": 1, "recall": 0.8})
    best = pp.select_order(classifier, X, y, {}, time=period).best
    is_called, is_tested = best.predict(X) == 1, period >= 4
    assert is_called[is_tested & (y == 1)].mean() == pytest.approx(0.8, abs=0.04)
    assert is_called[is_tested & (y == 0)].mean() == pytest.approx(best.promised_["false_alarms"], abs=0.04)


@pytest.mark.parametrize("has_labels", [True, False])
def test_priors_for_a_rare_class_hide_no_drift(has_labels):
    generator = np.random.default_rng(0)
    y = 1 * (np.arange(1600) % 80 == 0)
    X = pd.DataFrame(generator.normal(size=(1600, 2)) + np.outer(y, [2, 0]), columns=["a", "b"])
    classifier = pp.Classifier(pp.LDA(), priors="uniform").fit(X[:600], y[:600])
    checkup = pp.evaluate(classifier, X[600:].assign(b=X["b"] + 0.5), y[600:] if has_labels else None)
    assert checkup.drift["drifted"]["b"]


def test_a_model_that_estimates_its_priors_can_be_checked():
    classifier, later = single("plain", 0).with_decision(priors="estimate"), sample("plain", 1)
    assert not pp.evaluate(classifier, later.X).class_shares["drifted"].any()
    assert pp.importance(classifier, later.X, later.y).index[0] == "x0"


def test_a_precision_that_is_barely_in_reach_leaves_the_recall_a_useful_interval():
    found = outcomes(single, "all", 8).query("aim == 'precision'")
    assert found["is_covered"].all()
    assert found["width"].median() < 0.7

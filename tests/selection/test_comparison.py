import itertools
import signal
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.metrics import log_loss
from sklearn.svm import SVC

import ptpattern as pp
from ptpattern.errors import caution
from ptpattern.selection.search import Candidate, Search
from ptpattern.validation.cross_validation import CrossValidation
from tests.conftest import ROOT


@pytest.fixture(scope="module")
def rings():
    return make_circles(200, noise=0.15, factor=0.5, random_state=0)


def test_curved_models_win_on_rings_and_straight_ones_are_measurably_worse(rings):
    comparison = pp.compare(*rings, models=["lda", "qda", "knn", "logistic"], finetune=False)
    table = comparison.table.set_index("model")

    assert {comparison.winner, comparison.cheapest} <= {"qda", "knn"}
    assert table["risk"][2:].is_monotonic_increasing
    assert table["differs"].to_dict() == {"qda": False, "knn": False, "lda": True, "logistic": True, "baseline": True}
    assert table.loc["baseline", "accuracy"] == 0.5
    assert (table[["fit_seconds", "predict_seconds_per_row", "model_bytes"]] > 0).all(axis=None)
    assert 0.85 < comparison.corrected_accuracy <= table["accuracy"].max()
    assert 0 < comparison.bayes_error[0] < comparison.bayes_error[1] < 0.2
    assert comparison.best.score(*rings) > 0.9


def test_the_default_shows_trees_and_the_lectures_classifiers_and_one_seed_gives_one_model(rings, monkeypatch):
    comparison = pp.compare(*rings)
    monkeypatch.setattr(time, "monotonic", itertools.count(step=1000).__next__)  # a very busy machine

    assert {"boosting", "forest", "lda", "qda", "naive_bayes", "knn", "logistic"} < set(comparison.table["model"])
    assert not (comparison.skipped or comparison.cut_short) and comparison.corrected_accuracy > 0.85
    np.testing.assert_array_equal(
        pp.compare(*rings).best.predict_proba(rings[0]), comparison.best.predict_proba(rings[0])
    )


@pytest.mark.slow
def test_thorough_tries_every_learnt_model_and_the_best_generative_ones_can_be_fine_tuned(mixed):
    comparison = pp.compare(*mixed, folds=2, preset="thorough", finetune=True)
    names = set(comparison.table["model"])

    repeats = {"rules", "gaussian_map", "gaussian_ml", "one_vs_rest", "one_vs_one", "mlp_textbook"}
    assert names >= {"baseline", "ensemble", *pp.MODELS} - repeats
    assert sum(name.endswith("+finetune") for name in names) == 2
    assert not comparison.skipped


def test_a_model_that_is_far_behind_is_not_tried_with_its_later_settings():
    X, y = make_circles(200, noise=0.05, factor=0.3, random_state=0)
    template = pp.Classifier()
    search = Search(CrossValidation.of(template, template.encode(X, y), 2, 1, 0.2, "risk"), is_comparison=True)
    models = {"lda": pp.LDA(), "qda": pp.QDA()}

    search.run([Candidate(name, pp.Classifier(models[name]), {}) for name in ("lda", "qda", "lda", "qda")])

    assert [trial.name for trial in search.trials] == ["lda", "qda", "qda"] == sorted(search.planned.elements())


def test_raw_columns_win_where_scaling_would_magnify_noise():
    generator, y = np.random.default_rng(0), np.arange(200) % 2
    X = np.c_[generator.normal(3 * y), generator.normal(0, 0.01, (200, 150))]

    assert "features=none" in pp.compare(X, y, models=["knn"]).table["params"][0]


def test_a_spent_budget_skips_the_dearer_models_and_says_so(rings):
    with pytest.warns(pp.Note, match="the budget cut 'mlp' off the list"):
        comparison = pp.compare(*rings, models=["mlp", "qda"], budget=0)

    assert comparison.winner == "qda"
    assert comparison.skipped == {"mlp": "skipped: the budget of 0 s ran out"}


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only as prototypes are fitted, by a second each time."""
    now, fit = [0.0], pp.Prototypes._fit

    def slowly(model, data):
        fit(model, data)
        now[0] += 1

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(pp.Prototypes, "_fit", slowly)
    return now


def test_a_budget_cuts_the_end_off_the_same_list_and_the_winner_still_learns_all_rows(rings, clock):
    models = ["lda", "kmeans", "gmm"]

    capped = pp.compare(*rings, models=models, budget=20)

    assert (capped.cut_short, list(capped.skipped), clock[0] <= 20) == ({"kmeans": (3, 10)}, ["gmm"], True)
    assert (capped.winner, capped.best.model_.counts_.sum()) == ("kmeans", 200)
    whole = pp.compare(*rings, models=models).trials["kmeans"]
    assert [trial.evaluation.loss for trial in capped.trials["kmeans"]] == [each.evaluation.loss for each in whole[:3]]


@pytest.mark.parametrize("budget", [13, 17, 21, 25])
def test_a_budget_is_passed_by_at_most_one_fit_besides_the_winners(budget, rings, clock):
    pp.compare(*rings, models=["lda", "kmeans"], budget=budget)

    assert budget - 5 <= clock[0] <= budget + 2


@pytest.fixture(scope="module")
def halves():
    """A ring in two columns and a slope in a third, so that no one model has it all."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(900, 3))
    return X, (np.where(X[:, 2] > 0, X[:, 0] * X[:, 1], np.abs(X[:, 0]) - 0.7) + generator.normal(0, 0.2, 900) > 0) * 1


def test_the_ensemble_beats_its_members_and_is_a_model_like_any_other(halves, tmp_path):
    X, y = halves
    options = {"finetune": False, "metric": "brier", "budget": None}
    comparison = pp.compare(X, y, models=["qda", "knn", "additive", "ensemble"], **options)
    best, sizes = comparison.best, comparison.table.set_index("model")["model_bytes"]
    best.save(tmp_path / "m")

    assert (comparison.winner, len(best.model_.models_)) == ("ensemble", 5 * len(best.model_.members))
    assert (tmp_path / "m").stat().st_size == sizes["ensemble"] > sizes["additive"]
    np.testing.assert_array_equal(pp.load(tmp_path / "m").predict_proba(X), best.predict_proba(X))
    fresh = np.random.default_rng(1).normal(size=(2000, 3))
    assert best.with_decision(costs={1: {0: 9}}).predict(fresh).mean() > best.predict(fresh).mean() + 0.1
    np.testing.assert_array_equal(clone(best).fit(X, y).predict_proba(X), best.predict_proba(X))
    assert "ensemble" not in set(pp.compare(X, y, models=["qda", "knn"], **options).table["model"])


@pytest.mark.slow
def test_on_random_labels_the_ensembles_score_stays_at_chance():
    scores = []
    for seed in range(6):
        X, y = np.random.default_rng(seed).normal(size=(200, 8)), np.arange(200) % 2
        models = ["lda", "qda", "knn", "naive_bayes", "ensemble"]
        comparison = pp.compare(X, y, models=models, finetune=False, metric="auroc", seed=seed, budget=None)
        scores.append([comparison.table.set_index("model")["auroc"]["ensemble"], comparison.metrics["corrected_auroc"]])

    assert np.mean(scores, 0).tolist() == pytest.approx([0.5, 0.5], abs=0.05)


def test_an_interruption_keeps_the_finished_rows(rings, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(pp.KNN, "_fit", interrupted)
    comparison = pp.compare(*rings, models=["qda", "knn", "mlp"], finetune=False)

    assert (comparison.interrupted, comparison.winner, list(comparison.skipped)) == (True, "qda", ["knn", "mlp"])


def test_an_interruption_of_a_reference_keeps_the_winner(rings, monkeypatch):
    monkeypatch.setattr(SVC, "fit", lambda *arguments: signal.raise_signal(signal.SIGINT))

    comparison = pp.compare(*rings, models=["qda", SVC()])

    assert (comparison.interrupted, comparison.winner) == (True, "qda")


def test_a_winner_that_is_certain_and_wrong_is_calibrated_unless_the_user_says_otherwise():
    X, y = make_circles(3000, noise=0.3, factor=0.5, random_state=1)
    options = {"models": [pp.KNN(k=3, weights="kernel")], "metric": "auroc"}

    usual, plain = (pp.compare(X[:1500], y[:1500], **options, **more).best for more in ({}, {"calibration": "none"}))

    assert log_loss(y[1500:], usual.predict_proba(X[1500:])) < 0.6 < log_loss(y[1500:], plain.predict_proba(X[1500:]))


def test_like_on_the_same_rows_gives_the_ensemble_that_won(run, halves):
    pd.DataFrame(halves[0]).add_prefix("c").assign(label=halves[1])[:300].to_csv("t.csv", index=False)
    models = "models=[qda,{name:mlp,width:8,epochs:9,bins:0,sparsity:0.1},{name:forest,trees:9,leaf_rows:3},ensemble]"

    assert run("compare", "data.path=t.csv", models, "report=false", "output_dir=out").result()["model"] == "ensemble"
    run("train", "like=out", "validation=none", "report=false", "output_dir=again")

    np.testing.assert_array_equal(*(pp.load(folder).predict_proba(pd.read_csv("t.csv")) for folder in ("out", "again")))


def test_a_model_that_crashes_is_a_row_and_the_others_go_on(blobs, monkeypatch):
    monkeypatch.setattr(pp.Prototypes, "_fit", lambda self, data: 1 / 0)

    with pytest.warns(pp.Caution, match="no result for 'kmeans'. ZeroDivisionError"):
        comparison = pp.compare(*blobs, models=["kmeans", "gmm"], finetune=False)

    assert (comparison.winner, list(comparison.skipped)) == ("gmm", ["kmeans"])


def test_the_winners_cautions_are_told_and_no_others(blobs, monkeypatch):
    for kind in pp.Rules, pp.Prototypes:

        def fit(self, data, usual=kind._fit):
            caution(f"{self.key()} has doubts")
            usual(self, data)

        monkeypatch.setattr(kind, "_fit", fit)

    with pytest.warns(pp.Caution) as caught:
        pp.compare(*blobs, models=["kmeans"])

    assert [str(each.message) for each in caught] == ["prototypes has doubts"]


def test_the_bayes_error_does_not_depend_on_the_decision():
    X, y = pp.read_table(ROOT / "examples" / "loans.csv", target="outcome")

    plain, pointed = (
        pp.compare(X, y, 2, models=["lda", "knn"], **options).bayes_error
        for options in ({}, {"operating_point": {"class": "bad", "recall": 0.9}})
    )

    assert pointed == plain and plain[1] < 0.45

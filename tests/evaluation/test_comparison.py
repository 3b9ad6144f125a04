import time

import numpy as np
import pytest
from sklearn.datasets import make_circles

import ptpattern as pp
from ptpattern.errors import caution
from ptpattern.evaluation.validation import Validator


@pytest.fixture(scope="module")
def rings():
    return make_circles(200, noise=0.15, factor=0.5, random_state=0)


def test_curved_models_win_on_rings_and_straight_ones_are_measurably_worse(rings):
    comparison = pp.compare(*rings, models=["lda", "qda", "knn", "logistic"], finetune=False)
    table = comparison.table.set_index("model")

    assert {comparison.winner, comparison.cheapest} <= {"qda", "knn"}
    assert table["risk"].is_monotonic_increasing
    assert table["differs"].to_dict() == {"qda": False, "knn": False, "lda": True, "logistic": True, "baseline": True}
    assert table.loc["baseline", "accuracy"] == 0.5
    assert (table[["fit_seconds", "predict_seconds_per_row", "model_bytes"]] > 0).all(axis=None)
    assert 0.85 < comparison.corrected_accuracy <= table["accuracy"].max()
    assert 0 < comparison.bayes_error[0] < comparison.bayes_error[1] < 0.2
    assert comparison.best.score(*rings) > 0.9


def test_every_learnt_model_takes_part_and_the_best_generative_ones_are_fine_tuned(mixed):
    comparison = pp.compare(*mixed, folds=2, budget=None)
    names = set(comparison.table["model"])

    assert names >= {"baseline", *pp.MODELS} - {"rules", "gaussian_map", "gaussian_ml", "one_vs_rest", "one_vs_one"}
    assert sum(name.endswith("+finetune") for name in names) == 2
    assert not comparison.skipped


def test_raw_columns_win_where_scaling_would_magnify_noise():
    generator, y = np.random.default_rng(0), np.arange(200) % 2
    X = np.c_[generator.normal(3 * y), generator.normal(0, 0.01, (200, 150))]

    assert "features=none" in pp.compare(X, y, models=["knn"]).table["params"][0]


def test_a_spent_budget_skips_the_dearer_models_and_says_so(rings):
    comparison = pp.compare(*rings, models=["mlp", "qda"], budget=0)

    assert comparison.winner == "qda"
    assert comparison.skipped == dict.fromkeys(["mlp", "qda+finetune"], "skipped: the budget of 0 s ran out")


@pytest.mark.parametrize(("budget", "tried"), [(10_000, []), (90, [1, 9])])
def test_every_model_has_a_turn_before_any_tries_all_its_orders(rings, monkeypatch, budget, tried):
    clock, evaluate = [0.0], Validator.evaluate_into

    def slowly(validator, candidates, keep):
        evaluate(validator, candidates, keep)
        clock[0] += 9.5 * isinstance(candidates[0].model, pp.Prototypes | pp.MixtureClassifier)

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(Validator, "evaluate_into", slowly)
    comparison = pp.compare(*rings, models=["lda", "kmeans", "gmm"], budget=budget, finetune=False)

    assert not comparison.skipped
    assert sorted(count for count, _ in comparison.cut_short.values()) == tried


def test_an_interruption_keeps_the_finished_rows(rings, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(pp.KNN, "_fit", interrupted)
    comparison = pp.compare(*rings, models=["qda", "knn", "mlp"], finetune=False)

    assert (comparison.interrupted, comparison.winner, list(comparison.skipped)) == (True, "qda", ["knn", "mlp"])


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

import pandas as pd
import pytest
from sklearn.datasets import load_wine

import ptpattern as pp

SWEEP = ["train", "-m", "data=wine", "output_dir=out", "report=false"]


@pytest.mark.parametrize(
    "launcher", ["basic", *(pytest.param(name, marks=pytest.mark.slow) for name in ("joblib", "submitit_local"))]
)
def test_a_sweep_ranks_its_jobs_on_the_same_folds_and_a_failed_one_is_a_row(launcher, run):
    outcome = run(*SWEEP, "model=knn", "model.k=1,0,15", f"hydra/launcher={launcher}")
    board = pd.read_csv("out/leaderboard.csv")
    expected = pp.select_order(pp.KNN(), *load_wine(return_X_y=True), {"k": [1, 15]})

    assert outcome.status == 1
    assert "1 of 3 jobs failed" in outcome.err
    assert board["risk"][:2].tolist() == pytest.approx(sorted(expected.table["risk"]))
    assert (board["params"][2], "whole number from 1" in board["error"][2]) == ("k=0", True)
    assert pp.load("out").model_.k == outcome.result()["params"]["k"] == expected.best_params["k"]
    assert outcome.result()["validation"]["selected_from"] == 2


def test_a_sweep_runs_across_models_and_forgets_an_earlier_one_in_its_folder(run):
    run(*SWEEP, "model=lda,qda,fisher")
    outcome = run(*SWEEP, "model=rules,naive_bayes")

    assert outcome.status == 0
    assert pd.read_csv("out/leaderboard.csv")["model"].tolist() == ["naive_bayes", "rules"]


def test_a_sweep_whose_jobs_all_fail_says_why(run):
    outcome = run(*SWEEP, "model=lda,qda", "data.path=absent.csv")

    assert outcome.status == 2
    assert "every job failed" in outcome.err

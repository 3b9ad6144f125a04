import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import ptpattern as pp

QUIET = ["output_dir=out", "report=false"]
FIGURES = {
    *("method", "rows", "errors", "accuracy", "interval", "balanced_accuracy", "macro_f1"),
    *("log_loss", "risk", "rejected", "confusion"),
}


def test_the_main_job_reaches_its_accuracy_and_ends_with_a_command_that_works(run):
    outcome = run("train", "model=mlp", *QUIET)
    result, predicted = outcome.result(), run(*shlex.split(outcome.out.splitlines()[-1], posix=os.name == "posix")[1:])

    assert (outcome.status, outcome.err, predicted.status) == (0, "", 0)
    assert result["validation"]["accuracy"] >= 0.975
    assert (result["format"], result["model"], result["data"]["rows"], result["test"]) == (1, "mlp", 1797, None)
    assert set(result["validation"]) >= FIGURES
    assert set(result["resources"]) == {"fit_seconds", "predict_seconds_per_row", "model_bytes"}
    assert result["resources"]["model_bytes"] == Path("out/model.safetensors").stat().st_size
    assert predicted.out.startswith("prediction,p_0,p_1,")


def test_a_test_file_is_scored_by_the_model_of_all_training_rows(run, eggs):
    table = pd.read_csv(eggs)
    table[:150].to_csv("train.csv", index=False)
    table[150:].to_csv("test.csv", index=False)
    result = run(
        "train", "model=knn", "select={k:[1,9]}", "data.path=train.csv", "data.test_path=test.csv", *QUIET
    ).result()
    saved = pp.load("out/model.safetensors")

    assert saved.model_.counts_.sum() == 150
    assert result["test"]["errors"] == (saved.predict(table[150:]) != table["grade"][150:]).sum()
    assert set(result["test"]) >= FIGURES
    assert (result["validation"]["selected_from"], result["params"]["k"]) == (2, saved.model_.k)


@pytest.mark.parametrize(
    ("options", "method", "rows"),
    [
        (["validation=loo"], "loo", 150),
        (["validation=holdout"], "holdout", 30),
        (["validation.folds=3", "validation.repeats=2"], "kfold", 150),
    ],
    ids=str,
)
def test_each_way_to_validate(options, method, rows, run):
    validation = run("train", "model=lda", "data=iris", *options, *QUIET).result()["validation"]

    assert (validation["method"], validation["rows"]) == (method, rows)
    assert validation["accuracy_interval"][0] < 0.98 <= validation["accuracy_interval"][1]


def test_costs_features_and_fine_tuning_reach_the_saved_model(run):
    options = ["features=[standardize,pca]", "features.pca.components=3", "decision.costs={malignant:{benign:20}}"]
    outcome = run("train", "model=qda", "data=breast_cancer", *options, "finetune=true", "finetuning.steps=20", *QUIET)
    result, saved = outcome.result(), pp.load("out")
    (_, false_alarms), (missed, _) = result["validation"]["confusion"]

    assert result["validation"]["risk"] == pytest.approx((false_alarms + 20 * missed) / 569)
    assert (saved.model_.inputs_, saved.finetuning, saved.costs) == (3, {"steps": 20}, {"malignant": {"benign": 20}})


def test_the_egg_rules_are_judged_like_any_model(run, eggs):
    table = pd.read_csv(eggs)
    small, large = table.eval("weight < 10 and length < 3"), table.eval("weight > 20 and length > 5")
    result = run("train", "model=egg_rules", f"data.path={eggs}", *QUIET).result()

    assert (
        result["validation"]["errors"]
        == (np.select([small, large], ["medium", "jumbo"], "large") != table["grade"]).sum()
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train model=mpl", "Did you mean 'mlp'"),
        ("train model=knn model.kk=3", "Did you mean 'model.k'"),
        ("train model=knn model.k=0", "k=0"),
        ("train model=knn model.k=1,3", "Add -m"),
        ("train sede=1", "Did you mean 'seed'"),
        ("train data.path=absent.csv", "absent.csv"),
        ("train data.path=t.csv data.target=lable", "Did you mean 'label'"),
        ("train data.path=t.csv data.target=same", "only 1 class"),
        ("train data.path=t.csv data.target=x", "measurement"),
        ("train data.path=infinite.csv", "line 3"),
        ("train data=iris device=cuda:9", "cuda:9 is missing"),
        ("train data=iris model.learning_rate=1e6", "diverged"),
        ("train data=iris decision.priors={setosa:-1,versicolor:1,virginica:1}", "'setosa' is negative"),
        ("train data=iris decision.costs={Setosa:{virginica:3}}", "'Setosa'"),
        ("train data=iris model=knn select=auto validation=none", "validation=none"),
        ("train data=iris resume=absent", "not a folder"),
        ("train -m model=lda,qda data=iris trainer=ddp", "do not go together"),
        ("train t.csv", "data.path=t.csv"),
        ("compare data=iris models=[lad]", "Did you mean 'lda'"),
        ("compare data=iris model=lda", "compare does not take"),
        ("cluster data=iris k=500", "Lower k"),
        ("predict model_path=t.csv data.path=t.csv", "not a ptpattern model"),
        ("export", "model_path is missing"),
        ("trian", "Did you mean 'train'"),
    ],
)
def test_a_mistake_is_one_line_with_status_2_and_saves_nothing(arguments, words, run):
    pd.DataFrame({"x": np.linspace(0, 1, 80) ** 2, "same": "s", "label": ["a", "b"] * 40}).to_csv("t.csv", index=False)
    Path("infinite.csv").write_text("x,label\n1,a\ninf,b\n2,b\n")
    outcome = run(*arguments.split())

    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert outcome.err.startswith("error: ")
    assert words in outcome.err
    assert not list(Path().rglob("*.safetensors"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], ["torch", "hydra"]),
        (
            ["predict", "model_path=out", "data.path=out/sample.csv"],
            ["lightning", "torchmetrics", "matplotlib", "numba"],
        ),
    ],
    ids=["help", "predict"],
)
def test_quick_commands_import_nothing_slow(arguments, unwanted, run):
    run("train", "data=iris", "model.epochs=1", "validation=none", *QUIET)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ptpattern", *arguments], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    assert "ptpattern.cli" in imported
    assert not imported & set(unwanted)


def test_compare_leaves_a_leaderboard_and_the_winner(run):
    outcome = run("compare", "data=wine", "models=[lda,knn]", "finetune=false", *QUIET)
    result, board = outcome.result(), pd.read_csv("out/leaderboard.csv")

    assert list(board["model"]) == [result["model"], {"lda": "knn", "knn": "lda"}[result["model"]], "baseline"]
    assert result["validation"]["selected_from"] == board["orders"].sum()
    assert 0.93 < result["validation"]["corrected_accuracy"] <= result["validation"]["accuracy"]
    assert pp.load("out").model_.key() == result["model"]


def test_cluster_writes_assignments_centres_and_a_model_that_predict_applies(run, eggs):
    run("cluster", f"data.path={eggs}", "data.target=grade", "k=3", *QUIET)
    run("predict", "model_path=out", f"data.path={eggs}", "output=again.csv")
    assigned, table = pd.read_csv("out/assignments.csv"), pd.read_csv(eggs)

    assert assigned["cluster"].equals(pd.read_csv("again.csv")["cluster"])
    np.testing.assert_allclose(
        pd.read_csv("out/centers.csv")["weight"], table.groupby(assigned["cluster"])["weight"].mean()
    )


def test_export_takes_another_decision(run):
    run("train", "data=iris", "model=lda", *QUIET)
    run("export", "model_path=out", "output=m.onnx", "decision.reject_cost=0")
    session = onnxruntime.InferenceSession("m.onnx")
    _, prediction, _, rejected = session.run(None, {"x": np.array([[6.0, 2.2, 4, 1]])})

    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"])[prediction[0]] == "versicolor"
    assert rejected.all()


class PowerOfDistance(pp.Model):
    power: float = 1.0
    width: int = 3  # which the default model has too

    def _fit(self, data):
        self.means_ = data.total(lambda rows: pp.Marginals.of(rows.x, rows.weight, rows.y, len(data.classes))).mean

    def scores(self, x):
        return -(x[:, None] - self.means_).abs().pow(self.power).sum(2)


@pytest.mark.parametrize(("given", "power"), [([], 1), (["model.power=2"], 2), (["-m", "model.power=2,2"], 2)])
def test_a_model_of_the_users_own_has_its_own_defaults_and_the_options_given(given, power, run):
    outcome = run("train", "data=iris", "model.name=power_of_distance", *given, *QUIET)

    assert outcome.result()["params"] == {"power": power, "width": 3}


def test_a_mistake_beside_a_model_of_the_users_own_is_named(run):
    def error(mistake):
        return run("train", "data=iris", "model.name=power_of_distance", mistake, *QUIET).err

    assert "Did you mean 'power'?" in error("model.powr=2")
    assert "Did you mean 'seed'?" in error("sed=2")


def test_the_option_that_a_spent_budget_offers_is_taken(run):
    options = ["compare", "data=iris", "models=[lda,qda]", *QUIET]
    offered = re.search(r"Pass (\S+) to try all", run(*options, "budget=0").err)[1]

    assert run(*options, offered).result()["comparison"]["skipped"] == {}

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import ptpattern as pp

QUIET = "report=false"


@pytest.fixture
def files(run, mixed):
    """The later file has other rows, its columns in another order, and another separator."""
    X, y = mixed
    table = X.assign(kind=y, ward=np.arange(120) // 4, zip=np.arange(120) % 3).fillna({"b": -999})
    table[::2].to_csv("first.csv", index=False)
    table[1::2][list(table)[::-1]].to_csv("next.csv", index=False, sep=";")
    return ["data.path=first.csv", "data.target=5", "data.missing=[-999]", "data.group=6", "data.drop=[zip]", QUIET]


def test_a_run_is_repeated_on_new_rows_with_its_order_its_reading_and_its_decision(files, run):
    Path("costs.csv").write_text(",high,low,mid\nhigh,0,1,1\nlow,1,0,4\nmid,1,1,0\n")
    choices = ["model=knn", "features=[robust_scale,pca]", "select={k:[2,9]}", "decision.costs=costs.csv", "seed=3"]
    choices += ["decision.coverage=0.8", "validation.folds=3", "validation.metric=log_loss"]
    first = run("train", *files, *choices, "output_dir=first").result("first")
    Path("costs.csv").unlink()

    again = run("train", "like=first", "data.path=next.csv", QUIET, "output_dir=out").result()

    before, after = pp.load("first"), pp.load("out")
    assert (again["model"], again["params"], again["features"]) == ("knn", first["params"], first["features"])
    assert (again["data"]["source"], again["validation"]["metric"], after.seed) == ("next.csv", "log_loss", 3)
    assert (set(again["data"]["numeric"]), after.coverage) == (set("abcd"), 0.8)
    assert after.decision_.costs_.tolist() == before.decision_.costs_.tolist()
    assert min(field.low for field in after.schema_.fields if field.low) > -999
    repeated = run("train", "--config-dir=out", "--config-name=config", "output_dir=third").result("third")
    assert repeated["validation"] == again["validation"]


def test_roles_stay_and_other_columns_are_named(run, mixed):
    table = mixed[0].assign(grade=["1", "2", "X"] * 40, old=1.5, kind=mixed[1])
    table.to_csv("first.csv", index=False)
    table.drop(columns=["old", "a"]).assign(grade=[1, 2] * 60, extra=0.5).to_csv("next.csv", index=False)
    run("train", "model=lda", "data.path=first.csv", "data.drop=[old]", QUIET, "output_dir=first")

    outcome = run("train", "like=first", "data.path=next.csv", QUIET, "output_dir=out")

    assert outcome.result()["data"]["symbolic"] == ["tree", "grade"]
    assert "lacks 'a'" in outcome.err and "no column 'extra'" in outcome.err


def test_a_repeated_run_is_repeated_again_without_the_first(run):
    run("train", "model=knn", "model.k=9", "data=iris", QUIET, "output_dir=first")
    run("train", "like=first", QUIET, "output_dir=second")
    run("train", "model=qda", "data=wine", QUIET, "output_dir=first")

    run("train", "--config-dir=second", "--config-name=config", QUIET, "output_dir=out")

    assert (pp.load("out").model_.k, pp.load("out").n_features_in_) == (9, 4)


@pytest.mark.parametrize("models", ["[knn,naive_bayes]", "[ensemble,lda,naive_bayes]"])
def test_the_winner_of_a_comparison_is_repeated_also_from_its_configuration(models, run, eggs):
    compared = run("compare", f"data.path={eggs}", f"models={models}", "finetune=false", QUIET, "output_dir=first")

    for way in (["like=first", f"data.path={eggs}"], ["--config-dir=first", "--config-name=config"]):
        assert run("train", *way, QUIET, "output_dir=out").result()["params"] == compared.result("first")["params"]


def test_an_ensemble_from_python_is_repeated_and_given_options_win(run, eggs):
    X, y = pp.read_table(eggs)
    ensemble = pp.Ensemble([pp.LDA(), (pp.KNN(3), [])], [3, 1], folds=2)
    pp.Classifier(ensemble, drop=["shell"], priors=pd.Series(1 / 3, y.unique()), reject_cost=0.2).fit(X, y).save("m")

    run("train", "like=m", f"data.path={eggs}", "decision.reject_cost=none", "validation=none", QUIET, "output_dir=out")

    again = pp.load("out")
    assert (repr(again.model), again.reject_cost, "shell" in again.schema_.ignored) == (repr(ensemble), None, True)
    assert again.decision_.priors_.tolist() == pytest.approx([1 / 3] * 3)


def leaderboard(run, *options):
    outcome = run("compare", *options, QUIET, "output_dir=first")
    assert outcome.status == 0, outcome.err
    return pd.read_csv("first/leaderboard.csv", index_col="model")


def row_again(run, name, *options):
    outcome = run("train", "like=first", f"model={name}", *options, QUIET, "output_dir=out")
    assert outcome.status == 0, outcome.err
    return outcome.result()


@pytest.mark.parametrize(
    "options",
    [
        ["models={near:{name:knn,weights:distance},qda:qda,lda:lda}", "finetune=true", "validation.folds=3"],
        ["models=[logistic,naive_bayes]", "features=[robust_scale,pca]", "decision.priors=uniform", "seed=3"],
    ],
    ids=["names", "steps"],
)
def test_each_row_of_a_comparison_is_repeated_with_its_figures(options, files, run):
    board = leaderboard(run, *files[:-1], *options, "validation.metric=log_loss")

    for name, row in board.iterrows():
        validation = row_again(run, name)["validation"]

        assert [validation["log_loss"], validation["risk"]] == pytest.approx([row["log_loss"], row["risk"]], abs=1e-6)


@pytest.mark.slow
def test_a_row_has_the_settings_of_its_preset(run):
    board = leaderboard(run, "data=iris", "preset=quick", "validation.metric=auroc", "validation.folds=2")

    again = row_again(run, "boosting")

    assert (again["params"]["early_stopping"], again["params"]["column_share"]) == (False, 0.25)
    assert again["validation"]["log_loss"] == pytest.approx(board["log_loss"]["boosting"], abs=1e-6)


def test_a_row_that_did_best_without_scaling_is_repeated_without_it(run):
    generator = np.random.default_rng(0)
    y = np.arange(120) % 2
    table = pd.DataFrame(generator.normal(size=(120, 20))).add_prefix("noise")
    table.assign(signal=100 * y + generator.normal(size=120), kind=y).to_csv("rows.csv", index=False)
    board = leaderboard(run, "data.path=rows.csv", "models=[knn,lda]", "validation.metric=log_loss")

    assert "features=none" in board["params"]["knn"]
    assert row_again(run, "knn")["features"] == ["fill_gaps"]
    assert "standardize" in row_again(run, "knn", "features=auto")["features"]


def test_only_the_winner_has_the_calibration_that_the_comparison_found(run):
    board = leaderboard(run, "data=breast_cancer", "models=[naive_bayes,rules]")
    assert pp.load("first").calibration == "auto"

    assert row_again(run, "naive_bayes")["validation"]["log_loss"] == pytest.approx(board["log_loss"]["naive_bayes"])
    for name in ("rules", "lda"):
        row_again(run, name)
        assert pp.load("out").decision_.tuned_options == []


def test_options_that_are_typed_anew_replace_those_of_a_row(run):
    leaderboard(run, "data=iris", "models={knn:{name:knn,k:7,metric:manhattan},far:{name:knn,k:9,metric:cosine}}")

    for name, metric in [("knn", "manhattan"), ("far", "cosine")]:
        again = row_again(run, name, "model.k=1", "features=pca")
        assert (again["params"]["k"], again["params"]["metric"], again["features"][-1]) == (1, metric, "pca")
    repeated = run("train", "--config-dir=out", "--config-name=config", QUIET, "output_dir=third").result("third")
    assert repeated["validation"] == again["validation"]
    assert run("train", "-m", "like=first", "model=knn", "model.k=3,5", QUIET, "output_dir=out").status == 0
    assert pp.load("out").model_.metric == "manhattan"


@pytest.mark.parametrize("earlier", [["compare", "models=[knn]"], ["train", "model=knn", "features=pca"]], ids=str)
def test_a_model_with_no_row_has_its_defaults_on_the_same_folds(earlier, run):
    shared = ["data=wine", "validation.folds=3", "decision.reject_cost=0.2", "seed=5", QUIET]
    run(*earlier, *shared, "output_dir=first")
    expected = run("train", "model=qda", *shared, "output_dir=plain").result("plain")

    outcome = run("train", "like=first", "model=qda", QUIET, "output_dir=out")

    assert outcome.result()["validation"] == expected["validation"]
    assert "qda starts from its default options" in outcome.err


def test_a_comparison_that_kept_no_settings_is_refused_for_its_rows(run):
    leaderboard(run, "data=iris", "models=[lda,qda]")
    Path("first/candidates.safetensors").unlink()

    assert "Run compare again" in run("train", "like=first", "model=qda").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train like=first model.depth=1", "Name the model too"),
        ("train like=first experiment=knn_k", "does not go with experiment"),
        ("train like=first model=ldaa", "nor a row of first that can be saved. Did you mean 'lda'?"),
        ("train like=first model=qda output_dir=first", "would replace its input"),
        ("train like=first output_dir=first", "would replace its input"),
        ("train finetuning=true", "write finetune=true"),
        ("train like=absent", "no model file"),
        ("compare --config-dir=first --config-name=config", "not those of compare"),
        ("train -cd first -cn config model=knn", "does not go with model=knn"),
        ("train --config-dir first --config-name config sed=1", "sed is not an option"),
    ],
)
def test_a_mistake_is_refused(words, message, run):
    run("train", "model=lda", "data=iris", QUIET, "output_dir=first")

    outcome = run(*words.split())

    assert (outcome.status, message in outcome.err) == (2, True)


def test_a_sweep_may_mix_rows_of_a_comparison_with_other_models(run):
    leaderboard(run, "data=iris", "models=[lda,qda,ensemble]")
    alone = run("train", "like=first", "model=gaussian_ml", QUIET, "output_dir=alone").result("alone")

    outcome = run("train", "-m", "like=first", "model=ensemble,gaussian_ml", QUIET, "output_dir=out")

    job = outcome.result("out/1")
    assert (outcome.status, job["params"], job["validation"]) == (0, alone["params"], alone["validation"])
    assert pp.load("out/1").priors == "uniform"


def one_layer(features, classes):
    return torch.nn.Linear(features, classes)


def test_a_network_that_a_function_made_is_repeated_as_the_refusal_says(run):
    network = ["model=network", f"model.module._target_={__name__}.one_layer", "model.epochs=1"]
    first = run("train", "data=iris", *network, "validation=holdout", QUIET, "output_dir=first").result("first")

    assert "add model=network and the network's options" in run("train", "like=first").err
    assert run("train", "like=first", *network, QUIET, "output_dir=out").result()["validation"] == first["validation"]


def test_a_stream_does_not_inherit_the_figures_by_group(files, run):
    run("train", *files, "model=lda", "data.by=a", "output_dir=first")

    assert run("train", "like=first", "data.path=next.csv", "data.stream=true", "validation=none", QUIET).status == 0

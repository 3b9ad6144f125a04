"""What a newcomer types first."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_iris

from ptpattern.cli import overrides


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("--model=knn", "model=knn"), ("--data.path t.csv", "data.path=VALUE"), ("--output-dir=x", "output_dir=x")],
)
def test_an_option_with_dashes_is_shown_without_them(typed, meant, run):
    outcome = run("train", *typed.split())

    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert f"would be {meant}." in outcome.err


def test_hydras_own_flags_keep_their_dashes(run):
    assert "k: 5" in run("train", "model=knn", "--cfg=job", "--resolve", "--package", "model").out


def test_a_launcher_that_is_not_installed_names_the_extra(monkeypatch):
    monkeypatch.setattr(overrides, "find_spec", lambda name: None)

    assert "launchers extra" in str(overrides.explained(Exception(), "train", ["-m", "hydra/launcher=joblib"]))


@pytest.mark.slow
def test_predict_starts_without_what_only_training_and_reports_need(run, eggs):
    run("train", "model=mlp", "model.epochs=1", f"data.path={eggs}", "validation=none", "report=false", "output_dir=m")
    command = [sys.executable, "-X", "importtime", "-m", "ptpattern", "predict", "model_path=m", f"data.path={eggs}"]

    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    names = re.findall(r"\| +([\w.]+)$", imports, re.M)
    heavy = r"(lightning|torchmetrics|numba|matplotlib|jinja2|transformers|ptpattern\.report)\b"
    assert "torch" in names and [name for name in names if re.match(heavy, name)] == []


def test_cluster_says_when_it_clusters_the_label_too(run, eggs):
    pd.read_csv(eggs).rename(columns={"grade": "Class"}).to_csv("t.csv", index=False)
    command = ["cluster", "data.path=t.csv", "k=2", "report=false"]

    assert "Pass data.target=Class" in run(*command).err
    assert "data.target" not in run(*command, "data.target=Class").err


def test_a_run_leaves_a_whole_report_and_a_model_that_onnx_runs(run):
    import onnxruntime

    run("train", "model=lda", "data=iris", "output_dir=out")
    run("export", "model_path=out", "output=iris.onnx")

    page, (x, y) = Path("out/report.html").read_text(encoding="utf-8"), load_iris(return_X_y=True)
    assert "virginica" in page and page.count("<figure") >= 4 and "could not be drawn" not in page
    assert (onnxruntime.InferenceSession("iris.onnx").run(["prediction"], {"x": x})[0] == y).sum() == 147

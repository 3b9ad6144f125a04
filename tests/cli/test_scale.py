"""Streams, interruptions and several processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ptpattern as pp
from ptpattern.estimators import streaming

QUIET = ["data.path=rows.csv", "report=false"]


@pytest.fixture
def rows(run):
    """A file that is sorted by class, with an odd number of rows."""
    generator, y = np.random.default_rng(0), np.repeat([0, 1, 2], [1501, 900, 600])
    table = pd.DataFrame(generator.normal(size=(3001, 3)) + 2.5 * np.eye(3)[y] + [0, 1e6, 0], columns=["a", "b", "c"])
    table["tree"] = np.where(y == 2, generator.choice(["oak", "fir"], 3001), generator.choice(["oak", "elm"], 3001))
    table.loc[::50, "a"] = np.nan
    table["label"] = np.array(["low", "mid", "high"])[y]
    table.to_csv("rows.csv", index=False)
    table.to_parquet("rows.parquet")
    return table


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ("model=qda", 1e-6),
        ("model=naive_bayes data.path=rows.parquet", 1e-9),
        ("model=least_squares features=pca", 1e-6),
        ("model=logistic", 1e-4),
        ("model=kmeans model.per_class=1", 1e-4),
        ("model=gmm model.components=1", 1e-6),
        ("model=gmm", 0.03),
        ("model=mlp model.width=32", 0.03),
    ],
)
def test_a_stream_sorted_by_class_trains_the_model_of_the_whole_file(options, tolerance, rows, run, monkeypatch):
    monkeypatch.setattr(streaming, "_PART", 2000)
    streamed = run("train", *QUIET, *options.split(), "data.stream=true", "output_dir=out").result()
    run("train", *QUIET, *options.split(), "validation=none", "output_dir=whole")
    found, expected = (pp.load(folder).predict_proba(rows) for folder in ("out", "whole"))

    assert np.abs(found - expected).mean() < tolerance
    assert streamed["data"]["classes"] == {"high": 600, "low": 1501, "mid": 900}
    assert (streamed["validation"]["method"], streamed["validation"]["balanced_accuracy"] > 0.8) == ("holdout", True)


def test_a_model_that_needs_all_rows_refuses_a_stream(rows, run):
    assert "needs all rows in memory" in run("train", "model=knn", *QUIET, "data.stream=true").err


def started(*arguments):
    command = [sys.executable, "-m", "ptpattern", "train", *QUIET, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals to another process")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
@pytest.mark.slow
def test_a_stopped_run_fails_and_resumes_to_the_same_model(number, rows, run):
    options = ["model.width=8", "model.members=1", "model.epochs=150", "model.early_stopping=false", "validation=none"]
    process = started(*options, "trainer.checkpoint_seconds=0", "output_dir=out")
    while process.poll() is None and not [file for file in Path("out").glob("*/*.ckpt") if file.name[0] != "."]:
        time.sleep(0.01)
    process.send_signal(number)
    process.communicate()

    assert (process.returncode, Path("out/model.safetensors").exists()) == (128 + number, False)
    assert "resumed" in run("train", *QUIET, *options, "resume=out").err
    run("train", *QUIET, *options, "output_dir=whole")
    np.testing.assert_array_equal(pp.load("out").predict_proba(rows), pp.load("whole").predict_proba(rows))


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ("model=gmm finetune=true finetuning.steps=20", 1e-3),
        ("model=mlp model.width=16 model.epochs=4", 1e-3),
    ],
)
@pytest.mark.slow
def test_two_processes_give_the_result_of_one_and_only_one_speaks(options, tolerance, rows, run):
    process = started(*options.split(), "validation.folds=2", "trainer=ddp", "device=cpu", "output_dir=two")
    out, err = process.communicate()
    alone = run("train", *QUIET, *options.split(), "validation.folds=2", "device=cpu", "output_dir=one")

    assert (process.returncode, out.count("To predict"), err) == (0, 1, alone.err)
    assert pp.load("two").model_.counts_.tolist() == [600, 1501, 900]
    assert alone.result("two")["validation"]["confusion"] == alone.result("one")["validation"]["confusion"]
    np.testing.assert_allclose(pp.load("two").predict_proba(rows), pp.load("one").predict_proba(rows), atol=tolerance)


@pytest.mark.slow
def test_torchrun_starts_the_processes_and_they_share_one_folder(rows):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    job = ["-m", "ptpattern", "train", *QUIET, "model=lda", "trainer=ddp", "device=cpu"]
    subprocess.run([*launcher, *job], check=True, capture_output=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    (folder,) = Path("outputs").iterdir()

    assert pp.load(folder).model_.counts_.sum() == 3001


@pytest.mark.slow
def test_the_started_processes_read_the_same_file_of_options(rows, run):
    run("train", *QUIET, "model=lda", "validation=none", "device=cpu", "output_dir=one")
    again = [
        "--config-dir=one",
        "--config-name=config",
        "trainer.distributed=true",
        "+trainer.devices=2",
        "output_dir=two",
    ]

    subprocess.run([sys.executable, "-m", "ptpattern", "train", *again], check=True, capture_output=True, timeout=200)

    np.testing.assert_allclose(pp.load("two").predict_proba(rows), pp.load("one").predict_proba(rows), atol=1e-6)

"""Fits in threads and forked workers, and what a model file or a killed run leaves behind."""

import multiprocessing
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from torch import nn

import ptpattern as pp
from ptpattern.errors import note, quiet
from ptpattern.runtime.files import draft_folder


def test_threads_that_keep_back_notes_silence_no_other_and_leave_no_filter():
    inside, leave = [threading.Event(), threading.Event()], [threading.Event(), threading.Event()]

    def trial(number):
        with quiet():
            note("of a trial")
            inside[number].set(), leave[number].wait()

    with warnings.catch_warnings(record=True) as told, ThreadPoolExecutor(2) as pool:
        warnings.simplefilter("always")
        before, jobs = list(warnings.filters), []
        for number in range(2):
            jobs.append(pool.submit(trial, number)), inside[number].wait()
        note("for the user")
        for number in range(2):  # the first to enter leaves first
            leave[number].set(), jobs[number].result()

        assert warnings.filters == before and [str(each.message) for each in told] == ["for the user"]


def dropping(features, classes):
    return nn.Sequential(nn.Linear(features, 16), nn.Dropout(0.5), nn.Linear(16, classes))


def test_networks_with_dropout_are_the_same_in_threads(blobs):
    def answers(seed):
        return pp.Classifier(pp.Network(dropping, epochs=15), seed=seed).fit(*blobs).predict_proba(blobs[0])

    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(answers, range(3))), list(map(answers, range(3))))


FORKING = """
import multiprocessing, shutil, numpy as np, torch, ptpattern as pp
from PIL import Image
from pathlib import Path
torch.set_num_threads(2)
generator = np.random.default_rng(0)
for number in range(400):
    Path("photos", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
    Image.fromarray(generator.integers(0, 255, (48, 48, 3), np.uint8)).save(f"photos/{'ab'[number % 2]}/{number}.png")
X, y = pp.read_table(shutil.make_archive("photos", "zip", "photos"))
fitted = pp.Classifier(pp.Logistic()).fit(X[::10], y[::10])
torch.randn(2000, 2000).square().sum()
def answers(start):
    return fitted.predict_proba(X[start : start + 100])
with multiprocessing.get_context("fork").Pool(4) as pool:
    forked = np.vstack(pool.map_async(answers, range(0, 400, 100)).get(60))
np.testing.assert_allclose(forked, fitted.predict_proba(X), atol=1e-4)
"""


@pytest.mark.slow
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system does not fork")
def test_forked_workers_predict_from_a_zip_after_the_parent_used_threads(tmp_path):
    job = subprocess.run([sys.executable, "-c", FORKING], cwd=tmp_path, capture_output=True, text=True)

    assert job.returncode == 0, job.stderr


@pytest.mark.parametrize("model", ["knn", "lda"])
def test_a_column_that_is_left_out_is_not_in_the_model_file(model, run, blobs):
    X = pd.DataFrame(blobs[0]).add_prefix("x").assign(email=[f"person{row}@example.org" for row in range(120)])
    X = X.assign(scan=[f"person{row}.png" for row in range(120)])
    X.assign(label=blobs[1]).to_csv("rows.csv", index=False)

    run("train", f"model={model}", "data.path=rows.csv", "output_dir=out", "report=false")
    pp.Classifier(pp.MODELS[model]()).fit(X.set_index("email"), blobs[1]).save("by_index")

    for file in "out/model.safetensors", "by_index":
        with open(file, "rb") as content:  # noqa: PTH123
            assert b"person" not in content.read()


def test_the_next_run_removes_a_killed_runs_draft_and_not_a_living_ones(run, tmp_path):
    with draft_folder(tmp_path / "out") as living:
        (killed := living.parent.with_name(f"{living.parent.name}x") / living.name).mkdir(parents=True)
        (killed / "model.safetensors").touch()

        assert run("train", "model=lda", "data=iris", "output_dir=out", "report=false").status == 0

        assert living.exists() and not killed.parent.exists()

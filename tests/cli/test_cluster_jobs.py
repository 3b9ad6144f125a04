"""Tasks as SLURM starts them, with its variables set by hand. benchmarks/slurm.py runs the real thing."""

import itertools
import os
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import submitit
import torch

import ptpattern as pp
from ptpattern.cli import lost_jobs, processes, sweep
from ptpattern.cli.job import Job
from ptpattern.cli.job_scores import JobScores


def of_a_task(rank, **more):
    """Return what `srun --ntasks=2` sets. SLURM_NTASKS_PER_NODE is not among that."""
    step = {"NTASKS": 2, "STEP_NUM_TASKS": 2, "JOB_ID": 7, "STEP_ID": 0, "NODELIST": "node1", "STEP_NODELIST": "node1"}
    return {f"SLURM_{name}": str(value) for name, value in (step | {"PROCID": rank, "LOCALID": rank} | more).items()}


NO_PICKLES = """
import sys, torch.distributed
from ptpattern.cli import main

torch.distributed.all_gather_object = None
for model in "logistic", "kmeans", "gmm", "mlp model.width=8 model.epochs=2":
    try:
        main(["train", *f"model={model} output_dir={model.split()[0]}".split(), *sys.argv[1:]])
    except SystemExit as stop:
        assert stop.code == 0
"""


@pytest.mark.slow
def test_srun_needs_only_ntasks_and_its_tasks_send_tensors_alone(run, eggs):
    options = [f"data.path={eggs}", "device=cpu", "validation=none", "report=false"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = {"MASTER_PORT": str(free.getsockname()[1])}
    command = [sys.executable, "-c", NO_PICKLES, "trainer=ddp", *options]
    tasks = [subprocess.Popen(command, env=os.environ | port | of_a_task(rank)) for rank in range(2)]
    try:
        assert [task.wait(200) for task in tasks] == [0, 0]
    finally:
        for task in tasks:
            task.kill()

    X = pp.read_table(eggs)[0]
    for model, tolerance in (("logistic", 1e-4), ("kmeans", 1e-6), ("gmm", 1e-6), ("mlp", 1e-3)):
        run(
            "train",
            f"model={model}",
            *options,
            *["model.width=8", "model.epochs=2"] * (model == "mlp"),
            "output_dir=one",
        )
        assert abs(pp.load(model).predict_proba(X) - pp.load("one").predict_proba(X)).max() < tolerance


def test_a_task_that_ends_first_leaves_the_folder_that_the_first_is_about_to_write_to(run, monkeypatch):
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda kind: None)
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: None)
    monkeypatch.setattr("ptpattern.cli.train.trained", lambda job: [SimpleNamespace(validation=None)])
    for name, value in of_a_task(1).items():
        monkeypatch.setenv(name, value)

    outcome = run("train", "model=logistic", "data=iris", "trainer=ddp", "device=cpu", "output_dir=out")

    assert outcome.status == 0
    assert list(Path("out").iterdir()) == []


@pytest.mark.parametrize(("visible", "expected"), [(1, "cuda:0"), (2, "cuda:1")], ids=["gpus-per-task", "gpus"])
def test_a_task_takes_its_own_gpu_and_finds_the_first_node(visible, expected, monkeypatch):
    for name, value in of_a_task(1, STEP_NODELIST="node[07-08,11]").items():
        monkeypatch.setenv(name, value)
    chosen, joined = [], []
    replacements = {"is_available": lambda: True, "device_count": lambda: visible, "current_device": lambda: 0}
    for name, function in (replacements | {"set_device": chosen.append}).items():
        monkeypatch.setattr(torch.cuda, name, function)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda kind: joined.append(os.environ["MASTER_ADDR"]))
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: None)
    job = Job({"trainer": {"distributed": True}, "device": "auto"}, Path())

    with processes.shared(job):
        assert (job.config["device"], chosen, joined) == (expected, [torch.device(expected)], ["node07"])
    assert "RANK" not in os.environ


DOOMED = """
import os, signal, time
import ptpattern as pp

class Doomed(pp.KNN, name="doomed"):
    def _fit(self, data):
        if self.k == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.5)  # so that the first job is lost while this one runs
        super()._fit(data)
"""


@pytest.mark.slow
def test_a_killed_job_and_one_that_never_began_are_rows_beside_the_finished_ones(run, monkeypatch):
    Path("doomed.py").write_text(DOOMED)
    submit, start = submitit.AutoExecutor.map_array, submitit.Job.__init__

    def cancelling_the_second(executor, *arguments):
        jobs = submit(executor, *arguments)
        jobs[1]._process.send_signal(signal.SIGINT)
        return jobs

    def impatient(job, *arguments, **options):
        start(job, *arguments, **options)
        job._results_timeout_s = 1

    monkeypatch.setattr(submitit.AutoExecutor, "map_array", cancelling_the_second)
    monkeypatch.setattr(submitit.Job, "__init__", impatient)
    options = ["model=knn", "model.name=doomed", "model.k=1,3,5", "imports=[doomed]", "validation=holdout"]

    outcome = run("train", "-m", "data=iris", *options, "hydra/launcher=submitit_local", "output_dir=out")

    board = pd.read_csv("out/leaderboard.csv")
    assert (outcome.status, board["params"].tolist(), pp.load("out").model_.k) == (1, ["k=5", "k=1", "k=3"], 5)
    assert board["error"][1:].str.contains("killed, cancelled or timed out").all()


@pytest.mark.parametrize(("queue", "is_lost"), [("JOBID 3_1 3_10", True), ("JOBID 3_0 3_1", False)])
def test_without_accounting_the_queue_shows_that_a_job_is_lost(queue, is_lost, monkeypatch):
    looks = itertools.count()
    job = SimpleNamespace(job_id="3_0", state="UNKNOWN", done=lambda: next(looks) > 100)
    monkeypatch.setattr(lost_jobs, "time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setattr(subprocess, "run", lambda command, **options: subprocess.CompletedProcess(command, 0, queue))

    assert lost_jobs._leaves_the_queue_unfinished(job) == is_lost


def test_jobs_that_had_a_gpu_are_gathered_without_one(run, monkeypatch):
    gather = sweep.gather

    def as_from_a_gpu(folder, typed):
        for file in folder.glob("*/config.yaml"):
            file.write_text(file.read_text().replace("device: cpu", "device: cuda:9"))
            replace(JobScores.read(file.parent), device_type="cuda").write(file.parent)
        return gather(folder, typed)

    monkeypatch.setattr(sweep, "gather", as_from_a_gpu)

    outcome = run("train", "-m", "model=lda,qda", "data=iris", "device=cpu", "report=false", "output_dir=out")

    assert (outcome.status, len(pd.read_csv("out/leaderboard.csv"))) == (0, 2)
    assert "device: cuda:9" in Path("out/config.yaml").read_text()

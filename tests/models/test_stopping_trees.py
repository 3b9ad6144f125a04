"""Trees stop growing after Ctrl-C or SIGTERM."""

import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from catboost import CatBoostClassifier
from sklearn.base import clone
from sklearn.tree import ExtraTreeClassifier

import ptpattern as pp

X = np.random.default_rng(0).normal(size=(100, 4))
Y = (X[:, 0] * X[:, 1] > 0).astype(int)
MODELS = [pp.Boosting(50, early_stopping=False), pp.Forest(50)]


def dataset(**options):
    rows = pp.Rows(torch.tensor(X), torch.tensor(Y))
    return pp.Dataset.of(rows, pp.Columns.numeric(range(4)), ("0", "1"), pp.Run(**options))


@pytest.fixture
def grown(monkeypatch):
    """Count the trees of both libraries. `at_the_tenth` is called from inside the library."""
    state = SimpleNamespace(trees=0, at_the_tenth=lambda: None)
    boost = CatBoostClassifier.fit
    grow = ExtraTreeClassifier._fit

    def count(info=None):
        state.trees += 1
        if state.trees == 10:
            state.at_the_tenth()
        return True

    def counted_boost(booster, *arguments, callbacks=None, **options):
        callbacks = [SimpleNamespace(after_iteration=count), *(callbacks or [])]
        return boost(booster, *arguments, callbacks=callbacks, **options)

    def counted_grow(*arguments, **options):
        count()
        return grow(*arguments, **options)

    monkeypatch.setattr(CatBoostClassifier, "fit", counted_boost)
    monkeypatch.setattr(ExtraTreeClassifier, "_fit", counted_grow)
    return state


@pytest.mark.parametrize(("model", "threads"), [(MODELS[0], 2), (MODELS[1], 1)], ids=repr)
def test_no_fold_grows_on_after_ctrl_c(model, threads, grown, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    grown.at_the_tenth = lambda: signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        pp.cross_validate(model, X, Y, 5)

    assert grown.trees == 10


@pytest.mark.parametrize("command", ["compare models=[lda,boosting]", "train model=boosting"])
def test_after_sigterm_a_command_exits_with_143_and_the_earlier_run_stays(command, run, grown):
    def files():
        return {file: file.read_bytes() for file in Path("out").rglob("*") if file.is_file()}

    options = ["data=iris", "report=false", "output_dir=out"]
    run("train", "model=qda", *options)
    before = files()
    grown.at_the_tenth = lambda: signal.raise_signal(signal.SIGTERM)

    outcome = run(*command.split(), *options)

    assert (outcome.status, grown.trees) == (143, 10)
    assert files() == before


def test_a_programs_own_exit_passes_through_catboost(grown):
    """Here the signal comes from outside, and CatBoost's own look for signals finds it."""

    def leave(number, frame):
        sys.exit(7)

    sender = threading.Timer(0.01, signal.raise_signal, [signal.SIGTERM])
    grown.at_the_tenth = sender.start
    previous = signal.signal(signal.SIGTERM, leave)
    try:
        with pytest.raises(BaseException) as stop:
            pp.Boosting(10_000, early_stopping=False).learn(dataset())
    finally:
        afterwards = signal.signal(signal.SIGTERM, previous)

    assert (repr(stop.value), afterwards) == ("SystemExit(7)", leave)


def test_catboost_never_runs_in_two_threads_at_once(monkeypatch):
    """A fit that ends clears a pointer which the other is about to call."""
    boost = CatBoostClassifier.fit
    meeting = threading.Barrier(2)

    def meeting_another(*arguments, **options):
        with pytest.raises(threading.BrokenBarrierError):
            meeting.wait(0.5)
        return boost(*arguments, **options)

    monkeypatch.setattr(CatBoostClassifier, "fit", meeting_another)

    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda seed: clone(MODELS[0]).learn(dataset(seed=seed)), range(2)))

    assert [len(model.leaves_) for model in models] == [50, 50]

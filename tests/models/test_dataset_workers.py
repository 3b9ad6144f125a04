"""The processes that read a torch Dataset."""

import gc
import multiprocessing
import os
import random
import weakref

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback
from torch import nn

import ptpattern as pp
from ptpattern.data.items import as_items
from ptpattern.data.workers import keeps_workers


class Points(torch.utils.data.Dataset):
    """Each process that reads it leaves a file."""

    def __init__(self, folder, noise=0):
        self.folder = folder
        self.noise = noise
        self.y = torch.arange(600) % 2
        self.x = torch.randn(600, 4, generator=torch.Generator().manual_seed(0)) + self.y[:, None]

    def __len__(self):
        return len(self.y)

    def __getitem__(self, index):
        return self.x[index] + self.noise * (torch.rand(()) + np.random.rand() + random.random()), self.y[index]

    def __getitems__(self, indexes):
        (self.folder / f"{os.getpid()}.reader").touch()
        return [self[index] for index in indexes]

    @property
    def workers(self):
        return {int(file.stem) for file in self.folder.glob("*.reader")} - {os.getpid()}


def linear(features, classes):
    return nn.Linear(features, classes)


def classifier(workers=2, **trainer):
    return pp.Classifier(pp.Network(linear, epochs=3), trainer={"workers": workers, **trainer})


def running():
    return {child.pid for child in multiprocessing.active_children()}


@pytest.fixture
def without_collector():
    gc.disable()
    yield
    gc.enable()


CALLS = {
    "fit": lambda points: classifier().set_params(calibration="temperature").fit(points),
    "cross_validate": lambda points: pp.cross_validate(classifier(), points, folds=2),
    "select_order": lambda points: pp.select_order(classifier(), points, {"epochs": [1, 2]}, folds=2),
    "compare": lambda points: pp.compare(points, folds=2, models=["lda", classifier().model], trainer={"workers": 2}),
}


@pytest.mark.parametrize("call", CALLS)
def test_workers_start_once_and_end_with_the_call(call, tmp_path, without_collector):
    points = Points(tmp_path)

    result = CALLS[call](points)

    assert result and len(points.workers) == 2
    assert points.workers.isdisjoint(running())


@pytest.mark.slow
def test_spawned_workers_start_once_and_give_the_same_model(tmp_path):
    points = Points(tmp_path)
    earlier = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)
    try:
        fitted = classifier(workers=1).fit(points)
    finally:
        multiprocessing.set_start_method(earlier, force=True)

    assert len(points.workers) == 1
    expected = classifier(workers=0).fit(points).predict_proba(points.x)
    np.testing.assert_array_equal(fitted.predict_proba(points.x), expected)


def test_a_fitted_model_does_not_hold_the_dataset(tmp_path):
    points = Points(tmp_path)
    fitted = classifier().fit(points)
    reference = weakref.ref(points)

    del points
    gc.collect()

    assert fitted and reference() is None


def test_two_reads_that_take_turns_each_get_their_own_rows(tmp_path):
    points = Points(tmp_path)
    source = as_items(points, workers=2).source

    @keeps_workers
    def in_turns():
        early = source.read([[at] for at in range(9)])
        late = source.read([[at] for at in range(100, 109)])
        return [torch.cat([first[0], second[0]]) for first, second in zip(early, late, strict=True)]

    assert torch.equal(torch.stack(in_turns()), torch.stack([points.x[:9], points.x[100:109]], 1))
    assert len(points.workers) == 2


class Interrupt(Callback):
    def __init__(self, epoch):
        self.epoch = epoch

    def on_train_batch_start(self, trainer, module, batch, number):
        if (trainer.current_epoch, number) == (self.epoch, 2):
            raise KeyboardInterrupt


@pytest.mark.filterwarnings("ignore::ptpattern.Caution")
@pytest.mark.parametrize("workers", [0, 2])
def test_random_items_are_the_same_in_a_resumed_run(workers, tmp_path):
    points = Points(tmp_path, noise=1)
    unbroken = classifier(workers).fit(points)
    saving = {"checkpoints": tmp_path / "checkpoints", "checkpoint_seconds": 0}
    with pytest.raises(KeyboardInterrupt):
        classifier(workers, callbacks=[Interrupt(2)], **saving).fit(points)
    assert points.workers.isdisjoint(running())

    torch.rand(1)
    resumed = classifier(workers, callbacks=[Interrupt(1)], **saving).fit(points)  # which skips that epoch

    np.testing.assert_array_equal(resumed.predict_proba(points.x), unbroken.predict_proba(points.x))


def test_random_items_differ_between_batches_and_between_seeds(tmp_path):
    source = as_items(Points(tmp_path, noise=1), workers=1).source

    @keeps_workers
    def drawn(*seeds):
        values = []
        for seed in seeds:
            torch.manual_seed(seed)
            values.append([x[0, 0].item() for x, _ in source.read([[0], [0]])])
        return values

    with torch.random.fork_rng([]):
        first, other, again = drawn(1, 2, 1)

    assert first == again and len({*first, *other}) == 4

"""What a fit may ask of a GPU: few waits, no more rows than fit, and no change to the program's settings."""

import os

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from lightning.pytorch.accelerators import CUDAAccelerator

import ptpattern as pp
from ptpattern.data import group_sums
from ptpattern.runtime import devices
from ptpattern.training import trainer
from tests.conftest import products_at
from tests.devices import twin
from tests.devices.test_contract import net
from tests.devices.twin import NAME

pytestmark = pytest.mark.slow

FEW_AND_MANY_STEPS = {  # in the same number of rounds, each of which ends with a wait
    "mlp": [pp.MLP(width=4, members=1, waves=2, batch_size=120, epochs=n) for n in (20, 60)],
    "soft_knn": [pp.SoftKNN(width=4, steps=n) for n in (20, 60)],
    "mlp_textbook": [pp.TextbookMLP(batch_size=120, epochs=n) for n in (20, 60)],
    "network": [pp.Network(net, epochs=2, batch_size=n) for n in (60, 4)],
    "network and head": [pp.Network(net, epochs=2, batch_size=n, head=pp.QDA()) for n in (60, 4)],
}


def waits(log, classifier, X, y):
    log.waits.clear()
    classifier.fit(X, y, np.linspace(1, 2, len(y)))
    return log.waits.copy()


@pytest.mark.parametrize("name", FEW_AND_MANY_STEPS)
def test_the_waits_do_not_grow_with_the_steps_of_a_network(name, mixed, log, monkeypatch):
    monkeypatch.setattr("ptpattern.training.stacked._PATIENCE", 100)  # or one may stop some rounds earlier
    few, many = (waits(log, pp.Classifier(model, device=NAME), *mixed) for model in FEW_AND_MANY_STEPS[name])

    assert few and {place: more for place, more in (many - few).items() if more > 4} == {}  # of 40 more steps


@pytest.fixture
def small(log, monkeypatch):
    """A device that has no room for the table, and whose blocks have 256 rows."""
    log.free_bytes = 1000
    monkeypatch.setitem(devices._BLOCK, "cuda", 256)
    return log


@pytest.mark.parametrize(
    "command",
    [
        "train model=qda features=robust_scale",
        "train model=one_vs_rest",
        "train model=naive_bayes select=auto",
        "cluster k=2 data.target=y",
    ],
)
def test_a_table_that_is_too_big_for_the_device_goes_there_in_blocks(command, small, run, monkeypatch):
    generator = np.random.default_rng(0)
    y = generator.integers(0, 2, 2000)
    np.savez("rows.npz", X=generator.normal(size=(2000, 8)) + 3 * y[:, None], y=y)
    folds = ["validation=holdout"] * ("train" in command)

    outcome = run(*command.split(), *folds, "data.path=rows.npz", f"device={NAME}", "report=false", "output_dir=out")

    assert outcome.status == 0
    assert 0 < max(shape[0] for shape in small.shapes if shape[1:] == (8,)) < 400  # a sample is about a block
    assert abs(np.corrcoef(pp.load("out", "cpu").predict(np.load("rows.npz")["X"]).astype(int), y)[0, 1]) > 0.99


def test_a_fit_leaves_cudas_settings_alone_and_does_not_read_them_in_the_old_way(blobs, device, monkeypatch):
    monkeypatch.setattr(trainer, "_IDLE", {})
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    monkeypatch.setattr(torch.cuda, "set_device", None)

    with products_at("tf32", torch.backends.cuda.matmul):
        classifier = pp.Classifier(pp.Logistic(), device=device).fit(*blobs)

    ((_, used),) = trainer._IDLE.items()
    assert (used.strategy.root_device.type, classifier.score(*blobs) > 0.8) == (device, True)
    assert not isinstance(used.accelerator, CUDAAccelerator)
    assert "CUDA_DEVICE_ORDER" not in os.environ


@pytest.mark.skipif(torch.cuda.is_available(), reason="the twin would take CUDA's place")
@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 600), st.integers(1, 600), st.sampled_from([(), (3,)]))
def test_sums_by_group_are_those_of_numpy(rows, groups, shape):
    generator = np.random.default_rng(rows)
    values, group = generator.normal(size=(rows, *shape)), generator.integers(groups, size=rows)
    np.add.at(expected := np.zeros((groups, *shape)), group, values)

    with twin.plugged_in() as log:
        found = group_sums(torch.tensor(values, device=NAME), torch.tensor(group, device=NAME), groups).cpu()

    np.testing.assert_allclose(found, expected, atol=1e-12)
    assert not log.chance_sums

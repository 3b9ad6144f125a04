"""What someone who has only the winner's file can learn of the training rows."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

import ptpattern as pp
from ptpattern.base.serialization import StateEncoder
from ptpattern.saving import model_file

ROWS = 300


@pytest.fixture(scope="module")
def staff():
    """The classes lie in waves, which suit the models that measure distances."""
    generator = np.random.default_rng(0)
    z = generator.normal(size=(ROWS, 3))
    X = pd.DataFrame(z * [15_000, 10, 4] + [60_000, 45, 12], columns=["salary", "age", "years"])
    return X, np.where(np.sin(3 * (z[:, 0] + z[:, 1])) + generator.logistic(size=ROWS) / 8 > 0, "left", "stayed")


def rows_of_a_kernel(kernel):
    """Undo the metric, the squashing and the scaling of its centres."""
    metric = kernel.metric_ if kernel.metric_.ndim == 2 else kernel.metric_.diag()
    squashed = (kernel.centers_ @ torch.linalg.pinv(metric))[:, :3]
    scaler = kernel.embedding_.scaler_
    return (squashed / (1 - squashed.square() / 9).sqrt() / scaler.gain_ + scaler.origin_).numpy()


def rebuilt_rows(classifier, X, folder):
    """Count the rows that some array of the file gives to a hundredth of a deviation, as they are or standardised."""
    classifier.save(folder / "model.safetensors")
    gathered = StateEncoder()
    model_file.read(folder / "model.safetensors", gathered.encode)  # which unpacks every tensor
    tables = [each.numpy(force=True) for each in gathered.tensors.values() if each.shape[1:] == (3,)]
    parts = pp.load(folder / "model.safetensors").model_.modules()
    tables += [rows_of_a_kernel(part) for part in parts if isinstance(part, pp.KernelLeastSquares) and part.learnt()]
    mean, deviation = X.mean().to_numpy(), X.std(ddof=0).to_numpy()
    guesses = np.concatenate([np.empty((0, 3)), *tables, *((table - mean) / deviation for table in tables)])
    return (cdist((X - mean) / deviation, guesses) < 0.01).any(1).sum()


def test_rows_cannot_be_rebuilt_from_a_default_winner(staff, tmp_path):
    comparison = pp.compare(*staff)
    table = comparison.table.set_index("model")
    assert pd.isna(table["rank"]["knn"])
    assert "knn" not in table["params"]["ensemble"]
    assert rebuilt_rows(comparison.best, staff[0], tmp_path) == 0


def test_nor_from_a_kernel_model(staff, tmp_path):
    assert rebuilt_rows(pp.Classifier(pp.KernelLeastSquares(rounds=0)).fit(*staff), staff[0], tmp_path) == 0


@pytest.mark.parametrize("model", ["knn", pp.KernelLeastSquares(center_rows=1, rounds=0)], ids=["knn", "kernel"])
def test_but_they_can_from_a_model_that_is_named_and_holds_them(staff, tmp_path, model):
    comparison = pp.compare(*staff, models=[model])
    assert comparison.best.model_.holds_rows
    assert rebuilt_rows(comparison.best, staff[0], tmp_path) == ROWS


@pytest.mark.parametrize(
    "design", [{}, {"groups": np.arange(ROWS) // 3}, {"time": np.arange(ROWS)}], ids=["rows", "groups", "time"]
)
def test_the_held_out_labels_do_not_follow_the_rows(staff, tmp_path, design):
    """Each row's weight is its place, so that the test can tell where it went."""
    places = 1 + np.arange(ROWS) / 1e4
    pp.select_order(pp.QDA(), *staff, {}, sample_weight=places, **design).best.save(tmp_path / "model.safetensors")
    held_out = pp.load(tmp_path / "model.safetensors").held_out_
    for trace in (np.arange(len(held_out)), held_out.unit):
        assert abs(spearmanr(trace, held_out.weight).statistic) < 0.25
    assert held_out.time is None or len(held_out.time.unique()) <= 6


@pytest.mark.parametrize(("model", "is_said"), [("knn", True), ("kernel", False)])
def test_the_summary_says_if_the_file_holds_rows(run, model, is_said):
    result = run("train", f"model={model}", "data=wine", "report=false")
    assert ("holds training rows" in result.out) == is_said


@pytest.mark.parametrize("rows", [4, 8, 16, 17])
def test_the_typical_rows_of_a_tiny_table_are_none_of_its_own(rows):
    X = np.random.default_rng(0).normal(size=(rows, 6))

    typical = pp.Classifier().fit(X, np.arange(rows) % 2).training_summary.typical.numpy()

    assert cdist(typical, X).min() > 0.3
    np.testing.assert_allclose(typical.mean(0), X.mean(0), atol=1e-6)

import numpy as np
import pytest
import torch

import ptpattern as pp
from ptpattern.kernels.rounding import rounded
from ptpattern.saving import model_file


def through_a_file(tensor, folder):
    (folder / "file").write_bytes(model_file.serialize({"tensor": tensor}))
    return model_file.read(folder / "file", lambda content: content["tensor"]), (folder / "file").stat().st_size


@pytest.mark.parametrize("shape", [(5000,), (70_000, 3), (40, 0, 2), (30, 20, 10)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.int64, torch.int32], ids=str)
def test_a_packed_tensor_keeps_every_bit(dtype, shape, tmp_path):
    values = torch.tensor([0.0, -0.0, np.nan, -np.inf, 1e-42, 3.1, -7]).to(dtype)
    tensor = values[torch.randint(len(values), shape, generator=torch.Generator().manual_seed(0))]

    restored, _ = through_a_file(tensor, tmp_path)

    assert (restored.dtype, restored.shape) == (dtype, shape)
    assert restored.numpy().tobytes() == tensor.numpy().tobytes()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
def test_numbers_of_six_bits_take_under_two_bytes_and_are_within_a_64th(dtype, tmp_path):
    exact = torch.randn(50_000, generator=torch.Generator().manual_seed(0), dtype=dtype)

    restored, size = through_a_file(rounded(exact, 6), tmp_path)

    assert size < 2 * len(exact)
    np.testing.assert_allclose(restored, exact, rtol=1 / 64)


def blobs(rows, classes):
    generator = np.random.default_rng(0)
    y = np.arange(rows) % classes
    return 1.5 * generator.normal(size=(classes, 10))[y] + generator.normal(size=(rows, 10)), y


def test_a_forests_file_grows_no_faster_than_its_rows():
    few, many = (pp.Classifier(pp.Forest(30)).fit(*blobs(rows, 100)).file_size() for rows in (1000, 10_000))

    assert many < 10 * few


@pytest.mark.parametrize(
    "member", [pp.Boosting(60), pp.Forest(30, leaf_rows=5), pp.MLP(members=1), pp.KernelLeastSquares()], ids=repr
)
def test_an_ensemble_holds_a_member_in_fewer_bytes_and_with_nearly_its_answers(member):
    X, y = blobs(900, 6)
    weight = np.linspace(1, 1.5, 600)
    alone = pp.Classifier(member).fit(X[:600], y[:600], weight)
    within = pp.Classifier(pp.Ensemble([member], [1], folds=1, sharpness=1)).fit(X[:600], y[:600], weight)

    assert within.file_size() < alone.file_size()
    assert np.abs(within.predict_proba(X[600:]) - alone.predict_proba(X[600:])).max() < 0.02

import numpy as np
import pytest
import torch

from ptpattern.kernels.softmax import binary_log_loss, log_loss, log_loss_curvature, log_softmax


@pytest.mark.parametrize(("rows", "width", "classes"), [(1, 1, 2), (65, 3, 5), (700, 35, 9)])
@pytest.mark.parametrize("steepness", [1, 300])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("precision", ["single", "double"])
def test_loss_gradient_and_curvature_are_autograds(rows, width, classes, steepness, weighted, precision, form):
    generator = np.random.default_rng(rows)
    x = torch.tensor(generator.normal(size=(rows, width)).astype(precision))
    y, weight = torch.tensor(generator.integers(0, classes, rows)), torch.tensor(generator.random(rows) * weighted + 1)
    coefficients = torch.tensor(steepness * generator.normal(size=(classes, width + 1)))
    given = weight if weighted else None

    def loss(coefficients):
        scores = x.double() @ coefficients[:, :-1].T + coefficients[:, -1]
        return torch.nn.functional.cross_entropy(scores, y, reduction="none") @ weight

    blocks = torch.func.hessian(loss)(coefficients).diagonal(dim1=0, dim2=2).permute(2, 0, 1)
    close = {"rtol": 0, "atol": rows * steepness * (1e-5 if precision == "single" else 1e-12)}
    expected = loss(coefficients), torch.func.grad(loss)(coefficients)
    torch.testing.assert_close(log_loss(x, y, given, coefficients), expected, **close)
    torch.testing.assert_close(log_loss_curvature(x, given, coefficients, False), blocks, **close)
    torch.testing.assert_close(log_loss_curvature(x, given, coefficients, True), blocks.mean(0)[None], **close)


@pytest.mark.parametrize("steepness", [1, 300])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_binary_loss_and_its_gradient_are_autograds(steepness, weighted):
    generator = np.random.default_rng(0)
    x, y = torch.tensor(generator.normal(size=(200, 4))), torch.tensor(generator.integers(0, 2, 200))
    weight = torch.tensor(generator.random(200) * weighted + 1)
    coefficients = torch.tensor(steepness * generator.normal(size=(1, 5)))

    def loss(coefficients):
        odds = x @ coefficients[0, :-1] + coefficients[0, -1]
        return torch.nn.functional.binary_cross_entropy_with_logits(odds, y.double(), weight, reduction="sum")

    expected = loss(coefficients), torch.func.grad(loss)(coefficients)
    found = binary_log_loss(x, y, weight if weighted else None, coefficients)
    torch.testing.assert_close(found, expected, rtol=1e-12, atol=1e-12)


def test_the_softmax_of_few_classes_is_torchs():
    scores = 30 * torch.randn(1003, 7, generator=torch.Generator().manual_seed(0))

    torch.testing.assert_close(log_softmax(scores), scores.log_softmax(1))
    assert log_softmax(scores).is_contiguous()

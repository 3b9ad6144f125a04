import pytest
import torch

from ptpattern.kernels.assignment import Assignment


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("offset", "scale", "apart"), [(0, 1, 0), (1e6, 1, 0), (0, 1e-20, 0), (0, 1e20, 0), (0, 1, 1e6)]
)
@pytest.mark.parametrize("whole", [False, True], ids=["floats", "ties"])
def test_every_row_has_its_nearest_centre_as_the_centres_move(dtype, offset, scale, apart, whole):
    generator = torch.Generator().manual_seed(0)
    x = 3 * torch.randn(9000, 5, generator=generator, dtype=torch.float64)
    x = x.round() if whole else x
    x[::2] += apart
    x = (offset + scale * x).to(dtype)
    centers, assignment = x[:300].double(), Assignment(x, keep=True)

    for size in 1, 0.1, 0.001, 0, 1:
        assignment.update(x, None, centers)
        nearest = torch.cat([(part[:, None] - centers).square().sum(2).argmin(1) for part in x.double().split(1000)])
        assert torch.equal(assignment.label, nearest)
        step = size * torch.randn(centers.shape, generator=generator, dtype=torch.float64)
        centers = centers + scale * (step.round() if whole else step)


def test_a_centre_that_returns_from_beyond_float32_takes_its_rows():
    x = torch.tensor([[0.0], [1.0], [9.0]])
    assignment = Assignment(x, keep=True)
    for far in 1e25, 9:
        assignment.update(x, None, torch.tensor([[0], [far]], dtype=torch.float64))

    assert assignment.label.tolist() == [0, 0, 1]

import pytest
import torch

from ptpattern.kernels.assignment import start_assignment
from ptpattern.kernels.seeding import spread_seeds
from ptpattern.kernels.summation import row_sums


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("offset", "scale", "apart"), [(0, 1, 0), (1e6, 1, 0), (0, 1e-20, 0), (0, 1e20, 0), (0, 1, 1e6)]
)
@pytest.mark.parametrize("whole", [False, True], ids=["floats", "ties"])
def test_every_row_has_its_nearest_centre_as_the_centres_move(dtype, offset, scale, apart, whole, form):
    generator = torch.Generator().manual_seed(0)
    x = 3 * torch.randn(9000, 5, generator=generator, dtype=torch.float64)
    x = x.round() if whole else x
    x[::2] += apart
    x = (offset + scale * x).to(dtype)
    weight = torch.rand(9000, generator=generator, dtype=torch.float64) if whole else None
    centers, assignment = x[:300].double(), start_assignment(x, 300, 5, bool(apart))

    for size in 1, 0.1, 0.001, 0, 1:
        tally = assignment.tally(x, weight, centers)
        squares = torch.cat([row_sums((part[:, None] - centers).square()) for part in x.double().split(1000)])
        square, nearest = squares.min(1)
        mass = torch.ones_like(square) if weight is None else weight
        pull = torch.zeros_like(centers).index_add_(0, nearest, mass[:, None] * (x - centers[nearest]))
        torch.testing.assert_close(tally.weight, torch.bincount(nearest, mass, 300), rtol=1e-10, atol=0)
        torch.testing.assert_close(tally.residual_sum, pull, rtol=1e-9, atol=1e-9 * scale)
        assert float(tally.sums[:, -2].sum()) == pytest.approx(float(mass @ square), rel=1e-11, abs=0)
        assert torch.equal(start_assignment(x, 300, 1, False).labels(x, centers), nearest)
        step = size * torch.randn(centers.shape, generator=generator, dtype=torch.float64)
        centers = centers + scale * (step.round() if whole else step)


def test_a_centre_that_returns_from_beyond_float32_takes_its_rows(form):
    x = torch.tensor([[0.0], [1.0], [9.0]])
    assignment = start_assignment(x, 2, 2, True)
    labels = [assignment.labels(x, torch.tensor([[0], [far]], dtype=torch.float64)).tolist() for far in (1e25, 9)]

    assert labels == [[0, 0, 0], [0, 0, 1]]


def test_outliers_go_to_the_nearest_of_centres_that_are_outliers_too(form):
    x = torch.randn(2000, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    x[::40] *= torch.logspace(1, 9, 50)[:, None]
    centers = x[:1200:20] + 0.5

    assert torch.equal(
        start_assignment(x, 60, 1, True).labels(x, centers), (x[:, None] - centers).square().sum(2).argmin(1)
    )


def test_a_heavy_row_that_leaves_a_cluster_leaves_no_rounding_behind(form):
    x, weight = torch.tensor([[0.1], [0.3], [4.0], [9.0]]), torch.tensor([0.1, 0.7, 1e17, 1], dtype=torch.float64)
    assignment = start_assignment(x, 2, 2, True)
    for right in 9, 7:
        tally = assignment.tally(x, weight, torch.tensor([[0], [right]], dtype=torch.float64))

    assert float(tally.weight[0]) == pytest.approx(0.8)


@pytest.mark.parametrize("seed", range(6))
def test_both_forms_draw_the_same_seeds(seed, in_both_forms):
    generator = torch.Generator().manual_seed(seed)
    x = 1e4 + torch.randn(701 + 3000 * seed, 1 + 9 * seed, generator=generator)
    weight = torch.rand(len(x), generator=generator, dtype=torch.float64)

    assert torch.equal(*in_both_forms(lambda: spread_seeds(x, weight, 1 + 7 * seed, torch.Generator().manual_seed(1))))


def test_each_of_several_far_groups_gets_a_seed(form):
    x = torch.randn(900, 2, generator=torch.Generator().manual_seed(0)) + 100 * (torch.arange(900) % 9)[:, None]
    seeds = spread_seeds(x, torch.ones(900, dtype=torch.float64), 9, torch.Generator().manual_seed(0))

    assert sorted((seeds[:, 0] / 100).round().tolist()) == list(range(9))

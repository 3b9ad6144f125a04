import itertools

import numpy as np
import pytest
import torch

from ptpattern.kernels import neighbours
from ptpattern.kernels.neighbours import Index

SHAPES = {
    "plain": lambda x, g: x,
    "offset": lambda x, g: x + 1e6,
    "tiny": lambda x, g: x * 1e-25,
    "huge": lambda x, g: x * 1e25,
    "mixed units": lambda x, g: x * 10.0 ** np.arange(-3, x.shape[1] - 3).clip(max=5),
    "far groups": lambda x, g: x + 1e6 * g.integers(0, 2, (len(x), 1)),
    "outliers": lambda x, g: x * np.where(g.random((len(x), 1)) < 0.01, 1e12, 1),
    "integers": lambda x, g: np.round(2 * x),
    "duplicates": lambda x, g: x[g.integers(0, 3, len(x))],
    "sorted": lambda x, g: np.sort(x, 0),
}


def assert_exact(rows, queries, k, manhattan=False):
    difference = queries.double()[:, None] - rows.double()
    expected = (difference.abs() if manhattan else difference.square()).sum(2).sort(stable=True)
    distance, position = Index(rows, manhattan).nearest(queries, k)

    assert torch.equal(position, expected.indices[:, :k])
    torch.testing.assert_close(distance, expected.values[:, :k], rtol=1e-14, atol=0)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setitem(neighbours._TILE, "cpu", (512, 16))
    monkeypatch.setattr(neighbours, "_DIRECT", 0)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("seed", range(4))
def test_the_search_equals_float64_direct_differences(shape, dtype, seed, monkeypatch):
    generator = np.random.default_rng(seed)
    monkeypatch.setattr(neighbours, "_KEPT_BYTES", 2**27 * (seed % 2))
    size, width, k = generator.integers(300, 9000), generator.integers(1, 20), generator.integers(1, 40)
    x = torch.tensor(SHAPES[shape](generator.normal(size=(size + 100, width)), generator), dtype=dtype)

    assert_exact(x[:size], x[-120:], int(k), manhattan=seed == 3)


@pytest.mark.parametrize(
    ("size", "count"), list(itertools.product([255, 256, 257, 511, 512, 513, 1024, 1025], [1, 15, 16, 17, 257]))
)
def test_no_row_is_lost_at_the_edge_of_a_tile(size, count, small_tiles):
    rows = torch.randint(0, 9, (size, 3), generator=torch.Generator().manual_seed(size)).float()

    assert_exact(rows, rows.flip(0).repeat(2, 1)[:count] + 0.5, 4)


def test_a_query_that_overflows_the_filter_is_still_answered():
    rows = torch.randn(3000, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    assert_exact(rows, torch.cat([rows[:50], 1e60 * rows[:3]]), 3)


@pytest.fixture
def relaxed_products():
    before, torch.backends.mkldnn.matmul.fp32_precision = torch.backends.mkldnn.matmul.fp32_precision, "bf16"
    yield
    torch.backends.mkldnn.matmul.fp32_precision = before


def test_the_search_stays_exact_under_autocast_and_relaxed_products(relaxed_products):
    rows = torch.randn(5000, 32, generator=torch.Generator().manual_seed(0))
    with torch.autocast("cpu"):
        assert_exact(rows, rows[:64] + 0.1, 5)


@pytest.mark.parametrize("name", ["letter", "optdigits", "shuttle"])
def test_real_ties_and_outliers_stay_on_the_fast_path(public, name, monkeypatch):
    monkeypatch.delattr(Index, "_uncrowded")
    rows, queries = (torch.tensor(public(f"{name}_{part}")[0].to_numpy()) for part in ("train", "test"))

    assert Index(rows).nearest(queries, 5)[1].shape == (len(queries), 5)
    assert_exact(rows, queries[:30], 5)

import itertools

import numpy as np
import pytest
import torch

from ptpattern.kernels import neighbours
from ptpattern.kernels.compiled import neighbours as compiled, scan
from ptpattern.kernels.neighbours import Index
from ptpattern.runtime import devices
from tests.conftest import products_at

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


@pytest.fixture(params=["torch", "scan", "tree"])
def method(request, monkeypatch):
    monkeypatch.setenv("PTPATTERN_KERNELS", "torch" if request.param == "torch" else "compiled")
    monkeypatch.setattr(compiled, "_tree_prunes", lambda *shape: request.param == "tree")


@pytest.fixture
def small_tiles(method, monkeypatch):
    monkeypatch.setitem(devices._BLOCK, "cpu", 4096)
    monkeypatch.setattr(neighbours, "_CPU_QUERIES", 16)
    monkeypatch.setattr(neighbours, "_DIRECT", 0)
    monkeypatch.setattr(scan, "_CACHED_PAIRS", 504)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("seed", range(4))
def test_the_search_equals_float64_direct_differences(shape, dtype, seed, method, monkeypatch):
    generator = np.random.default_rng(seed)
    monkeypatch.setattr(neighbours, "_KEPT_BYTES", 2**27 * (seed % 2))
    size, width, k = generator.integers(300, 9000), generator.integers(1, 20), generator.integers(1, 40)
    x = torch.tensor(SHAPES[shape](generator.normal(size=(size + 100, width)), generator), dtype=dtype)

    assert_exact(x[:size], x[-120:], int(k), manhattan=seed == 3)


@pytest.mark.parametrize("shape", ["plain", "integers", "sorted", "outliers"])
@pytest.mark.parametrize(("size", "k"), [(200, 200), (900, 17), (900, 250), (5000, 130)])
def test_many_neighbours_are_exact_too(shape, size, k, method):
    generator = np.random.default_rng(k)
    x = torch.tensor(SHAPES[shape](generator.normal(size=(size + 50, 6)), generator))

    assert_exact(x[:size], x[-70:], k)


@pytest.mark.parametrize(
    ("size", "count"), list(itertools.product([255, 256, 257, 511, 512, 513, 1024, 1025], [1, 15, 16, 17, 257]))
)
def test_no_row_is_lost_at_the_edge_of_a_tile(size, count, small_tiles):
    rows = torch.randint(0, 9, (size, 3), generator=torch.Generator().manual_seed(size)).float()

    assert_exact(rows, rows.flip(0).repeat(2, 1)[:count] + 0.5, 4)


def test_a_query_that_overflows_the_filter_is_still_answered(method):
    rows = torch.randn(3000, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    assert_exact(rows, torch.cat([rows[:50], 1e60 * rows[:3]]), 3)


@pytest.mark.parametrize("k", [1, 150, 399, 400])
@pytest.mark.parametrize("manhattan", [False, True])
def test_any_number_of_neighbours_can_be_asked_for(k, manhattan, method):
    rows = torch.randn(400, 6, generator=torch.Generator().manual_seed(0)).round()

    assert_exact(rows, rows[:40].double() + 0.25, k, manhattan)


@pytest.mark.parametrize("is_x86", [True, False], ids=["this processor", "as on ARM"])
@pytest.mark.parametrize("width", [3, 4, 15, 16, 57, 256, 300, 784])
def test_rows_that_are_equally_far_but_for_rounding_come_in_one_order(width, is_x86, in_both_forms, monkeypatch):
    if not is_x86:
        monkeypatch.setattr("ptpattern.kernels.summation._IS_X86", False)
    generator = torch.Generator().manual_seed(width)
    steps = torch.rand(width, generator=generator, dtype=torch.float64)
    rows = torch.stack([steps[torch.randperm(width, generator=generator)] for _ in range(300)])
    tensor, compiled = in_both_forms(lambda: Index(rows).nearest(rows.new_zeros(1, width), 20))

    assert all(map(torch.equal, tensor, compiled))


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, 1e200])
def test_a_query_that_is_no_finite_distance_away_spoils_no_other(bad, method):
    rows = torch.randn(3000, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    queries = rows[:20].clone()
    queries[7, 1] = bad
    distance, position = Index(rows).nearest(queries, 3)

    assert not distance[7].isfinite().any()
    assert position.max() < 3000
    assert position[torch.arange(20) != 7, 0].tolist() == [n for n in range(20) if n != 7]


@pytest.fixture
def relaxed_products():
    with products_at("bf16", torch.backends.mkldnn.matmul):
        yield


def test_the_search_stays_exact_under_autocast_and_relaxed_products(relaxed_products, method):
    rows = torch.randn(5000, 32, generator=torch.Generator().manual_seed(0))
    with torch.autocast("cpu"):
        assert_exact(rows, rows[:64] + 0.1, 5)


@pytest.mark.parametrize("relaxed", [torch.backends.mkldnn.matmul, torch.backends], ids=["products", "everything"])
def test_a_kept_index_stays_exact_when_products_are_relaxed_later(relaxed, monkeypatch):
    monkeypatch.setenv("PTPATTERN_KERNELS", "torch")
    rows = torch.randn(3000, 8, generator=torch.Generator().manual_seed(0)) + 30 * (torch.arange(3000) % 2)[:, None]
    index, addmm = Index(rows), torch.addmm
    expected = index.nearest(rows[:64] + 0.1, 5)[1]

    def rounding_up(start, queries, stored):
        error = 2**-8 * (torch.arange(stored.shape[1]) % 3 == 0) * (stored.dtype == torch.float32)
        return addmm(start, queries, stored) + error * start

    monkeypatch.setattr(torch, "addmm", rounding_up)
    assert not torch.equal(index.nearest(rows[:64] + 0.1, 5)[1], expected)  # so this rounding does matter

    with products_at("bf16", relaxed):
        assert torch.equal(index.nearest(rows[:64] + 0.1, 5)[1], expected)


@pytest.mark.parametrize("name", ["letter", "optdigits", "shuttle"])
def test_real_ties_and_outliers_are_found_exactly(public, name, method):
    rows, queries = (torch.tensor(public(f"{name}_{part}")[0].to_numpy(float)) for part in ("train", "test"))
    spread = rows.std(0).clamp(min=1e-9)

    assert_exact(rows / spread, queries[:60] / spread, 5)


def test_a_search_whose_rows_outgrow_the_cache_is_as_exact(in_both_forms):
    generator = torch.Generator().manual_seed(0)
    rows, queries = torch.randn(25_000, 64, generator=generator), torch.randn(1601, 64, generator=generator)
    plain, compiled = in_both_forms(lambda: Index(rows).nearest(queries, 3))

    torch.testing.assert_close(compiled, plain)

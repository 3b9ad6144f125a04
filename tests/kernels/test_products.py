import pytest
import torch

from ptpattern.kernels import products
from ptpattern.kernels.assignment import Assignment
from ptpattern.kernels.neighbours import Index


@pytest.fixture(params=[False, True], ids=["mm", "onednn"], autouse=True)
def library(request, monkeypatch):
    if request.param and not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    monkeypatch.setattr(products, "_ONEDNN", request.param)


def rows(count, width, seed):
    return torch.randn(count, width, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("spare", [0, 1])
def test_a_product_stays_within_its_error_bound(spare, autocast):
    a, b = rows(300, 70, 0) + 100, rows(70, 400, 1).T
    with torch.autocast("cpu", enabled=autocast):
        found = products.dots(a, b, torch.empty(300 * 400 + spare))
    bound = products.product_error(70, a.dtype, a.device) * (a.abs() @ b.abs().T)
    assert ((found - a.double() @ b.double().T).abs() <= bound).all()


def test_searches_are_exact_in_whole_and_padded_tiles():
    x, queries = (rows(count, 8, count).mul(2).round() + 1e5 for count in (8100, 512))
    distance = torch.cdist(queries.double(), x.double(), compute_mode="donot_use_mm_for_euclid_dist")
    assert torch.equal(Index(x).nearest(queries, 5)[1], distance.argsort(stable=True)[:, :5])
    assert torch.equal(Assignment(x, keep=True).assign(x, queries.double()), distance.argmin(0))

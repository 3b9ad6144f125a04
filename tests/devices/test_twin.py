"""The second device shows what it is meant to show."""

import pytest
import torch

from tests.devices.twin import NAME


def test_it_refuses_what_cuda_refuses(log):
    there, here = torch.ones(3, device=NAME), torch.ones(3)

    for mixed in (lambda: there + here, lambda: torch.cat([here, there]), lambda: here[there.long()]):
        with pytest.raises(RuntimeError, match="same device"):
            mixed()
    with pytest.raises(TypeError, match="numpy"):
        there.numpy()
    assert (there * here[0]).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("work", "waits"),
    [
        (lambda x: (x @ x, torch.ones(2).to(NAME, non_blocking=True)), 0),
        (lambda x: (float(x[0]), bool(x[0]), x.cpu(), x.tolist()), 4),
        (lambda x: (x[x > 0], x.nonzero(), x[[0, 1]], x.new_tensor([1.0])), 4),
    ],
    ids=["none", "reading", "indexing"],
)
def test_it_counts_the_waits(work, waits, log):
    work(torch.ones(3, device=NAME))

    assert log.waits.total() == waits


def test_it_notes_sums_whose_order_is_left_to_chance(log):
    x = torch.ones(3, device=NAME)
    x.clone().index_add_(0, torch.arange(3, device=NAME), x)
    assert not log.chance_sums

    x.clone().index_add_(0, x.long(), x), x.long().bincount(x)
    assert len(log.chance_sums) == 2

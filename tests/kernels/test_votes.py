import numpy as np
import pytest
import torch

from ptpattern.kernels.votes import log_shares


@pytest.mark.parametrize("nearest_wins", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("k", [1, 2, 6])
def test_shares_and_winners_are_those_of_counting_by_hand(k, weighted, nearest_wins):
    generator = np.random.default_rng(k)
    label, votes = generator.integers(4, size=(5000, k)), generator.integers(1, 2 + 2 * weighted, (5000, k)) * 1.0
    counts = np.stack([(votes * (label == c)).sum(1) for c in range(5)], 1)
    leading = counts == counts.max(1, keepdims=True)
    nearest = [next(c for c in row if leads[c]) for row, leads in zip(label, leading, strict=True)]
    labels = torch.arange(4, dtype=torch.int32)
    found = log_shares(
        labels, torch.tensor(label), torch.tensor(votes) if weighted else None, 5, nearest_wins, torch.float32
    )

    np.testing.assert_allclose(found.exp(), counts / counts.sum(1, keepdims=True), atol=1e-6)
    np.testing.assert_array_equal(found.argmax(1), nearest if nearest_wins else leading.argmax(1))

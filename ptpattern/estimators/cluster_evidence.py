"""Whether rows have clusters at all. k-means cuts up a single cloud too."""

from collections.abc import Iterable
from dataclasses import replace

import torch

from ptpattern.data import Dataset, Rows
from ptpattern.errors import quiet
from ptpattern.models import KMeans
from ptpattern.runtime import Stream

_SAMPLED_ROWS = 2000
_DRAWS = 4  # reference clouds of each kind


def has_clusters(data: Dataset, ks: Iterable[int]) -> bool:
    """Say whether, for some k, k-means explains more variance in the rows than in one cloud of the same covariance.

    That is the idea of the gap statistic (Tibshirani, Walther and Hastie, 2001). The cloud is the Gaussian or the
    uniform one, whichever k-means does better on.
    """
    x = data.sample(_SAMPLED_ROWS).x.double()
    singular_values = torch.linalg.svdvals(x - x.mean(0))
    generator = data.run.generator(Stream.REFERENCE_CLOUD)

    def variance_explained(rows: torch.Tensor, k: int) -> float:
        table = Rows(rows, rows.new_zeros(len(rows), dtype=torch.int64))
        sample = replace(data, parts=[table], columns=data.columns.take(range(rows.shape[1])), steps=())
        with quiet(UserWarning):
            return 1 - KMeans(k, restarts=3).learn(sample).distortion_ / float((rows - rows.mean(0)).square().sum())

    def cloud(is_gaussian: bool) -> torch.Tensor:
        draw = torch.randn if is_gaussian else torch.rand
        noise = draw(len(x), len(singular_values), generator=generator, dtype=x.dtype, device="cpu").to(x.device)
        # The noise is made orthonormal, and then given the singular values of the real rows.
        return torch.linalg.qr(noise - noise.mean(0)).Q * singular_values

    for k in ks:
        shares = [[variance_explained(cloud(is_gaussian), k) for _ in range(_DRAWS)] for is_gaussian in (True, False)]
        by_chance = torch.tensor(shares, device="cpu")
        mean = float(by_chance.mean(1).max())
        deviation = float(by_chance.var(1).mean().sqrt())
        if variance_explained(x, k) > mean + 3 * deviation + 0.03 * mean * (1 - mean):
            return True
    return False

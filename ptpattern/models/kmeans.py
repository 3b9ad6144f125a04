"""k-means clustering."""

import math
from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ptpattern.base import Estimator, as_floats
from ptpattern.data import Dataset, Rows
from ptpattern.errors import InputError, caution
from ptpattern.kernels.assignment import Tally, nearest_center, start_assignment
from ptpattern.kernels.neighbours import Index
from ptpattern.kernels.seeding import spread_seeds
from ptpattern.options import Count, NonNegative
from ptpattern.runtime import Stream, block_rows

_USUAL_ITERATIONS = 20


def given_centers(init: Any, k: int, data: Dataset) -> Tensor | None:
    """Return the user's starting centres, or None for k-means++."""
    if init is None or (isinstance(init, str) and init == "k-means++"):
        return None
    try:
        centers = init if isinstance(init, Tensor) else torch.from_numpy(np.array(init, dtype=np.float64))
        centers = centers.detach().to(data.run.device, torch.float64, copy=True)
    except (ValueError, TypeError):
        raise InputError(f"init={init!r} is not possible: it must be k-means++ or an array of centres.") from None
    centers = centers[:, None] if centers.ndim == 1 and data.width == 1 else centers
    if centers.shape != (k, data.width) or not centers.isfinite().all():
        remedy = f"Give {k} centres of {data.width} finite numbers."
        raise InputError(f"init has the shape {tuple(centers.shape)}. {remedy}")
    return centers


class _Result(NamedTuple):
    """The outcome of Lloyd's algorithm from one start."""

    path: list[Tensor]  # the centres at each assignment
    history: list[float]  # the distortion at each assignment
    weight: Tensor  # (K,), of the final clusters


class KMeans(Estimator, name="kmeans"):
    """Lloyd's algorithm: give each row to its nearest centre, move each centre to the mean of its rows, repeat.

    After `fit`: `centers_` (K, D); `distortion_`, the sum of squared distances to the nearest centre; `history_`,
    the distortion at each assignment; `path_`, the centres at each assignment; and `weights_`, each cluster's share.

    Args:
        k: the number of clusters. The centre of one that falls empty moves to the farthest row.
        init: k-means++, or (K, D) centres.
        max_iter: the most moves of the centres.
        tol: stop when the distortion falls by no more than this share. 0 runs every iteration.
        restarts: how many k-means++ starts to try; the least distortion wins.
    """

    k: Count = 8
    init: Any = "k-means++"
    max_iter: Count = 300
    tol: NonNegative = 1e-5
    restarts: Count = 3

    def _fit(self, data: Dataset) -> None:
        data = data.cached()
        given = given_centers(self.init, self.k, data)
        starts = [given] if given is not None else self._seeds(data)
        best = min((self._lloyd(data, start) for start in starts), key=lambda result: result.history[-1])
        self.centers_ = best.path[-1]
        self._path = best.path
        self.history_ = best.history
        self.distortion_ = best.history[-1]
        self.weights_ = best.weight / best.weight.sum()
        n_empty = int((best.weight == 0).sum())
        if n_empty:
            caution(f"{n_empty} of {self.k} clusters are empty: there are too few distinct rows. Lower k.")

    @property
    def path_(self) -> Tensor:
        """(iterations + 1, K, D). It is not saved."""
        return torch.stack(self._path)

    def _seeds(self, data: Dataset) -> Iterator[Tensor]:
        rows = data.sample(max(10_000, 40 * self.k))
        for restart in range(self.restarts):
            yield spread_seeds(rows.x, rows.weights, self.k, data.run.generator(Stream.KMEANS_SEEDS, restart))

    @staticmethod
    def _blocks(data: Dataset) -> Iterator[Rows]:
        """Return this process's rows, in blocks as large as memory allows, since each block costs many small calls."""
        size = len(data) if data.resident and not data.steps else 8 * block_rows(data.width, data.run.device)
        return filter(len, (rows[data.run.share] for rows in data.blocks(size)))

    def _lloyd(self, data: Dataset, centers: Tensor) -> _Result:
        resident_blocks = list(self._blocks(data)) if data.resident and not data.steps else None
        passes = min(self.max_iter, _USUAL_ITERATIONS)
        assignments = [
            start_assignment(rows.x, self.k, passes, data.resident) for rows in resident_blocks or self._blocks(data)
        ]
        path = [centers]
        history = list[float]()
        while True:
            blocks = zip(assignments, resident_blocks or self._blocks(data), strict=True)
            tallies = [assignment.tally(rows.x, rows.weight, centers) for assignment, rows in blocks]
            tallies = tallies or [Tally(centers.new_zeros(self.k, data.width + 2))]  # a process may have no rows
            tally = reduce(add, data.run.gathered(reduce(add, tallies)))
            distortions, weights = tally.sums[:, -2:].T.tolist()  # one wait for the device, not two
            history.append(math.fsum(distortions))
            has_converged = len(history) > 1 and self.tol and history[-2] - history[-1] <= self.tol * history[-2]
            if len(history) > self.max_iter or (has_converged and (all(weights) or torch.equal(*path[-2:]))):
                return _Result(path, history, tally.weight)
            moved = torch.addcdiv(centers, tally.residual_sum, tally.weight[:, None])
            if all(weights):
                centers = moved
            else:
                empty = tally.weight == 0
                centers = self._relocate_empty(data, moved.where(~empty[:, None], centers), empty)
            path.append(centers)

    @staticmethod
    def _relocate_empty(data: Dataset, centers: Tensor, empty: Tensor) -> Tensor:
        """Move the empty clusters' centres to the rows that are farthest from any other centre."""
        index = Index(centers[~empty])
        n_empty = int(empty.sum())
        distance = centers.new_zeros(n_empty)
        rows = centers[empty]
        for block in data.blocks():
            to_nearest, _ = index.nearest(block.x, k=1)
            distance, order = torch.cat([distance, to_nearest[:, 0]]).sort(descending=True, stable=True)
            distance = distance[:n_empty]
            rows = torch.cat([rows, block.x])[order[:n_empty]]
        return centers.index_put((empty,), rows)

    def predict(self, x: Any) -> Tensor:
        """Return each row's cluster (N,)."""
        return nearest_center(as_floats(x).detach(), self.centers_)

    def forward(self, x: Any) -> Tensor:
        """Return the squared distances (N, K) to the centres."""
        x = as_floats(x)
        blocks = x.split(block_rows(self.centers_.numel(), x.device))
        return torch.cat([(block[:, None] - self.centers_).square().sum(2) for block in blocks]).to(x.dtype)

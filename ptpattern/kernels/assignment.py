"""Which centre is nearest to each row, as k-means moves the centres."""

from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor

from ptpattern.data import group_sums
from ptpattern.kernels.dispatch import has_compiled_form
from ptpattern.kernels.expansion import Expansion
from ptpattern.kernels.neighbours import Index
from ptpattern.runtime import block_rows


@dataclass(frozen=True)
class Tally:
    """What a k-means update needs of each cluster's rows. The sums share a matrix, so one call adds to all."""

    sums: Tensor  # (K, D + 2): the residual sum, the distortion (summed squared distances) and the weight

    @property
    def residual_sum(self) -> Tensor:
        """(K, D), the weighted sum of x - centre."""
        return self.sums[:, :-2]

    @property
    def weight(self) -> Tensor:
        """(K,), and exactly 0 for an empty cluster."""
        return self.sums[:, -1]

    def __add__(self, other: Self) -> "Tally":
        return Tally(self.sums + other.sums)


class Assignment(Protocol):
    """Finds the nearest centre of each row of one block, exactly. Ties go to the lower index.

    Each call is given the same rows x again, so that the rows of a stream need not stay in memory. The centres are (K,
    D) in float64.
    """

    def labels(self, x: Tensor, centers: Tensor) -> Tensor: ...

    def tally(self, x: Tensor, weight: Tensor | None, centers: Tensor) -> Tally: ...


@has_compiled_form(lambda x, k, passes, may_cache: passes * len(x) * (k + 32) * (x.shape[1] + 32))
def start_assignment(x: Tensor, k: int, passes: int, may_cache: bool) -> Assignment:
    """Return an `Assignment` of the rows x to k centres.

    `passes`, the expected number of calls, only tells the dispatcher how large the job is. With `may_cache`, the
    assignment may hold a copy of the rows.
    """
    return _MatmulAssignment(x, may_cache)


def nearest_center(x: Tensor, centers: Tensor) -> Tensor:
    """Return the (N,) index of each row's nearest centre."""
    passes = 1
    may_cache = False
    return start_assignment(x, len(centers), passes, may_cache).labels(x, centers)


class _MatmulAssignment:
    """Bounds all distances by one float32 matrix product. Ambiguous rows are recomputed exactly."""

    def __init__(self, x: Tensor, may_cache: bool) -> None:
        self.expansion = Expansion(x, torch.float32)
        self.cached_blocks: dict[int, Tensor] | None = {} if may_cache else None

    def _prepared_block(self, block: Tensor, number: int) -> Tensor:
        if self.cached_blocks is None:
            return self.expansion.prepared(block)
        if number not in self.cached_blocks:
            self.cached_blocks[number] = self.expansion.prepared(block)
        return self.cached_blocks[number]

    def labels(self, x: Tensor, centers: Tensor) -> Tensor:
        prepared_centers = self.expansion.prepared(centers)
        labels = []
        is_certain = []
        with torch.autocast(x.device.type, enabled=False):
            for number, block in enumerate(x.split(block_rows(max(centers.shape), x.device))):
                prepared = self._prepared_block(block, number)
                bounds = self.expansion.lower_bounds(prepared, prepared_centers)
                least, label = bounds.min(1)
                runner_up = bounds.scatter_(1, label[:, None], torch.inf).amin(1)
                labels.append(label)
                upper = self.expansion.upper_bounds(least, prepared, prepared_centers.index_select(0, label))
                is_certain.append(upper < runner_up)
        label = torch.cat(labels)
        ambiguous = torch.cat(is_certain).logical_not_().nonzero()[:, 0]
        if len(ambiguous):
            _, positions = Index(centers).nearest(x[ambiguous], k=1)
            label[ambiguous] = positions[:, 0]
        return label

    def tally(self, x: Tensor, weight: Tensor | None, centers: Tensor) -> Tally:
        label = self.labels(x, centers)
        sums = centers.new_zeros(len(centers), x.shape[1] + 2)
        size = block_rows(4 * x.shape[1], x.device)
        for start in range(0, len(x), size):
            block = slice(start, start + size)
            residual = x[block] - centers.index_select(0, label[block])
            square = residual.square().sum(1, keepdim=True)
            terms = torch.cat([residual, square, torch.ones_like(square)], 1)
            sums += group_sums(terms if weight is None else terms.mul_(weight[block, None]), label[block], len(centers))
        return Tally(sums)

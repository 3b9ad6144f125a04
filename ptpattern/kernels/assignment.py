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
    """Each cluster's rows, summed about its centre. The sums share a matrix, so one call adds to all."""

    sums: Tensor  # (K, D + 2): the pull, the distortion and the weight

    @property
    def pull(self) -> Tensor:
        """(K, D), the weighted sum of x - centre."""
        return self.sums[:, :-2]

    @property
    def weight(self) -> Tensor:
        """(K,), and exactly 0 for an empty cluster."""
        return self.sums[:, -1]

    def __add__(self, other: Self) -> "Tally":
        return Tally(self.sums + other.sums)


class Assignment(Protocol):
    """The nearest centre of each row of one block, exactly, with equal distances to the earlier centre.

    Each call takes the same rows again, so that a stream's need not stay in memory, and (K, D) float64 centres.
    """

    def labels(self, x: Tensor, centers: Tensor) -> Tensor: ...

    def tally(self, x: Tensor, weight: Tensor | None, centers: Tensor) -> Tally: ...


@has_compiled_form(lambda x, k, passes, keep: passes * len(x) * (k + 32) * (x.shape[1] + 32))
def start_assignment(x: Tensor, k: int, passes: int, keep: bool) -> Assignment:
    """Prepare for about so many `passes` of k centres over x. With `keep`, it may hold a copy of the rows."""
    return _ByProduct(x, keep)


def nearest_center(x: Tensor, centers: Tensor) -> Tensor:
    return start_assignment(x, len(centers), 1, False).labels(x, centers)


class _ByProduct:
    """One float32 product bounds all distances. Only rows whose winner that leaves in doubt are measured."""

    def __init__(self, x: Tensor, keep: bool) -> None:
        self.expansion = Expansion(x, torch.float32)
        self.kept: dict[int, Tensor] | None = {} if keep else None

    def _placed(self, block: Tensor, number: int) -> Tensor:
        if self.kept is None:
            return self.expansion.placed(block)
        if number not in self.kept:
            self.kept[number] = self.expansion.placed(block)
        return self.kept[number]

    def labels(self, x: Tensor, centers: Tensor) -> Tensor:
        probes = self.expansion.placed(centers)
        labels = []
        sure = []
        with torch.autocast(x.device.type, enabled=False):
            for number, block in enumerate(x.split(block_rows(max(centers.shape), x.device))):
                placed = self._placed(block, number)
                bounds = self.expansion.lower_bounds(placed, probes)
                least, label = bounds.min(1)
                rival = bounds.scatter_(1, label[:, None], torch.inf).amin(1)
                labels.append(label)
                sure.append(self.expansion.upper_bounds(least, placed, probes.index_select(0, label)) < rival)
        label = torch.cat(labels)
        doubtful = torch.cat(sure).logical_not_().nonzero()[:, 0]
        if len(doubtful):
            label[doubtful] = Index(centers).nearest(x[doubtful], 1)[1][:, 0]
        return label

    def tally(self, x: Tensor, weight: Tensor | None, centers: Tensor) -> Tally:
        label = self.labels(x, centers)
        sums = centers.new_zeros(len(centers), x.shape[1] + 2)
        size = block_rows(4 * x.shape[1], x.device)
        for start in range(0, len(x), size):
            span = slice(start, start + size)
            residual = x[span] - centers.index_select(0, label[span])
            square = residual.square().sum(1, keepdim=True)
            terms = torch.cat([residual, square, torch.ones_like(square)], 1)
            sums += group_sums(terms if weight is None else terms.mul_(weight[span, None]), label[span], len(centers))
        return Tally(sums)

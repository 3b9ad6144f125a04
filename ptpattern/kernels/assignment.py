"""Which centre is nearest to each row, kept up to date as k-means moves the centres."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ptpattern.hardware import block_rows
from ptpattern.kernels.moments import class_sums, class_weights, ratio
from ptpattern.kernels.neighbours import Index
from ptpattern.kernels.rounding import product_error


@dataclass(frozen=True)
class Tally:
    """Each cluster's rows, summed about its present centre."""

    weight: Tensor  # (K,)
    size: Tensor  # (K,), rows: unlike the weight, exactly 0 when all have left
    pull: Tensor  # (K, D), the sum of x - centre
    distortion: Tensor  # (K,), the sum of |x - centre|^2

    @classmethod
    def of(cls, x: Tensor, weight: Tensor | None, label: Tensor, centers: Tensor) -> Self:
        k, residual = len(centers), centers.index_select(0, label).neg_().add_(x)
        squares = torch.linalg.vector_norm(residual, dim=1).square_()
        distortion = class_weights(label, k, squares if weight is None else squares * weight)
        return cls(
            class_weights(label, k, weight), class_weights(label, k), class_sums(residual, label, k, weight), distortion
        )

    def __add__(self, other: Self) -> "Tally":
        return Tally(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __neg__(self) -> "Tally":
        return Tally(*(-part for part in vars(self).values()))

    def recentered(self) -> tuple[Tensor, "Tally"]:
        """Return the step from each centre to its cluster's mean, and the tally about the means."""
        used = self.size > 0
        step = ratio(self.pull, (self.weight * used)[:, None])
        distortion = (self.distortion - (step * self.pull).sum(1)).clamp(min=0)
        return step, Tally(self.weight * used, self.size, torch.zeros_like(step), distortion * used)


class Assignment:
    """The nearest centre of each row of one block, exactly, with equal distances to the earlier centre.

    A row's slack is how much nearer its own centre is than any other. Until the centres have moved that far it
    needs no look (Hamerly's bound). A look is one float32 product and one minimum; only where rounding leaves
    the winner in doubt are distances measured in float64.
    """

    def __init__(self, x: Tensor, keep: bool) -> None:
        self.origin = x[:: max(1, len(x) // 255)].median(0).values.double()
        reach = (x.amax(0) - self.origin).maximum(self.origin - x.amin(0)).max()
        self.gain = 2.0 ** -math.frexp(float(reach))[1]  # into float32's range, whatever the unit
        self.kept = self._placed(x) if keep else None
        self.label = x.new_zeros(len(x), dtype=torch.int64)
        self.slack = x.new_full((len(x),), -1, dtype=torch.float32)
        self.centers: Tensor | None = None

    def _placed(self, x: Tensor) -> tuple[Tensor, Tensor]:
        placed = x.new_ones(len(x), x.shape[1] + 1, dtype=torch.float32)
        size = block_rows(x.shape[1], x.device)
        for rows, target in zip(x.split(size), placed.split(size), strict=True):
            torch.mul(rows - self.origin.to(x.dtype), self.gain, out=target[:, :-1])
        return placed, torch.linalg.vector_norm(placed[:, :-1], dim=1).square_()

    def update(self, x: Tensor, weight: Tensor | None, centers: Tensor) -> Tally:
        """Assign the rows to the (K, D) float64 `centers`, and return what that adds to the tally."""
        before, self.centers = self.centers, centers
        if before is not None:
            drift = ((centers - before).norm(dim=1) * (self.gain * (1 + 1e-4))).float()
            self.slack -= (drift + drift.max()).index_select(0, self.label)
        due = (self.slack > 0).logical_not_().nonzero()[:, 0]
        label = self._look(x, due, centers, fresh=before is None)
        moved = due if before is None else (label != self.label.index_select(0, due)).nonzero()[:, 0]
        rows, label = due[moved], label[moved]
        change = _tally(x, weight, rows, label, centers)
        if before is not None:
            change += -_tally(x, weight, rows, self.label[rows], centers)
        self.label[rows] = label
        return change

    def tally(self, x: Tensor, weight: Tensor | None) -> Tally:
        """Return the whole tally of the last assignment."""
        assert self.centers is not None
        return _tally(x, weight, torch.arange(len(x), device=x.device), self.label, self.centers)

    def nearest(self, x: Tensor, centers: Tensor) -> Tensor:
        return self._look(x, torch.arange(len(x), device=x.device), centers, fresh=True)

    def _look(self, x: Tensor, due: Tensor, centers: Tensor, fresh: bool) -> Tensor:
        """Return the nearest centre of the rows at `due`, and renew their slack."""
        placed, length = self.kept or self._placed(x)
        error = product_error(x.shape[1], torch.float32, x.device)
        probes = ((centers - self.origin) * self.gain).float()
        probes = torch.cat([-2 * probes, probes.square().sum(1, keepdim=True)], 1)
        label = self.label.index_select(0, due)
        own, rival = placed.new_empty(2, len(due))
        size = block_rows(max(len(centers), x.shape[1]), x.device)
        buffer = placed.new_empty(len(centers) * min(size, len(due)))
        for start in range(0, len(due), size):
            span = slice(start, start + size)
            rows = placed[span] if len(due) == len(x) else placed.index_select(0, due[span])
            scores = torch.mm(probes, rows.T, out=buffer[: len(centers) * len(rows)].view(-1, len(rows)))
            if fresh:
                label[span] = _argmin(scores)
            _contest(scores, label[span], own[span], rival[span])
        if not fresh:  # few rows change their centre, so the arg-min is worth taking for those alone
            for lost in (rival < own).nonzero()[:, 0].split(size):
                scores = probes @ placed.index_select(0, due[lost]).T
                label[lost] = winner = _argmin(scores)
                own[lost], rival[lost] = _contest(scores, winner, *placed.new_empty(2, len(lost)))
        # A squared distance d^2 is off by at most 2e(|x|^2 + |c|^2), and |c|^2 <= 2|x|^2 + 2d^2.
        length = length.index_select(0, due)
        upper = own.add_(length, alpha=1 + 8 * error).add_(1e-30).mul_(1 + 8 * error).sqrt_()
        lower = rival.add_(length, alpha=1 - 8 * error).mul_(max(0, 1 - 8 * error)).clamp_(min=0).sqrt_()
        slack = lower.sub_(upper)
        self.slack.index_copy_(0, due, slack)
        doubtful = (slack > 0).logical_not_().nonzero()[:, 0]
        if len(doubtful):
            label[doubtful] = Index(centers).nearest(x.index_select(0, due[doubtful]), 1)[1][:, 0]
        return label


def _tally(x: Tensor, weight: Tensor | None, rows: Tensor, label: Tensor, centers: Tensor) -> Tally:
    size = block_rows(4 * x.shape[1], x.device)
    tallies = [
        Tally.of(x.index_select(0, part).double(), None if weight is None else weight[part], target, centers)
        for part, target in zip(rows.split(size), label.split(size), strict=True)
    ]
    return sum(tallies[1:], tallies[0])


def _contest(scores: Tensor, label: Tensor, own: Tensor, rival: Tensor) -> tuple[Tensor, Tensor]:
    """Fill in each row's score for its own centre and its least for any other. Spoils the (K, N) `scores`."""
    torch.gather(scores, 0, label[None], out=own[None])
    return own, torch.amin(scores.scatter_(0, label[None], torch.inf), 0, out=rival)


def _argmin(scores: Tensor) -> Tensor:
    """Guess the arg-min over the leading axis, many times faster than `argmin`; near ties may go either way."""
    mask = (1 << (len(scores) - 1).bit_length()) - 1
    position = torch.arange(len(scores), dtype=torch.int32, device=scores.device)[:, None]
    tagged = (scores.view(torch.int32) & ~mask).bitwise_or_(position)  # the position rides in the low mantissa bits
    return (tagged.view(torch.float32).amin(0).view(torch.int32) & mask).clamp_(max=len(scores) - 1).long()


def spread_seeds(x: Tensor, weight: Tensor, k: int, generator: torch.Generator) -> Tensor:
    """Choose k rows by greedy k-means++: each far from those before, and the best of a few such draws."""
    draws = torch.rand(k, 2 + int(math.log(k)), generator=generator, dtype=torch.float64, device="cpu").to(x.device)
    placed = x.double() - x[:: max(1, len(x) // 255)].median(0).values
    length = placed.square().sum(1)
    chance, nearest, chosen = weight, torch.full_like(weight, torch.inf), []
    for step, draw in enumerate(draws):
        cumulative = chance.cumsum(0)
        trial = torch.searchsorted(cumulative, (draw if step else draw[:1]) * cumulative[-1]).clamp(max=len(x) - 1)
        distance = torch.addmm(length, placed[trial], placed.T, alpha=-2).add_(length[trial, None])
        distance = distance.clamp_(min=0).minimum(nearest)
        best = (distance @ weight).argmin(0, keepdim=True)
        nearest = distance[best][0]
        chance = weight * nearest
        chosen.append(trial[best])
    return x[torch.cat(chosen)].double()

"""Which centre is nearest to each row, kept up to date as k-means moves the centres."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ptpattern.hardware import block_rows
from ptpattern.kernels.moments import ratio
from ptpattern.kernels.neighbours import Index
from ptpattern.kernels.products import dots, product_error

_MOSTLY = 0.8  # when more of the rows are due, picking them out costs more than looking at all


@dataclass(frozen=True)
class Tally:
    """Each cluster's rows, summed about its present centre. The sums share a matrix, so one call adds to all."""

    sums: Tensor  # (K, D + 3): the sum of x - centre, then the three properties

    @property
    def distortion(self) -> Tensor:
        return self.sums[:, -3]

    @property
    def weight(self) -> Tensor:
        return self.sums[:, -2]

    @property
    def size(self) -> Tensor:
        """Rows: unlike the weight, exactly 0 when all have left."""
        return self.sums[:, -1]

    @classmethod
    def of(cls, x: Tensor, weight: Tensor | None, rows: Tensor, label: Tensor, centers: Tensor) -> Self:
        """Sum the `rows` of x. Labels from K upwards take their rows out of the cluster label - K."""
        k, width = centers.shape
        start = torch.nn.functional.pad(-centers, (0, 3), value=1).repeat(2, 1)
        sums = torch.zeros_like(start)
        size = block_rows(4 * width, x.device)
        for part, target in zip(rows.split(size), label.split(size), strict=True):
            terms = start.index_select(0, target)
            terms[:, width] = torch.linalg.vector_norm(terms[:, :width].add_(x.index_select(0, part)), dim=1).square_()
            if weight is not None:
                terms[:, :-1] *= weight[part, None]
            sums.index_add_(0, target, terms)
        return cls(sums[:k] - sums[k:])

    def __add__(self, other: Self) -> "Tally":
        return Tally(self.sums + other.sums)

    def recentered(self) -> tuple[Tensor, "Tally"]:
        """Return the step from each centre to its cluster's mean, and the tally about the means."""
        kept = Tally(self.sums * self.size.sign()[:, None])
        pull = kept.sums[:, :-3]
        step = ratio(pull, kept.weight[:, None])
        kept.distortion.sub_(torch.linalg.vecdot(step, pull)).clamp_(min=0)
        pull.zero_()
        return step, kept


class Assignment:
    """The nearest centre of each row of one block, exactly, with equal distances to the earlier centre.

    A row's slack is how much nearer its own centre is than any other. Until the centres have moved that far it
    needs no look (Hamerly's bound). A look is one float32 product and one minimum; only where rounding leaves
    the winner in doubt are distances measured in float64.
    """

    def __init__(self, x: Tensor, keep: bool) -> None:
        self.origin = x[:: max(1, len(x) // 255)].median(0).values.double()
        low, high = x.aminmax()
        reach = (high - self.origin).maximum(self.origin - low).max()
        self.gain = 2.0 ** -math.frexp(float(reach))[1]  # into float32's range, whatever the unit
        # A squared distance d^2 is off by at most 3e(|x|^2 + |c|^2), and |c|^2 <= 2|x|^2 + 2d^2.
        self.margin = 10 * product_error(x.shape[1] + 2, torch.float32, x.device)  # of |x|^2 + d^2
        self.kept = self._placed(x) if keep else None
        self.label = x.new_zeros(len(x), dtype=torch.int64)
        self.slack = x.new_zeros(len(x), dtype=torch.float32)
        self.centers = self.origin.new_empty(0, x.shape[1])

    def _placed(self, x: Tensor) -> Tensor:
        """Return the rows [x, 1, |x|^2], whose product with [-2c, |c|^2, 1] is the squared distance less its margin."""
        placed = x.new_empty(len(x), x.shape[1] + 2, dtype=torch.float32)
        size = block_rows(x.shape[1], x.device)
        for rows, target in zip(x.split(size), placed.split(size), strict=True):
            torch.mul(rows - self.origin.to(x.dtype), self.gain, out=target[:, :-2])
            target[:, -2] = 1
            target[:, -1] = torch.linalg.vector_norm(target[:, :-2], dim=1).square_().mul_(1 - self.margin)
        return placed

    def assign(self, x: Tensor, centers: Tensor) -> Tensor:
        """Return each row's nearest of the (K, D) float64 `centers`."""
        self.centers = centers
        self._settle(x, self._look(*self._factors(x), None, guess=True))
        return self.label

    def update(self, x: Tensor, weight: Tensor | None, centers: Tensor) -> Tally:
        """Assign the rows to the moved `centers`, and return what that adds to the tally."""
        if not len(self.centers):
            self.assign(x, centers)
            return self.tally(x, weight)
        drift = torch.linalg.vector_norm(centers - self.centers, dim=1).mul_(self.gain * (1 + 1e-4)).float()
        self.centers = centers
        due = self.slack.sub_((drift + drift.max()).index_select(0, self.label)) <= 0
        factors = self._factors(x)
        # Few rows change their centre, so the arg-min is worth taking only where the old one is not confirmed.
        rows = self._look(*factors, None if due.count_nonzero() > _MOSTLY * len(x) else due.nonzero()[:, 0])
        before = self.label.index_select(0, rows)
        self._settle(x, self._look(*factors, rows, guess=True))
        after = self.label.index_select(0, rows)
        rows, label = torch.stack([rows, rows, after, before + len(centers)])[:, after != before].view(2, -1)
        return Tally.of(x, weight, rows, label, centers)

    def tally(self, x: Tensor, weight: Tensor | None) -> Tally:
        """Return the whole tally of the last assignment."""
        return Tally.of(x, weight, torch.arange(len(x), device=x.device), self.label, self.centers)

    def _factors(self, x: Tensor) -> tuple[Tensor, Tensor]:
        probes = (self.centers - self.origin).mul_(self.gain).float()
        length = probes.square().sum(1, keepdim=True)
        probes = torch.cat([-2 * probes, length, torch.ones_like(length)], 1)
        return self._placed(x) if self.kept is None else self.kept, probes

    def _look(self, placed: Tensor, probes: Tensor, rows: Tensor | None, guess: bool = False) -> Tensor:
        """Renew the slack of the `rows` (None is all), with their labels or new guesses. Return those with none."""
        label = self.label if rows is None else self.label.index_select(0, rows)
        (own, rival), margin = placed.new_empty(2, len(label)), self.margin
        size = 2 * block_rows(max(probes.shape), placed.device) // 32 * 32 - 16  # a power of two crowds the cache
        buffer = placed.new_empty(len(probes) * size)
        for start in range(0, len(label), size):
            span = slice(start, start + size)
            block = placed[span] if rows is None else placed.index_select(0, rows[span])
            scores = dots(probes, block, buffer)
            # Floats from 0 up sort as their bits do, and integers compare faster. Any float below 0 counts as 0.
            bits, place = scores.view(torch.int32), label[None, span]
            if guess:
                place[0] = _argmin(bits)
            torch.add(scores.gather(0, place)[0], block[:, -1], alpha=2 * margin * (1 + 2 * margin), out=own[span])
            scores.scatter_(0, place, torch.inf)
            torch.amin(bits, 0, out=rival[span].view(torch.int32))
        slack = rival.clamp_(0, 1e30).sqrt_().mul_(max(0, 1 - 2 * margin)).sub_(own.add_(1e-30).sqrt_())
        unconfirmed = (slack > 0).logical_not_().nonzero()[:, 0]
        if rows is None:
            self.slack = slack
            return unconfirmed
        self.slack.index_copy_(0, rows, slack)
        if guess:
            self.label.index_copy_(0, rows, label)
        return rows.index_select(0, unconfirmed)

    def _settle(self, x: Tensor, doubtful: Tensor) -> None:
        """A float64 product settles all but true ties, which are measured by direct differences."""
        for rows in filter(len, doubtful.split(block_rows(max(self.centers.shape), x.device))):
            placed, probes = ((part - self.origin).mul_(self.gain) for part in (x.index_select(0, rows), self.centers))
            scores = torch.addmm(probes.square().sum(1), placed, probes.T, alpha=-2)
            least, label = scores.min(1)
            margin = 32 * product_error(x.shape[1], torch.float64, x.device)
            limit = least + margin * (least + 2 * placed.square_().sum(1)) + 1e-300
            tied = (scores.scatter_(1, label[:, None], torch.inf).amin(1) > limit).logical_not_().nonzero()[:, 0]
            if len(tied):
                label[tied] = Index(self.centers).nearest(x[rows[tied]], 1)[1][:, 0]
            self.label[rows], self.slack[rows] = label, 0


def _argmin(bits: Tensor) -> Tensor:
    """Guess the arg-min over the leading axis, many times faster than `argmin`; near ties may go either way."""
    mask = (1 << (len(bits) - 1).bit_length()) - 1
    position = torch.arange(len(bits), dtype=torch.int32, device=bits.device)[:, None]
    return (bits & ~mask).bitwise_or_(position).amin(0).bitwise_and_(mask)  # the position rides in the low bits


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

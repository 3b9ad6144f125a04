"""The moments of fewer rows than columns, and the linear discriminants that they give, with no (D, D) matrix."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from ptpattern.data import group_weights
from ptpattern.kernels.directions import RANK_TOLERANCE, RIDGE, upright
from ptpattern.kernels.moments import Marginals, Moments, class_sums, ratio
from ptpattern.kernels.span import Span, column_squares

_EVEN = 1e-4  # Penalties that differ by less, as by a tiny ridge, count as equal. A grid then shares one span.


@dataclass(frozen=True)
class WideMoments:
    """As pooled `Moments`, with the within-class scatter held as R'R.

    Below, B is the (C, D) offsets of the class means, each times the root of its weight. The total scatter is
    R'R + B'B, and every solution lies in the span of R and B.
    """

    weight: Tensor  # (C,)
    mean: Tensor  # (C, D)
    residuals: Tensor  # (N, D), R
    _latest: list[tuple[Tensor, Span]] = field(default_factory=list, repr=False)  # the columns' gains, and their span

    @staticmethod
    def of(x: Tensor, weight: Tensor | None, y: Tensor, classes: int) -> "WideMoments":
        origin = x[0].double()  # from which a constant column is exactly zero
        residuals = x - origin
        total = group_weights(y, weight, classes)
        mean = ratio(class_sums(residuals, y, classes, weight), total[:, None])
        residuals.addmm_(torch.nn.functional.one_hot(y, classes).double(), mean, alpha=-1)
        if weight is not None:
            residuals.mul_(weight.sqrt()[:, None])
        return WideMoments(total, origin + mean, residuals)

    @property
    def scatter(self) -> Tensor:
        """(1, D, D), as `Moments` has it."""
        return (self.residuals.T @ self.residuals)[None]

    def __add__(self, other: "WideMoments | Moments") -> "WideMoments | Moments":
        """Return the moments of both sets of rows, as a matrix once they are no fewer than the columns."""
        if isinstance(other, Moments):
            return Moments(self.weight, self.mean, self.scatter) + other
        weight = self.weight + other.weight
        share = ratio(other.weight, weight)[:, None]
        shift = other.mean - self.mean
        mean = torch.where(self.weight[:, None] > 0, self.mean + share * shift, other.mean)
        residuals = torch.cat([self.residuals, other.residuals, (self.weight[:, None] * share).sqrt() * shift])
        both = WideMoments(weight, mean, residuals[residuals.any(1)])
        return both if len(both.residuals) < mean.shape[1] else Moments(weight, mean, both.scatter)

    def __getitem__(self, classes: Tensor) -> "WideMoments":
        """Select classes. Those left out must be empty."""
        if len(classes) == len(self.weight):
            return self
        return WideMoments(self.weight[classes], self.mean[classes], self.residuals)

    def rescaled(self, gain: Tensor, shift: Tensor) -> "WideMoments":
        """Return the moments of gain * x + shift."""
        return WideMoments(self.weight, gain * self.mean + shift, gain * self.residuals)

    @cached_property
    def within_columns(self) -> Tensor:
        """(D,), the diagonal of the within-class scatter."""
        return column_squares(self.residuals)

    def merged(self) -> Marginals:
        """Return each column's moments over all classes together."""
        scatter = self.within_columns / len(self.mean)
        return Marginals(self.weight[:, None].expand_as(self.mean), self.mean, scatter.expand_as(self.mean)).merged()

    @property
    def offsets(self) -> Tensor:
        """(C, D), from the mean of all rows to the mean of each class."""
        return self.mean - self.merged().mean

    def within_along(self, weights: Tensor) -> Tensor:
        """Return the within-class scatter of the scores x @ weights, summed over the (D, C) weights' columns."""
        return (self.residuals @ weights).square().sum()

    def least_squares(self, l2: float) -> Tensor:
        """Return the (D, C) weights that fit the class indicators. With no penalty, the least in standard units."""
        variance = self.merged().variance[0]
        weights, _ = self._regression(torch.ones_like(variance) if l2 else variance, l2)
        return weights * self.weight.sqrt()

    def discriminants(self, ridge: Tensor) -> Tensor:
        """Return the (D, C) product of the inverse of R'R + diag(ridge) with the offsets."""
        weights, misfit, axes = self._canonical(ridge)
        return (weights / misfit) @ axes / self.weight.sqrt()

    def fisher_directions(self, dimensions: int | None) -> Tensor:
        """Return what `directions.fisher_directions` does for the standardised moments."""
        total = self.weight.sum()
        variance = self.merged().variance[0]
        weights, misfit, _ = self._canonical(RIDGE * total * variance)
        within = torch.where(1 - misfit > RANK_TOLERANCE, misfit * (1 - misfit), 0) / total
        directions = ratio(weights, within.sqrt()).flip(1)[:, : max(1, len(self.weight) - 1)][:, :dimensions]
        return upright(variance.sqrt()[:, None] * directions)

    def _canonical(self, ridge: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the (D, C) weights that fit C contrasts of the classes, the (C,) misfits, and the (C, C) contrasts.

        The misfits are uncorrelated, and the greatest is first. The weights are then Fisher's directions but for
        their lengths (Hastie, Tibshirani and Buja's optimal scoring).
        """
        weights, errors = self._regression(ridge, 1.0)
        _, lengths, axes = torch.linalg.svd(errors, full_matrices=False)
        return weights @ axes.T, lengths.square(), axes

    def _regression(self, shape: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
        """Return W = (R'R + B'B + penalty diag(shape))^-1 B', and an E with E'E = I - BW, which would cancel."""
        is_varying = self.merged().variance[0] > 0
        sizes = shape[is_varying] if is_varying.any() else shape.new_ones(1)
        if not (sizes > 0).all():
            raise torch.linalg.LinAlgError("the scatter of fewer rows than columns is singular")
        usual = sizes.median()
        is_even = bool(sizes.max() < (1 + _EVEN) * sizes.min())
        gain = is_varying.double() if is_even else is_varying * ratio(usual, shape).sqrt()
        span = self._span(gain)
        targets = span.left[-len(self.weight) :]  # (C, N + C)
        damped = span.values.square() + penalty * usual
        weights = gain * span.to_columns(targets * ratio(span.values, damped))
        return weights.T, (targets * ratio(penalty * usual, damped).sqrt()).T

    def _span(self, gain: Tensor) -> Span:
        if not self._latest or not torch.equal(self._latest[0][0], gain):
            rows = torch.cat([self.residuals, self.weight.sqrt()[:, None] * self.offsets])
            self._latest[:] = [(gain, Span.of(rows.mul_(gain)))]
        return self._latest[0][1]

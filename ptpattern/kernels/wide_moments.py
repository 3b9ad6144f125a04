"""The moments of fewer rows than columns, and the linear discriminants that they give, with no (D, D) matrix."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from ptpattern.data import group_weights
from ptpattern.kernels.directions import RANK_TOLERANCE, RIDGE, upright
from ptpattern.kernels.moments import Marginals, Moments, class_sums, ratio
from ptpattern.kernels.span import Span, column_squares

_EQUAL_PENALTIES = 1e-4  # penalties within this share of each other count as equal, so that a grid can reuse one span


@dataclass(frozen=True)
class WideMoments:
    """As pooled `Moments`, with the within-class scatter held as R'R.

    Below, B is the (C, D) offsets of the class means, each times the root of its weight. The total scatter is
    R'R + B'B, and every solution lies in the span of R and B.
    """

    weight: Tensor  # (C,)
    mean: Tensor  # (C, D)
    residuals: Tensor  # (N, D), R
    # The latest span, with the column gains that it was made for.
    _span_cache: list[tuple[Tensor, Span]] = field(default_factory=list, repr=False)

    @staticmethod
    def of(x: Tensor, weight: Tensor | None, y: Tensor, n_classes: int) -> "WideMoments":
        origin = x[0].double()  # from which a constant column is exactly zero
        residuals = x - origin
        total = group_weights(y, weight, n_classes)
        mean = ratio(class_sums(residuals, y, n_classes, weight), total[:, None])
        residuals.addmm_(torch.nn.functional.one_hot(y, n_classes).double(), mean, alpha=-1)
        if weight is not None:
            residuals.mul_(weight.sqrt()[:, None])
        return WideMoments(total, origin + mean, residuals)

    @property
    def scatter(self) -> Tensor:
        """(1, D, D), as `Moments` has it."""
        return (self.residuals.T @ self.residuals)[None]

    def __add__(self, other: "WideMoments | Moments") -> "WideMoments | Moments":
        """Return the moments of both sets of rows: as plain `Moments` once there are as many rows as columns."""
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
        """Return the (D, C) weights that fit the class indicators.

        With l2 = 0, they are the solution of least norm on standardised columns.
        """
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
        """Return the (D, C) weights that fit C contrasts of the classes, their (C,) misfits, and the (C, C) contrasts.

        A misfit is a contrast's penalised squared error. The contrasts have uncorrelated errors, and the worst fitted
        comes first. The weights are then Fisher's directions up to their lengths (Hastie, Tibshirani and Buja's optimal
        scoring).
        """
        weights, errors = self._regression(ridge, penalty=1.0)
        _, lengths, axes = torch.linalg.svd(errors, full_matrices=False)
        return weights @ axes.T, lengths.square(), axes

    def _regression(self, column_penalties: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
        """Return W = (R'R + B'B + penalty diag(column_penalties))^-1 B', and an E with E'E = I - BW.

        Computing I - BW itself would suffer from cancellation.
        """
        is_varying = self.merged().variance[0] > 0
        penalties = column_penalties[is_varying] if is_varying.any() else column_penalties.new_ones(1)
        if not (penalties > 0).all():
            raise torch.linalg.LinAlgError("the scatter of fewer rows than columns is singular")
        median_penalty = penalties.median()
        are_equal = bool(penalties.max() < (1 + _EQUAL_PENALTIES) * penalties.min())
        gain = is_varying.double() if are_equal else is_varying * ratio(median_penalty, column_penalties).sqrt()
        span = self._span(gain)
        targets = span.left[-len(self.weight) :]  # (C, N + C)
        damped = span.values.square() + penalty * median_penalty
        weights = gain * span.to_columns(targets * ratio(span.values, damped))
        return weights.T, (targets * ratio(penalty * median_penalty, damped).sqrt()).T

    def _span(self, gain: Tensor) -> Span:
        """Return the span of R and B, with their columns scaled by `gain`."""
        if not self._span_cache or not torch.equal(self._span_cache[0][0], gain):
            rows = torch.cat([self.residuals, self.weight.sqrt()[:, None] * self.offsets])
            self._span_cache[:] = [(gain, Span.of(rows.mul_(gain)))]
        return self._span_cache[0][1]

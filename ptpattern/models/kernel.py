"""Least squares on radial bases whose metric is learnt: a recursive feature machine (Radhakrishnan et al., 2024)."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ptpattern.base import Preparation
from ptpattern.base.base_module import cast
from ptpattern.data import Columns, Dataset, Rows
from ptpattern.kernels.near_groups import near_groups
from ptpattern.kernels.rounding import rounded
from ptpattern.kernels.temperature import fit_offsets
from ptpattern.models.input_embedding import InputEmbedding, affordable_bins
from ptpattern.models.model import Grid, Model
from ptpattern.options import Count, Positive, Whole
from ptpattern.runtime import Stream, block_rows, require_memory
from ptpattern.training.inner_split import InnerSplit

_METRIC_PENALTY = 0.2
_FIRST_PENALTY = 0.3
_WEAKER_PENALTIES = (0.1, 0.03, 0.003)
_STRONGER_PENALTIES = (1.0, 3.0, 10.0)
_METRIC_ROWS = 1500
_VALIDATION_ROWS = 2000
_WIDEST_FULL_METRIC = 1000
_LIGHT_BITS = 9  # the significant bits that `lighten` leaves in the centres and the metric
_LIGHT_WEIGHT_BITS = 13  # the weights keep more, as large weights of nearby centres cancel


class _RidgeFit(NamedTuple):
    error: float
    scores: Tensor
    weights: Tensor


def _distances(z: Tensor, centers: Tensor) -> Tensor:
    squares = torch.addmm(centers.square().sum(1), z, centers.T, alpha=-2) + z.square().sum(1, keepdim=True)
    return squares.clamp(min=1e-12).sqrt()


def _bases(z: Tensor, centers: Tensor) -> Tensor:
    return (-_distances(z, centers)).exp()


def _mapped(x: Tensor, metric: Tensor) -> Tensor:
    return x * metric if metric.ndim == 1 else x @ metric


class KernelLeastSquares(Model, name="kernel"):
    """y_c(x) = sum_k a_kc exp(-|x - centre_k|_M), fitted to the class indicators by ridge regression.

    Each round fits y to a sample, and then makes M the root of the mean outer product of the fit's gradients, so
    that distance counts in the directions in which the class changes. Held-out rows choose the round. This is a
    recursive feature machine (Radhakrishnan et al., 2024), on 1,500 rows. Beyond 1,000 inputs M is diagonal.

    Args:
        centers: the most centres. All rows are fitted, whatever their number.
        rounds: the most updates of the metric.
        width: of the bases, in mean distances between rows.
        l2: the penalty; by default the one with the least leave-one-out error.
        bins: the ramps (piecewise linear features) that are added for each many-valued column, as for `MLP`.
        center_rows: each centre is the mean of this many nearby rows, and no row is in two. With 1, the centres are
            training rows.
    """

    centers: Count = 2000
    rounds: Whole = 4
    width: Positive = 1.0
    l2: Positive | None = None
    bins: Whole = 8
    center_rows: Count = 3

    marks_gaps = True

    @property
    def preparation(self) -> Preparation:
        return "numbers"  # the embedding standardises

    @property
    def holds_rows(self) -> bool:
        return self.center_rows == 1

    @property
    def grows_with_rows(self) -> bool:
        return len(self.centers_) < self.centers

    def _fit(self, data: Dataset) -> None:
        sample = _random_rows(data, self.centers * self.center_rows).x.double()
        self.embedding_ = embedding = InputEmbedding(self.bins and affordable_bins(data, self.bins)).learn(data)
        data = data.through(lambda x: embedding(x.double()), Columns.numeric(range(embedding.outputs))).cached()
        n_centers = min(self.centers, len(data))
        require_memory(64 * n_centers**2, f"a kernel of {n_centers:,} centres", "Lower centers.", data.run.device)
        split = InnerSplit(data, 0, min_folds=4)
        # The metric is fitted to the labels of the other rows, so only these can calibrate the probabilities.
        validation = split.held_out() or data.sample(_VALIDATION_ROWS)
        validation = validation[:: 1 + (len(validation) - 1) // _VALIDATION_ROWS]
        self._prior = data.counts / data.counts.sum()
        metric_rows = _random_rows(split.kept(), min(n_centers, _METRIC_ROWS))
        self.metric_ = self._learnt_metric(metric_rows, validation, data).contiguous()
        self.centers_ = self._centers(sample)
        self._solve(data, validation)
        self.breadth_ += 2 * len(self.centers_) + embedding.outputs

    def _centers(self, x: Tensor) -> Tensor:
        """Return the kernel's centres, each the mean of some rows that are near one another.

        The means are taken before the embedding, as each training row's value could be read from a mean of ramps.
        """
        groups = near_groups(_mapped(self.embedding_(x), self.metric_), min(self.center_rows, len(x)))
        return _mapped(self.embedding_(x[groups].mean(1)), self.metric_)

    def _targets(self, y: Tensor) -> Tensor:
        return nn.functional.one_hot(y, len(self._prior)) - self._prior

    def _learnt_metric(self, rows: Rows, validation: Rows, data: Dataset) -> Tensor:
        """Return the map, (D, D) or for very many columns its diagonal, after which distance is Euclidean."""
        metric = rows.x.new_ones(data.width)
        best = None
        least_error = math.inf
        for round_index in range(self.rounds + 1):
            z = _mapped(rows.x, metric)
            distance = _distances(z, z)
            bandwidth = (self.width * distance.mean()).clamp(min=1e-5)
            metric = metric / bandwidth
            z = z / bandwidth
            distance = distance / bandwidth
            bases = (-distance).exp()
            ridged = bases.diagonal_scatter(bases.diagonal() + _METRIC_PENALTY)
            weights = torch.cholesky_solve(self._targets(rows.y), torch.linalg.cholesky(ridged))
            residual = _bases(_mapped(validation.x, metric), z) @ weights - self._targets(validation.y)
            error = float(validation.weights @ residual.square().sum(1))
            if error >= least_error:
                break
            best = metric
            least_error = error
            if round_index < self.rounds:
                metric = _next_metric(z, metric, (bases / distance).masked_fill_(distance < 1e-4, 0), weights)
        return metric if best is None else best

    def _solve(self, data: Dataset, validation: Rows) -> None:
        """Fit the weights to all rows. The validation rows choose the penalty and calibrate the scores."""
        n_centers = len(self.centers_)
        mean_weight = data.counts.sum() / len(data)

        def products(rows: Rows) -> tuple[Tensor, Tensor]:
            bases = _bases(_mapped(rows.x, self.metric_), self.centers_)
            weighted = bases.T if rows.weight is None else bases.T * (rows.weight / mean_weight)
            return weighted @ bases, weighted @ self._targets(rows.y)

        gram, cross = data.total(products, 4 * block_rows(max(n_centers, data.width), data.run.device))
        penalty_matrix = _bases(self.centers_, self.centers_)
        bases = _bases(_mapped(validation.x, self.metric_), self.centers_)
        targets = self._targets(validation.y)
        gram.diagonal().add_(1e-11 * gram.diagonal().max())  # rows that repeat give one centre twice

        def fit(l2: float) -> _RidgeFit:
            """Return the validation rows' leave-one-out error and scores, and the weights."""
            factor = torch.linalg.cholesky(gram + l2 * penalty_matrix)
            weights = torch.cholesky_solve(cross, factor)
            whitened = torch.linalg.solve_triangular(factor, bases.T, upper=False)
            leverage = whitened.square().sum(0) * validation.weights / mean_weight
            residual = (targets - bases @ weights) / (1 - leverage).clamp(min=1e-6)[:, None]
            return _RidgeFit(float(validation.weights @ residual.square().sum(1)), targets - residual, weights)

        self.l2_ = self.l2 or _FIRST_PENALTY
        best = fit(self.l2_)
        directions = () if self.l2 else (_WEAKER_PENALTIES, _STRONGER_PENALTIES)
        for direction in directions:
            if self.l2_ != _FIRST_PENALTY:  # the other direction has helped
                break
            for l2 in direction:
                tried = fit(l2)
                if tried.error >= best.error:
                    break
                self.l2_ = l2
                best = tried
        _, scores, weights = best
        self.weight_ = nn.Parameter(weights.contiguous())
        start = scores.new_tensor(4.0)
        self.sharpness_, self.offset_ = fit_offsets(
            scores, validation.y, validation.weights / mean_weight, start, self._prior
        )

    def scores(self, x: Tensor) -> Tensor:
        (weight,) = self.cached(cast, torch.float64, self.weight_)
        return _bases(_mapped(self.embedding_(x.double()), self.metric_), self.centers_) @ weight

    def lighten(self) -> None:
        self.centers_ = rounded(self.centers_, _LIGHT_BITS)
        self.metric_ = rounded(self.metric_, _LIGHT_BITS)
        self.weight_.data = rounded(self.weight_.data, _LIGHT_WEIGHT_BITS)

    def grid(self, data: Dataset) -> Grid:
        return {"bins": [8, 0] if affordable_bins(data, 8) else [0]}

    def flexibility(self) -> tuple[float, ...]:
        return self.rounds, self.bins, self.centers, -self.width


def _random_rows(data: Dataset, count: int) -> Rows:
    """Return up to `count` rows in a random order, without their weights."""
    rows = data.sample(2 * count)
    chosen = torch.randperm(len(rows), generator=data.run.generator(Stream.KERNEL_CENTERS), device="cpu")[:count]
    return replace(rows, weight=None).take(chosen)


def _next_metric(z: Tensor, metric: Tensor, bases_over_distance: Tensor, weights: Tensor) -> Tensor:
    """Return the next round's map, for which M is the root of the mean outer product of the gradients at z.

    `bases_over_distance` (K, K) is each basis divided by its distance, and `weights` (K, C) are this round's fit.
    """
    is_full = z.shape[1] <= _WIDEST_FULL_METRIC
    product = z.new_zeros(())
    by_class = weights.T[1:] if weights.shape[1] == 2 else weights.T  # two classes mirror each other
    for weight in by_class:
        coefficients = bases_over_distance * weight
        gradient = _mapped(
            coefficients @ z - coefficients.sum(1, keepdim=True) * z, metric if metric.ndim == 1 else metric.T
        )
        product = product + (gradient.T @ gradient if is_full else gradient.square().sum(0))
    if not is_full:
        return (product / product.max().clamp(min=1e-300)) ** 0.25
    values, axes = torch.linalg.eigh(product)
    return axes * (values.clamp(min=0) / values.max().clamp(min=1e-300)) ** 0.25

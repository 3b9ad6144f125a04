"""Logistic regression on a curve of each column, and on a few surfaces of two."""

from functools import cache

import torch
from torch import Tensor, nn

from ptpattern.base import BaseModule, Preparation
from ptpattern.base.base_module import cast
from ptpattern.data import Columns, Dataset, Rows, group_weights
from ptpattern.errors import Caution, quiet
from ptpattern.kernels.moments import column_moments
from ptpattern.models.input_embedding import knots, sorted_sample
from ptpattern.models.logistic import Logistic
from ptpattern.models.model import Grid, Model
from ptpattern.options import Count, Positive, Whole

_COARSE_BINS = 4  # the ramps of each column in a pair's surface
_MOST_RAMPS = 1000
_WIDEST = 5  # standard deviations; a wider ramp gets no more prior variance than one of this width
# The search for pairs tests the strongest columns and the commonest classes.
_TESTED_COLUMNS = 100
_TESTED_CLASSES = 10
_COMMON_VALUE_SHARE = 0.02  # a value that this share of the rows has may get an effect of its own


class Ramps(BaseModule, name="ramps"):
    """R basis functions, each of which rises linearly from 0 to 1 between two knots of one column.

    `source_` (R,) is each ramp's column. A ramp's weight in a model is called its rise.
    """

    def place(self, edges: list[Tensor]) -> "Ramps":
        """Set up the ramps, given each column's distinct knots in rising order."""
        self.source_ = torch.cat(
            [torch.full_like(each[1:], column, dtype=torch.int64) for column, each in enumerate(edges)]
        )
        self.start_ = torch.cat([each[:-1] for each in edges])
        self.slope_ = torch.cat([1 / each.diff().clamp(min=1e-300) for each in edges])
        return self

    def forward(self, z: Tensor) -> Tensor:
        return ((z[:, self.source_] - self.start_) * self.slope_).clamp(0, 1)


def _column_knots(ordered: Tensor, is_observed: Tensor, bins: int, isolate_common: bool) -> Tensor:
    """Return the knots of a sorted column. `is_observed` is false for imputed values.

    With `isolate_common`, a value that many rows share, such as 0 or 999, is set apart from its neighbours by knots of
    its own.
    """
    value = ordered.unique_consecutive()
    if len(value) <= bins + 1:
        return value if len(value) > 1 else torch.cat([value, value + 1 + value.abs()])
    ordered = ordered[is_observed]
    value, count = ordered.unique_consecutive(return_counts=True)
    is_common = isolate_common & (count >= max(_COMMON_VALUE_SHARE * len(ordered), 5 * len(ordered) / len(value), 5))
    near = (is_common.nonzero() + torch.arange(-1, 2, device=value.device)).clamp(0, len(value) - 1)
    return torch.cat([knots(ordered, bins), value[near.flatten()]]).unique()


class Additive(Model, name="additive"):
    """y_c(x) = b_c + sum_d f_cd(x_d) + sum_de g_cde(x_d, x_e), with P(c | x) = softmax(y(x)).

    A curve f is piecewise linear between its column's quantiles, and constant beyond them. The penalty is on the rise
    of each piece, and more so on the differences between rises. After a first fit, important columns and wide pieces
    with a large rise are penalised less, and the pairs of columns that best explain the residuals get a surface g.
    A monotone column's rises all have its sign, and it is in no pair.

    Args:
        bins: pieces of each curve; fewer in a very wide table.
        pairs: the most pairs of columns that get a surface.
        l2: the penalty.
    """

    bins: Count = 16
    pairs: Whole = 8
    l2: Positive = 1.0

    marks_gaps = additive = holds_monotone = grid_flattens = True

    @property
    def preparation(self) -> Preparation:
        return "numbers"

    def _fit(self, data: Dataset) -> None:
        data = data.through(Tensor.double).cached()
        scaler = column_moments(data).standard_scaler()
        ordered, n_distinct = sorted_sample(data)
        is_observed = scaler(ordered).abs() > 1e-9  # a value at the mean is taken for an imputed one
        columns = list(zip(ordered.T, is_observed.T, strict=True))
        ramp_budget = max(_MOST_RAMPS // 3, min(_MOST_RAMPS, 2**23 // len(data)))
        bins = max(1, min(self.bins, ramp_budget // max(1, int((n_distinct > 2).sum())), len(data) // 10))
        self.fine_ = Ramps().place([_column_knots(*column, bins, isolate_common=bins > 1) for column in columns])
        self.coarse_ = Ramps().place(
            [_column_knots(*column, min(bins, _COARSE_BINS), isolate_common=False) for column in columns]
        )
        self.pairs_: list[list[int]] = []
        self.factors_ = self.fine_.source_.new_zeros(2, 0)  # (2, P): the coarse ramps whose products make the surfaces
        rows = data.sample(min(20_000, 2**24 // len(self.fine_.source_)))
        source = self.fine_.source_
        self.middle_ = self.coarse_(rows.x).mean(0)  # centres the coarse ramps
        directions = source.new_tensor(data.directions)
        smoothing = _smoothing(source, data.directions)
        self._regress(data, smoothing)
        effects = self._effects(rows, source)
        scale = (effects / effects.square().mean().sqrt().clamp(min=1e-12) + 0.05).sqrt()
        pair_scales = self._choose_pairs(rows, effects, directions == 0)
        root = smoothing * scale[source]
        covariance = root @ root.T + torch.diag(self._extra_variance(scaler.gain_))
        self._regress(data, torch.block_diag(torch.linalg.cholesky(covariance), torch.diag(pair_scales)))
        self.breadth_ += 3 * len(self.weight_) + len(self.middle_)

    def _extra_variance(self, gain: Tensor) -> Tensor:
        """Return extra prior variance for each ramp's rise, from its rise in the first fit and its standardised width.

        A rare class that lies far off is all within one wide ramp, which must rise more than all the others together.
        """
        source = self.fine_.source_
        rise = self.weight_.amax(1) - self.weight_.amin(1)
        width = (gain[source] / self.fine_.slope_).clamp(max=_WIDEST)
        has_several_ramps = source.bincount()[source] > 1  # unlike a 0/1 column
        return 2 * (rise * width * has_several_ramps).square()

    def _bases(self, z: Tensor) -> Tensor:
        """Return the basis functions of some rows: the curves' ramps, and then the surfaces' products of ramps."""
        if not self.pairs_:
            return self.fine_(z)
        coarse = self.coarse_(z) - self.middle_
        return torch.cat([self.fine_(z), coarse[:, self.factors_[0]] * coarse[:, self.factors_[1]]], 1)

    def _regress(self, data: Dataset, root: Tensor) -> None:
        """Fit weights whose prior covariance is root root' / l2."""
        design = data.through(lambda z: (self._bases(z) @ root).float(), Columns.numeric(range(root.shape[1])))
        signs = map(data.directions.__getitem__, self.fine_.source_.tolist())
        design = design.constrained({str(ramp): sign for ramp, sign in enumerate(signs) if sign})
        with quiet(Caution):
            fitted = Logistic(self.l2, max_iter=100, tol=3e-4).learn(design.cached())
        self.weight_ = nn.Parameter(root @ fitted.coef_.T.double())
        self.bias_ = nn.Parameter(fitted.intercept_.double())
        self.history_ = fitted.history_

    def _effects(self, rows: Rows, source: Tensor) -> Tensor:
        """Return the (D,) standard deviations of the columns' curves."""
        bases = self.fine_(rows.x)
        bases = bases - bases.mean(0)
        scatter = (bases.T @ bases / len(bases)) * (source[:, None] == source)
        variances = ((scatter @ self.weight_) * self.weight_).sum(1)
        return group_weights(source, variances, rows.x.shape[1]).clamp(min=0).sqrt()

    def _product_gains(self, rows: Rows, coarse: Tensor) -> Tensor:
        """Return how much the product of each two of the (N, R) bases would explain, beyond chance: a score test."""
        proba = (self.fine_(rows.x) @ self.weight_ + self.bias_).softmax(1)
        residuals = nn.functional.one_hot(rows.y, proba.shape[1]) - proba
        weight = rows.weights / rows.weights.mean()
        squares = coarse.square()
        gains = coarse.new_zeros(coarse.shape[1], coarse.shape[1])
        commonest = proba.mean(0).argsort(descending=True)
        for c in commonest[: 1 if len(commonest) == 2 else _TESTED_CLASSES].tolist():
            gradient = (coarse.T * (weight * residuals[:, c])) @ coarse
            curvature = (squares.T * (weight * proba[:, c] * (1 - proba[:, c]))) @ squares
            gains += (gradient.square() - 2 * curvature) / (curvature + self.l2 / 10)
        return gains

    def _choose_pairs(self, rows: Rows, effects: Tensor, is_free: Tensor) -> Tensor:
        """Choose the pairs of columns whose surfaces would gain most, and return the prior scales of their bases."""
        source = self.coarse_.source_
        width = len(effects)
        strongest = effects.argsort(descending=True)[:_TESTED_COLUMNS]
        tested = (torch.isin(source, strongest) & is_free[source]).nonzero()[:, 0]
        gains = self._product_gains(rows, (self.coarse_(rows.x) - self.middle_)[:, tested])
        first = source[tested, None]
        second = source[tested]
        pairs, index, sizes = (first * width + second)[first < second].unique(return_inverse=True, return_counts=True)
        merits = group_weights(index, gains[first < second], len(pairs)) / sizes.sqrt()
        best = merits.argsort(descending=True)[: self.pairs]
        best = best[merits[best] > 3]
        self.pairs_ = [list(divmod(pair, width)) for pair in pairs[best].tolist()]
        grids = [torch.cartesian_prod(*((source == column).nonzero()[:, 0] for column in pair)) for pair in self.pairs_]
        self.factors_ = torch.cat([self.factors_.T, *grids]).T.contiguous()
        return (merits[best] / 5).clamp(max=64).sqrt().repeat_interleave(sizes[best])

    def scores(self, x: Tensor) -> Tensor:
        weight, bias = self.cached(cast, torch.float64, self.weight_, self.bias_)
        x = self.scaler_(x.double()) if self.has("scaler_") else x.double()  # older files have standardised knots
        return torch.addmm(bias, self._bases(x), weight)

    def knots(self, column: int, of_pairs: bool = False) -> Tensor:
        """Return the values of a column at which its curve or its surfaces bend. `of_pairs` leaves out the curve."""
        is_paired = any(column in pair for pair in self.pairs_)
        bases = [] if of_pairs else [self.fine_]
        if is_paired:
            bases.append(self.coarse_)
        positions = []
        for ramps in bases:
            is_of_column = ramps.source_ == column
            positions += [ramps.start_[is_of_column], (ramps.start_ + 1 / ramps.slope_)[is_of_column][-1:]]
        if self.has("scaler_"):
            origin = self.scaler_.origin_[column]
            values = origin + torch.cat(positions) * self.scaler_.unit[column]
            return torch.where(values.abs() < 1e-13 * origin.abs(), 0, values)
        return torch.cat(positions)

    def grid(self, data: Dataset) -> Grid:
        return {"l2": [1.0, 0.15, 6.0]}

    def flexibility(self) -> tuple[float, ...]:
        return self.pairs, self.bins, -self.l2


def _smoothing(source: Tensor, directions: list[int]) -> Tensor:
    """Return a Cholesky factor of the prior covariance of all rises. Near rises of one column are correlated.

    The rises of a monotone column are independent instead, with the same variance of their sum. Each fitted weight is
    then one rise, whose sign can be constrained.
    """

    @cache
    def root(size: int, direction: int) -> Tensor:
        position = torch.linspace(0, 1, size, dtype=torch.float64, device=source.device)
        correlation = (-(position[:, None] - position).abs() / 0.3).exp()
        covariance = (6 / size * correlation + torch.diag(torch.ones_like(position))) / size
        if direction:
            covariance = torch.diag((covariance.sum() / size).expand(size))
        return torch.linalg.cholesky(covariance) if size > 1 else position.new_ones(1, 1)

    return torch.block_diag(*map(root, source.bincount().tolist(), directions))

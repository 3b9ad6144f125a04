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

_COARSE = 4  # ramps of each column in a pair
_MOST_RAMPS = 1000
_WIDEST = 5  # standard deviations, beyond which a ramp gets no more room to rise
# The search for pairs tests the strongest columns and the commonest classes.
_TESTED_COLUMNS = 100
_TESTED_CLASSES = 10
_SPECIAL = 0.02  # the share of the rows from which one value of many has an effect of its own


class Ramps(BaseModule, name="ramps"):
    """Each rises from 0 to 1 between two knots of one column. `source_` (R,) has their columns."""

    def place(self, edges: list[Tensor]) -> "Ramps":
        """Take each column's distinct knots."""
        self.source_ = torch.cat([torch.full_like(each[1:], at, dtype=torch.int64) for at, each in enumerate(edges)])
        self.start_ = torch.cat([each[:-1] for each in edges])
        self.slope_ = torch.cat([1 / each.diff().clamp(min=1e-300) for each in edges])
        return self

    def forward(self, z: Tensor) -> Tensor:
        return ((z[:, self.source_] - self.start_) * self.slope_).clamp(0, 1)


def _edges(ordered: Tensor, is_given: Tensor, bins: int, with_special: bool) -> Tensor:
    """Return the knots of a sorted column. `is_given` is false for the values that stand for missing ones.

    A value that many rows share, such as 0 or 999, is set apart from its neighbours by knots of its own.
    """
    value = ordered.unique_consecutive()
    if len(value) <= bins + 1:
        return value if len(value) > 1 else torch.cat([value, value + 1 + value.abs()])
    ordered = ordered[is_given]
    value, count = ordered.unique_consecutive(return_counts=True)
    is_special = with_special & (count >= max(_SPECIAL * len(ordered), 5 * len(ordered) / len(value), 5))
    near = (is_special.nonzero() + torch.arange(-1, 2, device=value.device)).clamp(0, len(value) - 1)
    return torch.cat([knots(ordered, bins), value[near.flatten()]]).unique()


class Additive(Model, name="additive"):
    """y_c(x) = b_c + sum_d f_cd(x_d) + sum_de g_cde(x_d, x_e), with P(c | x) = softmax(y(x)).

    A curve f is piecewise linear between its column's quantiles, and level beyond them. The penalty is on its rises,
    and more so on their differences. After a first fit, columns that matter and wide pieces that rose are penalised
    less, and the pairs that best explain the residuals get a surface g. A monotone column's
    rises all have its sign, and it is in no pair.

    Args:
        bins: pieces of each curve; fewer in a very wide table.
        pairs: the most surfaces.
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
        standard = column_moments(data).standard_scaler()
        ordered, values = sorted_sample(data)
        is_given = standard(ordered).abs() > 1e-9  # the mean stands for missing values, which have their own column
        columns = list(zip(ordered.T, is_given.T, strict=True))
        room = max(_MOST_RAMPS // 3, min(_MOST_RAMPS, 2**23 // len(data)))
        bins = max(1, min(self.bins, room // max(1, int((values > 2).sum())), len(data) // 10))
        self.fine_ = Ramps().place([_edges(*column, bins, bins > 1) for column in columns])
        self.coarse_ = Ramps().place([_edges(*column, min(bins, _COARSE), False) for column in columns])
        self.pairs_: list[list[int]] = []
        self.factors_ = self.fine_.source_.new_zeros(2, 0)
        rows = data.sample(min(20_000, 2**24 // len(self.fine_.source_)))
        source = self.fine_.source_
        self.middle_ = self.coarse_(rows.x).mean(0)
        directions = source.new_tensor(data.directions)
        smoothing = _smoothing(source, data.directions)
        self._regress(data, smoothing)
        effects = self._effects(rows, source)
        scale = (effects / effects.square().mean().sqrt().clamp(min=1e-12) + 0.05).sqrt()
        pair_scales = self._choose_pairs(rows, effects, directions == 0)
        root = smoothing * scale[source]
        covariance = root @ root.T + torch.diag(self._room_to_rise(standard.gain_))
        self._regress(data, torch.block_diag(torch.linalg.cholesky(covariance), torch.diag(pair_scales)))
        self.breadth_ += 3 * len(self.weight_) + len(self.middle_)

    def _room_to_rise(self, gain: Tensor) -> Tensor:
        """Return the further prior variance of each ramp's rise, by its first rise and its width in deviations.

        A rare class that lies far off is all within one wide ramp, which must rise more than all the others together.
        """
        source = self.fine_.source_
        rise = self.weight_.amax(1) - self.weight_.amin(1)
        width = (gain[source] / self.fine_.slope_).clamp(max=_WIDEST)
        is_of_curve = source.bincount()[source] > 1  # and not of a 0/1 column
        return 2 * (rise * width * is_of_curve).square()

    def _bases(self, z: Tensor) -> Tensor:
        if not self.pairs_:
            return self.fine_(z)
        coarse = self.coarse_(z) - self.middle_
        return torch.cat([self.fine_(z), coarse[:, self.factors_[0]] * coarse[:, self.factors_[1]]], 1)

    def _regress(self, data: Dataset, root: Tensor) -> None:
        """Fit weights whose prior covariance is root root' / l2."""
        mixed = data.through(lambda z: (self._bases(z) @ root).float(), Columns.numeric(range(root.shape[1])))
        signs = map(data.directions.__getitem__, self.fine_.source_.tolist())
        mixed = mixed.constrained({str(ramp): sign for ramp, sign in enumerate(signs) if sign})
        with quiet(Caution):
            fitted = Logistic(self.l2, max_iter=100, tol=3e-4).learn(mixed.cached())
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
            slope = (coarse.T * (weight * residuals[:, c])) @ coarse
            bend = (squares.T * (weight * proba[:, c] * (1 - proba[:, c]))) @ squares
            gains += (slope.square() - 2 * bend) / (bend + self.l2 / 10)
        return gains

    def _choose_pairs(self, rows: Rows, effects: Tensor, is_free: Tensor) -> Tensor:
        """Take the pairs of columns whose surfaces would gain most, and return the scales of their bases."""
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
        x = self.scaler_(x.double()) if self.has("scaler_") else x.double()  # before format 4, knots were standardised
        return torch.addmm(bias, self._bases(x), weight)

    def knots(self, column: int, of_pairs: bool = False) -> Tensor:
        """Return the values of a column at which its curve or its surfaces bend, or its surfaces alone."""
        is_paired = any(column in pair for pair in self.pairs_)
        bases = [] if of_pairs else [self.fine_]
        if is_paired:
            bases.append(self.coarse_)
        bends = []
        for ramps in bases:
            own = ramps.source_ == column
            bends += [ramps.start_[own], (ramps.start_ + 1 / ramps.slope_)[own][-1:]]
        if self.has("scaler_"):
            origin = self.scaler_.origin_[column]
            values = origin + torch.cat(bends) * self.scaler_.unit[column]
            return torch.where(values.abs() < 1e-13 * origin.abs(), 0, values)
        return torch.cat(bends)

    def grid(self, data: Dataset) -> Grid:
        return {"l2": [1.0, 0.15, 6.0]}

    def flexibility(self) -> tuple[float, ...]:
        return self.pairs, self.bins, -self.l2


def _smoothing(source: Tensor, directions: list[int]) -> Tensor:
    """Return a root of the prior covariance of all rises: those of one column are alike, the nearer the more so.

    Those of a monotone column are independent, with as much variance in their sum, so that each weight is one rise.
    """

    @cache
    def root(size: int, direction: int) -> Tensor:
        place = torch.linspace(0, 1, size, dtype=torch.float64, device=source.device)
        alike = (-(place[:, None] - place).abs() / 0.3).exp()
        covariance = (6 / size * alike + torch.diag(torch.ones_like(place))) / size
        if direction:
            covariance = torch.diag((covariance.sum() / size).expand(size))
        return torch.linalg.cholesky(covariance) if size > 1 else place.new_ones(1, 1)

    return torch.block_diag(*map(root, source.bincount().tolist(), directions))

"""How far a row lies from all training rows."""

import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ptpattern.base import BaseModule, Scaler
from ptpattern.data import Columns, Dataset, Rows
from ptpattern.data.items import Inputs, Items, blockwise
from ptpattern.decisions.thresholds import Ranking, rows_needed
from ptpattern.errors import InputError, option, quiet
from ptpattern.kernels.dispatch import small_job
from ptpattern.kernels.quantiles import quantiles
from ptpattern.models import KMeans
from ptpattern.runtime import CPU, Run, block_rows
from ptpattern.schema import Schema
from ptpattern.training.inner_split import InnerSplit
from ptpattern.training_data_summary.distributions import Distributions

_MOST_CENTERS = 128
_MOST_CELLS = 2**15  # centres times columns
_MIN_ROWS_PER_CENTER = 3  # a centre of one or two rows would stand for outliers
_MOST_DISTANCES = 4096
_CATEGORY_DISTANCE = 1.5  # how far apart two categories lie, or a missing value from a present one, in scaled units
_LINEAR_FROM = 8  # scaled units; a value counts logarithmically up to here, and linearly beyond
_CLIP_AT = 1e6  # scaled units, at which a value is clipped


class Familiarity(BaseModule, name="familiarity"):
    """A novelty score: a row's squared distance to the nearest of some k-means centres of the training rows.

    The centres stand for the rows without revealing them. They are fitted to one half of a sample. The other half gives
    `distances_`, and so a threshold for any rate of false alarms. Date columns are ignored, as new rows are expected to
    be later.
    """

    def fit(self, rows: Rows, schema: Schema, distributions: Distributions) -> Self:
        split = InnerSplit(Dataset([rows], schema.columns, run=Run(CPU)), 0, min_folds=2)
        x_train = split.kept().parts[0].x
        held_out = split.held_out()
        self._fit_embedding(x_train, schema, distributions)
        self.centers_ = _centers(self._embedded(x_train)).float()
        self.distances_ = self(held_out.x if held_out else x_train[:0])[:_MOST_DISTANCES].float()
        return self

    def _fit_embedding(self, x: Tensor, schema: Schema, distributions: Distributions) -> None:
        """Learn how `_embedded` scales the numeric columns and one-hot encodes the categorical ones."""
        columns = schema.columns
        dates = set(schema.dates)
        self.numbers_ = x.new_tensor(
            [at for at in columns.numbers if columns.names[at] not in dates], dtype=torch.int64
        )
        origin, scale = _center_and_scale(x[:, self.numbers_].numpy())
        # A constant column gets a tiny scale and a low limit, so that any other value counts as another category does.
        self.scaler_ = Scaler().place(origin, torch.where(scale > 0, scale, 1e-6 * origin.abs() + 1e-100))
        self.limit_ = torch.where(scale > 0, _CLIP_AT, _CATEGORY_DISTANCE).float()
        codes = distributions.cuts_[columns.symbolic]
        # One-hot column i is 1 where column `source_[i]` of x has the category `code_[i]`.
        self.source_ = self.numbers_.new_tensor(columns.symbolic)[(~codes.isnan()).nonzero()[:, 0]]
        self.code_ = codes[~codes.isnan()].float()
        # `gap_` (D,) is what a missing value adds to the squared distance: less where training had many.
        self.gap_ = (_CATEGORY_DISTANCE * (1 - x.isnan().double().mean(0))).square().float()

    def _embedded(self, x: Tensor) -> Tensor:
        """Return the rows in the space of the centres: scaled and compressed numbers, then one-hot categories."""
        z = self.scaler_(x[:, self.numbers_])
        limit = self.limit_.double()
        magnitude = torch.where(z.isnan(), 0, z).abs().minimum(limit)
        # The first term is asinh. It keeps one column's long tail from drowning a pattern that is strange in many.
        magnitude = (magnitude + (magnitude.square() + 1).sqrt()).log() + (magnitude - _LINEAR_FROM).relu()
        z = torch.where(z < 0, -magnitude, magnitude)
        return torch.cat([z, _CATEGORY_DISTANCE / 2**0.5 * (x[:, self.source_] == self.code_).double()], 1)

    def forward(self, x: Inputs) -> Tensor:
        """Return the (N,) squared distances of encoded rows to their nearest centres."""
        if isinstance(x, Items):
            return blockwise(self, x)
        block_size = block_rows(self.centers_.shape[0] + self.centers_.shape[1], CPU)
        if not torch.compiler.is_exporting() and len(x) > block_size:
            return torch.cat([self(block) for block in x.split(block_size)])
        z = self._embedded(x.double())
        centers = self.centers_.double()
        nearest = (centers.square().sum(1) - 2 * z @ centers.T).amin(1) + z.square().sum(1)
        return nearest + x.isnan().double() @ self.gap_.double()

    def calibrated_on(self, x: Tensor) -> Self:
        """Return a copy whose thresholds come from the shuffled rows x, in place of the held-out training rows."""
        other = copy.deepcopy(self)
        other.distances_ = self(x[:_MOST_DISTANCES]).float()
        return other

    def threshold(self, rate: float) -> float:
        """Return the distance that familiar rows reach at `rate`, or a little less often, for sampling error."""
        distances = self.distances_.double().numpy()
        curve = Ranking.of(distances, np.ones(len(distances))).false_alarms(margin=1)
        threshold = curve.first_within(rate)
        if threshold is None:
            asked = f"{option('unfamiliar')} asks for {rate:g}, which takes {rows_needed(rate):,} held-out rows"
            best = f"Ask for {curve.least_rate:g} or more" if curve.least_rate < 1 else "Use more rows"
            raise InputError(f"{asked}, but there are {len(distances):,}. {best}.")
        return threshold


def _center_and_scale(x: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return the centre and the scale of each column.

    A column that is nearly always 0 has a tiny standard deviation, so the scale is at least a third of the range.
    """
    if not x.size:
        return torch.zeros(0, dtype=torch.float64, device="cpu"), torch.zeros(0, dtype=torch.float64, device="cpu")
    x = x.copy()
    x[:, np.isnan(x).all(0)] = 0
    ends: list[np.ndarray] = list(quantiles(torch.from_numpy(x), None, [0, 0.002, 0.998, 1]).numpy())
    least, low_quantile, high_quantile, greatest = ends
    varies = high_quantile > low_quantile
    low = np.where(varies, low_quantile, least)
    high = np.where(varies, high_quantile, greatest)
    clipped = x.clip(low, high) - low
    span = np.minimum(greatest - least, 5 * (high - low))  # the cap keeps a stray 99999 from setting the range
    center = low + np.nanmean(clipped, 0)
    scale = np.maximum(np.nanstd(clipped, 0), span / 3)
    return torch.from_numpy(center), torch.from_numpy(scale)


def _centers(z: Tensor) -> Tensor:
    """Return k-means centres of the embedded rows z, without the centres that have very few rows."""
    n_centers = min(_MOST_CENTERS, max(4, _MOST_CELLS // max(1, z.shape[1])), len(z) // 8)
    if n_centers < 2 or not z.shape[1]:
        return z.mean(0, keepdim=True)
    data = Dataset([Rows(z, z.new_zeros(len(z), dtype=torch.int64))], Columns.numeric(range(z.shape[1])))
    with quiet(UserWarning), small_job():
        kmeans = KMeans(n_centers, max_iter=6, restarts=1).learn(data)
    return kmeans.centers_[kmeans.weights_ * len(z) > _MIN_ROWS_PER_CENTER - 0.5]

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
from ptpattern.training_summary.distributions import Distributions

_MOST_CENTERS = 128
_MOST_CELLS = 2**15
_FEWEST = 3  # rows of a centre; one or two are outliers themselves
_MOST_DISTANCES = 4096
_CATEGORY = 1.5  # the length of a category's 0/1 column, or a missing value's, in the units of the numbers
_WILD = 8  # units, from which a number counts in full
_FAR = 1e6  # units, at most


class Familiarity(BaseModule, name="familiarity"):
    """The squared distance to the nearest of some k-means centres, which stand for the rows without giving them away.

    Half of a sample places the centres. The other half gives `distances_`, and so a threshold for any rate of false
    alarms. A date takes no part, as new rows are expected to be later.
    """

    def fit(self, rows: Rows, schema: Schema, distributions: Distributions) -> Self:
        split = InnerSplit(Dataset([rows], schema.columns, run=Run(CPU)), 0, min_folds=2)
        placing = split.kept().parts[0].x
        judged = split.held_out()
        self._place_columns(placing, schema, distributions)
        self.centers_ = _centers(self._embedded(placing)).float()
        self.distances_ = self(judged.x if judged else placing[:0])[:_MOST_DISTANCES].float()
        return self

    def _place_columns(self, x: Tensor, schema: Schema, distributions: Distributions) -> None:
        columns = schema.columns
        dates = set(schema.dates)
        self.numbers_ = x.new_tensor(
            [at for at in columns.numbers if columns.names[at] not in dates], dtype=torch.int64
        )
        origin, unit = _origin_and_unit(x[:, self.numbers_].numpy())
        # A constant that changes counts as a category that does.
        self.scaler_ = Scaler().place(origin, torch.where(unit > 0, unit, 1e-6 * origin.abs() + 1e-100))
        self.limit_ = torch.where(unit > 0, _FAR, _CATEGORY).float()
        codes = distributions.cuts_[columns.symbolic]
        self.source_ = self.numbers_.new_tensor(columns.symbolic)[(~codes.isnan()).nonzero()[:, 0]]
        self.code_ = codes[~codes.isnan()].float()
        self.gap_ = (_CATEGORY * (1 - x.isnan().double().mean(0))).square().float()

    def _embedded(self, x: Tensor) -> Tensor:
        z = self.scaler_(x[:, self.numbers_])
        limit = self.limit_.double()
        size = torch.where(z.isnan(), 0, z).abs().minimum(limit)
        # The long tail of one column must not drown a pattern that is strange in many.
        size = (size + (size.square() + 1).sqrt()).log() + (size - _WILD).relu()
        z = torch.where(z < 0, -size, size)
        return torch.cat([z, _CATEGORY / 2**0.5 * (x[:, self.source_] == self.code_).double()], 1)

    def forward(self, x: Inputs) -> Tensor:
        """Return the (N,) distances of encoded rows."""
        if isinstance(x, Items):
            return blockwise(self, x)
        size = block_rows(self.centers_.shape[0] + self.centers_.shape[1], CPU)
        if not torch.compiler.is_exporting() and len(x) > size:
            return torch.cat([self(block) for block in x.split(size)])
        z = self._embedded(x.double())
        centers = self.centers_.double()
        nearest = (centers.square().sum(1) - 2 * z @ centers.T).amin(1) + z.square().sum(1)
        return nearest + x.isnan().double() @ self.gap_.double()

    def judged_on(self, x: Tensor) -> Self:
        """Return a copy whose thresholds come from these shuffled rows."""
        other = copy.deepcopy(self)
        other.distances_ = self(x[:_MOST_DISTANCES]).float()
        return other

    def threshold(self, rate: float) -> float:
        """Return the distance that familiar rows reach at this rate, or a little less often, as few rows tell it."""
        distances = self.distances_.double().numpy()
        options = Ranking.of(distances, np.ones(len(distances))).false_alarms(margin=1)
        threshold = options.first_within(rate)
        if threshold is None:
            asked = f"{option('unfamiliar')} asks for {rate:g}, which takes {rows_needed(rate):,} held-out rows"
            best = f"Ask for {options.least_rate:g} or more" if options.least_rate < 1 else "Use more rows"
            raise InputError(f"{asked}, but there are {len(distances):,}. {best}.")
        return threshold


def _origin_and_unit(x: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return the centre and the scale of each column.

    A column that is nearly always 0 has a tiny deviation, so the unit is at least a third of its range.
    """
    if not x.size:
        return torch.zeros(0, dtype=torch.float64, device="cpu"), torch.zeros(0, dtype=torch.float64, device="cpu")
    x = x.copy()
    x[:, np.isnan(x).all(0)] = 0
    ends = quantiles(torch.from_numpy(x), None, [0, 0.002, 0.998, 1]).numpy()
    least = ends[0]
    greatest = ends[3]
    varies = ends[2] > ends[1]
    low = np.where(varies, ends[1], least)
    high = np.where(varies, ends[2], greatest)
    usual = x.clip(low, high) - low
    reach = np.minimum(greatest - least, 5 * (high - low))  # without a stray 99999
    return torch.from_numpy(low + np.nanmean(usual, 0)), torch.from_numpy(np.maximum(np.nanstd(usual, 0), reach / 3))


def _centers(z: Tensor) -> Tensor:
    count = min(_MOST_CENTERS, max(4, _MOST_CELLS // max(1, z.shape[1])), len(z) // 8)
    if count < 2 or not z.shape[1]:
        return z.mean(0, keepdim=True)
    data = Dataset([Rows(z, z.new_zeros(len(z), dtype=torch.int64))], Columns.numeric(range(z.shape[1])))
    with quiet(UserWarning), small_job():
        means = KMeans(count, max_iter=6, restarts=1).learn(data)
    return means.centers_[means.weights_ * len(z) > _FEWEST - 0.5]

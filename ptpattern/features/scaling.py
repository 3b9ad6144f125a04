"""Steps that move and scale each column of numbers alone. Missing values and categories pass through."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ptpattern.base import Scaler
from ptpattern.data import Dataset
from ptpattern.errors import InputError
from ptpattern.features.feature import Feature
from ptpattern.kernels.moments import column_moments
from ptpattern.kernels.quantiles import quantiles
from ptpattern.options import Number


@dataclass(frozen=True)
class Range:
    """The least and the greatest value of each column; adding two takes the range of both."""

    low: Tensor
    high: Tensor

    @classmethod
    def of(cls, data: Dataset) -> "Range":
        both = data.total(lambda rows: cls(rows.x.nan_to_num(torch.inf).amin(0), rows.x.nan_to_num(-torch.inf).amax(0)))
        return cls(*(torch.where(both.low <= both.high, end.double(), 0) for end in (both.low, both.high)))

    def __add__(self, other: Self) -> "Range":
        return Range(self.low.minimum(other.low), self.high.maximum(other.high))


class _Scaling(Feature):
    takes = "numbers"
    takes_gaps = True
    changes_units_only = True
    keeps_order = True

    def _set_scaler(self, origin: Tensor, spread: Tensor) -> None:
        self.scaler_ = Scaler().place(origin, spread, flat=1)

    def _map(self, x: Tensor) -> Tensor:
        return self.scaler_.forward(x)


class Center(_Scaling, name="center"):
    """x - mean."""

    def _fit(self, data: Dataset) -> None:
        mean = column_moments(data).mean[0]
        self._set_scaler(mean, torch.ones_like(mean))


class Standardize(_Scaling, name="standardize"):
    """(x - mean) / deviation. A constant column becomes 0."""

    def _fit(self, data: Dataset) -> None:
        self._moments = column_moments(data)
        self._set_scaler(self._moments.mean[0], self._moments.variance[0].sqrt())

    def learn_more(self, data: Dataset) -> tuple[Tensor, Tensor]:
        """Update the scaling with more rows. Return the gain and shift that turn earlier outputs into the new ones."""
        numbers = data.columns.numbers
        before = self.scaler_
        self._moments += column_moments(data.through(lambda x: x[:, numbers]))
        self._set_scaler(self._moments.mean[0], self._moments.variance[0].sqrt())
        return self.scaler_.gain_ / before.gain_, (before.origin_ - self.scaler_.origin_) * self.scaler_.gain_


class RangeScale(_Scaling, name="range_scale"):
    """Maps each column's training range to [low, high]."""

    low: Number = 0.0
    high: Number = 1.0

    def _fit(self, data: Dataset) -> None:
        if self.low >= self.high:
            raise InputError(f"range_scale: low={self.low} is not below high={self.high}. Swap them.")
        extent = Range.of(data)
        self._set_scaler(extent.low, (extent.high - extent.low) / (self.high - self.low))

    def _map(self, x: Tensor) -> Tensor:
        return super()._map(x) + self.low


class RobustScale(_Scaling, name="robust_scale"):
    """(x - median) / interquartile range, or / deviation where that range is 0. Outliers hardly move either."""

    def _fit(self, data: Dataset) -> None:
        rows = data.sample(200_000)
        low, median, high = quantiles(rows.x, rows.weight, [0.25, 0.5, 0.75])
        self._set_scaler(median, torch.where(high > low, high - low, column_moments(data).variance[0].sqrt()))


class Log(Feature, name="log"):
    """log(offset + x), for columns that span orders of magnitude.

    Args:
        offset: with the default of 1, negative values mirror the positive: sign(x) log(1 + |x|).
    """

    offset: Number = 1.0

    takes = "numbers"
    takes_gaps = True
    affine = False
    keeps_order = True

    def _fit(self, data: Dataset) -> None:
        low = Range.of(data).low
        if self.offset != 1 and low.min() + self.offset <= 0:
            name = data.columns.names[int(low.argmin())]
            raise InputError(f"log: {name!r} goes down to {low.min():g}, which has no logarithm. Raise offset.")

    def _map(self, x: Tensor) -> Tensor:
        if self.offset == 1:
            return x.clamp(min=0).log1p() - torch.where(x < 0, -x, 0).log1p()
        return (x + self.offset).log()

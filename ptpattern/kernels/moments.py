"""Weighted moments of each class, in float64. Blocks of rows add up, in any order."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ptpattern.base import Scaler
from ptpattern.data import Dataset, group_sums, group_weights
from ptpattern.kernels.dispatch import has_compiled_form, table_work

_ROUNDING = 4 * torch.finfo(torch.float64).eps


def ratio(numerator: Tensor, denominator: Tensor) -> Tensor:
    """Return numerator / denominator, or 0 where the denominator is not positive."""
    return torch.where(denominator > 0, numerator / denominator, 0)


def class_sums(values: Tensor, y: Tensor, n_classes: int, weight: Tensor | None = None) -> Tensor:
    """Return the (C, D) weighted sums of the (N, D) values in each class."""
    if n_classes == 1:
        return values.sum(0, keepdim=True) if weight is None else weight[None] @ values
    weighted = values if weight is None else values * weight[:, None]
    return group_sums(weighted, y, n_classes)


def _shifted(x: Tensor, origin: Tensor) -> Tensor:
    # Measured from one of its own values, a constant column is exactly zero and a large offset is gone.
    return x.to(torch.float64, copy=True).sub_(origin)


@dataclass(frozen=True)
class Marginals:
    """Weight, mean and scatter of each column alone, missing values left out."""

    weight: Tensor  # (C, D)
    mean: Tensor  # (C, D)
    scatter: Tensor  # (C, D), about the mean

    @staticmethod
    def of(x: Tensor, weight: Tensor | None = None, y: Tensor | None = None, classes: int = 1) -> "Marginals":
        """Return the moments of each column in each class. Without `y`, all rows are one class."""
        return marginals(x, weight, y, classes)

    def __add__(self, other: Self) -> "Marginals":
        weight = self.weight + other.weight
        share = ratio(other.weight, weight)
        shift = other.mean - self.mean
        mean = torch.where(self.weight > 0, self.mean + share * shift, other.mean)
        return Marginals(weight, mean, self.scatter + other.scatter + self.weight * share * shift.square())

    def merged(self) -> "Marginals":
        """Return the moments of all classes together."""
        weight = self.weight.sum(0, keepdim=True)
        origin = self.mean.gather(0, self.weight.argmax(0, keepdim=True))
        mean = origin + ratio((self.weight * (self.mean - origin)).sum(0), weight)
        return Marginals(weight, mean, (self.scatter + self.weight * (self.mean - mean).square()).sum(0, keepdim=True))

    def __getitem__(self, classes: Tensor) -> "Marginals":
        return Marginals(self.weight[classes], self.mean[classes], self.scatter[classes])

    def rescaled(self, gain: Tensor, shift: Tensor) -> "Marginals":
        """Return the moments of gain * x + shift."""
        return Marginals(self.weight, gain * self.mean + shift, gain.square() * self.scatter)

    @property
    def variance(self) -> Tensor:
        """(C, D), and exactly 0 where the spread is mere rounding."""
        variance = ratio(self.scatter, self.weight)
        return torch.where(variance.sqrt() > _ROUNDING * self.mean.abs(), variance, 0)

    def standard_scaler(self) -> Scaler:
        """Return the scaler that standardises the rows. These moments must be of one class, or `merged`."""
        return Scaler().place(self.mean[0], self.variance[0].sqrt())


@dataclass(frozen=True)
class Moments:
    """Weight, mean and scatter matrix of each class."""

    weight: Tensor  # (C,)
    mean: Tensor  # (C, D)
    scatter: Tensor  # (C, D, D) about each class's mean, or their sum (1, D, D) when pooled

    @staticmethod
    def of(
        x: Tensor, weight: Tensor | None = None, y: Tensor | None = None, classes: int = 1, pooled: bool = False
    ) -> "Moments":
        """Return the moments of each class. Without `y`, all rows are one class."""
        return moments(x, weight, y, classes, pooled)

    def __add__(self, other: Self) -> "Moments":
        # Merging centred scatters avoids the cancellation of E[xx'] - E[x]E[x]'.
        weight = self.weight + other.weight
        share = ratio(other.weight, weight)
        shift = other.mean - self.mean
        weighted_shift = (self.weight * share)[:, None] * shift
        between = weighted_shift.T @ shift if len(self.scatter) == 1 else weighted_shift[:, :, None] * shift[:, None]
        mean = torch.where(self.weight[:, None] > 0, self.mean + share[:, None] * shift, other.mean)
        return Moments(weight, mean, self.scatter + other.scatter + between)

    def merged(self) -> Marginals:
        """Return each column's moments over all classes together."""
        weight = self.weight[None]
        origin = self.mean.index_select(0, self.weight.argmax(0, keepdim=True))
        total = weight.sum()
        mean = torch.addmm(origin, weight / total, self.mean - origin)
        scatter = torch.addmm(self.scatter.diagonal(dim1=1, dim2=2).sum(0), weight, (self.mean - mean).square())
        return Marginals(total.expand_as(mean), mean, scatter)

    def __getitem__(self, classes: Tensor) -> "Moments":
        """Select classes. Those left out must be empty if the scatter is pooled."""
        scatter = self.scatter if len(self.scatter) == 1 else self.scatter[classes]
        return Moments(self.weight[classes], self.mean[classes], scatter)

    def rescaled(self, gain: Tensor, shift: Tensor) -> "Moments":
        """Return the moments of gain * x + shift."""
        return Moments(self.weight, gain * self.mean + shift, gain[:, None] * self.scatter * gain)

    def __repr__(self) -> str:
        return f"Moments({len(self.mean)} classes, {self.mean.shape[1]} columns: within, between, total, per_class)"

    @property
    def offsets(self) -> Tensor:
        """(C, D), from the mean of all rows to the mean of each class."""
        return self.mean - self.merged().mean

    @property
    def per_class(self) -> Tensor:
        return self.scatter

    @property
    def within(self) -> Tensor:
        return self.scatter.sum(0)

    def within_along(self, weights: Tensor) -> Tensor:
        """Return the within-class scatter of the scores x @ weights, summed over the (D, C) weights' columns."""
        return (weights * (self.within @ weights)).sum()

    @property
    def between(self) -> Tensor:
        offsets = self.offsets
        return (self.weight * offsets.T) @ offsets

    @property
    def total(self) -> Tensor:
        return self.within + self.between


def column_moments(data: Dataset) -> Marginals:
    """Return the weight, mean and scatter of each column over a whole dataset, whatever the classes."""
    return data.total(lambda rows: Marginals.of(rows.x, rows.weight))


@has_compiled_form(table_work)
def marginals(x: Tensor, weight: Tensor | None, y: Tensor | None, n_classes: int) -> Marginals:
    """The kernel behind `Marginals.of`."""
    y = x.new_zeros(len(x), dtype=torch.int64) if y is None else y
    # None means that no value is missing. That test is left out on a GPU, where it would wait for the device.
    present = None if x.is_cpu and x.sum().isfinite() else ~x.isnan()
    if present is None:
        origin = x[:1].sum(0).double()
        total = group_weights(y, weight, n_classes)[:, None].expand(-1, x.shape[1])
        residual = _shifted(x, origin)
    else:
        origin = x.gather(0, present.byte().argmax(0, keepdim=True))[0].double().nan_to_num()
        total = class_sums(present.double(), y, n_classes, weight)
        residual = _shifted(x, origin).nan_to_num_()
    mean = ratio(class_sums(residual, y, n_classes, weight), total)
    residual.sub_(mean if n_classes == 1 else mean.index_select(0, y)).square_()
    scatter = class_sums(residual if present is None else residual * present, y, n_classes, weight)
    return Marginals(total, origin + mean, scatter)


@has_compiled_form(table_work)
def moments(x: Tensor, weight: Tensor | None, y: Tensor | None, n_classes: int, pooled: bool) -> Moments:
    """The kernel behind `Moments.of`."""
    y = x.new_zeros(len(x), dtype=torch.int64) if y is None else y
    per_class = n_classes > 1 and not pooled
    if per_class:
        y, order = y.sort(stable=True)
        x = x.index_select(0, order)
        weight = None if weight is None else weight[order]
    origin = x[:1].sum(0).double()
    total = group_weights(y, weight, n_classes)
    residual = _shifted(x, origin)
    mean = ratio(class_sums(residual, y, n_classes, weight), total[:, None])
    residual.sub_(mean if n_classes == 1 else mean.index_select(0, y))
    if weight is not None:
        residual.mul_(weight.sqrt()[:, None])
    parts = residual.split(torch.bincount(y, minlength=n_classes).tolist()) if per_class else (residual,)
    return Moments(total, origin + mean, torch.stack([part.T @ part for part in parts]))

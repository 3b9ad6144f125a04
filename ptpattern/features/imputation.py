"""Filling missing values."""

import math
from typing import Literal

import torch
from torch import Tensor

from ptpattern.data import Columns, Dataset, Rows
from ptpattern.features.feature import Feature
from ptpattern.kernels.moments import ratio
from ptpattern.kernels.quantiles import quantiles
from ptpattern.runtime import block_rows


def _sums(rows: Rows) -> tuple[Tensor, Tensor, Tensor]:
    """Return each column's weighted sum, the weight of its observed values, and its number of missing values."""
    # Without weights or missing values, a sum in the rows' own dtype is precise enough for a value to fill in.
    if rows.weight is None and rows.x.is_cpu:
        total = rows.x.sum(0).double()
        if math.isfinite(total.sum()):
            return total, torch.full_like(total, len(rows)), torch.zeros_like(total)
    x = rows.x.double()
    weight = rows.weights
    return weight @ x.nan_to_num(), weight @ (~x.isnan()).double(), x.isnan().sum(0)


class FillGaps(Feature, name="fill_gaps"):
    """Replaces each missing number by a typical training value.

    Args:
        strategy: the column's mean or median, or zero.
        indicators: also add a 0/1 column for each column that has missing values in training.
    """

    strategy: Literal["mean", "median", "zero"] = "mean"
    indicators: bool = False

    takes = "numbers"
    takes_gaps = True
    keeps_order = True

    def _fit(self, data: Dataset) -> None:
        total, weight, missing_counts = data.total(_sums, block_rows(4 * data.width, data.run.device))
        self.fill_ = ratio(total, weight) if self.strategy == "mean" else torch.zeros_like(total)
        if self.strategy == "median":
            rows = data.sample(200_000)
            self.fill_ = quantiles(rows.x, rows.weight, [0.5])[0]
        self._incomplete = [position for position, count in enumerate(missing_counts.tolist()) if count]
        self.marked_ = self._incomplete if self.indicators else []  # the columns that get an indicator

    def learn_and_map(self, data: Dataset) -> Dataset:
        """Fit the step, and return the data with its missing values filled.

        Data with no missing value is passed on without a copy, except by a subclass, whose `_map` may do more.
        """
        if self.learn(data).idle_ or self._incomplete or type(self) is not FillGaps:
            return data.through(self, self.columns_)
        return data.same_rows(columns=self.columns_)

    def _outputs(self, inputs: Columns) -> Columns:
        return inputs + Columns.numeric(f"{inputs.names[position]} is missing" for position in self.marked_)

    def _map(self, x: Tensor) -> Tensor:
        # On a CPU, one sum is a cheaper way to find that there is nothing to do.
        if not self.marked_ and x.is_cpu and not torch.compiler.is_exporting() and not math.isnan(x.sum().item()):
            return x
        filled = torch.where(x.isnan(), self.fill_.to(x.dtype), x)
        return torch.cat([filled, x[:, self.marked_].isnan().to(x.dtype)], 1) if self.marked_ else filled

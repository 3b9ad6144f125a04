"""Columns made from pairs of others. With them, one split of a tree can draw a slanted boundary."""

import itertools

import torch
from torch import Tensor

from ptpattern.base import Estimator, Scaler
from ptpattern.data import Dataset
from ptpattern.kernels.moments import Marginals
from ptpattern.kernels.quantiles import quantiles
from ptpattern.runtime import Stream

_SAMPLED = 5000  # rows
_FEW_VALUES = 10  # a column must have more distinct values to be crossed
_LARGEST = 1e30  # standard deviations, which float32 still holds
_OUTLIER_MARGIN = 10  # times the range of the middle 70 % of a column


def narrowed(scaler: Scaler, x: Tensor) -> Tensor:
    """Return rows standardised and in float32."""
    return scaler(x.double()).clamp(-_LARGEST, _LARGEST).float()


def _without_outliers(x: Tensor) -> Tensor:
    """Return rows with NaN for the values that lie far from the others of their column."""
    low, high = quantiles(x, None, [0.15, 0.85])
    margin = torch.where(high > low, _OUTLIER_MARGIN * (high - low), torch.inf)
    return torch.where((x < low - margin) | (x > high + margin), torch.nan, x.double())


class Crosses(Estimator, name="crosses"):
    """Appends the sum, difference and ratio of each pair among the most important many-valued columns.

    `columns` says how many are paired. They are standardised first, and a ratio counts from each column's minimum, so
    that no unit or offset matters.
    """

    columns: int = 0

    def _fit(self, data: Dataset) -> None:
        from sklearn.ensemble import ExtraTreesClassifier

        rows = data.sample(_SAMPLED)
        bulk = _without_outliers(rows.x)
        self.scaler_ = Marginals.of(bulk).standard_scaler()
        z = narrowed(self.scaler_, bulk).nan_to_num()
        forest = ExtraTreesClassifier(
            20, min_samples_leaf=5, max_features=0.3, random_state=data.run.library_seed(Stream.CROSSED_COLUMNS)
        )
        importance = forest.fit(z.numpy(force=True), rows.y.numpy(force=True)).feature_importances_
        free = [column for column, direction in enumerate(data.directions) if not direction]
        many_valued = [column for column in free if len(z[:, column].unique()) > _FEW_VALUES]
        strongest = sorted(many_valued, key=lambda column: -importance[column])[: self.columns]
        self.pairs_ = rows.y.new_tensor(list(itertools.combinations(strongest, 2))).view(-1, 2).T.contiguous()
        self.least_ = z.amin(0)

    @property
    def added(self) -> int:
        """The number of new columns."""
        return 3 * self.pairs_.shape[1]

    def forward(self, x: Tensor) -> Tensor:
        if not self.added:
            return x
        z = narrowed(self.scaler_, x) if self.has("scaler_") else x  # before format 4, the trees standardised x
        first, second = (z[:, columns] for columns in self.pairs_)
        above_first, above_second = ((z - self.least_).clamp(min=0)[:, columns] + 1e-3 for columns in self.pairs_)
        crosses = torch.cat([first + second, first - second, above_first / above_second], 1)
        return torch.cat([x, crosses.to(x.dtype)], 1)

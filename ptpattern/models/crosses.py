"""Columns made of two others, which give trees the slanted boundaries that they would need many steps for."""

import itertools

import torch
from torch import Tensor

from ptpattern.base import Estimator, Scaler
from ptpattern.data import Dataset
from ptpattern.kernels.moments import Marginals
from ptpattern.kernels.quantiles import quantiles
from ptpattern.runtime import Stream

_SAMPLED = 5000
_FEW_VALUES = 10
_LARGEST = 1e30  # standard deviations, which float32 still holds
_FAR = 10  # times the range of the middle 70 % of a column


def narrowed(scaler: Scaler, x: Tensor) -> Tensor:
    """Return rows in standard units and in float32."""
    return scaler(x.double()).clamp(-_LARGEST, _LARGEST).float()


def _bulk(x: Tensor) -> Tensor:
    """Return rows with NaN for the values that lie far from the others of their column."""
    low, high = quantiles(x, None, [0.15, 0.85])
    margin = torch.where(high > low, _FAR * (high - low), torch.inf)
    return torch.where((x < low - margin) | (x > high + margin), torch.nan, x.double())


class Crosses(Estimator, name="crosses"):
    """Adds to rows the sum, difference and ratio of each two of the most telling many-valued columns.

    Those are in standard units, and a ratio counts from each column's least value, so that no unit or offset matters.
    """

    columns: int = 0

    def _fit(self, data: Dataset) -> None:
        from sklearn.ensemble import ExtraTreesClassifier

        rows = data.sample(_SAMPLED)
        bulk = _bulk(rows.x)
        self.scaler_ = Marginals.of(bulk).standard_scaler()
        z = narrowed(self.scaler_, bulk).nan_to_num()
        forest = ExtraTreesClassifier(
            20, min_samples_leaf=5, max_features=0.3, random_state=data.run.library_seed(Stream.CROSSED_COLUMNS)
        )
        merit = forest.fit(z.numpy(force=True), rows.y.numpy(force=True)).feature_importances_
        free = [at for at, direction in enumerate(data.directions) if not direction]
        many_valued = [at for at in free if len(z[:, at].unique()) > _FEW_VALUES]
        strongest = sorted(many_valued, key=lambda at: -merit[at])[: self.columns]
        self.pairs_ = rows.y.new_tensor(list(itertools.combinations(strongest, 2))).view(-1, 2).T.contiguous()
        self.least_ = z.amin(0)

    @property
    def added(self) -> int:
        return 3 * self.pairs_.shape[1]

    def forward(self, x: Tensor) -> Tensor:
        if not self.added:
            return x
        z = narrowed(self.scaler_, x) if self.has("scaler_") else x  # before format 4, the trees had the scaler
        first, second = (z[:, columns] for columns in self.pairs_)
        above_first, above_second = ((z - self.least_).clamp(min=0)[:, columns] + 1e-3 for columns in self.pairs_)
        crosses = torch.cat([first + second, first - second, above_first / above_second], 1)
        return torch.cat([x, crosses.to(x.dtype)], 1)

"""Columns made of two others, which give trees the slanted boundaries that they would need many steps for."""

import itertools

import torch
from torch import Tensor

from ptpattern.data import Dataset
from ptpattern.modules import Estimator

_SAMPLED, _FEW_VALUES = 5000, 10


class Crosses(Estimator, name="crosses"):
    """Adds to standardised rows the sum, difference and ratio of each two of the most telling many-valued columns.

    A ratio counts from each column's least value, so that it does not depend on an offset.
    """

    columns: int = 0

    def _fit(self, data: Dataset) -> None:
        from sklearn.ensemble import ExtraTreesClassifier

        rows = data.sample(_SAMPLED)
        forest = ExtraTreesClassifier(20, min_samples_leaf=5, max_features=0.3, random_state=data.run.library_seed(16))
        merit = forest.fit(rows.x.numpy(force=True), rows.y.numpy(force=True)).feature_importances_
        free = [at for at, direction in enumerate(data.columns.directions) if not direction]
        many_valued = [at for at in free if len(rows.x[:, at].unique()) > _FEW_VALUES]
        strongest = sorted(many_valued, key=lambda at: -merit[at])[: self.columns]
        self.pairs_ = rows.y.new_tensor(list(itertools.combinations(strongest, 2))).view(-1, 2).T.contiguous()
        self.least_ = rows.x.amin(0)

    @property
    def added(self) -> int:
        return 3 * self.pairs_.shape[1]

    def forward(self, x: Tensor) -> Tensor:
        if not self.added:
            return x
        first, second = (x[:, columns] for columns in self.pairs_)
        above_first, above_second = ((x - self.least_).clamp(min=0)[:, columns] + 1e-3 for columns in self.pairs_)
        return torch.cat([x, first + second, first - second, above_first / above_second], 1)

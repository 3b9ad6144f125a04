"""The nearest prototype, with k-means inside each class."""

import torch
from torch import Tensor, nn

from ptpattern.base import Scaler
from ptpattern.data import Dataset
from ptpattern.kernels.moments import column_moments
from ptpattern.models.kmeans import KMeans
from ptpattern.models.model import Grid, Model
from ptpattern.models.per_class import PerClass, by_class, class_slots, members_per_class, most_members
from ptpattern.options import Count


class Prototypes(Model, name="prototypes"):
    """Each class is a few k-means centres, and a row goes to the class of the nearest: y_c = -min |x - centre|^2.

    Args:
        per_class: prototypes for each class: one number, a list in the order of the classes, or a mapping by name.
        restarts: of k-means.
    """

    per_class: PerClass = 4
    restarts: Count = 1

    tempered = measures_distances = True

    def _fit(self, data: Dataset) -> None:
        data = data.cached()
        overall = column_moments(data)
        self.scaler_ = Scaler().place(overall.mean[0], overall.variance.mean().sqrt().expand(data.width))
        per_class = members_per_class(self.per_class, "per_class", self._names, data)
        centers = [
            KMeans(k, tol=1e-3, restarts=self.restarts).learn(class_data).centers_ for k, class_data in per_class
        ]
        self.prototypes_ = nn.Parameter(self.scaler_(torch.cat(centers)))
        self.slots_ = class_slots([k for k, _ in per_class], data.run.device)
        self.breadth_ += 2 * self.slots_.numel()

    @property
    def centers_(self) -> Tensor:
        """(K, D), in the units of x, class after class."""
        return self.scaler_.inverse(self.prototypes_.detach())

    def scores(self, x: Tensor) -> Tensor:
        # |x|^2 is the same for all prototypes, so it is left out. The other two terms may cancel, hence float64.
        centers = self.prototypes_.double()
        nearness = torch.addmm(-centers.square().sum(1), self.scaler_(x.double()), centers.T, alpha=2)
        return by_class(nearness, self.slots_).amax(2)

    def grid(self, data: Dataset) -> Grid:
        typical = len(data) / len(data.classes)
        return {"per_class": [k for k in (1, 2, 4, 8, 16, 32) if k == 1 or k <= typical / 4]}

    def flexibility(self) -> tuple[float, ...]:
        return (most_members(self.per_class),)

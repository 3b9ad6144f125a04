"""A Gaussian mixture for each class."""

import torch
from torch import Tensor

from ptpattern.base import Preparation
from ptpattern.data import Dataset
from ptpattern.kernels.moments import Marginals
from ptpattern.models.input_embedding import sorted_sample
from ptpattern.models.mixture import EM, covariance_floor
from ptpattern.models.model import Grid, Model
from ptpattern.models.normals import Covariance, Normals, require_covariances, scaler_for
from ptpattern.models.per_class import PerClass, by_class, class_slots, members_per_class, most_members
from ptpattern.options import Count, NonNegative, Positive


class MixtureClassifier(Model, name="mixture_classifier"):
    """P(c | x) is proportional to P(c) sum_k weight_ck N(x; mean_ck, covariance_ck), fitted by EM in each class.

    Args:
        components: for each class: one number, a list in the order of the classes, or a mapping by name.
        covariance: as in `GaussianMixture`; tied shares one matrix within each class.
        restarts: how many starts to run side by side; the likeliest wins.
        floor: the least variance in any direction, as a share of each column's variance within the classes.
            A column of two values, such as a one-hot column, has at least twice that variance, unless spherical.
        max_iter: the most EM iterations.
        tol: stop when a class's mean log-likelihood rises by no more than this.
    """

    components: PerClass = 2
    covariance: Covariance = "full"
    restarts: Count = 1
    floor: Positive = 0.01
    max_iter: Count = 100
    tol: NonNegative = 1e-3

    generative = True

    @property
    def preparation(self) -> Preparation:
        return "standardized" if self.covariance == "spherical" else "numbers"

    def _fit(self, data: Dataset) -> None:
        moments = data.total(lambda rows: Marginals.of(rows.x, rows.weight, rows.y, len(data.classes)))
        overall = moments.merged()
        scaler = scaler_for(overall.mean[0], overall.variance[0], self.covariance)
        within = moments.scatter.sum(0) / data.counts.sum() * scaler.gain_.square()
        floor = covariance_floor(self.floor, within, scaler, self.covariance)
        if self.covariance != "spherical":
            # Without this, a component would collapse on one category, and that peak would outweigh all other columns.
            _, n_distinct = sorted_sample(data)
            has_two_values = n_distinct == 2
            floor = torch.where(has_two_values, floor.maximum(2 * within), floor)
        per_class = members_per_class(self.components, "components", self._names, data.through(scaler).cached())
        counts = [count for count, _ in per_class]
        if self.covariance in ("full", "tied"):
            require_covariances(sum(counts), data.width, data.run)
        fits = []
        for (count, class_data), prior in zip(per_class, data.counts / data.counts.sum(), strict=True):
            em = EM(count, self.covariance, self.restarts, self.max_iter, self.tol)
            best, _ = em.run(class_data, em.start(class_data), floor)
            fits.append((best.log_share + prior.log(), best.mean, best.covariance))
        log_share, mean, covariance = map(torch.cat, zip(*fits, strict=True))
        self.normals_ = Normals().place(scaler, log_share, mean, covariance, self.covariance)
        self.slots_ = class_slots(counts, data.run.device)
        self.breadth_ += self.normals_.breadth + 2 * self.slots_.numel()

    def scores(self, x: Tensor) -> Tensor:
        return by_class(self.normals_(x), self.slots_).logsumexp(2)

    def grid(self, data: Dataset) -> Grid:
        # A component needs some rows for each column before its covariance says anything.
        most_components = len(data) / len(data.classes) / (2 * data.width if self.covariance == "full" else 8)
        return {"components": [k for k in (1, 2, 4, 8) if k <= max(2, most_components)], "floor": [0.01, 0.1, 0.4]}

    def flexibility(self) -> tuple[float, ...]:
        return most_members(self.components), -self.floor

"""Fisher's linear discriminant."""

from ptpattern.base import Preparation
from ptpattern.data import Dataset
from ptpattern.kernels.directions import fisher_directions
from ptpattern.kernels.moments import Moments
from ptpattern.kernels.wide_moments import WideMoments
from ptpattern.models.linear import LinearModel, pooled_moments
from ptpattern.models.model import Grid, MomentModel, sharing_statistics
from ptpattern.options import Count


class Fisher(LinearModel, MomentModel, name="fisher"):
    """Projects on the directions w that maximise w'S_B w / w'S_W w, and there takes the nearest class mean.

    The priors shift the boundaries, so that with all dimensions it decides as `LDA` does. `directions_` is (D, d).

    Args:
        dimensions: how many directions to keep; there are at most C - 1, which is the default.
    """

    dimensions: Count | None = None

    across_orders = staticmethod(sharing_statistics)

    @property
    def preparation(self) -> Preparation:
        return "numbers"

    def statistics(self, data: Dataset) -> Moments | WideMoments:
        return pooled_moments(data)

    def solve(self, statistics: Moments | WideMoments, data: Dataset) -> None:
        scaler = statistics.merged().standard_scaler()
        if isinstance(statistics, WideMoments):
            directions = statistics.fisher_directions(self.dimensions)
        else:
            directions = fisher_directions(statistics.rescaled(*scaler.affine), self.dimensions)
        means = scaler(statistics.mean) @ directions
        log_prior = (statistics.weight / statistics.weight.sum()).log()
        self._set_coefficients(scaler, directions @ means.T, log_prior - means.square().sum(1) / 2)
        self.directions_ = scaler.gain_[:, None] * directions

    def grid(self, data: Dataset) -> Grid:
        most = min(len(data.classes) - 1, data.width)
        return {"dimensions": sorted({most, *(d for d in (1, 2, 3, 4, 6, 8, 12, 16, 24) if d < most)})}

    def flexibility(self) -> tuple[float, ...]:
        return (self.dimensions or float("inf"),)

"""What boosting and forests share. A library grows the trees, and the model keeps them as tensors."""

from dataclasses import replace

from torch import Tensor

from ptpattern.data import Dataset, Rows
from ptpattern.kernels.moments import Marginals
from ptpattern.models.model import Model
from ptpattern.modules import Preparation, Scaler
from ptpattern.runtime import CPU

_LARGEST = 1e30  # standard deviations, which float32 still holds


class Trees(Model):
    """The libraries compare in float32, so the columns are standardised first, and no offset costs any digits."""

    marks_gaps = True

    @property
    def preparation(self) -> Preparation:
        return "numbers"

    def _standardized(self, data: Dataset) -> Dataset:
        moments = data.total(lambda rows: Marginals.of(rows.x.double(), rows.weight))
        self.scaler_ = Scaler().place(moments.mean[0], moments.variance[0].sqrt())
        return data.through(self.narrowed)

    def narrowed(self, x: Tensor) -> Tensor:
        """Return rows as the trees see them."""
        return self.scaler_(x.double()).clamp(-_LARGEST, _LARGEST).float()

    def make_trainable(self) -> bool:
        return False  # no gradient passes a threshold


def for_library(rows: Rows) -> Rows:
    """Return rows on the CPU, with a mean weight of 1, so that a penalty or a leaf's size means the same for any."""
    rows = rows.to(CPU)
    return rows if rows.weight is None else replace(rows, weight=rows.weight / rows.weight.mean())

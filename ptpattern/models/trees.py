"""What boosting and forests share. A library grows the trees, and the model keeps them as tensors."""

from dataclasses import replace

from torch import Tensor

from ptpattern.base import Preparation
from ptpattern.data import Dataset, Rows
from ptpattern.models.crosses import narrowed
from ptpattern.models.model import Model
from ptpattern.runtime import CPU

_CELL_BYTES = 40  # for one cell of the table, with its stand-in and the library's copies


class Trees(Model):
    """Trees compare the columns as they are, in float64. Only the order of a column's values matters to them."""

    marks_gaps = True
    tames_far_values = False

    @property
    def preparation(self) -> Preparation:
        return "numbers"

    def growing_bytes(self, data: Dataset) -> float:
        """Return about the most memory that a fit takes. A subclass adds that of its trees."""
        return _CELL_BYTES * len(data) * data.width

    def _compared(self, x: Tensor) -> Tensor:
        """Return rows in the units of the thresholds. A model file before format 4 has those in standard units."""
        return narrowed(self.scaler_, x) if self.has("scaler_") else x.double()

    def make_trainable(self) -> bool:
        return False  # no gradient passes a threshold


def for_library(rows: Rows) -> Rows:
    """Return rows on the CPU with a mean weight of 1, so that the weights' scale changes no penalty or leaf size."""
    rows = rows.to(CPU)
    return rows if rows.weight is None else replace(rows, weight=rows.weight / rows.weight.mean())

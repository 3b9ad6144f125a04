"""The step by which a preset makes a table of very many columns narrow enough for its expensive models."""

import numpy as np
import torch
from torch import Tensor

from ptpattern.data import Columns, Dataset, group_sums
from ptpattern.features.feature import Feature
from ptpattern.options import Count

# The columns are scored on a sample of this many cells, but of no fewer than this many rows.
_MOST_CELLS = 2**24
_FEWEST_ROWS = 1000
_ROWS_FOR_CUTS = 256  # the most rows from which the quartiles are taken


class Screen(Feature, name="screen"):
    """Keeps the columns of numbers in which the classes differ most. Each column is scored alone.

    A column is cut at its quartiles, and scored by the chi-squared of each cut and of its missing values. So only the
    order of its values counts. A column that matters only beside another is lost.

    Args:
        keep: the number of columns to keep.
    """

    keep: Count = 100

    takes = "numbers"
    takes_gaps = True

    def learn_and_map(self, data: Dataset) -> Dataset:
        return super().learn_and_map(data).cached()  # or each pass would work on all columns again

    def _fit(self, data: Dataset) -> None:
        rows = data.sample(max(_FEWEST_ROWS, _MOST_CELLS // data.width))
        subsample = rows.x[:: 1 + len(rows) // _ROWS_FOR_CUTS]
        # Missing values sort last.
        ordered = torch.from_numpy(np.sort(subsample.numpy(force=True), axis=0)).to(subsample.device)
        n_observed = (~ordered.isnan()).sum(0, keepdim=True)
        low, middle, high = (ordered.gather(0, n_observed * quarter // 4) for quarter in (1, 2, 3))
        # The first cut looks downwards, or a column that mostly has its greatest value would have no cut.
        sides = [rows.x < low, rows.x > middle, rows.x > high, rows.x.isnan()]
        weight = rows.weights.float()
        class_weight = group_sums(weight[:, None], rows.y, len(data.classes))
        chi_squared = torch.zeros_like(ordered[0], dtype=torch.float32)
        for side in sides:
            side_weight = group_sums(side * weight[:, None], rows.y, len(data.classes))
            share = side_weight.sum(0) / class_weight.sum()
            between = ((side_weight - class_weight * share).square() / class_weight.clamp(min=1e-30)).sum(0)
            chi_squared += between / (share * (1 - share)).clamp(min=1e-6)
        self.kept_ = sorted(chi_squared.argsort(descending=True, stable=True)[: self.keep].tolist())

    def _outputs(self, inputs: Columns) -> Columns:
        return inputs.take(self.kept_)

    def _map(self, x: Tensor) -> Tensor:
        return x[:, self.kept_]

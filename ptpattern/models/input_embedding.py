"""What a network, or a kernel, sees of a row: squashed numbers, their ramps, and positions in a table of categories."""

import numpy as np
import torch
from torch import Tensor

from ptpattern.base import Estimator, Scaler
from ptpattern.base.base_module import cast
from ptpattern.data import Dataset
from ptpattern.kernels.moments import column_moments

_FEWEST = 3  # rows of a category that is embedded


def sorted_sample(data: Dataset, rows: int = 20_000) -> tuple[Tensor, Tensor]:
    """Return a sample with each column sorted, and each column's count of distinct values."""
    columns = data.sample(rows).x.T.contiguous()
    in_order = np.sort(columns.numpy(force=True))  # in a tenth of torch's time
    ordered = torch.from_numpy(in_order).to(columns.device).T.double()
    return ordered, 1 + (ordered.diff(dim=0) > 0).sum(0)


def knots(ordered: Tensor, bins: int) -> Tensor:
    """Return bins + 1 quantiles of sorted values. Ties are thinned, or one common value would take all the bins."""
    value, count = ordered.unique_consecutive(return_counts=True)
    mass = count.clamp(max=max(1, len(ordered) // (8 * bins))).cumsum(0)
    even = torch.linspace(1, int(mass[-1]), bins + 1, device=mass.device).long()
    return value[torch.searchsorted(mass, even)]


def affordable_bins(data: Dataset, bins: int, ramps: int = 512) -> int:
    """Return `bins`, or fewer where the many-valued columns would have more than `ramps` in all."""
    many_valued = int((sorted_sample(data)[1][data.columns.numbers] > bins).sum())
    room = min(bins, ramps // many_valued) if many_valued else 0
    return room if room > 2 else 0


class InputEmbedding(Estimator, name="input_embedding"):
    """What the network sees of a row.

    A number is standardised and squashed, so that an outlier cannot saturate the units. A number with many values
    also becomes `bins` ramps between its quantiles, from which the first layer can bend it into any shape. A column
    with two values, such as a one-hot category, keeps a fixed step, so that its weights are the category's embedding.
    A column that still holds categories becomes positions in a table of vectors, which the network learns.
    """

    bins: int = 0

    def _fit(self, data: Dataset) -> None:
        if data.columns.symbolic:
            self._number_categories(data)
            if not self.numbers_:
                return
            data = data.through(lambda x: x[:, self.numbers_], data.columns.take(self.numbers_))
        moments = column_moments(data)
        spread = moments.variance[0].sqrt()
        ordered, values = sorted_sample(data)
        step = ordered[-1] - ordered[0]
        self.scaler_ = Scaler().place(moments.mean[0], torch.where(values == 2, step / 2, spread))
        most_bent = data.width if self.bins else 0
        self.bent_ = (values > max(2, self.bins)).nonzero()[:, 0][:most_bent]
        edges = ordered.new_zeros(len(self.bent_), self.bins + 1)
        for row, column in enumerate(self.bent_.tolist()):
            edges[row] = knots(ordered[:, column], self.bins)
        edges = (edges - self.scaler_.origin_[self.bent_, None]) * self.scaler_.gain_[self.bent_, None]
        self.middle_ = (edges[:, 1:] + edges[:, :-1]) / 2
        self.slope_ = torch.where(edges.diff() > 0, 1 / edges.diff(), 0)

    def _number_categories(self, data: Dataset) -> None:
        """Give each category a row of one table.

        Missing values, and categories too rare to learn, share the first row of their column.
        """
        self.numbers_ = data.columns.numbers
        self.symbolic_ = data.columns.symbolic
        sizes = [1 + len(data.columns.symbols[position]) for position in self.symbolic_]
        self.start_ = torch.tensor([0, *sizes[:-1]], device=data.run.device).cumsum(0)
        is_own = data.total(lambda rows: self._slots(rows.x).flatten().bincount(minlength=sum(sizes))) >= _FEWEST
        is_own[self.start_] = True
        row = is_own.cumsum(0) - 1
        self.row_ = torch.where(is_own, row, row[self.start_].repeat_interleave(row.new_tensor(sizes)))

    def _slots(self, x: Tensor) -> Tensor:
        codes = x[:, self.symbolic_]
        return torch.where(codes.isnan(), -1, codes).long() + 1 + self.start_

    @property
    def categories(self) -> int:
        """How many of the outputs, the last, are rows of a table of categories."""
        return len(self.symbolic_) if self.has("symbolic_") else 0

    @property
    def outputs(self) -> int:
        return self.categories + (len(self.scaler_.gain_) + self.middle_.numel() if self.has("scaler_") else 0)

    def forward(self, x: Tensor) -> Tensor:
        if not self.categories:
            return self._of_numbers(x)
        rows = self.row_[self._slots(x)].to(x.dtype)
        return torch.cat([self._of_numbers(x[:, self.numbers_]), rows], 1) if self.numbers_ else rows

    def _of_numbers(self, x: Tensor) -> Tensor:
        x = self.scaler_(x).clamp(-1e6, 1e6)
        squashed = x * x.square().div_(9.0).add_(1.0).rsqrt_()
        if not self.bent_.numel():
            return squashed
        middle, slope = self.cached(cast, x.dtype, self.middle_, self.slope_)
        ramps = ((x.index_select(1, self.bent_).unsqueeze(2) - middle) * slope).clamp(-0.5, 0.5)
        return torch.cat([squashed, ramps.flatten(1)], 1)

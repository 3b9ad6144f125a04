"""The inputs of a network or a kernel: squashed numbers, their ramps, and indexes into an embedding table."""

import numpy as np
import torch
from torch import Tensor

from ptpattern.base import Estimator, Scaler
from ptpattern.base.base_module import cast
from ptpattern.data import Dataset
from ptpattern.kernels.moments import column_moments

_FEWEST_ROWS = 3  # a rarer category gets no embedding of its own


def sorted_sample(data: Dataset, n_rows: int = 20_000) -> tuple[Tensor, Tensor]:
    """Return a sample with each column sorted, and each column's count of distinct values."""
    columns = data.sample(n_rows).x.T.contiguous()
    in_order = np.sort(columns.numpy(force=True))  # in a tenth of torch's time
    ordered = torch.from_numpy(in_order).to(columns.device).T.double()
    return ordered, 1 + (ordered.diff(dim=0) > 0).sum(0)


def knots(ordered: Tensor, bins: int) -> Tensor:
    """Return bins + 1 quantiles of sorted values. Counts are capped, or one common value would take all the bins."""
    value, count = ordered.unique_consecutive(return_counts=True)
    mass = count.clamp(max=max(1, len(ordered) // (8 * bins))).cumsum(0)
    even = torch.linspace(1, int(mass[-1]), bins + 1, device=mass.device).long()
    return value[torch.searchsorted(mass, even)]


def affordable_bins(data: Dataset, bins: int, most_ramps: int = 512) -> int:
    """Return `bins`, or fewer so that the columns of more values have at most `most_ramps`. Under 3 becomes 0."""
    _, n_distinct = sorted_sample(data)
    many_valued = int((n_distinct[data.columns.numbers] > bins).sum())
    affordable = min(bins, most_ramps // many_valued) if many_valued else 0
    return affordable if affordable > 2 else 0


class InputEmbedding(Estimator, name="input_embedding"):
    """Turns a row into the inputs of a network.

    A number is standardised and squashed, so that an outlier cannot saturate the units. A number with many values also
    becomes `bins` ramps, each of which rises linearly between two quantiles, so the first layer can form any curve of
    it. A column with two values, such as a one-hot category, is scaled to a step of 2 however rare one value is, so
    that its weights are the category's embedding. A column that still holds category codes becomes an index into an
    embedding table, which the network learns.
    """

    bins: int = 0

    def _fit(self, data: Dataset) -> None:
        if data.columns.symbolic:
            self._index_categories(data)
            if not self.numbers_:
                return
            data = data.through(lambda x: x[:, self.numbers_], data.columns.take(self.numbers_))
        moments = column_moments(data)
        spread = moments.variance[0].sqrt()
        ordered, n_distinct = sorted_sample(data)
        step = ordered[-1] - ordered[0]
        self.scaler_ = Scaler().place(moments.mean[0], torch.where(n_distinct == 2, step / 2, spread))
        gets_ramps = (n_distinct > max(2, self.bins)) & (self.bins > 0)
        self.bent_ = gets_ramps.nonzero()[:, 0]  # the columns that get ramps
        edges = ordered.new_zeros(len(self.bent_), self.bins + 1)
        for row, column in enumerate(self.bent_.tolist()):
            edges[row] = knots(ordered[:, column], self.bins)
        edges = (edges - self.scaler_.origin_[self.bent_, None]) * self.scaler_.gain_[self.bent_, None]
        self.middle_ = (edges[:, 1:] + edges[:, :-1]) / 2
        self.slope_ = torch.where(edges.diff() > 0, 1 / edges.diff(), 0)

    def _index_categories(self, data: Dataset) -> None:
        """Give each category a row of one embedding table, which `row_` holds for each slot.

        Missing values, and categories too rare to learn, share the first row of their column.
        """
        self.numbers_ = data.columns.numbers
        self.symbolic_ = data.columns.symbolic
        sizes = [1 + len(data.columns.symbols[position]) for position in self.symbolic_]
        self.start_ = torch.tensor([0, *sizes[:-1]], device=data.run.device).cumsum(0)
        counts = data.total(lambda rows: self._slots(rows.x).flatten().bincount(minlength=sum(sizes)))
        has_own_row = counts >= _FEWEST_ROWS
        has_own_row[self.start_] = True
        row = has_own_row.cumsum(0) - 1
        self.row_ = torch.where(has_own_row, row, row[self.start_].repeat_interleave(row.new_tensor(sizes)))

    def _slots(self, x: Tensor) -> Tensor:
        """Number the categories of all columns in one series. Each column's first slot is for missing values."""
        codes = x[:, self.symbolic_]
        return torch.where(codes.isnan(), -1, codes).long() + 1 + self.start_

    @property
    def categories(self) -> int:
        """The number of outputs that are indexes into the embedding table. They come last."""
        return len(self.symbolic_) if self.has("symbolic_") else 0

    @property
    def outputs(self) -> int:
        """The number of output columns."""
        return self.categories + (len(self.scaler_.gain_) + self.middle_.numel() if self.has("scaler_") else 0)

    def forward(self, x: Tensor) -> Tensor:
        if not self.categories:
            return self._embed_numbers(x)
        table_rows = self.row_[self._slots(x)].to(x.dtype)
        return torch.cat([self._embed_numbers(x[:, self.numbers_]), table_rows], 1) if self.numbers_ else table_rows

    def _embed_numbers(self, x: Tensor) -> Tensor:
        x = self.scaler_(x).clamp(-1e6, 1e6)
        squashed = x * x.square().div_(9.0).add_(1.0).rsqrt_()
        if not self.bent_.numel():
            return squashed
        middle, slope = self.cached(cast, x.dtype, self.middle_, self.slope_)
        ramps = ((x.index_select(1, self.bent_).unsqueeze(2) - middle) * slope).clamp(-0.5, 0.5)
        return torch.cat([squashed, ramps.flatten(1)], 1)

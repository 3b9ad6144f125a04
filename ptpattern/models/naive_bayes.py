"""Naive Bayes on numbers, categories and missing values."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from ptpattern.base import Preparation
from ptpattern.data import Dataset, Rows, group_weights
from ptpattern.kernels.directions import RIDGE
from ptpattern.kernels.gaussian import FALLBACK, scores_of_whitened, with_spread
from ptpattern.kernels.moments import Marginals, ratio
from ptpattern.models.model import Grid, MomentModel, sharing_statistics
from ptpattern.options import NonNegative, Positive, Share


@dataclass(frozen=True)
class _Tallies:
    """The statistics of naive Bayes, which add up over blocks of rows."""

    numbers: Marginals
    categories: Tensor  # (C, S + 1): the weight of each of the S categories of all columns, then of missing values

    def __add__(self, other: Self) -> "_Tallies":
        return _Tallies(self.numbers + other.numbers, self.categories + other.categories)

    def __getitem__(self, classes: Tensor) -> "_Tallies":
        return _Tallies(self.numbers[classes], self.categories[classes])


def _slots(codes: Tensor, starts: Tensor) -> Tensor:
    """Number the categories of all columns in one series, which ends with one slot for all missing values."""
    return torch.where(codes.isnan(), starts[-1], codes.nan_to_num().long() + starts[:-1])


def _whitening_terms(dtype: torch.dtype, log_gain: Tensor, mean: Tensor) -> tuple[Tensor, ...]:
    """Return the gain and the shift that whiten each column in each class, and the (D, C) log-gains."""
    log_gain = log_gain.to(dtype)
    gain = log_gain.exp()
    return gain, -gain * mean, log_gain.T


class NaiveBayes(MomentModel, name="naive_bayes"):
    """Columns are independent within a class: P(c | x) is proportional to P(c) times the product of P(x_d | c).

    Numbers are Gaussian, and categories are counted. A missing value or an unseen category is left out of the product.

    Args:
        smoothing: the pseudo-count of each category in each class.
        ridge: the share of each column's total variance that is added to its variance in each class.
        fallback: the share of the pooled variance that replaces a class's variance of 0, unless the ridge is raised.
    """

    smoothing: NonNegative = 1.0
    ridge: Positive = RIDGE
    fallback: Share = FALLBACK

    generative = additive = takes_gaps = True
    tames_far_values = True
    across_orders = staticmethod(sharing_statistics)

    @property
    def preparation(self) -> Preparation:
        return "raw"

    @staticmethod
    def _starts(data: Dataset) -> Tensor:
        """Return the first slot of each categorical column, and last the slot of the missing values."""
        sizes = [len(data.columns.symbols[position]) for position in data.columns.symbolic]
        return torch.tensor([0, *sizes], device=data.run.device).cumsum(0)

    def statistics(self, data: Dataset) -> _Tallies:
        n_classes = len(data.classes)
        starts = self._starts(data)
        numbers = data.columns.numbers
        categorical = data.columns.symbolic
        n_slots = int(starts[-1]) + 1

        def tally(rows: Rows) -> _Tallies:
            cell = rows.y[:, None] * n_slots + _slots(rows.x[:, categorical], starts)
            categories = group_weights(
                cell.flatten(), rows.weights.repeat_interleave(len(categorical)), n_classes * n_slots
            )
            moments = Marginals.of(rows.x[:, numbers] if categorical else rows.x, rows.weight, rows.y, n_classes)
            return _Tallies(moments, categories.view(n_classes, n_slots))

        return data.total(tally)

    def solve(self, statistics: _Tallies, data: Dataset) -> None:
        weight = self.counts_[self.seen_]
        moments = statistics.numbers
        overall = statistics.numbers.merged()
        self.log_prior_ = nn.Parameter((weight / weight.sum()).log())
        self.starts_ = self._starts(data)
        self.symbolic_ = data.columns.symbolic
        self.numbers_ = data.columns.numbers
        self.scaler_ = overall.standard_scaler()
        # A class with no value in a column gets the mean and the variance of all classes together.
        known = (moments.weight > 0) & (self.scaler_.gain_ > 0)
        pooled = ratio(moments.scatter.sum(0), moments.weight.sum(0))
        fallback = self.fallback if self.ridge <= RIDGE else 0.0
        variance = with_spread(moments.variance, pooled, fallback)
        variance = variance * self.scaler_.gain_.square() + self.ridge
        self.mean_ = nn.Parameter(torch.where(known, self.scaler_(moments.mean), 0))
        self.log_gain_ = nn.Parameter(torch.where(known, -variance.log() / 2, 0))
        tables = [weight.new_zeros(len(weight), 0)]
        if self.symbolic_:
            for counts in statistics.categories[:, :-1].split(self.starts_.diff().tolist(), 1):
                seen = counts.sum(0) > 0
                counts = (counts + max(self.smoothing, 1e-12)) * seen
                tables.append(torch.where(seen, ratio(counts, counts.sum(1, keepdim=True)).log(), 0))
        self.log_frequency_ = nn.Parameter(torch.cat(tables, 1).T.contiguous())  # (S, C)
        self.breadth_ *= len(weight)

    def scores(self, x: Tensor) -> Tensor:
        scores: Tensor = self.log_prior_
        if self.numbers_:
            scores = scores + self._log_densities((x[:, self.numbers_] if self.symbolic_ else x).double())
        if self.symbolic_:
            table = nn.functional.pad(self.log_frequency_, (0, 0, 0, 1))  # a row of zeros for missing values
            scores = scores + table[_slots(x[:, self.symbolic_], self.starts_)].sum(1)
        return scores

    def _log_densities(self, numbers: Tensor) -> Tensor:
        """Return the (N, C) log-densities of the numbers that are present, but for a constant of each row."""
        gain, shift, log_gain = self.cached(_whitening_terms, torch.float64, self.log_gain_, self.mean_)
        if numbers.is_cpu and not torch.compiler.is_exporting() and not numbers.sum().isnan():
            return scores_of_whitened(torch.addcmul(shift, self.scaler_(numbers)[:, None], gain), log_gain.sum(0))
        present = numbers.isnan().logical_not().double()
        z = torch.addcmul(shift, self.scaler_(numbers).nan_to_num()[:, None], gain)  # (N, C, D)
        return present @ log_gain - (z * present[:, None]).square().sum(2) / 2

    def sensitivities(self) -> list[tuple[nn.Parameter, Tensor]]:
        """Return the means, each with the standard deviations that a unit change is worth, for fine-tuning."""
        return [(self.mean_, self.log_gain_.detach().exp())] if self.numbers_ else []

    def grid(self, data: Dataset) -> Grid:
        ridge = {"ridge": [RIDGE, 1e-3, 1e-2, 0.1, 1.0]} if data.columns.numbers else {}
        return {**ridge, "smoothing": [0.1, 1.0, 10.0]} if data.columns.symbolic else ridge

    def flexibility(self) -> tuple[float, ...]:
        return -self.ridge, -self.smoothing

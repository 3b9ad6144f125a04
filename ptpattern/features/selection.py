"""Steps that drop columns. `dropped_` says which, and why, by name."""

import torch
from torch import Tensor

from ptpattern.data import Columns, Dataset
from ptpattern.errors import InputError, listing, note
from ptpattern.features.feature import Feature
from ptpattern.features.projections import centered_factor
from ptpattern.kernels.histograms import class_histograms, overlaps
from ptpattern.kernels.moments import column_moments
from ptpattern.options import Count, Fraction, NonNegative, Share


class Selector(Feature):
    """The base of the steps that drop columns. A subclass implements `_reasons`."""

    keeps_order = True

    def _reasons(self, data: Dataset) -> dict[int, str]:
        """Return the position of each column to drop, with the reason in words."""
        raise NotImplementedError

    def _fit(self, data: Dataset) -> None:
        reasons = self._reasons(data)
        self.dropped_ = {data.columns.names[column]: why for column, why in sorted(reasons.items())}
        self.kept_ = [column for column in range(data.width) if column not in reasons]
        if len(reasons) > 5:
            note(f"{self.key()} drops {listing(self.dropped_)}.")
        else:
            for name, why in self.dropped_.items():
                note(f"{self.key()} drops {name!r}: {why}.")

    def _outputs(self, inputs: Columns) -> Columns:
        return inputs.take(self.kept_)

    def _map(self, x: Tensor) -> Tensor:
        return x[:, self.kept_]


class DropConstant(Selector, name="drop_constant"):
    """Drops columns that hardly vary.

    Args:
        threshold: the variance, in the column's own unit, up to which a column of numbers counts as constant.
    """

    threshold: NonNegative = 0.0

    takes = "any"
    takes_gaps = True

    def _reasons(self, data: Dataset) -> dict[int, str]:
        variances = zip(column_moments(data).variance[0].tolist(), data.columns.symbols, strict=True)
        return {
            column: f"its variance is {variance:.2g}" if variance else "it is constant"
            for column, (variance, categories) in enumerate(variances)
            if variance <= (0 if categories else self.threshold)
        }


class DropIrrelevant(Selector, name="drop_irrelevant"):
    """Drops columns whose histogram is alike in all classes. A column that matters only beside another goes too.

    A column's overlap is the area that a class's histogram shares with that of the other classes, for the class
    that stands out most. `overlap_` has it for each column.

    Args:
        threshold: drop columns that overlap at least this much. By default, drop those whose histograms differ by
            no more than chance, by a chi-squared test.
        significance: the level of that test.
        bins: the most bins, of equal weight, for a column of numbers.
    """

    threshold: Share | None = None
    significance: Fraction = 0.001
    bins: Count = 8

    takes = "any"
    takes_gaps = True

    def _reasons(self, data: Dataset) -> dict[int, str]:
        if len(data.classes) < 2:
            raise InputError("drop_irrelevant needs labels of two or more classes. Without labels, use drop_constant.")
        rows = data.sample(200_000)
        bins = min(self.bins, max(2, len(rows) // (10 * len(data.classes))))
        weight = rows.weights / rows.weights.mean()
        is_categorical = [bool(categories) for categories in data.columns.symbols]
        tables = class_histograms(rows.x, rows.y, weight, is_categorical, bins)
        self.overlap_, p_values = map(torch.stack, zip(*map(overlaps, tables), strict=True))
        is_dropped = p_values > self.significance if self.threshold is None else self.overlap_ >= self.threshold
        if is_dropped.all():
            is_dropped[p_values.argmin()] = False  # a model needs at least one column
        columns = is_dropped.nonzero()[:, 0].tolist()
        return {column: f"its class histograms overlap by {self.overlap_[column]:.0%}" for column in columns}


class DropRedundant(Selector, name="drop_redundant"):
    """Drops columns that are linear combinations of the others.

    The SVD of the standardised columns gives their rank r. Columns are then dropped one at a time until r are left.
    Each time, it drops the one whose removal leaves the least error when all are projected on the rest. In a tie it
    drops the last.

    Args:
        tolerance: singular values below this share of the largest do not count towards the rank.
        keep: keep this many columns instead of r.
    """

    tolerance: Fraction = 1e-5
    keep: Count | None = None

    def _reasons(self, data: Dataset) -> dict[int, str]:
        moments = column_moments(data)
        scaler = moments.standard_scaler()
        _, values, axes = torch.linalg.svd(centered_factor(data, scaler, "drop_redundant"))
        values = torch.nn.functional.pad(values / values[0].clamp(min=1e-300), (0, data.width - len(values)))
        n_wanted = self.keep or max(1, int((values > self.tolerance).sum()))
        reasons = {}
        is_kept = torch.ones_like(values, dtype=torch.bool)
        # Exact dependencies cost nothing to remove: for each, the last column that it involves is dropped.
        null_space = axes[values <= 1e-7]
        while len(null_space) and is_kept.sum() > n_wanted:
            involvement = null_space.norm(dim=0) * is_kept
            column = int((involvement > 1e-3 * involvement.max()).nonzero()[-1])
            pivot = int(null_space[:, column].abs().argmax())
            null_space = null_space - null_space[:, column, None] / null_space[pivot, column] * null_space[pivot]
            null_space = torch.cat([null_space[:pivot], null_space[pivot + 1 :]])
            is_kept[column] = False
            reasons[column] = "it is a linear combination of the others" if scaler.gain_[column] else "it is constant"
        if is_kept.sum() <= n_wanted:
            return reasons
        # With P the inverse scatter of the kept columns and B their regression weights for all columns,
        # removing column j raises the projection error by |B_j|^2 / P_jj.
        scatter = axes.T * values.square() @ axes
        columns = is_kept.nonzero()[:, 0]
        inverse = torch.linalg.inv(scatter[columns][:, columns])
        weights = inverse @ scatter[columns]
        while is_kept.sum() > n_wanted:
            rise = torch.where(is_kept[columns], weights.square().sum(1) / inverse.diagonal(), torch.inf)
            j = int((rise <= rise.min() * (1 + 1e-3)).nonzero()[-1])
            column = int(columns[j])
            is_kept[column] = False
            explained = 1 - 1 / (inverse[j, j] * scatter[column, column])
            reasons[column] = f"the others explain {explained:.1%} of its variance"
            share = inverse[:, j, None] / inverse[j, j]
            weights = weights - share * weights[j]
            inverse = inverse - share * inverse[j]
        return reasons

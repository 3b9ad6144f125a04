"""Categories as what they tell of the class, in a few columns however many they are."""

import itertools
from functools import partial

import torch
from torch import Tensor

from ptpattern.data import Columns, Dataset, Rows, group_weights
from ptpattern.errors import InputError
from ptpattern.features.feature import Feature
from ptpattern.kernels.relevance import likeliest_strength
from ptpattern.options import Positive, Whole
from ptpattern.runtime import require_memory

_FOLDS = 10
_SAMPLED = 200_000  # rows, from which the pairs are chosen and their values listed
_MOST_TRIED = 120  # pairs
_CAUTION = 4  # imagined rows of each value, while pairs are ranked


def _positions(keys: Tensor, wanted: Tensor) -> Tensor:
    """Return where each wanted key is among the sorted ones, or their number if it is not."""
    last = keys.shape[0] - 1
    if torch.compiler.is_exporting():  # ONNX has no such search
        at = torch.zeros_like(wanted)
        for power in reversed(range(last.bit_length())):
            further = (at + 2**power).clamp(max=last)
            at = torch.where(keys[further] <= wanted, further, at)
    else:
        at = torch.searchsorted(keys, wanted).clamp(max=last)
    return torch.where(keys[at] == wanted, at, last + 1)


class TargetEncode(Feature, name="target_encode"):
    """Gives each category as log P(c | category) / P(c), and as the logarithm of its count. Two classes need one ratio.

    In a `Classifier`, a training row gets the statistics of the other folds' rows, so it never sees its own label;
    with a time, those of the earlier folds. A missing value is one more category, and an unseen category tells nothing.

    Args:
        smoothing: imagined rows of each category, in the classes' shares. By default, the likeliest number for each
            column; one that tells nothing of the class becomes zeros.
        pairs: the most crossed pairs of columns to encode too. Those that tell more than their columns come first.
        above: a column of no more categories than this stays as it is, and only takes part in pairs.
    """

    smoothing: Positive | None = None
    pairs: Whole = 40
    above: Whole = 0

    takes = "symbols"
    takes_gaps = True

    @property
    def affine(self) -> bool:  # type: ignore[override]
        return all(first == second for first, second in self.terms_) if self.has("terms_") else not self.pairs

    def learn_and_map(self, data: Dataset) -> Dataset:
        data = data.with_folds(_FOLDS)
        self.learn(data)
        tables = self.__dict__.pop("_without_each_fold", None)

        def out_of_fold(rows: Rows) -> Tensor:
            return self._on_chosen(partial(self._encoded, tables, rows.fold), rows.x)

        return data.through_rows(out_of_fold, self.columns_).cached()

    def _fit(self, data: Dataset) -> None:
        if len(data.classes) < 2:
            raise InputError("target_encode needs labels of two or more classes. Without labels, use one_hot.")
        sizes = [len(categories) for categories in data.columns.symbols]
        sample = data.sample(_SAMPLED)
        self.base_ = max(sizes) + 1
        self.classes_ = list(data.classes)
        self.kept_ = [column for column, size in enumerate(sizes) if size <= self.above]
        # A column alone is a pair with itself.
        singles = [[column, column] for column, size in enumerate(sizes) if size > self.above]
        self.terms_ = singles + self._best_pairs(sample, sizes)
        if not self.terms_:
            return
        self.keys_ = self._keys(sample.x, self.terms_).unique()
        cells = _FOLDS * (len(self.keys_) + 1) * len(data.classes)
        require_memory(32 * cells, "target_encode", "Lower pairs, or merge classes.", data.run.device)
        tallies = data.total(self._tally).view(_FOLDS, -1, len(data.classes))
        tallies[:, -1] = 0  # keys that the sample lacks count as unseen
        prior = data.counts / data.counts.sum()
        everything = tallies.sum(0)
        unit = data.counts.sum() / len(data)  # the weight of a row
        strength = self._strengths(everything / unit, prior)
        self.table_ = self._statistics(everything / unit, prior, strength).float()
        if sample.fold is not None:
            known = tallies.cumsum(0) if data.is_timed else everything
            self._without_each_fold = self._statistics((known - tallies) / unit, prior, strength).float()

    def _keys(self, x: Tensor, terms: list[list[int]]) -> Tensor:
        """Number the values of all terms in one series."""
        codes = torch.where(x.isnan(), -1, x).long() + 1
        first, second = (codes[:, list(columns)] for columns in zip(*terms, strict=True))
        return (torch.arange(len(terms), device=x.device) * self.base_ + first) * self.base_ + second

    def _tally(self, rows: Rows) -> Tensor:
        slots = len(self.keys_) + 1
        classes = len(self.classes_)
        fold = torch.zeros_like(rows.y) if rows.fold is None else rows.fold
        cell = (fold[:, None] * slots + _positions(self.keys_, self._keys(rows.x, self.terms_))) * classes
        weight = rows.weights.repeat_interleave(len(self.terms_))
        return group_weights((cell + rows.y[:, None]).flatten(), weight, _FOLDS * slots * classes)

    def _strengths(self, tallies: Tensor, prior: Tensor) -> Tensor:
        """Return the (keys + 1, 1) pseudo-counts: the option's, or else the likeliest for each term."""
        strength = tallies.new_full((len(tallies), 1), self.smoothing or 1)
        if self.smoothing is None:
            for term in range(len(self.terms_)):
                own = (self.keys_ // self.base_**2 == term).nonzero()[:, 0]
                strength[own] = likeliest_strength(tallies[own], prior)
        return strength

    def _statistics(self, tallies: Tensor, prior: Tensor, strength: Tensor) -> Tensor:
        tallies = tallies.clamp(min=0)
        count = tallies.sum(-1, keepdim=True)
        # A rare class has at least a quarter of an imagined row, or one real row would say too much.
        imagined = torch.maximum(strength * prior.clamp(min=1e-12), (strength / len(prior)).clamp(max=0.25))
        ratio = (tallies / imagined).log1p() - (count / imagined.sum(-1, keepdim=True)).log1p()
        return torch.cat([ratio.diff() if len(prior) == 2 else ratio, count.log1p() * strength.isfinite()], -1)

    def _best_pairs(self, rows: Rows, sizes: list[int]) -> list[list[int]]:
        """Rank pairs by how far their leave-one-out log-likelihood exceeds that of the better of their columns."""
        if not self.pairs:
            return []
        rows = rows[:: 1 + len(rows) // 30_000]
        classes = len(self.classes_)
        prior = (torch.bincount(rows.y, minlength=classes) / len(rows))[rows.y]

        def likelihood(term: list[int], expected: Tensor) -> Tensor:
            key = self._keys(rows.x, [term])[:, 0].unique(return_inverse=True)[1]
            cell = key * classes + rows.y
            alike = cell.bincount()[cell] - 1
            total = key.bincount()[key] - 1
            return (alike + _CAUTION * expected) / (total + _CAUTION)

        alone = [likelihood([column, column], prior) for column in range(len(sizes))]
        merits = [float(each.log().mean()) for each in alone]
        ranked = sorted(range(len(sizes)), key=lambda column: -merits[column])
        tried = sorted(itertools.combinations(range(len(ranked)), 2), key=max)[:_MOST_TRIED]
        pairs = [[ranked[a], ranked[b]] for a, b in tried]
        gains = [float(likelihood([a, b], (alone[a] + alone[b]) / 2).log().mean()) - merits[a] for a, b in pairs]
        most = min(self.pairs, 2 * self.pairs // (1 if classes == 2 else classes - 1))
        return [pair for _, pair in sorted(zip(gains, pairs, strict=True), reverse=True)[:most]]

    def _outputs(self, inputs: Columns) -> Columns:
        terms = [" & ".join(inputs.names[column] for column in dict.fromkeys(term)) for term in self.terms_]
        ratios = [f"ratio of {name}" for name in self.classes_[len(self.classes_) == 2 :]]
        return inputs.take(self.kept_) + Columns.numeric(f"{a}={b}" for a in terms for b in (*ratios, "count"))

    def _map(self, x: Tensor) -> Tensor:
        return self._encoded(self.table_[None], None, x) if self.terms_ else x

    def _encoded(self, tables: Tensor, fold: Tensor | None, x: Tensor) -> Tensor:
        if not self.terms_:
            return x
        at = _positions(self.keys_, self._keys(x, self.terms_))
        statistics = (tables[0][at] if fold is None else tables[fold[:, None], at]).flatten(1).to(x.dtype)
        return torch.cat([x[:, self.kept_], statistics], 1) if self.kept_ else statistics

"""Target encoding: a category becomes its class statistics, which take a few columns however many categories there are.

A term is a column, or a crossed pair of columns, that is encoded. A key is an integer that stands for one value of one
term.
"""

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
_SAMPLED_ROWS = 200_000  # the sample from which the pairs are chosen and the keys are listed
_MOST_PAIRS_TRIED = 120
_RANKING_PSEUDO_COUNT = 4  # smooths each value's class shares while pairs are ranked


def _positions(keys: Tensor, wanted: Tensor) -> Tensor:
    """Return the position of each wanted key among the sorted `keys`, or len(keys) if it is not among them."""
    last = keys.shape[0] - 1
    if torch.compiler.is_exporting():  # ONNX has no searchsorted, so this is a binary search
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
    with a time column, it gets those of the earlier folds. A missing value is one more category. A `Classifier` encodes
    a category that its table never had as missing. Any other value that the step has not counted gives zeros.

    Args:
        smoothing: the pseudo-count of each category, spread over the classes by their shares. By default it is the
            likeliest one for each column, and a column that tells nothing of the class becomes zeros.
        pairs: the most crossed pairs of columns to encode too. Pairs that add most to their own columns come first.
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
        sample = data.sample(_SAMPLED_ROWS)
        self.base_ = max(sizes) + 1  # the radix of the keys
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
        counts = data.total(self._count_classes).view(_FOLDS, -1, len(data.classes))
        counts[:, -1] = 0  # keys that the sample lacks count as unseen
        prior = data.counts / data.counts.sum()
        all_folds = counts.sum(0)
        mean_weight = data.counts.sum() / len(data)
        strength = self._strengths(all_folds / mean_weight, prior)
        self.table_ = self._statistics(all_folds / mean_weight, prior, strength).float()
        if sample.fold is not None:
            # Each fold gets the counts of the other folds, or with a time column those of the earlier ones.
            known = counts.cumsum(0) if data.is_timed else all_folds
            self._without_each_fold = self._statistics((known - counts) / mean_weight, prior, strength).float()

    def _keys(self, x: Tensor, terms: list[list[int]]) -> Tensor:
        """Return the (N, terms) keys. A key's digits in base `base_` are the term and its two columns' codes."""
        codes = torch.where(x.isnan(), -1, x).long() + 1
        first, second = (codes[:, list(columns)] for columns in zip(*terms, strict=True))
        return (torch.arange(len(terms), device=x.device) * self.base_ + first) * self.base_ + second

    def _count_classes(self, rows: Rows) -> Tensor:
        """Return the rows' weight by fold, key and class, as a flattened (folds, keys + 1, C)."""
        n_slots = len(self.keys_) + 1
        n_classes = len(self.classes_)
        fold = torch.zeros_like(rows.y) if rows.fold is None else rows.fold
        cell = (fold[:, None] * n_slots + _positions(self.keys_, self._keys(rows.x, self.terms_))) * n_classes
        weight = rows.weights.repeat_interleave(len(self.terms_))
        return group_weights((cell + rows.y[:, None]).flatten(), weight, _FOLDS * n_slots * n_classes)

    def _strengths(self, counts: Tensor, prior: Tensor) -> Tensor:
        """Return the (keys + 1, 1) pseudo-counts: `smoothing`, or else the likeliest for each term."""
        strength = counts.new_full((len(counts), 1), self.smoothing or 1)
        if self.smoothing is None:
            for term in range(len(self.terms_)):
                of_term = (self.keys_ // self.base_**2 == term).nonzero()[:, 0]
                strength[of_term] = likeliest_strength(counts[of_term], prior)
        return strength

    def _statistics(self, counts: Tensor, prior: Tensor, strength: Tensor) -> Tensor:
        """Return each key's outputs from its class counts: the smoothed log-ratios, and the logarithm of its count."""
        counts = counts.clamp(min=0)
        total = counts.sum(-1, keepdim=True)
        # A rare class has a pseudo-count of at least a quarter, or one real row would say too much.
        pseudo_counts = torch.maximum(strength * prior.clamp(min=1e-12), (strength / len(prior)).clamp(max=0.25))
        ratio = (counts / pseudo_counts).log1p() - (total / pseudo_counts.sum(-1, keepdim=True)).log1p()
        return torch.cat([ratio.diff() if len(prior) == 2 else ratio, total.log1p() * strength.isfinite()], -1)

    def _best_pairs(self, rows: Rows, sizes: list[int]) -> list[list[int]]:
        """Rank pairs by how far their leave-one-out log-likelihood exceeds that of the better of their columns."""
        if not self.pairs:
            return []
        rows = rows[:: 1 + len(rows) // 30_000]
        n_classes = len(self.classes_)
        prior = (torch.bincount(rows.y, minlength=n_classes) / len(rows))[rows.y]

        def likelihood(term: list[int], fallback: Tensor) -> Tensor:
            key = self._keys(rows.x, [term])[:, 0].unique(return_inverse=True)[1]
            cell = key * n_classes + rows.y
            n_same_class = cell.bincount()[cell] - 1
            n_same_key = key.bincount()[key] - 1
            return (n_same_class + _RANKING_PSEUDO_COUNT * fallback) / (n_same_key + _RANKING_PSEUDO_COUNT)

        alone = [likelihood([column, column], prior) for column in range(len(sizes))]
        log_likelihoods = [float(each.log().mean()) for each in alone]
        ranked = sorted(range(len(sizes)), key=lambda column: -log_likelihoods[column])
        tried = sorted(itertools.combinations(range(len(ranked)), 2), key=max)[:_MOST_PAIRS_TRIED]
        pairs = [[ranked[a], ranked[b]] for a, b in tried]
        gains = [
            float(likelihood([a, b], (alone[a] + alone[b]) / 2).log().mean()) - log_likelihoods[a] for a, b in pairs
        ]
        most = min(self.pairs, 2 * self.pairs // (1 if n_classes == 2 else n_classes - 1))
        return [pair for _, pair in sorted(zip(gains, pairs, strict=True), reverse=True)[:most]]

    def _outputs(self, inputs: Columns) -> Columns:
        terms = [" & ".join(inputs.names[column] for column in dict.fromkeys(term)) for term in self.terms_]
        classes = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        statistics = [*(f"ratio of {name}" for name in classes), "count"]
        return inputs.take(self.kept_) + Columns.numeric(f"{term}={name}" for term in terms for name in statistics)

    def _map(self, x: Tensor) -> Tensor:
        return self._encoded(self.table_[None], None, x) if self.terms_ else x

    def _encoded(self, tables: Tensor, fold: Tensor | None, x: Tensor) -> Tensor:
        """Return the kept columns and the statistics. Each row reads its fold's table, or without folds the first."""
        if not self.terms_:
            return x
        at = _positions(self.keys_, self._keys(x, self.terms_))
        statistics = (tables[0][at] if fold is None else tables[fold[:, None], at]).flatten(1).to(x.dtype)
        return torch.cat([x[:, self.kept_], statistics], 1) if self.kept_ else statistics

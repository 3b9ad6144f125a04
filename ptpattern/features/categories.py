"""Categories as numbers: one-hot, ordinal and fuzzy encoding."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ptpattern.data import Columns, Dataset, Rows, find_column, find_name, group_weights
from ptpattern.errors import InputError, listing, note
from ptpattern.features.feature import Feature
from ptpattern.options import Count, Number


def _category_weights(data: Dataset) -> list[Tensor]:
    """Return, for each column, the weight of each of its categories."""

    def count(rows: Rows) -> tuple[Tensor, ...]:
        codes = rows.x.nan_to_num(-1).long().T + 1  # 0 is for missing values, whose weight is dropped
        sizes = map(len, data.columns.symbols)
        return tuple(group_weights(code, rows.weights, size + 1)[1:] for code, size in zip(codes, sizes, strict=True))

    return list(data.total(count))


def _by_category(given: Mapping[Any, Any], categories: Sequence[str], what: str) -> list[Any]:
    """Return the user's values in the order of the categories. `given` may name more categories, but not fewer."""
    found = {}
    for name, value in given.items():
        try:
            found[find_name(name, categories, what)] = value
        except InputError:
            continue
    lacking = [category for code, category in enumerate(categories) if code not in found]
    if lacking:
        raise InputError(f"{what} has no entry for {listing(lacking)}. Add one, or limit the step with columns.")
    return [found[code] for code in range(len(categories))]


class OneHot(Feature, name="one_hot"):
    """1-in-N encoding: a 0/1 column for each category seen in training. A missing or unseen one is all zeros.

    Args:
        most: keep only this many of each column's commonest categories. The others are all zeros too.
        impute: encode a missing or unseen category as the categories' shares in training, instead of zeros. This holds
            only in columns where no training row was all zeros.
    """

    most: Count | None = None
    impute: bool = False

    takes = "symbols"
    takes_gaps = True

    def _fit(self, data: Dataset) -> None:
        weights = _category_weights(data)
        commonest = (weight.argsort(descending=True, stable=True)[: self.most].sort().values for weight in weights)
        seen = [codes[weight[codes] > 0] for codes, weight in zip(commonest, weights, strict=True)]
        columns = zip(data.columns.names, weights, seen, strict=True)
        cut = [name for name, weight, codes in columns if weight.count_nonzero() > len(codes)]
        if cut:
            note(f"one_hot keeps the {self.most:,} commonest categories of {listing(cut)}. The rest count as missing.")
        # For each output, `source_` is its input column and `code_` is its category.
        self.source_ = torch.cat([torch.full_like(codes, column) for column, codes in enumerate(seen)])
        self.code_ = torch.cat(seen)
        if self.impute:
            total = data.counts.sum()
            shares = [weight[codes] / total for weight, codes in zip(weights, seen, strict=True)]
            # Where a column's shares add up to less than 1, some training rows were all zeros, so nothing is imputed.
            self.shares_ = torch.cat([share * (share.sum() > 1 - 1e-12) for share in shares])
        self._require_outputs(len(self.code_), data, "Lower its option most, or drop the columns with most categories.")

    def _outputs(self, inputs: Columns) -> Columns:
        pairs = zip(self.source_.tolist(), self.code_.tolist(), strict=True)
        return Columns.numeric(f"{inputs.names[column]}={inputs.symbols[column][code]}" for column, code in pairs)

    def _map(self, x: Tensor) -> Tensor:
        ones = (x[:, self.source_] == self.code_).to(x.dtype)
        if not self.impute:
            return ones
        columns = torch.arange(x.shape[1], dtype=torch.int64, device=x.device)  # onnxruntime warns without a dtype
        belongs = (self.source_[:, None] == columns).to(x.dtype)  # (D', D)
        is_unknown = 1 - ones @ belongs
        return ones + is_unknown[:, self.source_] * self.shares_.to(x.dtype)


class _Lookup(Feature):
    """Replaces each category by a row of a table, and a missing value by the mean row."""

    takes = "symbols"
    takes_gaps = True

    def _rows(self, column: int, columns: Columns, seen: Tensor) -> Sequence[Sequence[float]]:
        """Return the table's row for each category of a column. `seen` marks the categories that training had."""
        raise NotImplementedError

    def _fit(self, data: Dataset) -> None:
        tables = []
        for column, weight in enumerate(_category_weights(data)):
            table = weight.new_tensor(self._rows(column, data.columns, weight > 0))
            mean = weight @ table.nan_to_num() / weight.sum().clamp(min=1e-300)
            tables.append(torch.cat([mean[None], torch.where(table.isnan(), mean, table)]))
        self.table_ = nn.Parameter(torch.cat(tables), requires_grad=False)
        # The columns' tables lie end to end. `start_` is the row of each column's code 0, and the mean row, for the
        # code -1, is just before it.
        self.start_ = weight.new_tensor([1, *map(len, tables[:-1])]).cumsum(0).long()

    def _map(self, x: Tensor) -> Tensor:
        return self.table_[torch.where(x.isnan(), -1, x).long() + self.start_].flatten(1).to(x.dtype)


class Ordinal(_Lookup, name="ordinal"):
    """Real-number encoding: each category becomes its rank 0, 1, 2, ... or a given number.

    Args:
        order: for each column, by name, its categories in order or a number for each. By default they are sorted.
    """

    order: Mapping[Any, Sequence[Any] | Mapping[Any, Number]] | None = None

    def _rows(self, column: int, columns: Columns, seen: Tensor) -> Sequence[Sequence[float]]:
        by_name = self.order or {}
        orders = {find_column(name, columns.names, "ordinal: order"): given for name, given in by_name.items()}
        given = orders.get(column)
        if given is None:
            return torch.where(seen, seen.cumsum(0) - 1, torch.nan)[:, None].tolist()
        values = given if isinstance(given, Mapping) else {category: rank for rank, category in enumerate(given)}
        ordered = _by_category(values, columns.symbols[column], f"ordinal: {columns.names[column]!r}")
        return [[value] for value in ordered]

    def _outputs(self, inputs: Columns) -> Columns:
        return Columns.numeric(inputs.names)


class Fuzzy(_Lookup, name="fuzzy"):
    """Fuzzy encoding: each category becomes its memberships of some sets, so that similar categories lie close.

    Args:
        memberships: a list of numbers for each category, as in {"red": [1, 0.5, 0], "green": [0.5, 1, 0.5]}.
            By default the step takes the columns that have any of these categories.
    """

    memberships: Mapping[Any, Sequence[Number]] | None = None

    def choose(self, columns: Columns) -> list[int]:
        lengths = {len(row) for row in (self.memberships or {}).values()}
        if len(lengths) != 1:
            raise InputError("fuzzy: memberships must give each category a list of numbers, all of one length.")
        names = set(map(str, self.memberships or ()))
        chosen = [i for i in super().choose(columns) if self.columns is not None or names & set(columns.symbols[i])]
        if not chosen:
            raise InputError(f"fuzzy: no column has the categories {listing(sorted(names))}. Check their spelling.")
        return chosen

    def _rows(self, column: int, columns: Columns, seen: Tensor) -> Sequence[Sequence[float]]:
        return _by_category(self.memberships or {}, columns.symbols[column], f"fuzzy: {columns.names[column]!r}")

    def _outputs(self, inputs: Columns) -> Columns:
        return Columns.numeric(f"{name}=set {n + 1}" for name in inputs.names for n in range(self.table_.shape[1]))

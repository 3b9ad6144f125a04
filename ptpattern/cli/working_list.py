"""Predictions as a list to work through: with the user's own columns, the most urgent first, and with reasons."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextvars import Context
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ptpattern.data import find_column
from ptpattern.data.columns import DECIMAL
from ptpattern.errors import InputError, quiet
from ptpattern.estimators import Classifier
from ptpattern.io import Table
from ptpattern.models import KNN
from ptpattern.options import Count, check_options
from ptpattern.runtime.text import shortened

Block = tuple[pd.DataFrame, pd.DataFrame]  # lines of the output, and the features of their rows

_SEPARATOR = " | "  # between the classes of a set, and between a row's neighbours
_SORT_KEY = "\0key"  # the column to sort by, under a name that no file has
_EXPLAINED_AT_ONCE = 10_000
_LEAST_REASON = 0.005  # in log-odds; a smaller contribution would be shown as 0.00


def beside_identifiers(model: Any, table: Table, answers: pd.DataFrame, typed: bool = False) -> pd.DataFrame:
    """Return the answers, after the columns that identify the rows and the copies of any carried columns.

    An input column that has the name of an answer's column gains " (input)". With `typed`, for an output format that
    has types, a copy of a column of numbers or dates holds the values that the model read, and not the file's text.
    """
    inputs = {name: table.X[name] for name in model.schema_.identifiers if name in table.X}
    if table.copies is not None:
        for name, copy in table.copies.items():
            is_read = typed and name in table.X and table.X[name].dtype.kind in "fM"
            inputs[name] = table.X[name] if is_read else copy
    renamed = {f"{name} (input)" if name in answers else name: column for name, column in inputs.items()}
    return pd.concat([pd.DataFrame(renamed, answers.index), answers], axis=1)


@dataclass(frozen=True)
class WorkingList:
    """The options of `predict` that say which columns and rows its output has, and in which order."""

    carry: Sequence[Any] | None
    sort_by: Any
    ascending: bool
    top: Count | None
    explain: Count | None

    def check(self, model: Any) -> None:
        check_options(self, "")
        if self.sort_by is None and (self.top or self.ascending):
            raise InputError(f"{'top' if self.top else 'ascending'} needs an order. Add one, as in sort_by=risk.")
        if self.explain and not isinstance(model, Classifier):
            raise InputError("a cluster model has no log-odds to explain. Leave out explain.")

    def lines(self, model: Any, tables: Iterable[Table], typed: bool) -> Iterator[pd.DataFrame]:
        """Yield the output in blocks, for some blocks of input. `typed` is as for `beside_identifiers`."""
        blocks: Iterable[Block] = ((self._answers(model, table, typed), table.X) for table in tables)
        if self.sort_by is not None:
            blocks = self._ranked(blocks)
        for lines, X in blocks:
            if self.explain:  # an empty context keeps `summed_over_blocks` from counting odd cells twice
                reasons = Context().run(_reasons, model, X, self.explain)
                lines = lines.rename(columns={name: f"{name} (input)" for name in reasons}).join(reasons)
            yield lines

    def _answers(self, model: Any, table: Table, typed: bool) -> pd.DataFrame:
        answers = model.decide(table.by_line, probabilities=True).reset_index(drop=True)
        # A reader would take `threshold` for a probability, and an unused `rejected` for a refusal.
        answers = answers.rename(columns={"threshold": "log_likelihood_threshold"})
        if "rejected" in answers and not model.decision_.rejects:
            del answers["rejected"]
        first = [name for name in answers if name in ("prediction", "rejected", "cluster") or name.startswith("p_")]
        answers = answers[[*first, *answers.columns.drop(first)]]
        if "set" in answers:
            name_of = dict(zip(model.classes_.tolist(), model.labels_.names, strict=True))
            answers["set"] = [_SEPARATOR.join(name_of[label] for label in classes) for classes in answers["set"]]
        if self.sort_by is not None:  # or nothing might tell which row a line is about
            answers["line"] = table.lines
        return beside_identifiers(model, table, answers, typed)

    def _ranked(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yield the rows in sorted order. With `top`, no more than that and one block are held at once."""
        held: list[Block] = []
        for lines, X in blocks:
            column = lines.columns[find_column(self.sort_by, list(lines), "sort_by")]
            keyed = lines.assign(**{_SORT_KEY: _sort_key(lines[column], X.get(column))})
            held.append((keyed, X if self.explain else X[[]]))
            held = [self._sorted_top(held)] if self.top else held
        lines, X = self._sorted_top(held)
        for start in range(0, len(lines), _EXPLAINED_AT_ONCE):
            rows = slice(start, start + _EXPLAINED_AT_ONCE)
            yield lines[rows].drop(columns=_SORT_KEY), X[rows]

    def _sorted_top(self, blocks: list[Block]) -> Block:
        lines, X = (pd.concat(parts, ignore_index=True) for parts in zip(*blocks, strict=True))
        order = _by_value(lines[_SORT_KEY]).sort_values(ascending=self.ascending, kind="stable").index[: self.top]
        return lines.loc[order].reset_index(drop=True), X.loc[order].reset_index(drop=True)


def _sort_key(column: pd.Series, as_read: pd.Series | None) -> pd.Series:
    """Return the values to sort a column by. A copy of a number or a date sorts by what the model read in it."""
    is_copy = isinstance(column.dtype, pd.ArrowDtype) and as_read is not None and as_read.dtype.kind in "fM"
    return as_read if is_copy else column


def _by_value(key: pd.Series) -> pd.Series:
    """Return a sort key with its numerals as numbers, also in a column that the model does not read."""
    if key.dtype.kind not in "OU":
        return key
    text = key.astype("string").str.strip().replace("", pd.NA)
    is_numeral = text.dropna().str.fullmatch(DECIMAL.pattern.replace("[.,]", r"\."))
    if is_numeral.all():
        return pd.to_numeric(text)
    unclear = text.dropna().str.fullmatch(r"\W*\d[\d\W]*") & ~text.dropna().str.match(r"\d{4}-\d\d")
    if unclear.mean() > 0.5:
        example = text.dropna()[~is_numeral | ~unclear].iloc[0]
        raise InputError(f"sort_by names a column with {example!r}, whose order is unclear. Write plain numbers there.")
    return text


def _value_phrase(value: Any) -> str:
    if pd.isna(value):
        return "is missing"
    return f"= {value:.10g}" if isinstance(value, float) else shortened(re.sub(r" 00:00:00$", "", f"= {value}"), 60)


def _reasons(model: Classifier, X: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return, for each row, up to `count` columns that speak most for its decision, and a KNN's neighbours."""
    names = np.array([field.name for field in model.schema_.fields if field.used])
    with quiet(UserWarning):  # predicting has already given these warnings
        # The last column of `explain` is the baseline, which is dropped.
        contributions = model.explain(X).to_numpy()[:, :-1][:, [field.used for field in model.schema_.fields]]
        neighbours = model.neighbours(X) if isinstance(model.model_, KNN) else None
    values = X[names].astype(object).to_numpy()
    reasons = {}
    for rank, columns in enumerate(np.argsort(-contributions, kind="stable").T[:count], 1):
        found = ((names[column], values[row, column], contributions[row, column]) for row, column in enumerate(columns))
        reasons[f"reason_{rank}"] = [
            f"{name} {_value_phrase(value)} ({contribution:+.2f})" if contribution >= _LEAST_REASON else ""
            for name, value, contribution in found
        ]
    if neighbours is not None:
        named = neighbours["neighbour"].astype(str) + " (" + neighbours["class"].astype(str) + ")"
        reasons["neighbours"] = list(map(_SEPARATOR.join, named.to_numpy().reshape(len(X), -1)))
    return pd.DataFrame(reasons, X.index)

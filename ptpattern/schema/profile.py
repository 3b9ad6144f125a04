"""One pass over the blocks of a training table, to learn each column's role, categories and range."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data import find_column
from ptpattern.data.magnitudes import extremes, require_moderate
from ptpattern.errors import InputError, caution, listing, note, option
from ptpattern.schema.arrays import column_of, names_of, refuse_infinity
from ptpattern.schema.cells import CodedCategories, Column
from ptpattern.schema.error_cells import without_errors
from ptpattern.schema.field import MEDIA, Field
from ptpattern.schema.labels import canonical_form
from ptpattern.schema.numerals import NUMBER, units_taken_off
from ptpattern.schema.read_options import ReadOptions, texts_of
from ptpattern.schema.reading import read_column
from ptpattern.schema.roles import IDENTIFIER_NAME, MOST_CATEGORIES, FreeText, Kept, LeftOut, choose_role
from ptpattern.schema.spellings import merged

DEFAULT_OPTIONS = ReadOptions()
_FEW_NOTES = 5  # If more columns than this need the same kind of note, they share one.


class TableProfile:
    """A running summary of a training table. `add` takes its blocks of rows, and `finish` returns its fields.

    A column's role is chosen in the first block in which it has values.
    """

    def __init__(
        self, first: Tensor | pd.DataFrame, keep: Any = (), drop: Any = (), symbolic: Any = (), text: Any = ()
    ) -> None:
        names = names_of(first)
        self.named = names is not None
        self.names = names or [str(position) for position in range(first.shape[1])]
        self.drop = self._columns_named(drop, "drop")
        self.symbolic = self._columns_named(symbolic, "symbolic")
        self.keep = self._columns_named(keep, "keep")
        both = sorted(self.keep & self.drop)
        if both:
            raise InputError(f"{option('keep')} and {option('drop')} both name {listing(both)}. Choose one.")
        self.keep |= self.symbolic
        # No column is left out for its looks if the columns have no names, or if there is only one.
        self.needs_all = not self.named or len(self.names) == 1
        self.fields = {name: Field(name, "text") for name in self._columns_named(text, "text")}
        self.fields |= {name: Field.dropped(name) for name in self.drop}
        self.n_rows = 0
        self.filled_counts = Counter[str]()  # for each column, its cells that are not missing
        self.is_float32 = False
        self.spellings: dict[str, Counter[str]] = defaultdict(Counter)  # the counts in each column of categories

    def _columns_named(self, wanted: Any, name: str) -> set[str]:
        """Return the names of the columns that the option `name` gives, by name or by position."""
        found = {each: self.names[find_column(each, self.names, option(name))] for each in texts_of(wanted)}
        by_position = [column for each, column in found.items() if each != column and each.lstrip("-").isdecimal()]
        if by_position:
            note(f"the positions in {option(name)} count in X, and not in a file, so they are {listing(by_position)}.")
        return set(found.values())

    def add(self, rows: Tensor | pd.DataFrame, file_fields: Mapping[str, Field] | None = None) -> None:
        """Add a block of rows. `file_fields` has the roles that the reader of a file has chosen already."""
        self.file_fields = file_fields or {}
        self.n_rows = self.n_rows + len(rows)
        if isinstance(rows, Tensor) and not self.symbolic:
            self.is_float32 = rows.dtype == torch.float32
            self._add_numbers(self.names, rows)
            return
        frame = pd.DataFrame(rows.numpy(force=True)) if isinstance(rows, Tensor) else rows
        names_and_dtypes = zip(self.names, frame.dtypes.tolist(), strict=True)
        is_numeric = np.array([self._is_surely_numeric(name, dtype) for name, dtype in names_and_dtypes])
        if is_numeric.any():
            numbers = frame.loc[:, is_numeric].to_numpy(float, copy=True)
            self._add_numbers(list(compress(self.names, is_numeric)), torch.from_numpy(numbers))
        others = {self.names[at]: frame.iloc[:, at] for at in np.flatnonzero(~is_numeric)}
        left_out = {name for name in others if name in self.fields and not self.fields[name].used}
        columns = [column_of(name, series) for name, series in others.items() if name not in left_out]
        for column in without_errors(columns, self.file_fields):
            self._add_column(column, others[column.name])

    def _is_surely_numeric(self, name: str, dtype: Any) -> bool:
        """Return whether a column is sure to be numbers, so that it can be profiled together with the others."""
        if not (isinstance(dtype, np.dtype) and dtype.kind == "f") or name in self.symbolic:
            return False
        if name in self.fields:
            return self.fields[name].role == "number"
        return name in self.file_fields or not IDENTIFIER_NAME.fullmatch(name)

    def _add_numbers(self, names: list[str], x: Tensor) -> None:
        low, high, missing_counts = extremes(x)
        self.filled_counts.update(dict(zip(names, (len(x) - missing_counts).tolist(), strict=True)))
        if np.isinf(low).any() or np.isinf(high).any():
            refuse_infinity(x, names)
        for name, least, greatest in zip(names, low.tolist(), high.tolist(), strict=True):
            if name not in self.fields and least <= greatest:
                self.fields[name] = Field(name, "number", low=least, high=greatest)
            elif name in self.fields and name not in self.drop:
                self._widen(self.fields[name], least, greatest)

    def _add_column(self, column: Column, series: pd.Series) -> None:
        name = column.name
        if column.values.null_count == len(series) and name not in self.file_fields:
            return
        field = self.fields.get(name) or self._given_role(name, series)
        field = field or choose_role(column, DEFAULT_OPTIONS, name in self.keep, self.needs_all)
        if field is None:
            return
        if not field.used:
            self.fields[name] = field
            return
        values, field = read_column(column, DEFAULT_OPTIONS, field)
        if field.role == "symbol":
            self._add_categories(field, values)
            return
        self.filled_counts[name] += int(np.count_nonzero(pd.notna(values)))
        if field.role == "number":
            if field.unit and name not in self.fields and name not in self.file_fields:
                note(units_taken_off([field]))
            self._widen(field, float(np.fmin.reduce(values)), float(np.fmax.reduce(values)))
        elif field.role in MEDIA or field.low is not None:  # dates have their range already, unless all are missing
            self.fields[name] = field

    def _add_categories(self, field: Field, values: CodedCategories) -> None:
        name = field.name
        counts = np.bincount(values.codes + 1, minlength=1 + len(values.categories))[1:]
        spellings = self.spellings[name]
        spellings.update(dict(zip(values.categories, counts.tolist(), strict=True)))
        self.filled_counts[name] = spellings.total()
        if len(spellings) > MOST_CATEGORIES:
            remedy = option("drop", [name])
            raise InputError(f"column {name!r} has over {MOST_CATEGORIES:,} categories, the limit. Pass {remedy}.")
        if spellings:
            self.fields[name] = field

    def _given_role(self, name: str, series: pd.Series) -> Field | None:
        """Return the field that an option, the file's reader or a marker type of `read_table` has decided, if any."""
        if name in self.symbolic:
            return Field(name, "symbol")
        if name in self.file_fields or name in self.keep or series.dtype != object:
            return self.file_fields.get(name)
        first = series.iloc[series.notna().argmax()]
        is_marked = isinstance(first, FreeText) or (isinstance(first, LeftOut | Kept) and not self.needs_all)
        return first.field(name) if is_marked else None

    def _widen(self, field: Field, low: float, high: float) -> None:
        """Store a field, with its range widened to cover `low` and `high`."""
        if low <= high:  # not NaN
            if field.low is not None and field.high is not None:
                low = min(low, field.low)
                high = max(high, field.high)
            self.fields[field.name] = field._replace(low=low, high=high)

    def finish(self) -> tuple[Field, ...]:
        """Return the fields, and tell the user of those that are left out or look untidy."""
        fields = tuple(self.fields.get(name) or self._empty(name) for name in self.names)
        if not any(field.used for field in fields):
            reasons = "; ".join(f"{field.name!r}: {field.why}" for field in fields[:4])
            raise InputError(f"no column is left to learn from ({reasons}). Name some in {option('keep')}.")
        ranges = np.array([(field.low, field.high) for field in fields], dtype=float).T
        require_moderate(ranges[0], ranges[1], self.names, self.is_float32)
        self._remark_on_left_out([field for field in fields if not field.used and field != Field.dropped(field.name)])
        texts = [field.name for field in fields if field.role == "text"]
        if texts and len(fields) > 1:
            note(f"the free text in {listing(texts)} is used. Pass {option('drop', texts[:8])} to leave it out.")
        fields = tuple(self._completed(field) if field.used else field for field in fields)
        respelt = [field.name for field in fields if len(field.symbols) < len(self.spellings.get(field.name, ()))]
        if respelt:
            note(f"spellings that differ only by case or a final dot count as one in {listing(respelt, 5)}.")
        _remark_on_categories([field for field in fields if field.symbols], self.keep)
        return fields

    def _completed(self, field: Field) -> Field:
        """Return a field with what is known only after the last block: its missing share and its categories."""
        file_field = self.file_fields.get(field.name, field)
        missing_share = 1 - self.filled_counts[field.name] / self.n_rows
        field = field._replace(why="", format=field.format or file_field.format, unit=field.unit or file_field.unit)
        field = field._replace(gaps=missing_share)
        if field.role != "symbol":
            return field
        counts, matching = merged(self.spellings[field.name])
        # The Good-Turing estimate of the share of unseen categories is once / N. Two standard deviations are added.
        once, twice = (sum(count == times for count in counts.values()) for times in (1, 2))
        novelty = (once + 2 * math.sqrt(once + 2 * twice)) / self.n_rows
        return field._replace(symbols=tuple(counts), matching=matching, novelty=novelty)

    def _empty(self, name: str) -> Field:
        """Return the field of a column that has no values."""
        return Field(name, "number") if name in self.keep or self.needs_all else Field(name, "ignored", "it is empty")

    def _remark_on_left_out(self, fields: list[Field]) -> None:
        if len(fields) > _FEW_NOTES:
            names = listing(field.name for field in fields)
            first = fields[0]
            note(f"the columns {names} are left out; {first.name!r}, as {first.why}. {option('keep')} brings any back.")
            return
        for field in fields:
            remedy = f" Pass {option('keep', [field.name])} to use it." if field.name in self.fields else ""
            note(f"column {field.name!r} is left out: {field.why}.{remedy}")


def _remark_on_categories(fields: list[Field], declared: set[str]) -> None:
    """Tell the user of categories that are spelt nearly alike, are mostly numbers, or have leading zeros."""
    untidy = {}
    mixed = {}
    padded = []
    for field in fields:
        spellings = defaultdict(list)
        for category in field.symbols:
            spellings[canonical_form(category)].append(category)
        alike = next((each for each in spellings.values() if len(each) > 1 and max(map(len, each)) > 1), None)
        if alike:
            remedy = "Spell them alike if they are one"
            untidy[field.name] = f"has {listing(alike)}, which count as different categories. {remedy}."
        words = [category for category in field.symbols if not re.fullmatch(NUMBER, category)]
        if words and len(words) * 2 < len(field.symbols):
            mixed[field.name] = f"is taken as categories, as it has {listing(words, 3)} among its numbers."
        if not words and any(re.match(r"0\d", category) for category in field.symbols):
            padded.append(field.name)
    padded = [name for name in padded if name not in declared]
    if padded:
        remedy = f"If they are amounts, pass {option('keep', padded[:8])} as the file is read"
        note(f"the numerals in {listing(padded, 5)} have leading zeros, so they are taken as categories. {remedy}.")
    for tell, remarks in ((caution, untidy), (note, mixed)):
        names = list(remarks)
        if len(names) > _FEW_NOTES:
            tell(f"column {names[0]!r} {remarks[names[0]]} Likewise {listing(names[1:])}.")
        else:
            for name in names:
                tell(f"column {name!r} {remarks[name]}")

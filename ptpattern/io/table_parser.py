"""Turning the cells of a file into a table: its labels, weights, groups and times, and a type for each feature."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ptpattern.data import find_column, normalized_name
from ptpattern.errors import InputError, listing, note, option
from ptpattern.io.formats.request import ReadRequest
from ptpattern.io.positions import ColumnPositions
from ptpattern.io.table import Table
from ptpattern.io.targets import LabelReader
from ptpattern.media.files import exists, kind_of
from ptpattern.schema.cells import Cells, CodedCategories, Column, Values, categories_of, is_text, text_of
from ptpattern.schema.error_cells import without_errors
from ptpattern.schema.field import Field
from ptpattern.schema.numerals import decimal_mark, to_numbers, units_taken_off
from ptpattern.schema.reading import read_column, read_times
from ptpattern.schema.roles import are_padded_codes, choose_role, kind_of_files


def _fill_cache(column: Column) -> Any:
    """Do the slow conversions of a column of text, which the column caches for later."""
    return column.coded if is_text(column.values) and column.floats is None else None


def _for_pandas(values: Any) -> Any:
    return values.to_pandas() if isinstance(values, CodedCategories) else values


def _copied(values: Values) -> pd.Series:
    """Return cells as the file has them: with their type, if its format gives them one."""
    plain = values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values
    return plain.to_pandas(types_mapper=pd.ArrowDtype)


def _groups(column: Column) -> np.ndarray:
    groups = categories_of(column.values)
    if (groups.codes < 0).any():
        raise column.refusal(int(groups.codes.argmin()), "the row has no group")
    return np.asarray(groups, dtype=object)


class TableParser:
    """Turns the blocks of one file into tables. What one block decides holds for the later ones."""

    def __init__(self, first: Cells, request: ReadRequest) -> None:
        self.request = request
        self.options = request.options
        self.labels = LabelReader(request)
        self.positions = ColumnPositions(first, request)
        self.names = self.positions.names
        self.declared_roles = first.roles
        self.date_formats = {self.names[first.names.index(name)]: form for name, form in first.date_formats.items()}
        self.fields: dict[str, Field] = {}
        self.keep: set[str] = set()
        self.labels_are_codes = False
        if request.like:
            self.fields = {field.name: field for field in request.like.fields}
        else:
            self._apply_options()

    def _apply_options(self) -> None:
        """Settle the roles that the format declares or the options give, before any cell is looked at."""

        def named_in(role: str) -> list[str]:
            where = f"{self.request.name}: {option(role)}"
            return [self.names[find_column(each, self.names, where)] for each in getattr(self.options, role)]

        target = self.positions.target
        time = self.positions.time
        if not self.positions.features:
            remedy = f"If its columns ran together, pass {option('sep')}."
            raise InputError(f"{self.request.name} has no column besides the label. {remedy}")
        non_features = [name for name in named_in("keep") if name not in self.positions.features]
        if non_features:
            raise InputError(
                f"{option('keep')} names {non_features[0]!r}, which is the label, the weight or the group."
            )
        self.keep = set(named_in("keep"))
        for name, role in self.declared_roles.items():
            why = "it names the files" if role == "identifier" else ""
            self.fields[name] = Field(name, role, why)
        self.fields |= {name: Field(name, "date") for name in self.date_formats}
        self.fields |= {name: Field(name, "symbol") for name in named_in("symbolic")}
        self.labels_are_codes = target is not None and self.names[target] in named_in("symbolic")
        self.fields |= {name: Field(name, "text") for name in named_in("text")}
        if time is not None and self.names[time] not in self.keep:
            name = self.names[time]
            self.fields[name] = Field(name, "ignored", "it is the time")
        self.fields |= {name: Field.dropped(name) for name in named_in("drop")}

    def start_file(self, request: ReadRequest) -> None:
        """Take the blocks of another file from now on. The columns keep their roles."""
        self.request = request
        self.options = request.options

    def table(self, cells: Cells) -> Table:
        """Read a block. Its rows without a label are left out, if the file must have labels."""
        request = self.request
        at = self.positions
        n_rows = len(cells)
        cells = replace(cells, names=self.names, date_formats=self.date_formats)
        y = None if at.target is None else self.labels.read(cells.column(at.target))
        if y is not None and request.labelled and y.hasnans:
            cells = cells[np.flatnonzero(y.notna())]
            y = y.dropna().reset_index(drop=True)
        if y is not None and self.labels_are_codes:
            y = y.astype("category")
        X = self._features(cells)
        is_to_predict = request.like and not request.labelled
        return Table(
            X=X,
            y=y,
            weight=None if at.weight is None or is_to_predict else self._weights(cells.column(at.weight)),
            groups=None if at.group is None or request.like else _groups(cells.column(at.group)),
            time=None if at.time is None else read_times(cells.column(at.time), self.options),
            by=None if at.by is None else self._subgroups(cells.column(at.by), X),
            copies=pd.DataFrame({self.names[each]: _copied(cells.columns[each]) for each in at.carried}, X.index),
            lines=cells.lines,
            name=request.name,
            target=None if at.target is None else self.names[at.target],
            unlabelled=n_rows - len(cells),
            order=tuple(self.names),
            fields=dict(self.fields),
        )

    def _features(self, cells: Cells) -> pd.DataFrame:
        """Return the features of a block, each in the type of its role."""
        if not self.options.decimal:
            self._find_decimal_mark(cells)
        features = self.positions.features
        columns = [cells.column(position, settled=bool(self.request.like)) for position in features.values()]
        before = dict(self.fields)
        context = copy_context()
        # Arrow releases the GIL, so long columns are converted in parallel threads.
        with ThreadPoolExecutor(min(pa.cpu_count(), 8) if len(cells) >= 10_000 else 1) as pool:
            list(pool.map(_fill_cache, columns))
            typed = pool.map(lambda each: context.copy().run(self._typed, each), without_errors(columns, self.fields))
            X = pd.DataFrame(dict(zip(features, typed, strict=True)))
        self._tell_of_marks_and_units(before, cells.source)
        return X

    def _tell_of_marks_and_units(self, before: dict[str, Field], source: str) -> None:
        """Tell the user of the thousands marks and units that this block was the first to show."""
        fields = [(self.fields[name], before.get(name)) for name in self.positions.features if name in self.fields]
        numbers = [(now, earlier or Field("", "number")) for now, earlier in fields if now.role == "number"]
        grouped = [now.name for now, earlier in numbers if now.format != earlier.format]
        if grouped:
            remedy = "" if self.request.like else f" If those are codes or lists, name them in {option('symbolic')}."
            note(f"{source}: thousands marks are taken out of {listing(sorted(grouped), 5)}.{remedy}")
        with_unit = [now for now, earlier in numbers if now.unit != earlier.unit]
        if with_unit:
            note(f"{source}: {units_taken_off(with_unit)}")

    def _find_decimal_mark(self, cells: Cells) -> None:
        """Set the option `decimal` from the numbers in a block, if they show their decimal mark."""
        others = {name for name, field in self.fields.items() if field.role != "number"}
        numeric = [position for name, position in self.positions.features.items() if name not in others]
        sampled = [*numeric[:200], self.positions.weight]
        columns = [cells.columns[position] for position in sampled if position is not None]
        self.options = replace(self.options, decimal=decimal_mark(filter(is_text, columns), cells.sep, self.options))
        if self.options.decimal == "," and cells.sep != ";" and not self.options.thousands:
            remedy = f"Pass {option('decimal', 'point')} if that is wrong."
            note(f"{cells.source}: numbers are read with decimal commas. {remedy}")

    def _typed(self, column: Column) -> Any:
        """Return a column's values in the type of its role. If it has no role yet, choose one and remember it."""
        name = column.name
        field = self.fields.get(name)
        if not self.declared_roles and (field is None or field.role in ("image", "sound")):
            column = self._with_resolved_paths(column, holds_paths=field is not None)
        is_only_feature = len(self.positions.features) == 1
        field = field or choose_role(column, self.options, name in self.keep, is_needed=is_only_feature)
        if field is None:
            return np.full(len(column.values), np.nan)
        values, self.fields[name] = read_column(column, self.options, field)
        return _for_pandas(values)

    def _with_resolved_paths(self, column: Column, holds_paths: bool) -> Column:
        """Return a column with any paths of files resolved.

        A relative path starts from the table's folder, unless it leads to a file only from the working directory.
        """
        if not is_text(column.values):
            return column
        if not (holds_paths or any(map(kind_of, text_of(column.values[:20]).drop_null().to_pylist()))):
            return column

        def located(cell: str) -> str:
            as_written = Path(cell.replace("\\", "/"))
            beside_table = self.request.path.parent / as_written
            return str(as_written if exists(str(as_written)) and not exists(str(beside_table)) else beside_table)

        paths = [cell and located(cell) for cell in text_of(column.values, self.options.missing).to_pylist()]
        holds_paths = holds_paths or bool(kind_of_files(list(filter(None, paths))[:200]))
        return replace(column, values=pa.array(paths, pa.string())) if holds_paths else column

    def _subgroups(self, column: Column, X: pd.DataFrame) -> pd.Series:
        """Return the values of the column `by`. A column that is no feature is read as it would be if it were one."""
        known = self.fields.get(column.name)
        if column.name in X and known and known.used:
            return X[column.name]
        is_symbolic = normalized_name(column.name) in map(normalized_name, self.options.symbolic)
        field = None if is_symbolic else choose_role(column, self.options, keep=True)
        if field is None or field.role not in ("number", "date") or are_padded_codes(column, self.options):
            field = Field(column.name, "symbol")
        values, _ = read_column(column, self.options, field)
        return pd.Series(_for_pandas(values), name=column.name)

    def _weights(self, column: Column) -> np.ndarray:
        weights, _ = to_numbers(column, replace(self.options, missing=()))
        if not (weights >= 0).all():
            raise column.refusal(int((weights >= 0).argmin()), "a weight must be a number, 0 or more")
        return weights.copy()

"""Giving the cells of a file their meaning: label, weight, group, and a type for each feature."""

from collections.abc import Sequence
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
from ptpattern.io.table import Table
from ptpattern.io.targets import LabelReader, default_target
from ptpattern.media.files import exists, kind_of
from ptpattern.schema.cells import Cells, CodedCategories, Column, Values, categories_of, is_text, text_of
from ptpattern.schema.error_cells import without_errors
from ptpattern.schema.field import Field
from ptpattern.schema.numerals import decimal_mark, to_numbers, units_taken_off
from ptpattern.schema.reading import read_column, read_times
from ptpattern.schema.roles import are_padded_codes, choose_role, kind_of_files
from ptpattern.schema.schema import Schema


def _converted(column: Column) -> Any:
    """Do the slow part of reading a column of text, which it keeps."""
    return column.coded if is_text(column.values) and column.floats is None else None


def _for_pandas(values: Any) -> Any:
    return values.to_pandas() if isinstance(values, CodedCategories) else values


def _copied(values: Values) -> pd.Series:
    """Return cells as the file has them: with their type, if its format gives them one."""
    plain = values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values
    return plain.to_pandas(types_mapper=pd.ArrowDtype)


class TableParser:
    """Turns the blocks of one file into tables. What one block decides holds for the later ones."""

    def __init__(self, first: Cells, request: ReadRequest) -> None:
        self.request = request
        self.options = request.options
        like = request.like
        self.labels = LabelReader(request)
        self.names = list(first.names)
        self.declared = first.roles
        self.fields: dict[str, Field] = {}
        self.keep: set[str] = set()
        self.labels_are_codes = False
        self.features: dict[str, int] = {}
        if like and first.roles and len(like.media) == 1 and set(like.media).isdisjoint(self.names):
            self.names[len(first.roles) - 1] = next(iter(like.media))  # a folder stands for a table's one such column
        if like:
            if not (first.named and like.named):
                self.names = self._names_by_position(first, like)
            self.features = like.locate(self.names, request.name)
            self.fields = {field.name: field for field in like.fields}
            for name, position in self.features.items():
                self.names[position] = name
        self.weight = self._part("weight")
        self.group = self._part("group")
        self.time = None if like else self._part("time")
        self.by = None if self.options.by is None else self._by(like.order if like else ())
        self.carried = list(dict.fromkeys(find_column(each, self.names, "carry") for each in request.carry))
        if self.weight is None and first.weight:
            self.weight = first.names.index(first.weight)
        self.date_formats = {self.names[first.names.index(name)]: form for name, form in first.date_formats.items()}
        self.target = self._target([first.names.index(name) for name in first.index])
        if not like:
            apart = (self.target, self.weight, self.group)
            self.features = {name: position for position, name in enumerate(self.names) if position not in apart}
            self._apply_options()

    def _names_by_position(self, first: Cells, like: Schema) -> list[str]:
        """Name columns after training's: all of that file's, or only its features, with or without the label."""
        features = [field.name for field in like.fields]
        target = str(self.options.target)
        layouts = [like.order, features, [name for name in like.order if name != target], like.columns.names]
        if not like.order and len(first.names) > like.width:  # trained in memory, so the label's place is not known
            if like.named and set(features) <= set(first.names):  # on a file without a header, which names by position
                return list(first.names)
            spare = first.names.index(target) if target in first.names else like.width
            if like.named and target not in first.names:
                note(f"{first.source}: the last column is taken as the label. If not, pass {option('target')}.")
            layouts.append([*features[:spare], target if first.named else "label", *features[spare:]])
        names = next((layout for layout in layouts if len(layout) == len(first.names)), None)
        if names:
            return list(names)
        raise InputError(
            f"{first.source} has {len(first.names)} columns to match by position, but training had {like.width} "
            "besides the label. Give it the same columns, or a header with their names."
        )

    def _part(self, name: str) -> int | None:
        """Return the position of the label, weight, group or time column. A file to predict need not have them."""
        wanted = getattr(self.options, name)
        like = self.request.like
        if wanted is None:
            return None
        if not like:
            return find_column(wanted, self.names, f"{self.request.name}: {option(name)}")
        spare = {normalized_name(own): i for i, own in enumerate(self.names) if own not in self.features}
        if normalized_name(wanted) in spare:
            return spare[normalized_name(wanted)]
        if str(wanted).removeprefix("-").isdecimal():  # a position, which counts in the training file
            order = like.order or self.names
            if -len(order) <= int(wanted) < len(order):
                return spare.get(normalized_name(order[int(wanted)]))
        return None

    def _by(self, trained_on: Sequence[str]) -> int:
        """Return the position of the column `by`. A position counts in the training file."""
        wanted = str(self.options.by)
        if trained_on and wanted.removeprefix("-").isdecimal():
            wanted = trained_on[find_column(wanted, trained_on, option("by"))]
        return find_column(wanted, self.names, f"{self.request.name}: {option('by')}")

    def _target(self, index: list[int]) -> int | None:
        request = self.request
        target = self._part("target")
        if self.declared and request.like:  # a folder's classes are its subfolders, whatever training called them
            target = self.names.index("class") if "class" in self.names else None
        if target is not None and target in (self.weight, self.group, self.time):
            raise InputError(f"{self.names[target]!r} is the label, so it cannot be the weight, group or time too.")
        if target is not None or not request.labelled:
            return target
        taken = [self.weight, self.group, self.time, *self.features.values()]
        if request.like:
            known = [normalized_name(name) for name in request.like.order]
            taken += [i for i, name in enumerate(self.names) if known and normalized_name(name) not in known]
            if len({*taken} - {None}) == len(self.names) or (self.options.target is not None and known):
                wanted = "" if self.options.target is None else f" {str(self.options.target)!r}"
                raise InputError(f"{request.name} has no label column{wanted}. Add it, or use predict for this file.")
            return default_target(self.names, taken, index)
        taken += [find_column(each, self.names, option("drop")) for each in self.options.drop]
        target = default_target(self.names, taken, index)
        remedy = f"Pass {option('target')} to choose another."
        if not self.declared:
            note(f"{request.name}: column {self.names[target]!r} is taken as the label. {remedy}")
        return target

    def _apply_options(self) -> None:
        def found(role: str) -> list[str]:
            where = f"{self.request.name}: {option(role)}"
            return [self.names[find_column(each, self.names, where)] for each in getattr(self.options, role)]

        if not self.features:
            remedy = f"If its columns ran together, pass {option('sep')}."
            raise InputError(f"{self.request.name} has no column besides the label. {remedy}")
        apart = [name for name in found("keep") if name not in self.features]
        if apart:
            raise InputError(f"{option('keep')} names {apart[0]!r}, which is the label, the weight or the group.")
        self.keep = set(found("keep"))
        for name, role in self.declared.items():
            why = "it names the files" if role == "identifier" else ""
            self.fields[name] = Field(name, role, why)
        self.fields |= {name: Field(name, "date") for name in self.date_formats}
        self.fields |= {name: Field(name, "symbol") for name in found("symbolic")}
        self.labels_are_codes = self.target is not None and self.names[self.target] in found("symbolic")
        self.fields |= {name: Field(name, "text") for name in found("text")}
        if self.time is not None and self.names[self.time] not in self.keep:
            name = self.names[self.time]
            self.fields[name] = Field(name, "ignored", "it is the time")
        self.fields |= {name: Field.dropped(name) for name in found("drop")}

    def go_on_with(self, request: ReadRequest) -> None:
        """Take the blocks of another file from now on. Its columns keep their roles."""
        self.request = request
        self.options = request.options

    def table(self, cells: Cells) -> Table:
        rows = len(cells)
        cells = replace(cells, names=self.names, date_formats=self.date_formats)
        y = None if self.target is None else self.labels.read(cells.column(self.target))
        if y is not None and self.request.labelled and y.hasnans:
            cells = cells[np.flatnonzero(y.notna())]
            y = y.dropna().reset_index(drop=True)
        if y is not None and self.labels_are_codes:
            y = y.astype("category")
        if not self.options.decimal:
            self._find_decimal_mark(cells)
        columns = [cells.column(position, settled=bool(self.request.like)) for position in self.features.values()]
        before = dict(self.fields)
        context = copy_context()
        # Arrow lets go of the interpreter's lock, so long columns are typed side by side.
        with ThreadPoolExecutor(min(pa.cpu_count(), 8) if len(cells) >= 10_000 else 1) as pool:
            list(pool.map(_converted, columns))
            typed = pool.map(lambda each: context.copy().run(self._typed, each), without_errors(columns, self.fields))
            X = pd.DataFrame(dict(zip(self.features, typed, strict=True)))
        self._tell_of_marks(before, cells.source)
        learning = self.request.labelled or not self.request.like
        weight = self._weights(cells.column(self.weight)) if learning and self.weight is not None else None
        groups = self._groups(cells.column(self.group)) if not self.request.like and self.group is not None else None
        target = None if self.target is None else self.names[self.target]
        time = None if self.time is None else read_times(cells.column(self.time), self.options)
        copies = pd.DataFrame({self.names[at]: _copied(cells.columns[at]) for at in self.carried}, X.index)
        fields = dict(self.fields)
        by = None if self.by is None else self._subgroups(cells.column(self.by), X)
        return Table(
            X=X,
            y=y,
            weight=weight,
            groups=groups,
            lines=cells.lines,
            name=self.request.name,
            target=target,
            unlabelled=rows - len(cells),
            order=tuple(self.names),
            fields=fields,
            time=time,
            copies=copies,
            by=by,
        )

    def _tell_of_marks(self, before: dict[str, Field], source: str) -> None:
        fields = [(self.fields[name], before.get(name)) for name in self.features if name in self.fields]
        numbers = [(now, earlier or Field("", "number")) for now, earlier in fields if now.role == "number"]
        grouped = [now.name for now, earlier in numbers if now.format != earlier.format]
        if grouped:
            remedy = "" if self.request.like else f" If those are codes or lists, name them in {option('symbolic')}."
            note(f"{source}: thousands marks are taken out of {listing(sorted(grouped), 5)}.{remedy}")
        with_unit = [now for now, earlier in numbers if now.unit != earlier.unit]
        if with_unit:
            note(f"{source}: {units_taken_off(with_unit)}")

    def _find_decimal_mark(self, cells: Cells) -> None:
        others = {name for name, field in self.fields.items() if field.role != "number"}
        numeric = [position for name, position in self.features.items() if name not in others]
        columns = [cells.columns[position] for position in (*numeric[:200], self.weight) if position is not None]
        self.options = replace(self.options, decimal=decimal_mark(filter(is_text, columns), cells.sep, self.options))
        if self.options.decimal == "," and cells.sep != ";" and not self.options.thousands:
            remedy = f"Pass {option('decimal', 'point')} if that is wrong."
            note(f"{cells.source}: numbers are read with decimal commas. {remedy}")

    def _typed(self, column: Column) -> Any:
        name = column.name
        field = self.fields.get(name)
        if not self.declared and (field is None or field.role in ("image", "sound")):
            column = self._beside_the_table(column, is_of_files=field is not None)
        field = field or choose_role(column, self.options, name in self.keep, is_needed=len(self.features) == 1)
        if field is None:
            return np.full(len(column.values), np.nan)
        values, self.fields[name] = read_column(column, self.options, field)
        return _for_pandas(values)

    def _beside_the_table(self, column: Column, is_of_files: bool) -> Column:
        """Return a column with any paths of files resolved.

        A relative path starts from the table's folder, unless it leads to a file only from the current one.
        """
        if not is_text(column.values):
            return column
        if not (is_of_files or any(map(kind_of, text_of(column.values[:20]).drop_null().to_pylist()))):
            return column

        def located(cell: str) -> str:
            own = Path(cell.replace("\\", "/"))
            beside = self.request.path.parent / own
            return str(own if exists(str(own)) and not exists(str(beside)) else beside)

        paths = [cell and located(cell) for cell in text_of(column.values, self.options.missing).to_pylist()]
        is_of_files = is_of_files or bool(kind_of_files(list(filter(None, paths))[:200]))
        return replace(column, values=pa.array(paths, pa.string())) if is_of_files else column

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
        weights = to_numbers(column, replace(self.options, missing=()))[0]
        if not (weights >= 0).all():
            raise column.refusal(int((weights >= 0).argmin()), "a weight must be a number, 0 or more")
        return weights.copy()

    def _groups(self, column: Column) -> np.ndarray:
        groups = categories_of(column.values)
        if (groups.codes < 0).any():
            raise column.refusal(int(groups.codes.argmin()), "the row has no group")
        return np.asarray(groups, dtype=object)

"""Giving the cells of a file their meaning: label, weight, group, and a type for each feature."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ptpattern.columns import find_column, folded
from ptpattern.data.cells import Cells, Column, is_text, symbols_of, text_of
from ptpattern.data.dates import to_dates
from ptpattern.data.formats.request import Request
from ptpattern.data.numerals import decimal_mark, to_numbers
from ptpattern.data.origin import Origin
from ptpattern.data.roles import Field, choose_role
from ptpattern.data.schema import Schema
from ptpattern.data.table import Table
from ptpattern.data.targets import LabelReader, default_target
from ptpattern.errors import InputError, note


class Interpreter:
    """Turns the blocks of one file into tables. What one block decides holds for the later ones."""

    def __init__(self, first: Cells, request: Request) -> None:
        self.request, self.reading, like = request, request.reading, request.like
        self.labels = LabelReader(request)
        self.names = list(first.names)
        self.fields: dict[str, Field] = {}
        self.keep: set[str] = set()
        self.features: dict[str, int] = {}
        if like:
            if not (first.named and like.named):
                self.names = self._names_by_position(first, like)
            self.features = like.locate(self.names, request.name)
            self.fields = {field.name: field for field in like.fields}
            for name, position in self.features.items():
                self.names[position] = name
        self.weight, self.group = self._part("weight"), self._part("group")
        self.target = self._target()
        if not like:
            apart = (self.target, self.weight, self.group)
            self.features = {name: position for position, name in enumerate(self.names) if position not in apart}
            self._apply_options()

    def _names_by_position(self, first: Cells, like: Schema) -> list[str]:
        """Name columns after training's: all of that file's, or only its features, with or without the label."""
        features = [field.name for field in like.fields]
        target = str(self.reading.target)
        layouts = [like.order, features, [name for name in like.order if name != target], like.columns.names]
        if not like.order:  # trained in memory, so the label's place is not known
            spare = find_column(target, first.names, "data.target") if target in first.names else like.width
            layouts.append([*features[:spare], target if first.named else "label", *features[spare:]])
        if names := next((layout for layout in layouts if len(layout) == len(first.names)), None):
            return list(names)
        raise InputError(
            f"{first.source} has {len(first.names)} columns to match by position, but training had {like.width} "
            "besides the label. Give it the same columns, or a header with their names."
        )

    def _part(self, option: str) -> int | None:
        """Return the position of the label, weight or group column. A file to predict need not have them."""
        wanted, like = getattr(self.reading, option), self.request.like
        if wanted is None:
            return None
        if not like:
            return find_column(wanted, self.names, f"{self.request.name}: data.{option}")
        spare = {folded(name): i for i, name in enumerate(self.names) if name not in self.features}
        if folded(wanted) in spare:
            return spare[folded(wanted)]
        if str(wanted).removeprefix("-").isdecimal():  # a position, which counts in the training file
            order = like.order or self.names
            if -len(order) <= int(wanted) < len(order):
                return spare.get(folded(order[int(wanted)]))
        return None

    def _target(self) -> int | None:
        request, target = self.request, self._part("target")
        if target is not None and target in (self.weight, self.group):
            raise InputError(f"{self.names[target]!r} is the label, so it cannot be data.weight or data.group too.")
        if target is not None or not request.labelled:
            return target
        taken = [self.weight, self.group, *self.features.values()]
        if request.like:
            known = [folded(name) for name in request.like.order]
            taken += [i for i, name in enumerate(self.names) if known and folded(name) not in known]
            if len({*taken} - {None}) == len(self.names) or (self.reading.target is not None and known):
                wanted = "" if self.reading.target is None else f" {str(self.reading.target)!r}"
                raise InputError(f"{request.name} has no label column{wanted}. Add it, or use predict for this file.")
            return default_target(self.names, taken)
        taken += [find_column(each, self.names, "data.drop") for each in self.reading.drop]
        target = default_target(self.names, taken)
        note(
            f"{request.name}: column {self.names[target]!r} is taken as the label. Pass data.target to choose another."
        )
        return target

    def _apply_options(self) -> None:
        def found(wanted: Sequence[str], option: str) -> list[str]:
            return [self.names[find_column(each, self.names, f"{self.request.name}: {option}")] for each in wanted]

        if not self.features:
            raise InputError(
                f"{self.request.name} has no column besides the label. If its columns ran together, pass data.sep."
            )
        self.keep = set(found(self.reading.keep, "data.keep") if len(self.features) > 1 else self.features)
        self.fields |= {name: Field(name, "symbol") for name in found(self.reading.symbolic, "data.symbolic")}
        self.fields |= {
            name: Field(name, "ignored", "data.drop names it") for name in found(self.reading.drop, "data.drop")
        }

    def table(self, cells: Cells) -> Table:
        cells, rows = replace(cells, names=self.names), len(cells)
        y = None if self.target is None else self.labels.read(cells.column(self.target))
        if y is not None and self.request.labelled and y.hasnans:
            cells, y = cells[np.flatnonzero(y.notna())], y.dropna().reset_index(drop=True)
        if not self.reading.decimal:
            self._find_decimal_mark(cells)
        columns = (cells.column(position, settled=bool(self.request.like)) for position in self.features.values())
        # Arrow lets go of the interpreter's lock, so long columns are typed side by side.
        with ThreadPoolExecutor(min(pa.cpu_count(), 8) if len(cells) >= 10_000 else 1) as pool:
            X = pd.DataFrame(dict(zip(self.features, pool.map(self._typed, columns), strict=True)))
        told = {name: field for name, field in sorted(self.fields.items()) if field.role not in ("number", "symbol")}
        Origin(tuple(self.names), told).attach(X)
        learning = self.request.labelled or not self.request.like
        weight = self._weights(cells.column(self.weight)) if learning and self.weight is not None else None
        groups = self._groups(cells.column(self.group)) if not self.request.like and self.group is not None else None
        target = None if self.target is None else self.names[self.target]
        return Table(X, y, weight, groups, cells.lines, self.request.name, target, rows - len(cells))

    def _find_decimal_mark(self, cells: Cells) -> None:
        numeric = [
            i for name, i in self.features.items() if self.fields.get(name, Field(name, "number")).role == "number"
        ]
        columns = [
            cells.columns[i] for i in (*numeric[:200], self.weight) if i is not None and is_text(cells.columns[i])
        ]
        self.reading = replace(self.reading, decimal=decimal_mark(columns, cells.sep, self.reading))
        if self.reading.decimal == "," and cells.sep != ";" and not self.reading.thousands:
            note(f"{cells.source}: numbers are read with decimal commas. Pass data.decimal=point if that is wrong.")

    def _typed(self, column: Column) -> Any:
        name = column.name
        field = self.fields.get(name) or choose_role(column, self.reading, name in self.keep)
        if field is None:
            return np.full(len(column.values), np.nan)
        self.fields[name] = field
        if field.role == "number":
            return to_numbers(column, self.reading)
        if field.role == "symbol":
            return symbols_of(column.coded, self.reading.missing)
        if field.role == "date":
            dates, form = to_dates(column, self.reading, field.format)
            self.fields[name] = replace(field, format=form)
            return dates
        return text_of(column.values).to_pandas()

    def _weights(self, column: Column) -> np.ndarray:
        weights = to_numbers(column, replace(self.reading, missing=()))
        if not (weights >= 0).all():
            raise column.refusal(int((weights >= 0).argmin()), "a weight must be a number, 0 or more")
        return weights.copy()

    def _groups(self, column: Column) -> np.ndarray:
        groups = symbols_of(column.values)
        if (groups.codes < 0).any():
            raise column.refusal(int(groups.codes.argmin()), "the row has no group")
        return np.asarray(groups, dtype=object)

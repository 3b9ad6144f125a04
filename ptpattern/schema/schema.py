"""The columns of a training table, and how any later table becomes the same matrix."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field as defaulted, replace
from functools import cached_property
from typing import Any, Self, overload

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data import Columns, normalized_name
from ptpattern.data.items import Inputs, Items, as_items, stacked
from ptpattern.data.layout import Array, Layout, in_words
from ptpattern.data.magnitudes import extremes
from ptpattern.errors import InputError, listing
from ptpattern.runtime import Run, require_memory
from ptpattern.schema.arrays import as_rows, column_of, flattened, names_of
from ptpattern.schema.cells import CodedCategories, Values, filled, require_width, text_of
from ptpattern.schema.dates import days_of
from ptpattern.schema.error_cells import without_errors
from ptpattern.schema.field import MEDIA, Field
from ptpattern.schema.profile import DEFAULT_OPTIONS, TableProfile
from ptpattern.schema.reading import read_column
from ptpattern.schema.spellings import Spellings
from ptpattern.schema.unseen_values import UnseenCategories
from ptpattern.schema.usual_values import UsualValues

FEW_ROWS = 64  # Up to this many rows of a NumPy array are checked by NumPy, which is quicker than torch for so few.
# The most bytes of decoded images that are held in memory. Beyond that, they are decoded again for each batch.
_MOST_HELD = 2**27


@dataclass(frozen=True)
class Schema:
    """The columns of a training table, each with its role, and the encoding of any later table as the same matrix.

    Roles are decided without the labels.

    >>> schema = Schema.infer([[1.5, "oak"], [2.5, "elm"]])
    >>> schema.encode([[None, "oak"]])
    tensor([[nan, 1.]], dtype=torch.float64)
    """

    fields: tuple[Field, ...]
    named: bool = True  # whether the training table had column names
    order: tuple[str, ...] = ()  # the columns of the training file, label included, for files without a header
    encoders: Mapping[str, Any] = defaulted(default_factory=dict)  # by column of images, sound or text
    shape: tuple[int, ...] = ()  # of a row, if X was an array that a network takes as it is
    layout: Layout = ()  # of an item, if X was a torch Dataset
    # The column labels of a training frame that had integers for them, by which a later frame's columns are matched.
    numbers: tuple[int, ...] = defaulted(default=(), compare=False)
    run: Run = defaulted(default_factory=Run, compare=False)  # the device and workers of the encoders

    @classmethod
    def infer(
        cls, X: Any, *, keep: Sequence = (), drop: Sequence = (), symbolic: Sequence = (), text: Sequence = ()
    ) -> Self:
        """Learn the schema of a DataFrame, a matrix or a list of rows.

        It leaves `encoders` empty: the estimator chooses one for each column of images, sound or text, from its steps.
        """
        rows = as_rows(X)
        require_width(rows.shape[1], "X")
        profile = TableProfile(rows, keep, drop, symbolic, text)
        profile.add(rows)
        is_numbered = not profile.named and isinstance(X, pd.DataFrame) and X.columns.is_unique
        return cls(profile.finish(), profile.named, numbers=tuple(X.columns.tolist()) if is_numbered else ())

    def __repr__(self) -> str:
        roles = Counter(field.role for field in self.fields)
        return f"Schema({', '.join(f'{role}: {count}' for role, count in roles.items())})"

    @cached_property
    def columns(self) -> Columns:
        """The columns that `encode` gives."""
        sizes = {name: math.prod(encoder.shape_) for name, encoder in self.encoders.items()}
        every = self.plain + Columns.numeric(f"{name}={at}" for name, size in sizes.items() for at in range(size))
        shapes = [tuple(encoder.shape_) for encoder in self.encoders.values()]
        is_one_array = len(shapes) == 1 and len(shapes[0]) > 1 and not self._used
        shape = shapes[0] if is_one_array else self.shape
        return replace(every, encoders=tuple(self.encoders.items()), shape=shape, layout=self.layout)

    @cached_property
    def plain(self) -> Columns:
        """The used columns that are not images, sound or text. They come first in `columns`."""
        return Columns(tuple(field.name for field in self._used), tuple(field.symbols for field in self._used))

    @cached_property
    def media(self) -> dict[str, str]:
        """The columns of images, sound or text, with their roles."""
        return {field.name: field.role for field in self.fields if field.role in MEDIA}

    @cached_property
    def used_names(self) -> list[str]:
        """The user's columns that are used. Those of images, sound or text come last."""
        return [*self.plain.names, *self.encoders]

    @cached_property
    def owners(self) -> np.ndarray:
        """For each of `columns`, the position in `used_names` of the user's column that it comes from."""
        sizes = [1] * len(self.plain) + [math.prod(encoder.shape_) for encoder in self.encoders.values()]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def ignored(self) -> dict[str, str]:
        """The columns that are left out, and why."""
        return {field.name: field.why for field in self.fields if not field.used}

    @property
    def identifiers(self) -> list[str]:
        """The columns that tell the rows apart, and so belong beside the predictions."""
        return [field.name for field in self.fields if field.role in ("identifier", "image", "sound")]

    @cached_property
    def dates(self) -> list[str]:
        """The columns that are encoded as days since 1970."""
        return [field.name for field in self.fields if field.role == "date"]

    @property
    def width(self) -> int:
        """The number of columns that training was given, used or not."""
        return len(self.fields)

    @property
    def names_in(self) -> tuple[str, ...] | None:
        """The names of all columns that training was given, or None if they had no names."""
        return tuple(field.name for field in self.fields) if self.named else None

    @overload
    def encode(self, X: Any, *, warn: bool = True) -> Tensor: ...

    @overload
    def encode(self, X: Any, *, warn: bool = True, lazily: bool) -> Inputs: ...

    def encode(self, X: Any, *, warn: bool = True, lazily: bool = False) -> Inputs:
        """Return (N, D): numbers, days and the codes of categories, with NaN for missing values and unseen categories.

        A float array or tensor keeps its memory, dtype and device. Other tables become float64, or float32 if they have
        only images, sound or text. The encoders' vectors come last.

        With `lazily`, a dataset or a large column of images gives `Items`. Without `warn` the values are not checked,
        which is for rows that `infer` or a file's reader has checked already.
        """
        X = as_items(X)
        if isinstance(X, Items):
            if self.shape or self.columns.shape:
                self._require_layout(X.source.first.layout)
                return X if lazily else stacked(X)
            X = stacked(X)
        if self.shape and np.ndim(X) > 2:
            if tuple(np.shape(X)[1:]) != self.shape:
                raise InputError(f"X has rows of the shape {tuple(np.shape(X)[1:])}, but training had {self.shape}.")
            X = flattened(X)
        if not self.encoders:
            return self._encode_plain(X, warn)
        frame = pd.DataFrame(as_rows(X))
        plain_x = self._encode_plain(frame, warn) if self._used else torch.empty(len(frame), 0, device="cpu").float()
        positions = self._positions(frame, [field for field in self.fields if field.name in self.encoders])
        cells = [
            text_of(column_of(name, frame.iloc[:, at]).values)
            for name, at in zip(self.encoders, positions, strict=True)
        ]
        n_bytes = len(frame) * len(self.columns) * plain_x.itemsize
        if lazily and self.columns.shape and n_bytes > _MOST_HELD and not cells[0].null_count:
            return as_items(next(iter(self.encoders.values())).dataset(cells[0].to_pylist()), self.run.workers)
        what = f"encoding {len(frame):,} rows as {len(self.columns):,} numbers each"
        require_memory(2 * n_bytes, what, "Use fewer of either.")
        if warn:
            UsualValues([field for field in self.fields if field.name in self.encoders]).check_media(frame, cells)
        return torch.cat([plain_x, *map(self._vectors, self.encoders.values(), cells)], 1)

    def _vectors(self, encoder: Any, cells: Values) -> Tensor:
        """Return an encoder's vector for each cell, with NaN for a missing cell."""
        vectors = np.full((len(cells), math.prod(encoder.shape_)), np.nan, np.float32)
        present = cells.drop_null().to_pylist()
        if present:
            vectors[filled(cells)] = encoder.vectors(present, self.run.device, self.run.progress)
        return torch.from_numpy(vectors)

    def _require_layout(self, layout: Layout) -> None:
        expected = in_words(self.layout or [Array("", self.shape or self.columns.shape, layout[0].dtype)])
        if in_words(layout) != expected:
            raise InputError(f"X has the items {in_words(layout)}, but training had {expected}. Prepare them alike.")

    def _encode_plain(self, X: Any, warn: bool) -> Tensor:
        """Return the encoded values of the columns in `plain`."""
        rows = as_rows(X)
        unseen: dict[int, np.ndarray] = {}
        if not (self._all_numbers and isinstance(rows, Tensor) and rows.shape[1] == len(self.fields)):
            rows, unseen = self._encode_columns(rows, warn)
        elif type(X) is np.ndarray and len(X) <= FEW_ROWS and self._usual.cover(X):
            return rows  # This is the path of a single query, for which each call of torch is a noticeable cost.
        if warn:
            self._usual.check(X, rows, unseen)
        return rows

    def with_more_rows(self, x: Tensor, earlier_rows: int) -> Self:
        """Return the schema whose ranges and shares of missing values also cover some further encoded rows."""
        widened = {}
        for field, low, high, missing_count in zip(self._used, *(each.tolist() for each in extremes(x)), strict=False):
            share = ((field.gaps or 0) * earlier_rows + missing_count) / (earlier_rows + len(x))
            widened[field.name] = field._replace(gaps=share)
            if not field.symbols and low <= high:
                bounds = [end for end in (field.low, field.high, low, high) if end is not None]
                widened[field.name] = field._replace(gaps=share, low=min(bounds), high=max(bounds))
        return replace(self, fields=tuple(widened.get(field.name, field) for field in self.fields))

    def locate(self, names: Sequence[str], source: str) -> dict[str, int]:
        """Return the position of each field among `names`, in any order or case. Unused columns may be absent."""
        field_names = {field.name for field in self.fields}
        exact = {name: position for position, name in enumerate(names) if name in field_names}
        others = {normalized_name(name): position for position, name in enumerate(names) if name not in field_names}
        places = {field.name: exact.get(field.name, others.get(normalized_name(field.name))) for field in self.fields}
        absent = [field.name for field in self.fields if field.used and places[field.name] is None]
        if absent:
            known = set(map(normalized_name, [*field_names, *self.order]))
            spare = [names[position] for name, position in others.items() if name not in known]
            if len(spare) > 1:
                remedy = f"Add it, or rename one of {listing(spare, 5)}"
            elif spare:
                remedy = f"Add it, or rename {listing(spare, 5)}"
            else:
                remedy = "Add it, if only with empty cells"
            noun = "columns" if len(absent) > 1 else "column"
            raise InputError(f"{source} is missing the {noun} {listing(absent)}, which training used. {remedy}.")
        return {name: position for name, position in places.items() if position is not None}

    def format_value(self, column: int, value: float, digits: int = 10) -> str:
        """Return an encoded value of one of `columns` as the user would write it."""
        if self.columns.names[column] in self.dates:
            return str(np.datetime64(round(86_400 * value), "s")).removesuffix("T00:00:00")
        categories = self.columns.symbols[column]
        return categories[int(value)] if categories else f"{value:.{digits}g}"

    def to_json(self) -> dict[str, Any]:
        def stated(field: Field) -> dict[str, Any]:
            items = field._asdict().items()
            given = {key: value for key, value in items if key == "name" or value not in ("", (), None)}
            return given | ({"symbols": list(field.symbols)} if field.symbols else {})

        return {
            "columns": list(map(stated, self.fields)),
            "named": self.named,
            "order": list(self.order),
            **({"shape": list(self.shape)} if self.shape else {}),
            **({"numbers": list(self.numbers)} if self.numbers else {}),
            **({"layout": self.layout} if self.layout else {}),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        fields = (Field(**column | {"symbols": tuple(column.get("symbols", ()))}) for column in saved["columns"])
        shape = tuple(saved.get("shape", ()))
        layout = tuple(Array(*each) for each in saved.get("layout", ()))
        numbers = tuple(saved.get("numbers", ()))
        return cls(tuple(fields), saved["named"], tuple(saved["order"]), shape=shape, layout=layout, numbers=numbers)

    @cached_property
    def _used(self) -> list[Field]:
        """The fields of the columns in `plain`."""
        return [field for field in self.fields if field.used and field.role not in MEDIA]

    @cached_property
    def _all_numbers(self) -> bool:
        return all(field.role == "number" for field in self.fields)

    @cached_property
    def _usual(self) -> UsualValues:
        return UsualValues(self._used)

    @cached_property
    def _spellings(self) -> dict[str, Spellings]:
        return {field.name: Spellings(field.symbols, field.matching) for field in self._used if field.symbols}

    def _positions(self, rows: Tensor | pd.DataFrame, fields: Sequence[Field]) -> list[int]:
        """Return the positions of some fields' columns in `rows`: by name if both have names, and else by position."""
        names = names_of(rows) if self.named else None
        if names:
            places = self.locate(names, "X")
            return [places[field.name] for field in fields]
        if rows.shape[1] != self.width:
            # scikit-learn's estimator checks match this wording.
            found = f"X has {rows.shape[1]} features, but Classifier is expecting {self.width} features as input"
            raise InputError(f"{found}. Pass the columns that training had.")
        order: Sequence[int] = range(self.width)
        if isinstance(rows, pd.DataFrame) and {*self.numbers} == {*rows.columns.tolist()}:
            order = rows.columns.get_indexer(self.numbers).tolist()
        wanted = {field.name for field in fields}
        return [position for position, field in zip(order, self.fields, strict=True) if field.name in wanted]

    def _encode_columns(self, rows: Tensor | pd.DataFrame, warn: bool) -> tuple[Tensor, dict[int, np.ndarray]]:
        """Return the encoded rows, and for each column of categories which of its cells are unseen ones."""
        positions = self._positions(rows, self._used)
        frame = pd.DataFrame(rows.numpy(force=True)) if isinstance(rows, Tensor) else rows
        is_numeric = [isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in frame.dtypes.tolist()]
        encoded = np.empty((len(positions), len(frame)))
        ready = [i for i, field in enumerate(self._used) if field.role == "number" and is_numeric[positions[i]]]
        encoded[ready] = frame.take([positions[i] for i in ready], axis=1).to_numpy(np.float64).T
        others = {i: self._used[i] for i in sorted(set(range(len(positions))) - set(ready))}
        columns = [column_of(field.name, frame.iloc[:, positions[i]]) for i, field in others.items()]
        columns = without_errors(columns, {field.name: field for field in others.values()})
        unseen = {}
        examples = {}
        for (i, field), column in zip(others.items(), columns, strict=True):
            values, _ = read_column(column, DEFAULT_OPTIONS, field)
            if field.role == "symbol":
                encoded[i], unseen[i], examples[field.name] = _codes(values, self._spellings[field.name])
            else:
                encoded[i] = days_of(values) if field.role == "date" else values
        if warn and any(examples.values()):
            count = sum(int(is_unseen.sum()) for is_unseen in unseen.values())
            UnseenCategories(count, {name: cells for name, cells in examples.items() if cells}).tell()
        x = torch.from_numpy(encoded).T.contiguous()
        return x.to(rows.device) if isinstance(rows, Tensor) else x, unseen


def _codes(values: CodedCategories, known: Spellings) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return each cell's code or NaN, a mask of the cells whose category is unseen, and the unseen categories."""
    categories = values.categories
    codes = values.codes
    found = np.array([*map(known.find, categories), -1])[codes]
    is_unseen = (found < 0) & (codes >= 0)
    return np.where(found < 0, np.nan, found), is_unseen, [categories[code] for code in pd.unique(codes[is_unseen])]

"""The cells of a table as a file holds them, before anything is known of their meaning."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ptpattern.errors import InputError, option
from ptpattern.schema.field import Role

MOST_COLUMNS = 100_000
LONGEST_TEXT = 10**7  # characters of a cell, or bytes of a text file
BLANKS = " \t\r\n\0\xa0\u2009\u202f\u3000\u200b\ufeff"

Values: TypeAlias = pa.Array | pa.ChunkedArray  # the cells of one column


@dataclass(frozen=True)
class Column:
    """One column of a file or a frame, before it is read as numbers, dates or categories.

    It knows where its cells came from, so that a refusal can name the file and the line.
    """

    name: str
    values: Values
    source: str = ""  # empty for a table in memory
    lines: np.ndarray | None = None  # (N,), where each cell is in the file
    line_noun: str = "row"  # what a message calls an entry of `lines`: "line", "row" or "file"
    settled: bool = False  # whether training has fixed the column's role, so that no option can change it
    decimal_ambiguity: str = ""  # as in `Cells`
    date_format: str = ""  # the format that the file declares for this column's dates
    _converted: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def floats(self) -> np.ndarray | None:
        """The values as float64, if each is a missing value or a number as a program writes it."""
        return self._once(plain_numbers)

    @property
    def coded(self) -> pa.DictionaryArray:
        """The column, dictionary-encoded. It is computed once, for choosing the role and for reading categories."""
        return self._once(_coded)

    def _once(self, convert: Callable[[Values], Any]) -> Any:
        """Return `convert(values)`, which is computed only the first time."""
        # In Python 3.11, cached_property has one lock for all instances, which would make threads take turns.
        if convert not in self._converted:
            self._converted[convert] = convert(self.values)
        return self._converted[convert]

    def other_role(self) -> str:
        """Return the end of an error's remedy, which offers to make the column categorical or to drop it."""
        symbolic = option("symbolic", [self.name])
        drop = option("drop", [self.name])
        return "" if self.settled else f", or {symbolic} if it holds categories, or {drop}"

    def refusal(self, position: int, cause: str, offer: str = "") -> InputError:
        """Return the error for one cell. `offer` completes the sentence "Correct it, or pass ..."."""
        if self.lines is None:
            remedy = "Correct it, or give the column the dtype that is meant (float, category or datetime)."
            return InputError(f"X, row {position}, column {self.name!r}: {cause}. {remedy}")
        place = f"{self.source}, {self.line_noun} {self.lines[position]}, column {self.name!r}"
        return InputError(f"{place}: {cause}. Correct it{f', or pass {offer}' if offer else ''}.")


@dataclass(frozen=True)
class Cells:
    """A block of a file's rows, held as one Arrow array for each column. It is what every format's reader yields.

    A column is text unless the format gives it a type.
    """

    source: str  # the file's name
    names: Sequence[str]
    columns: Sequence[Values]
    lines: np.ndarray  # (N,), where each row starts, counted from 1
    line_noun: str = "line"  # what a message calls an entry of `lines`: "line", "row" or "file"
    named: bool = True  # whether the file names its columns; otherwise the names are positions
    sep: str = ""  # the separator, if the file is delimited text
    # What a format may declare:
    decimal_ambiguity: str = ""  # the reason why 3.440 may mean 3440, if no other number shows the decimal mark
    index: Sequence[str] = ()  # the columns that name the rows
    weight: str | None = None  # the column of row weights
    roles: Mapping[str, Role] = field(default_factory=dict)  # the roles of the columns that a folder of files becomes
    date_formats: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        columns = [values[rows] if isinstance(rows, slice) else values.take(rows) for values in self.columns]
        return replace(self, columns=columns, lines=self.lines[rows])

    def column(self, position: int, settled: bool = False) -> Column:
        name = self.names[position]
        values = self.columns[position]
        return Column(
            name=name,
            values=values,
            source=self.source,
            lines=self.lines,
            line_noun=self.line_noun,
            settled=settled,
            decimal_ambiguity=self.decimal_ambiguity,
            date_format=self.date_formats.get(name, ""),
        )


@dataclass(frozen=True)
class CodedCategories:
    """A column of categories, like a pandas Categorical, which is too slow to make for a query of one row."""

    categories: list[str]
    codes: np.ndarray  # (N,), positions among the categories, or -1 for a missing value

    def to_pandas(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.codes, pd.Index(self.categories, dtype=str), validate=False)


def in_blocks(pieces: Iterable[Cells], n_rows: int) -> Iterator[Cells]:
    """Regroup pieces of any size into blocks of `n_rows` rows, and a last one of the rest."""
    pending: list[Cells] = []
    for piece in pieces:
        pending.append(piece)
        while sum(map(len, pending)) >= n_rows:
            joined = _joined(pending)
            yield joined[:n_rows]
            pending = [joined[n_rows:]]
    if sum(map(len, pending)):
        yield _joined(pending)


def _joined(pieces: list[Cells]) -> Cells:
    if len(pieces) == 1:
        return pieces[0]
    columns = [
        pa.chunked_array([chunk for part in parts for chunk in getattr(part, "chunks", [part])], parts[0].type)
        for parts in zip(*(piece.columns for piece in pieces), strict=True)
    ]
    return replace(pieces[0], columns=columns, lines=np.concatenate([piece.lines for piece in pieces]))


def require_width(width: int, source: str) -> None:
    if width > MOST_COLUMNS:
        raise InputError(f"{source} has {width:,} columns, and the limit is {MOST_COLUMNS:,}. Select columns first.")


def is_text(values: Values) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def is_ascii(text: Values) -> bool:
    return pc.all(pc.string_is_ascii(text), min_count=0).as_py()


def is_number(values: Values) -> bool:
    return pa.types.is_integer(values.type) or pa.types.is_floating(values.type)


def plain_numbers(values: Values) -> np.ndarray | None:
    """Return values as float64, with NaN for null, or None if some cell is not a number as a program writes it."""
    with suppress(pa.ArrowInvalid):
        # Each cell that fails is slow, so a few are tried first.
        values[:16].cast(pa.float64(), safe=False)
        return np.asarray(values.cast(pa.float64(), safe=False))
    return None


def text_of(values: Values, missing: Sequence[str] = ()) -> Values:
    """Return values as text without outer spaces, with composed accents, and with null for "" and for `missing`."""
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    text = pc.utf8_trim(values if is_text(values) else values.cast(pa.string()), BLANKS)
    if not is_ascii(text):
        distinct = pc.unique(text).drop_null()
        composed = pa.array([unicodedata.normalize("NFC", cell) for cell in distinct.to_pylist()], text.type)
        text = composed.take(pc.index_in(text, distinct))
    words = [unicodedata.normalize("NFC", word.strip()) for word in missing]
    absent = pc.is_in(text, pa.array(["", *words], text.type))
    return pc.if_else(absent, None, text) if pc.any(absent).as_py() else text


def coded_categories(values: Values, missing: Sequence[str] = ()) -> CodedCategories:
    """Return cells as sorted categories. Spacing does not count, nor the case of true and false."""
    distinct, positions = factorized(values)
    spelt = [text and _category(text) for text in text_of(distinct, ["?", *missing]).to_pylist()]
    codes = {category: code for code, category in enumerate(sorted(set(filter(None, spelt))))}
    distinct_codes = np.array([codes.get(category, -1) for category in spelt], np.int32)
    return CodedCategories(list(codes), distinct_codes[positions])


def categories_of(values: Values) -> pd.Categorical:
    return coded_categories(values).to_pandas()


def factorized(values: Values) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct values, with null last, and each cell's position among them."""
    coded = _coded(values)
    distinct = pa.concat_arrays([coded.dictionary, pa.nulls(1, coded.dictionary.type)])
    return distinct, np.asarray(coded.indices.cast(pa.int32()).fill_null(len(distinct) - 1))


def _coded(values: Values) -> pa.DictionaryArray:
    coded = values if pa.types.is_dictionary(values.type) else pc.dictionary_encode(values)
    return coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded


def _category(text: str) -> str:
    """Return a cell's category: its text with single spaces, and in lower case if it is true or false."""
    return text.lower() if text.lower() in ("true", "false") else " ".join(text.split())


def matches(text: Values, pattern: str) -> np.ndarray:
    """Return which cells match the whole of a regular expression. A missing value does not."""
    # Arrow compiles the pattern on each call, which is far quicker with only the letters that occur than with \pL.
    if r"\pL" in pattern:
        beyond_ascii = text.filter(pc.invert(pc.string_is_ascii(text))).to_pylist()
        letters = "".join(filter(str.isalpha, set("".join(beyond_ascii))))
        lower_case = "".join(letter for letter in letters if unicodedata.category(letter) == "Ll")
        pattern = pattern.replace(r"\pL", f"[A-Za-z{letters}]").replace(r"\p{Ll}", f"[a-z{lower_case}]")
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def filled(values: Values) -> np.ndarray:
    """Return which cells are not null."""
    return np.asarray(values.is_valid())

"""The options that overrule what the reader would decide."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from ptpattern.errors import InputError, option

ROLE_OPTIONS = ("keep", "drop", "symbolic", "text")
MARKS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|", "pipe": "|", "point": "."}


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_table`, and the commands' `data.*`.

    A column is given by its name, or by its 0-based position in the file.

    Args:
        target: the label column. By default one named class, label, target or the like, else the last.
        sheet: the sheet of a workbook, or the matrix of an .npz or .mat file.
        encoding: of a text file that is not UTF-8, UTF-16 or Windows-1252.
        sep: the separator: one character, or tab, space, comma, semicolon or bar.
        decimal: the decimal mark: point or comma.
        header: whether there are column names, or their line, counted from 1.
        missing: further spellings of a missing value, outside the label column.
        keep: columns to use although they look like identifiers, or to take free text as categories.
        drop: columns to leave out.
        symbolic: columns whose values are categories, whatever they look like.
        weight: the column of row weights.
        group: the column that says which rows belong together.
        thousands: the mark between groups of three digits.
        units: texts before or after numbers, such as $ or kg, to take off.
        date_format: how dates are written, in the codes of `strptime`.
        skip: lines to leave out. Those of a test file are given as "name.csv:7".
        rename: pairs of a label as it is written and as it is meant, or a mapping.
        first_year: the earliest year that a date with two digits for its year may have.
        time: the column of dates or numbers that orders the rows. It is no feature, unless `keep` names it.
        text: columns of free text, whatever they look like.
        by: a column for each of whose values the metrics are also given. It stays a feature, unless `drop` names it.
    """

    target: str | int | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    sep: str | None = None
    decimal: str | None = None
    header: bool | int | None = None
    missing: Sequence[str] = ()
    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    symbolic: Sequence[str] = ()
    weight: str | int | None = None
    group: str | int | None = None
    thousands: str | None = None
    units: Sequence[str] = ()
    date_format: str | None = None
    skip: Sequence[str | int] = ()
    rename: Sequence[Sequence[str]] = ()
    first_year: int | None = None
    time: str | int | None = None
    text: Sequence[str] = ()
    by: str | int | None = None

    def __post_init__(self) -> None:
        set_field = partial(object.__setattr__, self)
        for name in ("missing", "keep", "drop", "symbolic", "text", "units", "skip"):
            set_field(name, texts_of(getattr(self, name)))
        for name in ("sep", "decimal", "thousands"):
            set_field(name, _mark(name, getattr(self, name)))
        set_field("rename", _pairs(self.rename))
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{option('decimal', self.decimal)} is not a decimal mark. Choose from point and comma.")
        if self.decimal and self.decimal == self.thousands:
            raise InputError(f"{option('decimal')} and {option('thousands')} are the same mark. Change one of them.")
        if not isinstance(self.header, bool | None) and not (isinstance(self.header, int) and self.header > 0):
            raise InputError(f"{option('header', self.header)} is not a line. Give true, false or a line from 1.")
        if self.first_year is not None and self.first_year not in range(1000, 9900):
            raise InputError(f"{option('first_year', self.first_year)} is not a year. Give one such as 1930.")
        bad_lines = [line for line in self.skip if not str(line).rpartition(":")[2].isdecimal()]
        if bad_lines:
            raise InputError(f"{bad_lines[0]!r} is not a line. Give lines as in {option('skip', [2, 31])}.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(f"{option('encoding', self.encoding)} is unknown. Give a name such as cp1251.") from None

    def for_new_files(self) -> Self:
        """Return the options that say what the cells mean, without those that describe one file's layout."""
        no_roles: dict[str, Any] = dict.fromkeys(ROLE_OPTIONS, ())
        return replace(self, sheet=None, encoding=None, sep=None, header=None, skip=(), by=None, **no_roles)


def texts_of(given: object) -> tuple[str, ...]:
    """Return an option that takes none, one or many values as a tuple of text."""
    if given is None:
        return ()
    return tuple(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else (str(given),)


def _mark(name: str, given: str | None) -> str | None:
    """Return the character that an option gives, as itself or by a name such as "tab"."""
    mark = MARKS.get(given.lower(), given) if given else None
    if mark and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n' or mark.isalnum()):
        raise InputError(f"{option(name, given)} is not a mark. Give one character, or tab, space, comma or semicolon.")
    return mark


def _pairs(given: Any) -> tuple[tuple[str, ...], ...]:
    entries = given.items() if isinstance(given, Mapping) else given or ()
    pairs = tuple(map(texts_of, entries if isinstance(entries, Iterable) else [entries]))
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f"give pairs of labels, as in {option('rename', [['Yes', 'yes'], ['No', 'no']])}.")
    return pairs

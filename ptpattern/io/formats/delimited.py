"""Text whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from statistics import mode
from typing import IO, Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ptpattern.data import normalized_name
from ptpattern.errors import InputError, option
from ptpattern.io.formats.layout import COMMENT, Row, find_layout
from ptpattern.io.formats.request import STREAM_IT, ReadRequest
from ptpattern.runtime import require_memory
from ptpattern.schema.cells import BLANKS, LONGEST_TEXT, Cells, Values, text_of

QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*+"')
PIECE = 2**22  # characters that are parsed at once
PIECE_PER_COLUMN = 4000  # A wide table gets larger pieces, as each column of a piece has a fixed cost.
BYTES_PER_CELL = 20  # the memory of a cell besides its text: its offset, its number, and the copy in the table
_NO_SEPARATOR = "\x1f"  # stands in as the separator of a file with one column
# A stray quote starts a cell of a file with tabs, but does not enclose that cell.
_STRAY_QUOTE = re.compile(r'(?m)(?<![^\t\n])"(?!(?:[^"\t\n]|"")*+" *(?:\t|$))[^\t\n]*')
_OPEN_QUOTE = "a quote opens and does not close"


def read_delimited(head: list[str], file: IO[str], request: ReadRequest) -> Iterator[Cells]:
    """Yield the rows of a file whose first lines have been read already."""
    if "".join(head[:5]).count("\0") * 5 > len("".join(head[:5])):
        raise InputError(f"{request.name} is not plain text. If it is UTF-16, pass {option('encoding', 'utf-16-le')}.")
    stated = re.fullmatch(r'"?sep=(.)"?\n', head[0]) if head else None  # Excel's way to name the separator
    if stated:
        head = ["\n", *head[1:]]
        sep = request.options.sep or stated[1]
    else:
        sep = request.options.sep or _separator(head, request)
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_TEXT))
    tabs = mode(line.count("\t") for line in head if line.strip()) if sep == "\t" else 0
    splitter = LineSplitter(request, sep, tabs)
    layout = find_layout(splitter.sample(head), request, request.name, line_noun="line")
    start = next((row.line for row in splitter.sample(head) if row.line >= layout.start), len(head) + 1)
    ambiguity = "files with semicolons mostly have decimal commas" if sep == ";" else ""
    piece_size = max(PIECE, PIECE_PER_COLUMN * len(layout.names))
    text = "".join(head[start - 1 :])
    bytes_left = request.path.stat().st_size
    n_cells = 0
    while True:
        text = "".join([text, file.read(piece_size), file.readline()])
        if not text:
            break
        text += file.readline() if splitter.tabs and _STRAY_QUOTE.search(text, text.rfind("\n", 0, -1)) else ""
        columns, line_numbers, start = splitter.split(text, start, file, len(layout.names))
        # Memory is checked at each piece, as a compressed file does not tell its size.
        if request.whole:
            bytes_left = max(bytes_left - len(text), 0)
            n_piece_cells = len(line_numbers) * len(columns)
            n_cells += n_piece_cells
            bytes_needed = bytes_left + BYTES_PER_CELL * (n_cells + n_piece_cells * bytes_left / len(text))
            require_memory(bytes_needed, request.name, STREAM_IT)
        piece = Cells(
            request.name, layout.names, columns, line_numbers, named=layout.named, sep=sep, decimal_ambiguity=ambiguity
        )
        yield _without_blank_rows(piece)
        text = ""


def _separator(head: list[str], request: ReadRequest) -> str:
    """Guess the separator from a file's first lines."""
    lines = [line for line in head if line.strip(BLANKS + ",;|")]
    lines = [line for line in lines if not COMMENT.match(line)] or lines
    tabs = {line.count("\t") for line in lines}
    if len(lines) > 1 and len(tabs) == 1 and tabs != {0} and any(map(_STRAY_QUOTE.search, lines)):
        return "\t"  # a stray quote would hide the tabs from what follows
    # The last rows lie below any title. Quoted cells are replaced, so that the separators inside them do not count.
    rows = QUOTED.sub("q", "".join(lines)).splitlines()[-30:]
    sample = "\n".join(row[:1000] for row in rows)
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=",;\t| ") if set(sample) & set(";\t| ") else None
    sep = (dialect and dialect.delimiter) or ","  # one column has no separator
    return _NO_SEPARATOR if _is_one_text(rows, lines[:1], sep, request) else sep


def _is_one_text(rows: list[str], first: list[str], sep: str, request: ReadRequest) -> bool:
    """Say whether each line of a file to predict is one text, in which spaces and commas separate nothing."""
    if request.labelled or not request.like or [field.role for field in request.like.fields if field.used] != ["text"]:
        return False
    names = {normalized_name(cell.strip(BLANKS + '"')) for line in first for cell in line.split(sep)}
    if sep == " " or names & request.expected_names:
        return sep == " " or len(names) == 1
    is_ragged = len({row.count(sep) for row in rows}) > 1
    return sep != "\t" and (len(rows) < 3 or is_ragged or all(f"{sep} " in row for row in rows))


class LineSplitter:
    """Splits lines into cells: by Arrow where each line is a regular row, and otherwise by Python's csv module."""

    def __init__(self, request: ReadRequest, sep: str, tabs: int) -> None:
        self.request = request
        self.sep = sep
        self.tabs = tabs  # the number of tabs in a row if tabs are the separator, or else 0

    def sample(self, head: list[str]) -> Iterator[Row]:
        """Yield the first rows. A quote that is left open in a title or a comment does not reach the next line."""
        lines = (line.replace('"', "") if COMMENT.match(line) and line.count('"') % 2 else line for line in head)
        text = self._with_plain_quotes("".join(lines))
        return (row for row, _ in islice(self._rows(io.StringIO(text), 1), len(head)))

    def _with_plain_quotes(self, text: str) -> str:
        """Return the text with its stray quotes escaped.

        Files with tabs often have no quoting. A quote is just text if its line and both neighbouring lines
        have a row's number of tabs.
        """
        if not self.tabs or '"' not in text or not _STRAY_QUOTE.search(text):
            return text
        lines = text.split("\n")
        filled = [number for number, line in enumerate(lines) if line]
        is_full_row = [True, *(lines[number].count("\t") == self.tabs for number in filled), True]
        for at, number in enumerate(filled):
            if all(is_full_row[at : at + 3]):
                lines[number] = _STRAY_QUOTE.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', lines[number])
        return "\n".join(lines)

    def split(self, text: str, start: int, rest: IO[str], width: int) -> tuple[list[Values], np.ndarray, int]:
        """Return the columns of a text that begins at line `start`, each row's line number, and the next line's number.

        If the last row spans lines, the rest of it is read from the file `rest`.
        """
        if self.request.skipped:
            numbered = enumerate(io.StringIO(text), start)
            text = "".join("\n" if number in self.request.skipped else line for number, line in numbered)
        text = self._with_plain_quotes(text)
        columns = self._split_regular(text, width)
        if columns is not None:
            return columns, np.arange(start, start + len(columns[0])), start + len(columns[0])
        lines = io.StringIO(text).readlines()
        rows = []
        n_lines = len(lines)
        for row, end in self._rows(chain(lines[:], _recorded(rest, lines)), start):
            if end > row.line or end == start + len(lines) - 1:
                self._require_closed_quotes("".join(lines[row.line - start : end - start + 1]), row.line)
            if len(row.cells) == width or self._fits(row, width):
                rows.append(row)
            if end - start + 1 >= n_lines:
                break
        cells = zip(*(row.cells[:width] for row in rows), strict=True) if rows else [()] * width
        columns = [pa.array([cell or None for cell in column], pa.string()) for column in cells]
        return columns, np.array([row.line for row in rows], dtype=np.int64), start + len(lines)

    def _spaced(self, line: str) -> str:
        """Return a line of a space-separated file with single spaces only."""
        return " ".join(line.split()) + "\n"

    def _rows(self, lines: Iterable[str], start: int) -> Iterator[tuple[Row, int]]:
        """Yield each row with the number of its last line."""
        lines = map(self._spaced, lines) if self.sep == " " else lines
        reader = csv.reader(lines, delimiter=self.sep, skipinitialspace=True)
        line = start
        try:
            for cells in reader:
                yield Row(line, cells), start + reader.line_num - 1
                line = start + reader.line_num
        except csv.Error as error:
            cause = f"{_OPEN_QUOTE}, or a cell has over {LONGEST_TEXT:,} characters, the limit"
            raise self.request.bad_line(line, cause) from error

    def _split_regular(self, text: str, width: int) -> list[Values] | None:
        """Return the columns as Arrow splits them, or None unless each line is one regular row."""
        text = "".join(map(self._spaced, io.StringIO(text))) if self.sep == " " else text
        first = text[: text.find("\n") + 1] or text
        last = text[text.rfind("\n", 0, -1) + 1 :]
        has_quotes = '"' in text
        if has_quotes and (last.count('"') % 2 or '  "' in text or f'{self.sep} "' in text):
            return None
        names = [str(position) for position in range(max(width, len(next(self._rows([first], 1))[0].cells)))]
        data = text.encode()
        as_text = dict.fromkeys(names, pa.string())
        read_options = arrow_csv.ReadOptions(column_names=names, block_size=max(len(data) // 4, 2**19, 50 * width))
        parse_options = arrow_csv.ParseOptions(
            delimiter=self.sep, newlines_in_values=has_quotes, ignore_empty_lines=False
        )
        nulls: dict[str, Any] = {"null_values": [""], "strings_can_be_null": True}
        convert_options = arrow_csv.ConvertOptions(column_types=as_text, check_utf8=False, **nulls)
        try:
            table = arrow_csv.read_csv(pa.py_buffer(data), read_options, parse_options, convert_options)
        except pa.ArrowInvalid:
            return None
        if has_quotes and len(table) != text.count("\n", 0, -1) + 1:  # a row spans lines
            return None
        columns = table.columns
        return columns[:width] if all(text_of(spare).null_count == len(table) for spare in columns[width:]) else None

    def _fits(self, row: Row, width: int) -> bool:
        """Say whether a row of another length is data with spare separators (True) or blank. Refuse a ragged row."""
        reach = Row(row.line, [cell.strip(BLANKS) for cell in row.cells]).reach
        if reach and not reach <= width < len(row.cells):
            needs_quotes = f"a cell with {self.sep!r} in it needs quotes"
            cause = needs_quotes if reach > width else "an empty cell needs its separator too"
            noun = "cells" if len(row.cells) > 1 else "cell"
            raise InputError(
                f"{self.request.name}, line {row.line}: the row has {len(row.cells)} {noun}, "
                f"but the table has {width} columns. Correct it ({cause}), or pass {self.request.skipping(row.line)} "
                f"to leave it out, or {option('sep')} if the separator is not {self.sep!r}."
            )
        return reach > 0

    def _require_closed_quotes(self, record: str, line: int) -> None:
        """Refuse a row that spans lines only because a stray quote has swallowed the rows below it."""
        tidy = record if self.sep == " " else re.sub(r'" +', '"', record)
        try:
            list(csv.reader([tidy], delimiter=self.sep, skipinitialspace=True, strict=True))
        except csv.Error as error:
            if "\n" in record.rstrip("\n") or record.count('"') % 2:
                raise self.request.bad_line(line, _OPEN_QUOTE) from error


def _recorded(file: IO[str], lines: list[str]) -> Iterator[str]:
    """Yield the lines of a file, and append each one to `lines`."""
    for line in iter(file.readline, ""):
        lines.append(line)
        yield line


def _without_blank_rows(cells: Cells) -> Cells:
    blank = np.arange(len(cells))
    for values in cells.columns:
        trimmed = pc.utf8_trim(values if len(blank) == len(cells) else values.take(blank), BLANKS)
        blank = blank[np.asarray(pc.binary_length(trimmed).fill_null(0)) == 0]
        if not len(blank):
            return cells
    return cells[np.delete(np.arange(len(cells)), blank)]

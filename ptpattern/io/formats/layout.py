"""Where the table starts in a file of text or a sheet, and what its columns are called."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median
from typing import NamedTuple

from ptpattern.data import normalized_name
from ptpattern.errors import InputError, listing, note, option
from ptpattern.io.formats.request import LABEL_NAMES, ReadRequest
from ptpattern.schema.cells import BLANKS, require_width
from ptpattern.schema.dates import DATE_LIKE
from ptpattern.schema.error_cells import ERROR
from ptpattern.schema.numerals import ELAPSED, MISSING_WORDS
from ptpattern.schema.schema import Schema

HEAD_ROWS = 200  # how many of a file's first rows are used to find its layout
SAMPLED_COLUMNS = 40  # from each end of a wide table
COMMENT = re.compile(rf"(?!{ERROR})#|%|//|;;;|```")
# In this module, a cell that matches this pattern counts as a number, and any other as a word.
NUMBER_OR_DATE = re.compile(
    rf"[-+(\u2212]?[$€£]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[%€)-]?|[-+]?[iI]nf|{DATE_LIKE}|{ELAPSED}"
)


class Row(NamedTuple):
    """One row of a file of text or of a sheet, as the number of its line and its cells' texts."""

    line: int
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def reach(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)


class Tally(NamedTuple):
    """What a row has in the columns of numbers. Numbers there suggest data, and words suggest a header."""

    n_numbers: int
    n_words: int


@dataclass(frozen=True)
class Layout:
    """The column names of a file's table, and where its data starts."""

    names: list[str]
    named: bool  # whether there is a header; otherwise the names are positions
    start: int  # the line from which rows are data


class Body:
    """A summary of the first rows of data, against which a row is judged to be a title, a header or data."""

    def __init__(self, rows: Sequence[Row], missing: Sequence[str]) -> None:
        self.rows = rows[min(len(rows) // 4, 20) or 1 :] or rows  # the rows below any title or header
        errors = {cell for row in rows for cell in row.cells if cell[:1] in ("#", "E") and re.fullmatch(ERROR, cell)}
        self.missing_words = {"", *MISSING_WORDS, *missing, *errors}
        self.width = Counter(len(row.cells) for row in self.rows).most_common(1)[0][0]
        self.median_filled = sorted(row.n_filled for row in self.rows)[len(self.rows) // 2]
        self.number_columns: list[int] = []  # the columns of numbers or dates
        sampled = {*range(self.width)[:SAMPLED_COLUMNS], *range(self.width)[-SAMPLED_COLUMNS:]}
        for i in sampled:
            cells = [row.cells[i] for row in self.rows if i < len(row.cells) and row.cells[i] not in self.missing_words]
            if sum(bool(NUMBER_OR_DATE.fullmatch(cell)) for cell in cells) * 2 > len(cells):
                self.number_columns.append(i)
        # A header that is repeated further down must not pass for a row of common categories.
        counted = {tuple(row.cells) for row in rows} if self.number_columns else [tuple(row.cells) for row in rows]
        self.cell_counts = {i: Counter(cells[i] for cells in counted if i < len(cells)) for i in sampled}

    def spans(self, row: Row) -> bool:
        """Return whether a row is wide enough to be the header or data, rather than a title."""
        return (
            len(row.cells) >= self.width - 1
            and row.n_filled * 2 > self.median_filled
            and row.n_filled >= min(self.median_filled, 2)
        )

    def tally(self, row: Row) -> Tally:
        """Count a row's numbers and its words in the columns of numbers.

        A word counts only if no other row has it in that column, or if the row has several words and no number there.
        """
        cells = [
            (i, row.cells[i])
            for i in self.number_columns
            if i < len(row.cells) and row.cells[i] not in self.missing_words
        ]
        word_counts = [self.cell_counts[i][cell] for i, cell in cells if not NUMBER_OR_DATE.fullmatch(cell)]
        has_only_words = len(word_counts) == len(cells) > 1
        return Tally(len(cells) - len(word_counts), sum(count <= 1 or has_only_words for count in word_counts))

    def is_data(self, row: Row) -> bool:
        n_numbers, n_words = self.tally(row)
        return n_numbers > 0 and not n_words

    def is_short_data(self, row: Row) -> bool:
        """Say whether a row that is too short for `spans` is data, and not a title.

        Such a row has missing values, or it is ragged and will be refused.
        """
        return self.is_data(row) or (len(row.cells) == self.width > 1 and row.n_filled > 1)

    def has_sentence(self, row: Row) -> bool:
        """Say whether a row has several words in a column of free text, where a name would have one or two."""
        free_text = [
            i for i, counts in self.cell_counts.items() if 2 * len(counts) > counts.total() and i < len(row.cells)
        ]
        wordy = (i for i in free_text if len(row.cells[i].split()) > 2)
        return any(median(len(text.split()) for text in self.cell_counts[i]) > 2 for i in wordy)

    def is_header(self, row: Row, expected: set[str]) -> bool:
        """Say whether a row holds the column names. `expected` has the names that the options or training suggest."""
        n_numbers, n_words = self.tally(row)
        text = {
            i: cell
            for i, cell in enumerate(row.cells)
            if cell and i in self.cell_counts and i not in self.number_columns
        }
        n_repeated = sum(self.cell_counts[i][cell] > 1 for i, cell in text.items())
        names = {normalized_name(cell) for cell in row.cells}
        has_known_names = (names & {*expected, *LABEL_NAMES} and not n_repeated) or len(names & expected) > 1
        if (n_words and not n_numbers) or has_known_names:
            return True
        if not n_words and self.has_sentence(row) and (n_numbers or n_repeated or len(row.cells) == 1):
            return False
        if not n_numbers:
            return n_repeated * 2 < max(len(text), 1)
        # Names may be numbers too: positions, years or wavelengths.
        return not n_repeated and (n_words > 0 or self._has_numbers_as_names(row, bool(text)))

    def _has_numbers_as_names(self, row: Row, has_text: bool) -> bool:
        """Say whether a row's numbers name the columns: they count them from 0, or rise as the data's do not."""
        numbers = [float(cell) for cell in row.cells if re.fullmatch(r"\d+(\.\d+)?", cell)]
        if not row.cells[0] and numbers == list(range(len(row.cells) - 1)):
            return True
        if [cell for cell in row.cells if cell.isdecimal()] == [str(i) for i in range(len(row.cells) - has_text)]:
            return len(numbers) > 3 or any(re.fullmatch(r"-?\d*\.\d+\S*", cell) for cell in self.rows[-1].cells)
        below = [float(cell) for cell in self.rows[-1].cells if re.fullmatch(r"-?\d+(\.\d+)?", cell)]
        return has_text and len(numbers) > 4 and _rises(numbers) and not _rises(below)


def _rises(numbers: list[float]) -> bool:
    return all(before < after for before, after in pairwise(numbers))


def find_layout(head: Iterable[Row], request: ReadRequest, source: str, line_noun: str) -> Layout:
    """Find the header, if there is one, below any title and comments among the first rows of a file."""
    tidy = (Row(line, [cell.strip(BLANKS) for cell in cells]) for line, cells in head if line not in request.skipped)
    rows = [row for row in tidy if row.n_filled]
    if not rows:
        raise InputError(f"{source} is empty. Check that it was saved whole.")
    given = request.options.header
    if isinstance(given, bool | None):
        uncommented = [row for row in rows if not COMMENT.match(row.cells[0])]
        body = Body(uncommented if len(uncommented) > 1 else rows, request.options.missing)
        first, named = _first_row(rows, body, request)
    else:
        found = next((row for row in rows if row.line == given), None)
        if found is None:
            raise InputError(f"{source} has no column names on {line_noun} {given}. Correct {option('header')}.")
        first = found
        named = True
        rows = rows[rows.index(found) :]
        body = Body(rows, request.options.missing)
    require_width(body.width, source)
    above = rows[: rows.index(first)]
    if above:
        if len(above) == 1:
            lines = f"{line_noun} {above[0].line} is"
        else:
            lines = f"{line_noun}s {above[0].line} to {above[-1].line} are"
        remedy = f"If the column names are there, give their {line_noun} as {option('header')}."
        note(f"{source}: {lines} taken as a title. {remedy}")
    data = rows[rows.index(first) + named :]
    reach = max((row.reach for row in data if len(row.cells) == body.width), default=0)
    if not named:
        width = _width_like(request.like, body.width, reach, source) if request.like else reach
        return Layout([str(position) for position in range(width)], named=False, start=first.line)
    is_doubtful = body.tally(first).n_numbers or (body.has_sentence(first) and not request.expected_names)
    if given is None and is_doubtful:
        remedy = f"Pass {option('header', False)} if it is data."
        note(f"{source}: {line_noun} {first.line} is taken as column names. {remedy}")
    if len(data) > 2:
        _refuse_units(data[0], first, body, request, line_noun)
    return Layout(_names(first, data, reach, source), named=True, start=first.line + 1)


def _first_row(rows: list[Row], body: Body, request: ReadRequest) -> tuple[Row, bool]:
    """Return the first row of the table, and whether it is a header."""
    wide = [row for row in rows if body.spans(row) and not _is_comment(row, body)] or rows
    first = wide[0]
    # Of several rows of words above the numbers, the one with the most filled cells has the names.
    for row in takewhile(lambda row: not body.is_data(row), wide[:30] if body.number_columns else ()):
        doubtful = body.tally(first).n_numbers or (COMMENT.match(first.cells[0]) and body.tally(row).n_words)
        if not body.tally(row).n_numbers and (doubtful or row.n_filled > first.n_filled + (not first.cells[0])):
            first = row
    header = request.options.header
    if body.is_header(first, request.expected_names) if header is None else header:
        return first, True
    above = rows[: rows.index(wide[0])]
    if header is None and above:
        names = _commented_names(above[-1], body)
        if names:
            above[-1].cells[:] = names
            return above[-1], True
    short = takewhile(body.is_short_data, above[::-1])
    # Short rows of data may lie above the first wide row, and the table starts at the topmost of them.
    return [wide[0], *(row for row in short if not _is_comment(row, body))][-1], False


def _is_comment(row: Row, body: Body) -> bool:
    """Return whether a row starts with a comment's mark, and is not just one whose first cell is # or #12."""
    start = row.cells[0]
    return bool(COMMENT.match(start)) and (len(row.cells) != body.width or start[1:2] in (" ", "#"))


def _commented_names(row: Row, body: Body) -> list[str]:
    """Return the names in a header that is written as a comment, as numpy does."""
    names = [row.cells[0].lstrip("#% "), *row.cells[1:]]
    names = names if names[0] else names[1:]
    return names if COMMENT.match(row.cells[0]) and len(names) == body.width else []


def _width_like(like: Schema, n_cells: int, reach: int, source: str) -> int:
    """Return the width of a headerless file. Empty cells at the end of every row count if training had as many."""
    widths = {like.width, len(like.order) or like.width + 1, len(like.order) - 1}
    if reach < n_cells and {reach, n_cells} <= widths and like.order and like.order[-1] in like.columns.names:
        cause = "each row ends in a separator, which may be spare or an empty cell"
        raise InputError(f"{source}: {cause}. Give it a header.")
    return n_cells if n_cells in widths else next((width for width in range(reach, n_cells) if width in widths), reach)


def _refuse_units(row: Row, header: Row, body: Body, request: ReadRequest, line_noun: str) -> None:
    """Refuse a row below the header that looks like units or a second header."""
    n_numbers, n_words = body.tally(row)
    if n_words and not n_numbers and (n_words > 1 or row.n_filled < header.n_filled):
        cause = f"{listing(filter(None, row.cells), 3)} look like units or a second header, not data"
        raise request.bad_line(row.line, cause, line_noun, f"Give {option('header', row.line)} if these are the names")


def _names(header: Row, data: list[Row], reach: int, source: str) -> list[str]:
    """Return the column names. If the header lacks a name for a first column of row names, add one."""
    cells = header.cells[: max(header.reach, reach)]
    starts = [row.cells[0] for row in data]
    # Repeated numbers in the first column are no row names. They may be the whole parts of decimals such as 1,5.
    has_row_names = len(set(starts)) == len(starts) or not any(map(NUMBER_OR_DATE.fullmatch, starts))
    rows_are_longer = sum(row.reach > len(header.cells) for row in data) * 2 > len(data)
    if len(header.cells) == reach - 1 and has_row_names and rows_are_longer and len(data[0].cells) >= reach:
        note(f"{source}: the header has one name fewer than the rows have cells, so the first column is 'Unnamed: 0'.")
        cells = ["", *cells]
    return distinct_names(cells, source)


def distinct_names(cells: Iterable[str], source: str) -> list[str]:
    """Return tidy column names. One that is empty is called by its position, and one that repeats is numbered."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, cell in enumerate(cells):
        written = " ".join(unicodedata.normalize("NFC", cell).strip(BLANKS).split()) or f"Unnamed: {position}"
        name = written
        while name in names:
            repeats[written] += 1
            name = f"{written}.{repeats[written]}"
        names[name] = None
    if repeats:
        note(f"{source}: several columns are called {listing(repeats)}, so the later ones end in .1, .2 and so on.")
    return list(names)

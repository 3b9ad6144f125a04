"""Excel and OpenDocument workbooks. Cells are read as text, so that a sheet means what it would mean saved as CSV."""

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xlrd
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ptpattern.data import normalized_name
from ptpattern.errors import InputError, note, option, suggest
from ptpattern.io.formats.layout import HEAD_ROWS, Row, find_layout
from ptpattern.io.formats.merged_cells import Merge, fill_across, fill_down, with_joined_header
from ptpattern.io.formats.ods import errors_and_merges
from ptpattern.io.formats.request import ReadRequest
from ptpattern.io.formats.xlsx import NO_RESULT, corrected_cells
from ptpattern.runtime import require_memory
from ptpattern.schema.cells import BLANKS, Cells

MOST_UNPACKED = 10**9  # bytes
ODS_DURATION = r"-?PT\d+H\d+M[\d.]+S"  # calamine leaves a duration of a day or more in this form

Sheet = tuple[list[Row], list[Merge]]


def read_workbook(request: ReadRequest) -> Iterator[Cells]:
    size = request.path.stat().st_size
    if zipfile.is_zipfile(request.path):
        with zipfile.ZipFile(request.path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > MOST_UNPACKED:
        found = f"unpacks to {size / 1e9:,.1f} GB, and the limit is {MOST_UNPACKED / 1e9:g} GB"
        raise InputError(f"{request.name} {found}. Save it as CSV.")
    require_memory(4 * size, request.name, "Save it as CSV.")
    with CalamineWorkbook.from_path(request.path) as book:
        rows, merges = _chosen_sheet(book, request)
    for line, cells in rows:
        if line in request.skipped:
            continue
        place = next((cell.removeprefix(NO_RESULT) for cell in cells if cell.startswith(NO_RESULT)), None)
        if place:
            raise InputError(
                f"{request.name}, cell {place}: the formula has no saved result. Open the workbook in a spreadsheet "
                f"and save it again, or pass {request.skipping(line)} to leave the row out."
            )
    # A sheet has no ragged rows, and its table may start in any column.
    right = max((len(row.cells) for row in rows), default=0)
    rows = [Row(line, cells + [""] * (right - len(cells))) for line, cells in rows]
    fill_down(rows, merges)
    rows = [row for row in rows if row.line not in request.skipped]
    if isinstance(request.options.header, bool | None) and request.options.header is not False:
        rows = with_joined_header(rows, merges, request.expected_names)
    left = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    right = max((row.reach for row in rows), default=0)
    head = [Row(line, cells[left:right]) for line, cells in rows[: HEAD_ROWS + (request.options.header or 0)]]
    layout = find_layout(head, request, request.name, line_noun="row")
    data = [row for row in rows if row.line >= layout.start]
    fill_across(data, merges, {left + at for at, name in enumerate(layout.names) if name != f"Unnamed: {at}"})
    data = [Row(line, cells[left:right]) for line, cells in data]
    width = len(layout.names)
    stray = next((row for row in data if row.reach > width), None)
    if stray:
        cause = f"{stray.cells[stray.reach - 1]!r} is to the right of the table"
        raise request.bad_line(stray.line, cause, line_noun="row", action="Delete it")
    columns = [pa.array([row.cells[i] or None for row in data], pa.string()) for i in range(width)]
    lines = np.array([row.line for row in data], dtype=np.int64)
    yield Cells(
        source=request.name,
        names=layout.names,
        columns=columns,
        lines=lines,
        line_noun="row",
        named=layout.named,
        decimal_ambiguity="it is stored as text",
    )


def _rows(book: CalamineWorkbook, request: ReadRequest, title: str) -> Sheet:
    """Return the rows of a sheet that are not blank, and its merged cells."""
    merges: list[Merge] = []
    suffix = request.path.suffix.lower()
    if suffix == ".ods":
        corrections, merges = errors_and_merges(request.path, title)
    elif suffix == ".xls" and not zipfile.is_zipfile(request.path):  # a zip is a newer workbook under the old name
        corrections = _errors_in_xls(request, title)
    else:
        corrections = corrected_cells(request, title)
    sheet = book.get_sheet_by_name(title)
    top, left = sheet.start or (0, 0)
    rows = {line: [""] * left + list(map(_text, values)) for line, values in enumerate(sheet.to_python(), top + 1)}
    for (line, column), text in corrections.items():
        cells = rows.setdefault(line, [])
        cells += [""] * (column + 1 - len(cells))
        cells[column] = text
    reaches = ((line, cells, Row(line, cells).reach) for line, cells in sorted(rows.items()))
    corners = sheet.merged_cell_ranges or ()
    merges += [Merge(range(first + 1, last + 2), range(start, end + 1)) for (first, start), (last, end) in corners]
    return [Row(line, cells[:reach]) for line, cells, reach in reaches if reach], merges


def _errors_in_xls(request: ReadRequest, title: str) -> dict[tuple[int, int], str]:
    """Return the text of a sheet's errors, by line and column. Calamine gives them as empty cells."""
    with xlrd.open_workbook(request.path, logfile=io.StringIO(), on_demand=True) as book:
        rows = enumerate(book.sheet_by_name(title).get_rows(), 1)
        cells = (((line, column), cell) for line, row in rows for column, cell in enumerate(row))
        return {at: xlrd.error_text_from_code[cell.value] for at, cell in cells if cell.ctype == xlrd.XL_CELL_ERROR}


def _text(value: Any) -> str:
    """Return a cell's value as text that reads as the same value."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if value == int(value) and abs(value) < 1e16:
            return str(int(value))
        # The point in 1.234 could be taken for a thousands mark, so that number is written as 1.2340.
        return re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", repr(value))
    if isinstance(value, timedelta) or (isinstance(value, str) and re.fullmatch(ODS_DURATION, value)):
        return _text(pd.Timedelta(value).total_seconds())
    if isinstance(value, str):
        return re.sub(r"\r\n?", "\n", value.strip(BLANKS))  # the same line ends as in a file of text
    return str(value).removesuffix(" 00:00:00")


def _chosen_sheet(book: CalamineWorkbook, request: ReadRequest) -> Sheet:
    """Return the sheet that the option `sheet` names, or else the one that is likeliest to hold the data."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    titles = [sheet.name for sheet in sheets]
    wanted = request.options.sheet
    if wanted is not None:
        known = {str(position): title for position, title in enumerate(titles)}
        known |= {normalized_name(title): title for title in titles}
        if normalized_name(wanted) not in known:
            raise InputError(f"{request.name} has no sheet {wanted!r} for {option('sheet')}. {suggest(wanted, titles)}")
        return _rows(book, request, known[normalized_name(wanted)])
    titles = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or titles
    contents = {title: _rows(book, request, title) for title in titles}
    # Notes and legends are small beside the data, and lack the expected columns.
    heads = {title: [text for row in rows[:50] for text in row.cells if text] for title, (rows, _) in contents.items()}
    n_expected = {title: len(request.expected_names & set(map(normalized_name, head))) for title, head in heads.items()}
    sizes = {title: len(heads[title]) for title in titles if n_expected[title] == max(n_expected.values())}
    chosen = next(title for title, size in sizes.items() if size * 3 >= max(sizes.values()))
    if sum(map(bool, heads.values())) > 1:
        note(f"{request.name}: the sheet {chosen!r} is read. Pass {option('sheet')} to choose another.")
    return contents[chosen]

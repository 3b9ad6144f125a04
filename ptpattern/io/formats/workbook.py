"""Excel and OpenDocument workbooks. Cells are read as text, so that a sheet means what it would mean saved as CSV."""

import re
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ptpattern.core import normalized_name, require_memory
from ptpattern.errors import InputError, note, option, suggest
from ptpattern.io.formats.layout import HEAD_ROWS, Row, find_layout
from ptpattern.io.formats.request import ReadRequest
from ptpattern.io.formats.xlsx import NO_RESULT, shown_otherwise
from ptpattern.schema.cells import BLANKS, Cells

MOST_UNPACKED = 10**9  # bytes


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
        rows = [row for row in _chosen_sheet(book, request) if row.line not in request.skipped]
    for line, cells in rows:
        if place := next((cell.removeprefix(NO_RESULT) for cell in cells if cell.startswith(NO_RESULT)), None):
            raise InputError(
                f"{request.name}, cell {place}: the formula has no saved result. Open the workbook in a spreadsheet "
                f"and save it again, or pass {request.skipping(line)} to leave the row out."
            )
    # A sheet has no ragged rows, and its table may start in any column.
    left = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    right = max((len(row.cells) for row in rows), default=0)
    rows = [Row(line, cells[left:] + [""] * (right - len(cells))) for line, cells in rows]
    layout = find_layout(rows[: HEAD_ROWS + (request.options.header or 0)], request, request.name, "row")
    data = [row for row in rows if row.line >= layout.start]
    width = len(layout.names)
    if stray := next((row for row in data if row.reach > width), None):
        cause = f"{stray.cells[stray.reach - 1]!r} is to the right of the table"
        raise request.bad_line(stray.line, cause, "row", "Delete it")
    columns = [pa.array([row.cells[i] or None for row in data], pa.string()) for i in range(width)]
    lines = np.array([row.line for row in data], dtype=np.int64)
    yield Cells(request.name, layout.names, columns, lines, unit="row", named=layout.named)


def _rows(book: CalamineWorkbook, request: ReadRequest, title: str) -> list[Row]:
    """Return the rows of a sheet that are not blank."""
    corrections = shown_otherwise(request, title) if request.path.suffix.lower() in (".xlsx", ".xlsm") else {}
    sheet = book.get_sheet_by_name(title)
    top, left = sheet.start or (0, 0)
    rows = {line: [""] * left + list(map(_text, values)) for line, values in enumerate(sheet.to_python(), top + 1)}
    for (line, column), text in corrections.items():
        cells = rows.setdefault(line, [])
        cells += [""] * (column + 1 - len(cells))
        cells[column] = text
    reaches = ((line, cells, Row(line, cells).reach) for line, cells in sorted(rows.items()))
    return [Row(line, cells[:reach]) for line, cells, reach in reaches if reach]


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if value == int(value) and abs(value) < 1e16:
            return str(int(value))
        return re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", repr(value))  # 1.234 could be taken for thousands
    return value.strip(BLANKS) if isinstance(value, str) else str(value).removesuffix(" 00:00:00")


def _chosen_sheet(book: CalamineWorkbook, request: ReadRequest) -> list[Row]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    titles = [sheet.name for sheet in sheets]
    if (wanted := request.options.sheet) is not None:
        known = {str(position): title for position, title in enumerate(titles)}
        known |= {normalized_name(title): title for title in titles}
        if normalized_name(wanted) not in known:
            raise InputError(f"{request.name} has no sheet {wanted!r} for {option('sheet')}. {suggest(wanted, titles)}")
        return _rows(book, request, known[normalized_name(wanted)])
    titles = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or titles
    rows = {title: _rows(book, request, title) for title in titles}
    # Notes and legends are small beside the data, and lack the expected columns.
    heads = {title: [text for row in rows[title][:50] for text in row.cells if text] for title in titles}
    found = {title: len(request.expected_names & set(map(normalized_name, head))) for title, head in heads.items()}
    sizes = {title: len(heads[title]) for title in titles if found[title] == max(found.values())}
    chosen = next(title for title, size in sizes.items() if size * 3 >= max(sizes.values()))
    if sum(map(bool, heads.values())) > 1:
        note(f"{request.name}: the sheet {chosen!r} is read. Pass {option('sheet')} to choose another.")
    return rows[chosen]

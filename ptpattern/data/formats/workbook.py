"""Excel workbooks. Their cells are read as text, so that a sheet means what it would mean saved as CSV."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from ptpattern.columns import folded
from ptpattern.data.cells import BLANKS, Cells
from ptpattern.data.formats.layout import HEAD_ROWS, Row, find_layout
from ptpattern.data.formats.request import Request
from ptpattern.errors import InputError, note, suggest
from ptpattern.hardware import require_memory

MOST_UNPACKED = 10**9  # bytes


def read_workbook(request: Request) -> Iterator[Cells]:
    with zipfile.ZipFile(request.path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > MOST_UNPACKED:
        raise InputError(
            f"{request.name} unpacks to {size / 1e9:,.1f} GB, and the limit is {MOST_UNPACKED / 1e9:g} GB. "
            "Save it as CSV."
        )
    require_memory(4 * size, request.name, "Save it as CSV.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions, which are not used
        rows = _read_rows(request)
    # A sheet has no ragged rows, and its table may start in any column.
    left = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    right = max((len(row.cells) for row in rows), default=0)
    require_memory(16 * len(rows) * (right - left), request.name, "Delete the cells far to the right of the table.")
    rows = [Row(line, cells[left:] + [""] * (right - len(cells))) for line, cells in rows]
    layout = find_layout(rows[: HEAD_ROWS + (request.reading.header or 0)], request, request.name, "row")
    data = [row for row in rows if row.line >= layout.start]
    width = len(layout.names)
    if stray := next((row for row in data if row.reach > width), None):
        raise InputError(
            f"{request.name}, row {stray.line}: {stray.cells[stray.reach - 1]!r} is to the right of the table. "
            f"Delete it, or pass {request.skipping(stray.line)} to leave the row out."
        )
    columns = [pa.array([row.cells[i] or None for row in data], pa.string()) for i in range(width)]
    lines = np.array([row.line for row in data], dtype=np.int64)
    yield Cells(request.name, layout.names, columns, lines, unit="row", named=layout.named)


def _read_rows(request: Request) -> list[Row]:
    """Return the rows that are not blank, with the saved result in place of each formula."""
    import openpyxl

    with closing(openpyxl.load_workbook(request.path, read_only=True)) as book:
        sheet = _choose_sheet(book, request)
        rows, formulas = {}, []
        for line, cells in enumerate(_cells(sheet), 1):
            formulas += [(line, i) for i, cell in enumerate(cells) if cell.data_type == "f"]
            rows[line] = _texts(cells)
    if formulas:
        with closing(openpyxl.load_workbook(request.path, read_only=True, data_only=True)) as book:
            results = dict(enumerate(_cells(book[sheet.title]), 1))
        for line, i in formulas:
            cell = results[line][i]
            if cell.value is None and cell.data_type == "n" and line not in request.skipped:
                raise InputError(
                    f"{request.name}, cell {cell.coordinate}: the formula has no saved result. Open the workbook in "
                    f"a spreadsheet and save it again, or pass {request.skipping(line)} to leave the row out."
                )
        rows |= {line: _texts(results[line]) for line in {line for line, _ in formulas}}
    return [Row(line, cells) for line, cells in rows.items() if cells and line not in request.skipped]


def _cells(sheet: Any) -> Iterator[tuple]:
    sheet.reset_dimensions()  # some programs state a size that leaves rows out
    return sheet.iter_rows()


def _texts(cells: tuple) -> list[str]:
    row = Row(0, ["" if cell.value is None else _text(cell) for cell in cells])
    return row.cells[: row.reach]


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if value == int(value) and abs(value) < 1e16:
            digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0  # 7 is shown as 007
            return str(int(value)).zfill(digits)
        return re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", repr(value))  # 1.234 could be taken for thousands
    return str(value).strip(BLANKS) if isinstance(value, str) else str(value).removesuffix(" 00:00:00")


def _choose_sheet(book: Any, request: Request) -> Any:
    sheets, wanted = book.worksheets, request.reading.sheet
    if wanted is not None:
        known = {str(position): sheet for position, sheet in enumerate(sheets)}
        known |= {folded(sheet.title): sheet for sheet in sheets}
        if folded(wanted) not in known:
            titles = [sheet.title for sheet in sheets]
            raise InputError(f"{request.name} has no sheet {wanted!r} for data.sheet. {suggest(wanted, titles)}")
        return known[folded(wanted)]
    sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    # Notes and legends are small beside the data, and lack the expected columns.
    heads = [[text for cells in islice(_cells(sheet), 50) for text in _texts(cells) if text] for sheet in sheets]
    found = [len(request.expected_names & set(map(folded, head))) for head in heads]
    fitting = [
        (sheet, len(head)) for sheet, head, count in zip(sheets, heads, found, strict=True) if count == max(found)
    ]
    chosen = next(sheet for sheet, size in fitting if size * 3 >= max(size for _, size in fitting))
    if sum(map(bool, heads)) > 1:
        note(f"{request.name}: the sheet {chosen.title!r} is read. Pass data.sheet to choose another.")
    return chosen

"""Writing a table as xlsx, in which text stays text: never a formula, a link or a number."""

import datetime
import math
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd

from ptpattern.errors import InputError

_LIMITS = "at most 1,048,575 rows, 16,384 columns and 32,767 letters in a cell"
_EXACT = 10**15  # a spreadsheet rounds whole numbers beyond this
_FIRST_YEAR = 1901  # a spreadsheet has no earlier years, or miscounts their days


def write_workbook(frames: Iterable[pd.DataFrame], path: Path) -> None:
    from xlsxwriter import Workbook

    options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True, "tmpdir": path.parent}
    with path.open("wb") as file, Workbook(file, options) as book:
        sheet = book.add_worksheet()
        line = 0
        date_formats = [book.add_format({"num_format": form}) for form in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")]
        sheet.freeze_panes(1, 0)
        for frame in frames:
            rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
            if not line:
                rows.insert(0, list(map(str, frame.columns)))
                for column, cells in enumerate(zip(*rows[:50], strict=True)):
                    sheet.set_column(column, column, min(50, 2 + max(len(str(cell)) for cell in cells)))
            for cells in rows:
                if any(_write_cell(sheet, line, column, cell, date_formats) for column, cell in enumerate(cells)):
                    raise InputError(f"row {line:,} does not fit a sheet, which has {_LIMITS}. Write a .csv instead.")
                line += 1


def _write_cell(sheet: Any, line: int, column: int, cell: Any, date_formats: list[Any]) -> int:
    """Write one cell. Return 0, or XlsxWriter's error code if the cell does not fit."""
    if cell is None or cell == "":
        return 0
    if isinstance(cell, bool):
        return sheet.write_boolean(line, column, cell)
    if (isinstance(cell, float | Decimal) and math.isfinite(cell)) or (isinstance(cell, int) and abs(cell) < _EXACT):
        return sheet.write_number(line, column, cell)
    if isinstance(cell, datetime.date) and cell.year >= _FIRST_YEAR:
        has_time = isinstance(cell, datetime.datetime) and cell.time() != datetime.time()
        return sheet.write_datetime(line, column, cell, date_formats[has_time])
    text = str(cell)
    # XlsxWriter would take such a text for its own markup, so it is written in fragments.
    if text.startswith("<r>"):
        return sheet.write_rich_string(line, column, text[0], text[1], text[2:])
    return sheet.write_string(line, column, text)

"""What the reader calamine leaves out of an OpenDocument sheet: errors and merged cells."""

import re
import zipfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

from ptpattern.io.formats.merged_cells import Merge
from ptpattern.schema.error_cells import ERROR

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def errors_and_merges(path: Path, title: str) -> tuple[dict[tuple[int, int], str], list[Merge]]:
    """Return the text of a sheet's errors, by line and column, and its merged cells."""
    errors: dict[tuple[int, int], str] = {}
    merges = []
    for lines, columns, cell in _cells(path, title):
        spans = (cell.get(f"{_TABLE}number-{side}-spanned", 1) for side in ("rows", "columns"))
        height, width = (max(1, int(span)) for span in spans)
        if height * width > 1:
            merges.append(Merge(range(lines[0], lines[0] + height), range(columns[0], columns[0] + width)))
        text = "".join(cell.itertext()).strip()
        if re.fullmatch(ERROR, text):
            errors |= dict.fromkeys(product(lines, columns), text)
    return errors, merges


def _cells(path: Path, title: str) -> Iterator[tuple[range, range, ElementTree.Element]]:
    """Yield each cell with the lines and columns over which it repeats.

    A file that shows no sign of an error or a merged cell is not parsed.
    """
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table") if re.search(b"-spanned=|>#|>Err:", content) else ()
    for table in (table for table in tables if table.get(f"{_TABLE}name") == title):
        lines = range(1)
        for row in table.iter(f"{_TABLE}table-row"):
            lines = range(lines.stop, lines.stop + int(row.get(f"{_TABLE}number-rows-repeated", 1)))
            columns = range(0)
            for cell in row:
                columns = range(columns.stop, columns.stop + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
                yield lines, columns, cell

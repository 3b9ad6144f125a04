"""What calamine misreads in an xlsx sheet: errors, formulas with no result, the digits of codes, and early dates."""

import re
import zipfile
from datetime import datetime, timedelta
from functools import cache, reduce
from xml.etree import ElementTree

from ptpattern.errors import option
from ptpattern.io.formats.request import ReadRequest
from ptpattern.runtime import require_memory

NO_RESULT = "\0="  # marks a formula with no saved result, before the cell's address; no real cell starts so


def corrected_cells(request: ReadRequest, title: str) -> dict[tuple[int, int], str]:
    """Return the right text of the cells that calamine misreads, by line and column.

    calamine allocates the whole rectangle up to the farthest cell, so a sheet is refused if that would not fit in
    memory.
    """
    texts = {}
    line = 0
    height = 0
    width = 0
    with zipfile.ZipFile(request.path) as archive, archive.open(_member(archive, title)) as sheet:
        formats = _formats(archive)
        counts_from_1904 = re.search(rb'date1904="[1t]', archive.read("xl/workbook.xml"))
        epoch = datetime(1904, 1, 1) if counts_from_1904 else datetime(1899, 12, 30)
        for _, row in ElementTree.iterparse(sheet):
            if not row.tag.endswith("}row"):
                continue
            namespace = row.tag.removesuffix("row")
            line = int(row.get("r", line + 1))
            column = -1
            for cell in row:
                address = cell.get("r")
                column = _column(address.rstrip("0123456789")) if address else column + 1
                value = cell.findtext(f"{namespace}v", "")
                kind = cell.get("t", "n")
                number_format = formats.get(cell.get("s"), "")
                if len(cell):
                    height = line
                    width = max(width, column + 1)
                if not value and kind == "n" and cell.find(f"{namespace}f") is not None:
                    texts[line, column] = f"{NO_RESULT}{address or line}"
                elif kind == "n" and value.isdecimal() and set(number_format) == {"0"}:  # a code with leading zeros
                    texts[line, column] = value.zfill(len(number_format))
                elif kind == "e" or (kind == "n" and value.isdecimal() and len(value) > 15):  # an error, or a long code
                    texts[line, column] = value
                elif kind == "n" and "yy" in number_format and value.startswith("-"):
                    texts[line, column] = str(epoch + timedelta(seconds=round(86_400 * float(value))))
            row.clear()
    remedy = f"Delete the cells far from the table, or choose another with {option('sheet')}."
    require_memory(64 * height * width, f"{request.name}, sheet {title!r},", remedy)
    return texts


@cache
def _column(letters: str) -> int:
    """Return the position of a column from its letters: 0 for A, and 26 for AA."""
    return reduce(lambda number, letter: 26 * number + int(letter, 36) - 9, letters, 0) - 1


def _member(archive: zipfile.ZipFile, title: str) -> str:
    """Return the name of the file in the zip that holds a sheet."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(sheet for sheet in sheets if sheet.get("name") == title)
    wanted = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == wanted)
    return target.removeprefix("/") if target.startswith("/") else f"xl/{target}"


def _formats(archive: zipfile.ZipFile) -> dict[str | None, str]:
    """Return each style's number format. Of the built-in ones, only those of dates matter."""
    styles = ElementTree.fromstring(archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else "<a/>")
    codes: dict[str | None, str] = dict.fromkeys(["14", "15", "17", "22"], "yy")
    codes |= {each.get("numFmtId"): each.get("formatCode", "").lower() for each in styles.iterfind("{*}numFmts/*")}
    return {str(n): codes.get(style.get("numFmtId"), "") for n, style in enumerate(styles.iterfind("{*}cellXfs/*"))}

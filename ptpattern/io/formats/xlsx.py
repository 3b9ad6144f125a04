"""What calamine passes over in an xlsx sheet: errors, formulas with no result, and the digits of codes."""

import re
import zipfile
from functools import cache, reduce
from xml.etree import ElementTree

from ptpattern.core import require_memory
from ptpattern.io.formats.request import ReadRequest

NO_RESULT = "\0="  # and then the cell's place; no text of a sheet starts so


def shown_otherwise(request: ReadRequest, title: str) -> dict[tuple[int, int], str]:
    """Return the text of such cells, by line and column. Refuse a sheet whose far corner calamine has no room for."""
    texts, line, height, width = {}, 0, 0, 0
    with zipfile.ZipFile(request.path) as archive, archive.open(_member(archive, title)) as sheet:
        padding = _padding(archive)
        for _, row in ElementTree.iterparse(sheet):
            if not row.tag.endswith("}row"):
                continue
            space, line, column = row.tag.removesuffix("row"), int(row.get("r", line + 1)), -1
            for cell in row:
                column = _column(place.rstrip("0123456789")) if (place := cell.get("r")) else column + 1
                value, kind, digits = cell.findtext(f"{space}v"), cell.get("t", "n"), padding.get(cell.get("s"), 0)
                if len(cell):
                    height, width = line, max(width, column + 1)
                if not value and kind == "n" and cell.find(f"{space}f") is not None:
                    texts[line, column] = f"{NO_RESULT}{place or line}"
                elif value and (kind == "e" or (kind == "n" and (digits or len(value) > 15) and value.isdecimal())):
                    texts[line, column] = value.zfill(digits * (kind == "n"))
            row.clear()
    require_memory(64 * height * width, f"{request.name}, sheet {title!r},", "Delete the cells far from the table.")
    return texts


@cache
def _column(letters: str) -> int:
    return reduce(lambda number, letter: 26 * number + int(letter, 36) - 9, letters, 0) - 1


def _member(archive: zipfile.ZipFile, title: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(sheet for sheet in sheets if sheet.get("name") == title)
    wanted = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == wanted)
    return target.removeprefix("/") if target.startswith("/") else f"xl/{target}"


def _padding(archive: zipfile.ZipFile) -> dict[str | None, int]:
    """Return the digits that each style pads whole numbers to, as 7 is shown as 007."""
    styles = ElementTree.fromstring(archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else "<a/>")
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")}
    used = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/*"))
    return {str(number): len(code) for number, code in enumerate(used) if re.fullmatch("0+", code)}

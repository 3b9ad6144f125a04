"""What calamine passes over in an xlsx sheet: errors, formulas with no result, the digits of codes, and early dates."""

import re
import zipfile
from datetime import datetime, timedelta
from functools import cache, reduce
from xml.etree import ElementTree

from ptpattern.errors import option
from ptpattern.io.formats.request import ReadRequest
from ptpattern.runtime import require_memory

NO_RESULT = "\0="  # and then the cell's place; no text of a sheet starts so


def shown_otherwise(request: ReadRequest, title: str) -> dict[tuple[int, int], str]:
    """Return the text of such cells, by line and column. Refuse a sheet whose far corner calamine has no room for."""
    texts = {}
    line = 0
    height = 0
    width = 0
    with zipfile.ZipFile(request.path) as archive, archive.open(_member(archive, title)) as sheet:
        formats = _formats(archive)
        on_a_mac = re.search(rb'date1904="[1t]', archive.read("xl/workbook.xml"))
        epoch = datetime(1904, 1, 1) if on_a_mac else datetime(1899, 12, 30)
        for _, row in ElementTree.iterparse(sheet):
            if not row.tag.endswith("}row"):
                continue
            space = row.tag.removesuffix("row")
            line = int(row.get("r", line + 1))
            column = -1
            for cell in row:
                place = cell.get("r")
                column = _column(place.rstrip("0123456789")) if place else column + 1
                value = cell.findtext(f"{space}v", "")
                kind = cell.get("t", "n")
                form = formats.get(cell.get("s"), "")
                if len(cell):
                    height = line
                    width = max(width, column + 1)
                if not value and kind == "n" and cell.find(f"{space}f") is not None:
                    texts[line, column] = f"{NO_RESULT}{place or line}"
                elif kind == "e" or (kind == "n" and value.isdecimal() and (set(form) == {"0"} or len(value) > 15)):
                    texts[line, column] = value.zfill(len(form)) if kind == "n" and set(form) == {"0"} else value
                elif kind == "n" and "yy" in form and value.startswith("-"):
                    texts[line, column] = str(epoch + timedelta(seconds=round(86_400 * float(value))))
            row.clear()
    remedy = f"Delete the cells far from the table, or choose another with {option('sheet')}."
    require_memory(64 * height * width, f"{request.name}, sheet {title!r},", remedy)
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


def _formats(archive: zipfile.ZipFile) -> dict[str | None, str]:
    """Return each style's number format. Of the built-in ones, only those of dates matter."""
    styles = ElementTree.fromstring(archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else "<a/>")
    codes: dict[str | None, str] = dict.fromkeys(["14", "15", "17", "22"], "yy")
    codes |= {each.get("numFmtId"): each.get("formatCode", "").lower() for each in styles.iterfind("{*}numFmts/*")}
    return {str(n): codes.get(style.get("numFmtId"), "") for n, style in enumerate(styles.iterfind("{*}cellXfs/*"))}

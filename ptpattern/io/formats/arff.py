"""Weka's ARFF, dense or sparse. Each line is respelt for liac-arff, which knows only part of the format."""

import re

import numpy as np
import pyarrow as pa

from ptpattern.errors import InputError
from ptpattern.io.formats.layout import distinct_names
from ptpattern.io.formats.request import ReadRequest
from ptpattern.runtime import require_memory
from ptpattern.schema.cells import Cells, require_width
from ptpattern.schema.numerals import NUMBER

QUOTED = r"""(?<![^\s,{])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
ATTRIBUTE = r"""(?i)^\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*"""
COMMENT = re.compile(rf"({QUOTED})|(?<!\S)%.*|%(?![^\s,]*[,}}]|\s*$).*")  # The % in 50% starts no comment.
BLANKS = re.compile(rf"({QUOTED})|\s*,\s*|\s+")
WEIGHT = re.compile(rf"(?<=[^\s,])[\s,]*\{{\s*({NUMBER})\s*\}}$")
WEIGHT_COLUMN = "{weight}"
# The strptime codes for the patterns and letters of Java's SimpleDateFormat.
DATE_CODES = {"yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"}
DATE_LETTERS = dict(zip("yMdDHhmsSaEZX", "YmdjHIMSfpazz", strict=True))


def read_arff(lines: list[str], request: ReadRequest) -> Cells:
    import arff

    lines = ["" if number in request.skipped else _uncommented(line) for number, line in enumerate(lines, 1)]
    start = next((number for number, line in enumerate(lines, 1) if line.lower().startswith("@data")), 0)
    if not start:
        raise InputError(f"{request.name} has no @data line. Check that it is a whole ARFF file.")
    attributes = [line for line in lines[:start] if re.match(ATTRIBUTE, line)]
    data_lines = [number for number, line in enumerate(lines, 1) if number > start and line]
    require_width(len(attributes), request.name)
    require_memory(32 * len(attributes) * len(data_lines), request.name, "Split the file, or save it as Parquet.")
    weights = [WEIGHT.search(lines[number - 1]) if lines[number - 1][-1] == "}" else None for number in data_lines]
    for number, weight in zip(data_lines, weights, strict=True):
        lines[number - 1] = _row(lines[number - 1][: weight.start() if weight else None])
    try:
        content = arff.load(line + "\n" for line in [*map(_declaration, lines[:start]), *lines[start:]])
    except arff.ArffException as error:
        text = error.message.replace("%d", "0")  # str(error) would take a % in the user's text for a format field.
        cause = re.sub(r",? (at|in) line -?\d+|\.$", "", text[:160].strip())
        raise request.bad_line(error.line, cause) from error
    written, kinds = zip(*content["attributes"], strict=True)
    names = distinct_names(written, request.name)
    columns = [_typed([row[i] for row in content["data"]], kind) for i, kind in enumerate(kinds)]
    formats = zip(names, map(_date_format, attributes), strict=True)
    dates = {name: form for name, form in formats if form}
    if any(weights):
        names.append(WEIGHT_COLUMN)
        columns.append(pa.array([float(weight[1]) if weight else 1.0 for weight in weights]))
    weight_column = WEIGHT_COLUMN if any(weights) else None
    return Cells(request.name, names, columns, np.array(data_lines, np.int64), weight=weight_column, date_formats=dates)


def _uncommented(line: str) -> str:
    return (COMMENT.sub(r"\1", line) if "%" in line else line).strip()


def _with_commas(values: str) -> str:
    """Return a row with commas between its values. In ARFF, blanks separate values as commas do."""
    return BLANKS.sub(lambda found: found[1] or ",", values.strip())


def _row(line: str) -> str:
    """Return a row of data as liac-arff reads it: a dense one with commas, and a sparse one without tabs."""
    if line.startswith("{"):
        return re.sub(rf"({QUOTED})|\t", lambda found: found[1] or " ", line)
    return _with_commas(line) if "\t" in line or " " in line else line


def _declaration(line: str) -> str:
    """Return a line of the header as liac-arff reads it.

    Dates are declared as strings. Integers are declared as numeric, or liac-arff would cut their fractions off.
    """
    line = re.sub(ATTRIBUTE, r"@attribute \1 ", re.sub(r"(?i)^@relation\s+", "@relation ", line))
    line = re.sub(ATTRIBUTE + r"(?<= )date\b.*", r"@attribute \1 string", line)
    nominal = re.fullmatch(ATTRIBUTE + r"\{(.*)\}", line)
    if nominal:
        return f"@attribute {nominal[1]} {{{_with_commas(nominal[2])}}}"
    return re.sub(ATTRIBUTE + r"(?<= )(integer|real|numeric)\b.*", r"@attribute \1 numeric", line)


def _date_format(declaration: str) -> str | None:
    """Return the strptime format of a date attribute, or None.

    A date with weeks or with names of time zones, which strptime lacks, is left as text.
    """
    date = re.fullmatch(ATTRIBUTE + r"""(?<=\s)date\b\s*(['"]?)(.*)\2""", declaration)
    if not date:
        return None

    def code(found: re.Match[str]) -> str:
        if not found[2]:
            return found[1]
        return DATE_CODES.get(found[0], f"%{DATE_LETTERS[found[2]]}")

    pattern = date[3].replace("\\'", "'") or "yyyy-MM-dd'T'HH:mm:ss"
    if set(re.sub(r"'[^']*'|[^A-Za-z]", "", pattern)) - set(DATE_LETTERS):
        return None
    return re.sub(r"'([^']*)'|([A-Za-z])\2*", code, pattern)


def _typed(cells: list, kind: str | list[str]) -> pa.Array:
    values = pa.array(cells, pa.float64() if kind == "NUMERIC" else pa.string())
    return values.dictionary_encode() if isinstance(kind, list) else values

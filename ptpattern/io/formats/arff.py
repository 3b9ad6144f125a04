"""Weka's ARFF, dense or sparse."""

import re

import numpy as np
import pyarrow as pa

from ptpattern.core import require_memory
from ptpattern.errors import InputError
from ptpattern.io.formats.layout import distinct_names
from ptpattern.io.formats.request import ReadRequest
from ptpattern.schema.cells import Cells, require_width

ATTRIBUTE = r"""(?i)^\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*"""


def read_arff(lines: list[str], request: ReadRequest) -> Cells:
    import arff

    lines = ["\n" if number in request.skipped else line for number, line in enumerate(lines, 1)]
    start = next((number for number, line in enumerate(lines, 1) if line.strip().lower().startswith("@data")), 0)
    if not start:
        raise InputError(f"{request.name} has no @data line. Check that it is a whole ARFF file.")
    numbers = [number for number, line in enumerate(lines, 1) if number > start and line.strip()[:1] not in ("", "%")]
    lines[:start] = map(_declaration, lines[:start])
    width = sum(line.startswith("@attribute") for line in lines[:start])
    require_width(width, request.name)
    require_memory(32 * width * len(numbers), request.name, "Split the file, or save it as Parquet.")
    try:
        content = arff.load(line.strip() + "\n" for line in lines)
    except arff.ArffException as error:
        cause = re.sub(r",? at line -?\d+|\.$", "", str(error)[:160].strip())
        raise request.bad_line(error.line, cause) from error
    names, kinds = zip(*content["attributes"], strict=True)
    columns = [_typed([row[i] for row in content["data"]], kind) for i, kind in enumerate(kinds)]
    return Cells(request.name, distinct_names(names, request.name), columns, np.array(numbers, dtype=np.int64))


def _declaration(line: str) -> str:
    """Respell a line of the header for liac-arff, which knows no dates or tabs, and cuts an integer's fraction off."""
    line = re.sub(ATTRIBUTE, r"@attribute \1 ", re.sub(r"(?i)^\s*@relation\s+", "@relation ", line))
    line = re.sub(ATTRIBUTE + r"(?<= )date\b.*", r"@attribute \1 string", line)
    return re.sub(ATTRIBUTE + r"(?<= )(integer|real|numeric)\b.*", r"@attribute \1 numeric", line)


def _typed(cells: list, kind: str | list[str]) -> pa.Array:
    values = pa.array(cells, pa.float64() if kind == "NUMERIC" else pa.string())
    return values.dictionary_encode() if isinstance(kind, list) else values

"""JSON Lines: an object on each line. Values are read as text, so that they mean what they would mean in CSV."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ptpattern.errors import listing, note
from ptpattern.io.formats.layout import distinct_names
from ptpattern.io.formats.request import ReadRequest
from ptpattern.runtime import require_memory
from ptpattern.schema.cells import Cells, require_width


def is_json_lines(path: Path) -> bool:
    return bool({".jsonl", ".ndjson"} & {suffix.lower() for suffix in path.suffixes})


def read_json_lines(lines: Iterable[str], request: ReadRequest) -> Cells:
    require_memory(10 * request.path.stat().st_size, request.name, "Save it as CSV or Parquet.")
    numbered = (
        (number, line) for number, line in enumerate(lines, 1) if line.strip() and number not in request.skipped
    )
    rows = {number: dict(_flat(_object(line, number, request))) for number, line in numbered}
    keys = dict.fromkeys(key for row in rows.values() for key in row)
    list_columns = [key for key in keys if any(isinstance(row.get(key), list) for row in rows.values())]
    if list_columns:
        note(f"{request.name}: the columns of lists, {listing(list_columns)}, are left out.")
    names = [key for key in keys if key not in list_columns]
    require_width(len(names), request.name)
    columns = [pa.array([row.get(name) for row in rows.values()], pa.string()) for name in names]
    return Cells(request.name, distinct_names(names, request.name), columns, np.array(list(rows), np.int64))


def _object(line: str, number: int, request: ReadRequest) -> dict[str, Any]:
    try:
        row = json.loads(line, parse_float=str, parse_int=str, parse_constant=str)
    except ValueError as error:
        raise request.bad_line(number, "this is not JSON") from error
    if not isinstance(row, dict):
        raise request.bad_line(number, 'this is not an object such as {"length": 5.1}')
    return row


def _flat(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield an inner object's values under names such as address.city."""
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, str(value).lower() if isinstance(value, bool) else value

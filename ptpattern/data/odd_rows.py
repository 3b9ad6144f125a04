"""Rows that are no observations: one that sums the others, and one that repeats the header."""

import re

import numpy as np
import pyarrow.compute as pc

from ptpattern.data.cells import Cells, Values, is_text, plain_numbers
from ptpattern.data.formats.request import Request
from ptpattern.data.numerals import numerals
from ptpattern.data.reading import Reading
from ptpattern.errors import InputError

TOTAL = re.compile(
    r"(?i)((grand|sub) ?)?(totals?|totale|totaal|sum|summe|suma|gesamt|mean|average|итого|合计|合計)\b.{0,12}"
)
EITHER_MARK = Reading(decimal=",")


def refuse_totals(cells: Cells, request: Request) -> None:
    """Refuse a last row that is called a total and looks like one, or whose every number is its column's sum."""
    if len(cells) < 3 or not is_text(cells.columns[0]):
        return
    columns = cells.columns[:50]
    last = [str(values[-1].as_py() or "").strip() for values in columns]
    first = next((position for position, cell in enumerate(last) if cell), 0)
    called = TOTAL.fullmatch(last[first]) and pc.sum(pc.equal(columns[first], columns[first][-1])).as_py() == 1
    sums = (_is_sum(values) for values, cell in zip(columns, last, strict=True) if re.fullmatch(r"-?[\d.,]*\d", cell))
    if called:
        found = "" in last or any(sums)
    else:
        found = len(cells) > 5 and next(sums, False) and next(sums, False) and all(sums)
    if found:
        line = int(cells.lines[-1])
        raise InputError(
            f"{cells.source}, {cells.unit} {line}: this is a row of totals, not of data. "
            f"Delete it, or pass {request.skipping(line)}."
        )


def refuse_repeated_header(cells: Cells, request: Request) -> None:
    """Refuse the second header that is left when two files are joined."""
    rows = np.arange(len(cells))
    for name, values in list(zip(cells.names, cells.columns, strict=True))[:-4:-1]:
        if not (cells.named and is_text(values) and len(cells.names) > 1):
            return
        rows = rows[
            np.asarray(pc.equal(values if len(rows) == len(cells) else values.take(rows), name).fill_null(False))
        ]
    if len(rows) and not cells.names[-2].isdecimal():
        line = int(cells.lines[rows[0]])
        raise InputError(
            f"{cells.source}, {cells.unit} {line}: this row repeats the header. "
            f"Delete it, or pass {request.skipping(line)}."
        )


def _is_sum(values: Values) -> bool:
    if (parsed := plain_numbers(values)) is None and (parsed := plain_numbers(numerals(values, EITHER_MARK))) is None:
        return False
    above, last = np.split(np.nan_to_num(parsed, posinf=0, neginf=0), [-1])
    return bool(np.count_nonzero(above) > 1 and np.isclose(above.sum(), last[0], rtol=1e-3, atol=0))

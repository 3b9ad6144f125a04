"""Rows that are no observations: one that sums the others, and one that repeats the header."""

import re

import numpy as np
import pyarrow.compute as pc

from ptpattern.io.formats.request import ReadRequest
from ptpattern.schema.cells import Cells, Values, is_text, plain_numbers
from ptpattern.schema.numerals import numerals
from ptpattern.schema.read_options import ReadOptions

TOTAL = re.compile(
    r"(?i)((grand|sub) ?)?(totals?|totale|totaal|sum|summe|suma|gesamt|mean|average|итого|合计|合計)\b.{0,12}"
)
EITHER_MARK = ReadOptions(decimal=",")  # These options read both 1,5 and 1.5.


def refuse_totals(cells: Cells, request: ReadRequest) -> None:
    """Refuse a last row that is labelled as a total and looks like one, or whose every number is its column's sum."""
    if len(cells) < 3 or not is_text(cells.columns[0]):
        return
    columns = cells.columns[:50]
    last = [str(values[-1].as_py() or "").strip() for values in columns]
    first = next((position for position, cell in enumerate(last) if cell), 0)
    is_called_total = TOTAL.fullmatch(last[first]) and pc.sum(pc.equal(columns[first], columns[first][-1])).as_py() == 1
    sums = (_is_sum(values) for values, cell in zip(columns, last, strict=True) if re.fullmatch(r"-?[\d.,]*\d", cell))
    if is_called_total:
        is_total = "" in last or any(sums)
    else:
        # At least two columns have numbers, and each of those numbers is its column's sum.
        is_total = len(cells) > 5 and next(sums, False) and next(sums, False) and all(sums)
    if is_total:
        raise request.bad_line(cells.lines[-1], "this is a row of totals, not of data", cells.line_noun, "Delete it")


def refuse_repeated_header(cells: Cells, request: ReadRequest) -> None:
    """Refuse the second header that is left when two files are joined."""
    rows = np.arange(len(cells))
    # Keep the rows whose last three cells equal their columns' names.
    for name, values in list(zip(cells.names, cells.columns, strict=True))[:-4:-1]:
        if not (cells.named and is_text(values) and len(cells.names) > 1):
            return
        candidates = values if len(rows) == len(cells) else values.take(rows)
        rows = rows[np.asarray(pc.equal(candidates, name).fill_null(False))]
    if len(rows) and not cells.names[-2].isdecimal():
        raise request.bad_line(cells.lines[rows[0]], "this row repeats the header", cells.line_noun, "Delete it")


def _is_sum(values: Values) -> bool:
    """Say whether a column's last number is the sum of those above it."""
    parsed = plain_numbers(values)
    if parsed is None:
        parsed = plain_numbers(numerals(values, EITHER_MARK))
    if parsed is None:
        return False
    above, last = np.split(np.nan_to_num(parsed, posinf=0, neginf=0), [-1])
    return bool(np.count_nonzero(above) > 1 and np.isclose(above.sum(), last[0], rtol=1e-3, atol=0))

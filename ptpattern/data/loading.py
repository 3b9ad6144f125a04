"""Reading a file as a table, whole or in blocks."""

import os
import sys
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from ptpattern.data.cells import in_blocks
from ptpattern.data.formats import read_cells
from ptpattern.data.formats.request import Request
from ptpattern.data.interpreter import Interpreter
from ptpattern.data.odd_rows import refuse_repeated_header, refuse_totals
from ptpattern.data.reading import Reading
from ptpattern.data.schema import Schema
from ptpattern.data.table import Table
from ptpattern.errors import InputError, note, suggest

DEFAULTS = Reading()
ENOUGH_ROWS = 10_000  # to choose roles from, however small the blocks that are asked for


def read_table(
    path: str | os.PathLike[str], target: str | int | None = None, **options: Any
) -> tuple[pd.DataFrame, pd.Series]:
    """Read a file as features and labels.

    Args:
        path: delimited text, xlsx, Parquet, ARFF, libsvm, .npz or .mat.
        target: the label column's name or 0-based position.
        options: the other fields of `Reading`, such as `sep`, `missing` or `drop`.
    """
    known = [field.name for field in fields(Reading)]
    if unknown := [option for option in options if option not in known]:
        raise InputError(f"read_table has no option {unknown[0]!r}. {suggest(unknown[0], known)}")
    table = load_table(path, Reading(target, **options))
    return table.X, table.y


def load_table(
    path: str | os.PathLike[str], reading: Reading = DEFAULTS, *, labelled: bool = True, like: Schema | None = None
) -> Table:
    """Read a whole file.

    Args:
        labelled: whether the file must have a label column. Rows without a label are then left out.
        like: the training schema, whose columns the file must have, and whose roles they get.
    """
    (table,) = stream_table(path, reading, labelled=labelled, like=like, rows=sys.maxsize)
    return table


def stream_table(
    path: str | os.PathLike[str],
    reading: Reading = DEFAULTS,
    *,
    labelled: bool = True,
    like: Schema | None = None,
    rows: int = 50_000,
) -> Iterator[Table]:
    """Read a file as `load_table` does, in blocks of at most `rows` rows. Roles are chosen from the first rows."""
    if rows < 1:
        raise InputError(f"a block of {rows} rows is empty. Ask for 1 row or more.")
    request = Request(Path(path).expanduser(), reading, labelled, like, whole=rows == sys.maxsize)
    unlabelled = 0
    for table in _tables(request, max(rows, ENOUGH_ROWS)):
        unlabelled += table.unlabelled
        yield from _split(table, rows)
    if unlabelled:
        count = "1 row has no label and is" if unlabelled == 1 else f"{unlabelled:,} rows have no label and are"
        note(f"{request.name}: {count} left out.")


def _tables(request: Request, rows: int) -> Iterator[Table]:
    """Yield a table for each block. One that has no labelled row is only counted, by its neighbour."""
    blocks = in_blocks(read_cells(request), rows)
    if (first := next(blocks, None)) is None:
        raise InputError(f"{request.name} has no rows of data. Check that it was saved whole.")
    interpreter, held = Interpreter(first, request), None
    for cells, following in pairwise(chain([first], blocks, [None])):
        assert cells is not None
        refuse_repeated_header(cells, request)
        if following is None:
            refuse_totals(cells, request)
        table = interpreter.table(cells)
        if held is not None and len(held) and len(table):
            yield held
        elif held is not None:
            table = replace(held if len(held) else table, unlabelled=held.unlabelled + table.unlabelled)
        held = table
    if held is None or not len(held):
        raise InputError(
            f"{request.name}: the label column {table.target!r} is empty. Choose another with data.target."
        )
    yield held


def _split(table: Table, rows: int) -> Iterator[Table]:
    if len(table) <= rows:
        yield table
        return
    for start in range(0, len(table), rows):
        yield replace(table.take(slice(start, start + rows)), unlabelled=0 if start else table.unlabelled)

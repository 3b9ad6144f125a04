"""Reading a file as a table, whole or in blocks."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from ptpattern.data import find_column, normalized_name
from ptpattern.errors import InputError, caution, listing, note, option
from ptpattern.io.formats import read_cells
from ptpattern.io.formats.folders import test_part
from ptpattern.io.formats.request import ReadRequest
from ptpattern.io.non_data_rows import refuse_repeated_header, refuse_totals
from ptpattern.io.table import Table
from ptpattern.io.table_parser import TableParser
from ptpattern.options import refuse_unknown
from ptpattern.schema.cells import Cells, in_blocks
from ptpattern.schema.field import Field
from ptpattern.schema.read_options import ReadOptions, texts_of
from ptpattern.schema.roles import IDENTIFIER_NAME, FreeText, Identifier, Kept, LeftOut
from ptpattern.schema.schema import Schema

DEFAULTS = ReadOptions()
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]  # several files are read as one table
_MARKER_TYPES = {"identifier": Identifier, "ignored": LeftOut, "text": FreeText}


def read_table(path: Paths, target: str | int | None = None, **options: Any) -> tuple[pd.DataFrame, pd.Series]:
    """Read a file as features and labels.

    Args:
        path: delimited text, JSON Lines, a workbook, Parquet, ARFF, libsvm, .npz or .mat; or a folder or zip with a
            subfolder of images, sound or text for each class. A list of files gives their rows in turn.
        target: the label column's name or 0-based position.
        options: the other fields of `ReadOptions`, such as `sep`, `missing` or `drop`.

    A merged cell holds for all its rows and columns, and a header of two rows gives names such as "Leaf length". In
    .xls and .ods, zeros that only a cell's format adds (007) are not read. Without a header, the columns are named 0,
    1, ... A time such as 27:05:00 counts in seconds. Years of two digits are placed so that the column stays in
    order, with a note. The encoding is told from the first 130 MB.

    Columns that are left out, such as identifiers, stay in X as a subclass of str that marks them so, and
    `Classifier(keep=)` brings one back. A conversion, as by `convert_dtypes`, loses that type, and the column's role is
    then chosen again.
    """
    refuse_unknown(options, [field.name for field in fields(ReadOptions)], "read_table: ")
    for role, argument in {"weight": "sample_weight", "group": "groups", "time": "time", "by": "by"}.items():
        column = options.get(role)
        if column is not None:
            remedy = f"Leave it out, and give {argument}=X.pop({column!r}) to the function that fits or validates"
            raise InputError(f"read_table returns X and y alone, so it takes no {role}. {remedy}.")
    read_options = ReadOptions(target, **options)
    table = load_table(path, read_options)
    test = test_part(files_of(path)[0])
    if test:
        note(f"these are the training rows of {table.name}. Its test rows are in {test}.")
    if table.weight is not None:
        caution(f"{table.name} gives its rows weights, which read_table cannot return. The commands use them.")
    roles = table.roles(read_options)
    X = table.X.drop(columns=roles["drop"])
    kept = roles["keep"]
    # Each cell gets a marker type that records its column's role, for `Schema.infer` to see.
    for name in X:
        field = table.fields.get(name, Field(name, "number"))
        marker = _MARKER_TYPES.get(field.role)
        if marker:
            X[name] = pd.Series([marker(text) if isinstance(text, str) else text for text in X[name]], dtype=object)
        elif field.role == "number" and name in kept and IDENTIFIER_NAME.fullmatch(name):
            X[name] = pd.Series(list(map(Kept, X[name])), dtype=object)
    return X, table.y


def files_of(path: Paths | None) -> list[Path]:
    """Return one path, a list of paths or None as a list of paths."""
    return [Path(name).expanduser() for name in texts_of(path)]


def column_names(path: Paths, options: ReadOptions) -> list[str]:
    """Return the names in a file's header, or the positions if it has none."""
    return list(next(read_cells(ReadRequest(files_of(path)[0], options, whole=False))).names)


def load_table(
    path: Paths, options: ReadOptions = DEFAULTS, *, labelled: bool = True, like: Schema | None = None
) -> Table:
    """Read a whole file.

    Args:
        labelled: whether the file must have a label column. Rows without a label are then left out.
        like: the training schema, whose columns the file must have, and whose roles they get.
    """
    return Table.joined(list(stream_table(path, options, labelled=labelled, like=like, rows=sys.maxsize)))


def stream_table(
    path: Paths,
    options: ReadOptions = DEFAULTS,
    *,
    labelled: bool = True,
    like: Schema | None = None,
    rows: int = 50_000,
    carry: Sequence[str] = (),
) -> Iterator[Table]:
    """Read a file as `load_table` does, in blocks of at most `rows` rows. Roles are chosen from the first block.

    `carry` names the columns to copy, as they are, to `Table.copies`.
    """
    files = files_of(path)
    if not files:
        raise InputError("the list of files is empty. Name one or more.")
    parser = None
    first_names = None
    for file in files:
        request = ReadRequest(
            path=file,
            options=options,
            labelled=labelled,
            like=like,
            whole=rows == sys.maxsize,
            carry=tuple(carry),
            is_later_file=bool(parser),
        )
        blocks = in_blocks(read_cells(request), rows)
        first = next(blocks, None)
        if first is None:
            raise InputError(f"{request.name} has no rows of data. Check that it was saved whole.")
        parser = parser or TableParser(first, request)
        first_names = first_names or first.names
        n_unlabelled = 0
        parser.start_file(request)
        for table in _tables(chain([first], blocks), parser, _positions(first_names, first)):
            n_unlabelled += table.unlabelled
            yield table
        if n_unlabelled:
            count = "1 row has no label and is" if n_unlabelled == 1 else f"{n_unlabelled:,} rows have no label and are"
            note(f"{request.name}: {count} left out.")


def _positions(wanted: Sequence[str], cells: Cells) -> list[int]:
    """Return where a file has each of the first file's columns."""
    if wanted == cells.names or (not cells.named and len(wanted) == len(cells.names)):
        return list(range(len(wanted)))
    differing = sorted(set(map(normalized_name, wanted)) ^ set(map(normalized_name, cells.names)))
    if differing:
        raise InputError(f"{cells.source} and the first file differ in the columns {listing(differing)}. Align them.")
    return [find_column(name, cells.names, cells.source) for name in wanted]


def _tables(blocks: Iterator[Cells], parser: TableParser, positions: list[int]) -> Iterator[Table]:
    """Yield a table for each block.

    A block with no labelled row yields none: its rows are added to `unlabelled` of a neighbouring table.
    """
    request = parser.request
    pending = None
    for cells, following in pairwise(chain(blocks, [None])):
        assert cells is not None
        refuse_repeated_header(cells, request)
        if following is None:
            refuse_totals(cells, request)
        table = parser.table(replace(cells, columns=[cells.columns[at] for at in positions]))
        if pending is not None and len(pending) and len(table):
            yield pending
        elif pending is not None:
            table = replace(pending if len(pending) else table, unlabelled=pending.unlabelled + table.unlabelled)
        pending = table
    if pending is None or not len(pending):
        remedy = f"Choose another with {option('target')}."
        raise InputError(f"{request.name}: the label column {table.target!r} is empty. {remedy}")
    yield pending

"""The sparse text of libsvm and SVMlight: a label, then index:value for each value that is not 0."""

import io
import re

import numpy as np
import pyarrow as pa

from ptpattern.errors import caution
from ptpattern.io.formats.request import ReadRequest
from ptpattern.runtime import require_memory
from ptpattern.schema.cells import MOST_COLUMNS, Cells
from ptpattern.schema.numerals import NUMBER

ENTRY = rf"(?:qid|\d+):(?:{NUMBER}|(?i:nan))"


def is_libsvm(head: list[str]) -> bool:
    starts = (line.partition("#")[0].split(maxsplit=3)[:3] for line in head[:50])
    rows = [cells for cells in starts if len(cells) > 1]
    fitting = ["," not in label and all(re.fullmatch(ENTRY, cell) for cell in entries) for label, *entries in rows]
    return sum(fitting) * 2 > len(rows)


def read_libsvm(lines: list[str], request: ReadRequest) -> Cells:
    """Return the label as the column "label", and each index as a column of that name."""
    from sklearn.datasets import load_svmlight_file

    uncommented = (line.partition("#")[0].split() for line in lines)
    rows = {number: cells for number, cells in enumerate(uncommented, 1) if cells and number not in request.skipped}
    labels = [None if re.fullmatch(ENTRY, cells[0]) else cells.pop(0) for cells in rows.values()]
    for number, cells in rows.items():
        _check_entries(cells, number, request)
    text = "".join(f"0 {' '.join(cells)}\n" for cells in rows.values())
    sparse, _ = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    indexes = range(0 if 0 in sparse.indices else 1, sparse.shape[1])
    if request.like and all(field.name.isdecimal() for field in request.like.fields):
        indexes = range(int(request.like.fields[0].name), int(request.like.fields[-1].name) + 1)
        unknown = np.count_nonzero((sparse.indices < indexes.start) | (sparse.indices >= indexes.stop))
        if unknown:
            caution(f"{request.name} has {unknown:,} values at indexes that training never saw. They are not used.")
    require_memory(24 * len(rows) * len(indexes), f"{request.name}, as a dense table,", "Select columns first.")
    sparse.resize(len(rows), indexes.stop)
    columns = [pa.array(column) for column in sparse.toarray(order="F").T[indexes.start :]]
    # The format writes its positive class as +1 or as 1, even within one data set.
    label = pa.array([label and re.sub(r"^\+(?=\d)", "", label) for label in labels], pa.string())
    return Cells(request.name, ["label", *map(str, indexes)], [label, *columns], np.array(list(rows), dtype=np.int64))


def _check_entries(cells: list[str], line: int, request: ReadRequest) -> None:
    """Sort a row's entries by index, and refuse one that is malformed, repeated or beyond the limit."""
    entry = re.compile(ENTRY)
    malformed = next((cell for cell in cells if not entry.fullmatch(cell)), None)
    if malformed:
        raise request.bad_line(line, f"{malformed!r} is not an index and a number, such as 3:0.5")
    entries = [(int(cell.partition(":")[0]), cell) for cell in cells if not cell.startswith("qid")]
    if len(dict(entries)) < len(entries):
        raise request.bad_line(line, "an index occurs twice")
    index = max(entries)[0] if entries else 0
    if index > MOST_COLUMNS:
        raise request.bad_line(line, f"the index {index:,} is above the limit of {MOST_COLUMNS:,}")
    cells[:] = [cell for _, cell in sorted(entries)]

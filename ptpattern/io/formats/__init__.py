"""The readers of each file format. All yield `Cells`, and none decides what a column means."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from ptpattern.errors import InputError, option, suggest
from ptpattern.io.formats.arff import read_arff
from ptpattern.io.formats.delimited import read_delimited
from ptpattern.io.formats.folders import is_folder, read_folder
from ptpattern.io.formats.json_lines import is_json_lines, read_json_lines
from ptpattern.io.formats.layout import HEAD_ROWS
from ptpattern.io.formats.libsvm import is_libsvm, read_libsvm
from ptpattern.io.formats.matrices import read_mat, read_npz
from ptpattern.io.formats.parquet import read_parquet
from ptpattern.io.formats.request import ReadRequest
from ptpattern.io.formats.text import open_text
from ptpattern.io.formats.workbook import read_workbook
from ptpattern.media.files import kind_of
from ptpattern.runtime import accessing
from ptpattern.schema.cells import Cells

BINARY = dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_workbook)
BINARY |= {".parquet": read_parquet, ".pq": read_parquet, ".npz": read_npz, ".npy": read_npz, ".mat": read_mat}
# The extensions of formats that are recognised only to be refused.
FOREIGN = ".xlsb .numbers .zip .json .xml .html .pdf .docx .pkl .pt .h5 .feather .sav .dta .rds"
DATABASES = (".db", ".db3", ".sqlite", ".sqlite3", ".duckdb", ".mdb", ".accdb", ".dbf", ".sql")
_LAYOUT = {"sheet", "encoding", "sep", "header", "skip"}


def layout_options(path: Path) -> set[str]:
    """Return which of the options sheet, encoding, sep, header and skip apply to a file's format."""
    if is_folder(path):
        return set()
    if ".arff" in path.name.lower() or is_json_lines(path):
        return {"encoding", "skip"}
    taken = {read_workbook: {"sheet", "header", "skip"}, read_parquet: set(), read_npz: {"sheet"}, read_mat: {"sheet"}}
    reader = BINARY.get(path.suffix.lower())
    return taken[reader] if reader else _LAYOUT - {"sheet"}


def read_cells(request: ReadRequest) -> Iterator[Cells]:
    """Yield the rows of a file, in pieces of any size."""
    with accessing(request.path, "read"):
        is_media_folder = is_folder(request.path)
        if not is_media_folder:
            _require_file(request)
    suffix = request.path.suffix.lower()
    if suffix in FOREIGN.split() and not is_media_folder:
        raise InputError(f"{request.name}: {suffix} files are not read. Save it as CSV, xlsx or Parquet.")
    for name in _LAYOUT - layout_options(request.path):
        if getattr(request.options, name) not in (None, ()):
            raise InputError(f"{option(name)} has no effect on a file such as {request.name}. Leave it out.")
    try:
        yield from read_folder(request) if is_media_folder else BINARY.get(suffix, _read_text)(request)
    except (InputError, Warning):
        raise
    except PermissionError as error:
        raise InputError(f"cannot read {request.path}: {error.strerror}. Check who may read it.") from error
    except Exception as error:  # each library has its own dozen ways to say that a file is damaged
        reason = " ".join(str(error).split())[:160].rstrip(".") or type(error).__name__
        remedy = "Check that it is whole, and that its name ends as its format's do."
        raise InputError(f"cannot read {request.name}: {reason}. {remedy}") from error


def _require_file(request: ReadRequest) -> None:
    path = request.path
    if not path.exists():
        siblings = [each.name for each in islice(path.parent.glob("*.*"), 1000)]
        hint = suggest(path.name, siblings)
        raise InputError(f"there is no file {path}. {hint if hint.startswith('Did') else 'Check the path.'}")
    if not path.is_file():
        raise InputError(f"{path} is not a plain file. Give the name of a file.")
    if kind_of(path.name) in ("image", "sound"):
        raise InputError(f"{path} is one {kind_of(path.name)} file. Give its folder, or a table of paths.")
    with path.open("rb") as file:
        if path.suffix.lower() in DATABASES or file.read(16) == b"SQLite format 3\0":
            raise InputError(f"{request.name} is a database, which is not read. Export its table as CSV or Parquet.")
    if not path.stat().st_size:
        raise InputError(f"{request.name} is empty. Check that it was saved whole.")


def _read_text(request: ReadRequest) -> Iterator[Cells]:
    header = request.options.header or 0
    with open_text(request) as file:
        head = [line.removeprefix("\ufeff") for line in islice(file, header + HEAD_ROWS)]
        if is_json_lines(request.path):
            yield read_json_lines(chain(head, file), request)
        elif ".arff" in request.name.lower() or re.match(r"(?i)(?:\s|%.*\n)*+@relation\s", "".join(head)):
            yield read_arff(head + file.readlines(), request)
        elif is_libsvm(head) and not request.options.sep:
            yield read_libsvm(head + file.readlines(), request)
        else:
            yield from read_delimited(head, file, request)

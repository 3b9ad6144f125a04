"""Writing a table, block by block, so that a spreadsheet can open it safely."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa

from ptpattern.errors import InputError
from ptpattern.io.formats import BINARY, FOREIGN
from ptpattern.io.formats.text import OPENERS
from ptpattern.io.workbook_writing import write_workbook
from ptpattern.runtime import replacing

_PARQUET = (".parquet", ".pq")
TYPED = (*_PARQUET, ".xlsx")  # formats whose cells have types
_SEPARATORS = {".tsv": "\t", ".tab": "\t", ".psv": "|"}
_OTHER_FORMATS = (
    ".arff .arrow .avro .orc .ndjson .yaml .yml .htm .md .pickle .hdf5 .db .sqlite .svm .libsvm .onnx .safetensors "
    ".zst .zstd .lz4 .lzma .br .z .7z .rar .tar .tgz"
)

# A plus or minus starts a formula too, unless all that follows is a number or more such signs.
FORMULA = r"\s*[=@+-]|[\t\r]"
HARMLESS = r"[+-]+|[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"


def output_format(path: str | os.PathLike[str]) -> tuple[str, str]:
    """Return a table's extension, and that of its compression if it has one. Refuse a format that is not written."""
    name = Path(Path(path).name.lower())
    compression = name.suffix if name.suffix in OPENERS else ""
    suffix = Path(name.stem).suffix if compression else name.suffix
    if suffix in TYPED and not compression:
        return suffix, ""
    if suffix in (*BINARY, *FOREIGN.split(), *_OTHER_FORMATS.split(), *OPENERS):
        remedy = "End it in .csv, .xlsx or .parquet; or in .tsv, .csv.gz, .csv.bz2 or .csv.xz."
        raise InputError(f"cannot write {path}: tables are written as CSV, xlsx or Parquet. {remedy}")
    return suffix, compression


def write_table(frames: Iterable[pd.DataFrame], path: str | os.PathLike[str] | None) -> None:
    """Write blocks of rows in the format that `path` names, or as CSV to standard output."""
    if path is None:
        _write_csv(frames, sys.stdout)
        return
    suffix, compression = output_format(path)
    with replacing(path) as draft:
        if suffix in _PARQUET:
            _write_parquet(frames, draft)
        elif suffix == ".xlsx":
            write_workbook(frames, draft)
        else:
            with OPENERS.get(compression, open)(draft, "wt", encoding="utf-8", newline="") as file:
                _write_csv(frames, file, _SEPARATORS.get(suffix, ","))


def _write_csv(frames: Iterable[pd.DataFrame], file: TextIO, sep: str = ",") -> None:
    for number, frame in enumerate(frames):
        safe = pd.DataFrame({i: _escape_formulas(series) for i, (_, series) in enumerate(frame.items())})
        header = _escape_formulas(pd.Series(frame.columns, dtype=object)).tolist() if number == 0 else False
        safe.to_csv(file, sep=sep, header=header, index=False, lineterminator="\n")


def _escape_formulas(series: pd.Series) -> pd.Series:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""
    if series.dtype.kind not in "OU":
        return series
    text = series.astype("string")
    would_run = text.str.match(f"(?:{FORMULA})") & ~text.str.fullmatch(f"(?:{HARMLESS})")
    text = text.mask(would_run.fillna(False), "'" + text)
    return text.str.replace(r"\r\n?", "\n", regex=True)  # a lone carriage return is not quoted, and would end the row


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    import pyarrow.parquet as pq

    def arrow(frame: pd.DataFrame) -> pa.Table:
        # Text gets one type, whatever a block's categories are and even if they are all missing.
        typed = frame.astype({name: "string" for name, dtype in frame.dtypes.items() if dtype.kind == "O"})
        return pa.Table.from_pandas(typed, preserve_index=False).replace_schema_metadata()

    blocks = map(arrow, frames)
    first = next(blocks, pa.table({}))
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for block in blocks:
            writer.write_table(block.cast(first.schema))

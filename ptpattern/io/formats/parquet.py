"""Parquet, whose columns come with their types."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ptpattern.errors import note
from ptpattern.io.formats.layout import distinct_names
from ptpattern.io.formats.request import STREAM_IT, ReadRequest
from ptpattern.runtime import require_memory
from ptpattern.schema.cells import Cells, require_width


def read_parquet(request: ReadRequest) -> Iterator[Cells]:
    import pyarrow.parquet as pq

    with request.path.open("rb") as stream, pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False) as file:
        schema = file.schema_arrow
        require_width(len(schema), request.name)
        if request.whole:
            size = 16 * file.metadata.num_rows * len(schema)
            require_memory(size, request.name, STREAM_IT)
        flat = [i for i, field in enumerate(schema) if not pa.types.is_nested(field.type)]
        # pandas saves its index after the columns. One with no name goes first, as it would in a CSV file.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        flat.sort(key=lambda i: not (schema.names[i] in index and schema.names[i].startswith("__index")))
        for i in sorted(set(range(len(schema))) - set(flat)):
            note(f"{request.name}: column {schema.names[i]!r} is left out: it holds lists. Give each value a column.")
        names = distinct_names([schema.names[i] for i in flat], request.name)
        index = [name for name, i in zip(names, flat, strict=True) if schema.names[i] in index]
        start = 1
        for batch in file.iter_batches(10_000, use_threads=False):
            columns = [_plain(batch.column(i)) for i in flat]
            lines = np.arange(start, start + len(batch))
            yield Cells(request.name, names, columns, lines, line_noun="row", index=index)
            start += len(batch)


def _plain(values: pa.Array) -> pa.Array:
    """Return a column as numbers, text, categories, truth values or dates."""
    kind = values.type
    if pa.types.is_decimal(kind) or pa.types.is_float16(kind):
        return values.cast(pa.float64())
    if pa.types.is_duration(kind):
        return pa.array(np.asarray(values) / np.timedelta64(1, "s"))
    if pa.types.is_dictionary(kind):
        return values.cast(pa.string()).dictionary_encode()
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return pa.array([cell and cell.decode(errors="backslashreplace") for cell in values.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return pa.array(values.to_pandas().astype("string"), pa.string())
    return values.cast(pa.string()) if pa.types.is_string_view(kind) or pa.types.is_null(kind) else values

"""Storing a tensor in fewer bytes, with no loss: as the one column of a Parquet file."""

import io
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor

_MIN_BYTES = 4096  # bytes; a smaller tensor is not worth packing
_MAX_RATIO = 0.7  # a packed tensor must take at most this share of its plain size
_PROBED_VALUES = 2**16  # the encoding is chosen by trying it on this many values
# Values are stored as integers of the same size in bytes, so that -0.0 and each NaN keep their bits.
_INTEGER_DTYPES = {4: torch.int32, 8: torch.int64}
_ENCODINGS: tuple[dict[str, Any], ...] = (
    {"use_dictionary": True},  # few distinct values, such as thresholds
    {"use_dictionary": False, "column_encoding": "BYTE_STREAM_SPLIT"},  # numbers with few digits
)


def packed(tensor: Tensor) -> Tensor | None:
    """Return the bytes that stand for a contiguous tensor, or None if they would save little."""
    if tensor.nbytes < _MIN_BYTES or tensor.element_size() not in _INTEGER_DTYPES:
        return None
    bits = tensor.reshape(-1).view(_INTEGER_DTYPES[tensor.element_size()])
    probe = bits[:_PROBED_VALUES]
    tried = [(_as_parquet(probe, encoding), encoding) for encoding in _ENCODINGS]
    smallest, best_encoding = min(tried, key=lambda each: len(each[0]))
    if len(smallest) > _MAX_RATIO * probe.nbytes:
        return None
    return smallest if len(probe) == len(bits) else _as_parquet(bits, best_encoding)


def unpacked(file: Tensor, dtype: torch.dtype, shape: list[int]) -> Tensor:
    """Undo `packed`."""
    import pyarrow.parquet as pq

    table = pq.ParquetFile(pa.BufferReader(file.numpy().data)).read(use_threads=False)
    return torch.from_numpy(table["bits"].to_numpy().copy()).view(dtype).view(shape)


def _as_parquet(bits: Tensor, encoding: dict[str, Any]) -> Tensor:
    import pyarrow.parquet as pq

    file = io.BytesIO()
    table = pa.table({"bits": bits.numpy()})
    pq.write_table(table, file, compression="zstd", write_statistics=False, store_schema=False, **encoding)
    return torch.frombuffer(file.getbuffer(), dtype=torch.uint8)

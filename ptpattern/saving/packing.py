"""Storing a tensor in fewer bytes, with no loss: as the one column of a Parquet file."""

import io
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor

_SMALLEST = 4096  # bytes of a tensor that is worth trying
_WORTHWHILE = 0.7  # of its plain size
_PROBED = 2**16  # numbers, by which a way to pack is chosen
_BITS = {4: torch.int32, 8: torch.int64}  # by a number's bytes; as integers, -0.0 and each NaN stay what they are
_WAYS: tuple[dict[str, Any], ...] = (
    {"use_dictionary": True},  # few distinct values, such as thresholds
    {"use_dictionary": False, "column_encoding": "BYTE_STREAM_SPLIT"},  # numbers with few digits
)


def packed(tensor: Tensor) -> Tensor | None:
    """Return the bytes that stand for a contiguous tensor, or None if they would save little."""
    if tensor.nbytes < _SMALLEST or tensor.element_size() not in _BITS:
        return None
    bits = tensor.reshape(-1).view(_BITS[tensor.element_size()])
    probe = bits[:_PROBED]
    tried = [(_as_parquet(probe, way), way) for way in _WAYS]
    smallest, best_way = min(tried, key=lambda each: len(each[0]))
    if len(smallest) > _WORTHWHILE * probe.nbytes:
        return None
    return smallest if len(probe) == len(bits) else _as_parquet(bits, best_way)


def unpacked(file: Tensor, dtype: torch.dtype, shape: list[int]) -> Tensor:
    """Undo `packed`."""
    import pyarrow.parquet as pq

    table = pq.ParquetFile(pa.BufferReader(file.numpy().data)).read(use_threads=False)
    return torch.from_numpy(table["bits"].to_numpy().copy()).view(dtype).view(shape)


def _as_parquet(bits: Tensor, way: dict[str, Any]) -> Tensor:
    import pyarrow.parquet as pq

    file = io.BytesIO()
    table = pa.table({"bits": bits.numpy()})
    pq.write_table(table, file, compression="zstd", write_statistics=False, store_schema=False, **way)
    return torch.frombuffer(file.getbuffer(), dtype=torch.uint8)

"""Model files: tensors in safetensors, with the description as JSON in its metadata. Opening one runs no code."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import safetensors.torch
import torch
from torch import Tensor

from ptpattern.base.serialization import DTYPES, StateDecoder, StateEncoder
from ptpattern.errors import InputError
from ptpattern.runtime import accessing
from ptpattern.saving.migrations import FORMAT, migrated
from ptpattern.saving.packing import packed, unpacked

T = TypeVar("T")

_KEY = "ptpattern"
_LONGEST_METADATA = 100_000  # characters
_ZIPPED = "$description.zst"  # the tensor that holds a longer description, compressed
_OVERFLOW = "$description"  # before format 5, that tensor had this name and was not compressed
_PACKED = "$packed"  # in the description: the dtype and shape of each packed tensor


def serialize(content: Mapping[str, Any]) -> bytes:
    """Return a model file that holds plain values, tensors and modules, nested in any way."""
    encoder = StateEncoder()
    described = encoder.encode(content)
    tensors = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in encoder.tensors.items()
    }
    packed_forms = {}
    for name, tensor in tensors.items():
        smaller = packed(tensor)
        if smaller is not None:
            packed_forms[name] = {"dtype": str(tensor.dtype), "shape": list(tensor.shape)}
            tensors[name] = smaller
    description = json.dumps({"format": FORMAT, _PACKED: packed_forms, **described}, separators=(",", ":"))
    if len(description) > _LONGEST_METADATA:
        text = description.encode()
        tensors[_ZIPPED] = torch.frombuffer(bytearray(pa.compress(text, "zstd")), dtype=torch.uint8)
        description = json.dumps({"format": FORMAT, "length": len(text)})
    return _in_order(safetensors.torch.save(tensors, {_KEY: description, "sha256": _digest(description, tensors)}))


def _in_order(file: bytes) -> bytes:
    """Return a file with the keys of its header sorted.

    safetensors writes the metadata's keys in a random order, which would give one model two checksums.
    """
    end = 8 + int.from_bytes(file[:8], "little")
    header = json.dumps(json.loads(file[8:end]), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    padded = header.encode().ljust(end - 8)
    return b"".join([len(padded).to_bytes(8, "little"), padded, memoryview(file)[end:]])


def located(path: str | os.PathLike[str]) -> Path:
    """Return the model file that a path stands for: itself, or the one in a run's folder."""
    with accessing(path, "read"):
        given = Path(path).expanduser()
        return given / "model.safetensors" if given.is_dir() else given


def read(path: str | os.PathLike[str], build: Callable[[dict[str, Any]], T]) -> T:
    """Return what `build` makes of the content of a model file, of this format or an earlier one."""
    file = located(path)
    if not file.is_file():
        raise InputError(f"there is no model file {file}. Give the path of a model.safetensors that train wrote.")
    try:
        with torch.device("cpu"), torch.inference_mode(False), safetensors.safe_open(file, "pt") as opened:
            metadata = opened.metadata()
            description = json.loads(metadata[_KEY])
            version = description["format"]
            if version > FORMAT:
                raise InputError(f"{file} has format {version}, which is newer than this ptpattern. Upgrade it.")
            tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
            if metadata["sha256"] != _digest(metadata[_KEY], tensors):
                raise ValueError("its checksum does not match")
            if _ZIPPED in tensors:
                text = pa.decompress(tensors[_ZIPPED].numpy().data, description["length"], "zstd", asbytes=True)
                description = json.loads(text)
            if _OVERFLOW in tensors:
                description = json.loads(tensors[_OVERFLOW].numpy().tobytes())
            for name, form in description.pop(_PACKED, {}).items():
                tensors[name] = unpacked(tensors[name], DTYPES[form["dtype"]], form["shape"])
            return build(StateDecoder(tensors).decode(migrated(description)))
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        remedy = "Copy it again, or train again."
        raise InputError(f"{file} is damaged or not a ptpattern model ({error}). {remedy}") from None


def _digest(description: str, tensors: Mapping[str, Tensor]) -> str:
    """Return the checksum of a file's description and tensors."""
    digest = hashlib.sha256(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()

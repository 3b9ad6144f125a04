"""Model files: tensors in safetensors, with the description as JSON in its metadata. Opening one runs no code."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from ptpattern.component import KINDS, Component
from ptpattern.errors import InputError
from ptpattern.files import replacing

T = TypeVar("T")

FORMAT = 1
_KEY = "ptpattern"


def serialize(content: Mapping[str, Any]) -> bytes:
    """Return a model file that holds plain values, tensors and components, nested in any way."""
    tensors: dict[str, Tensor] = {}
    description = json.dumps({"format": FORMAT, **_described(content, "", tensors)}, separators=(",", ":"))
    return safetensors.torch.save(tensors, {_KEY: description, "sha256": _digest(description, tensors)})


def write(path: str | os.PathLike[str], content: Mapping[str, Any]) -> None:
    file = serialize(content)
    with replacing(path) as draft:
        draft.write_bytes(file)


def read(path: str | os.PathLike[str], build: Callable[[dict[str, Any]], T]) -> T:
    """Return what `build` makes of the content of a model file."""
    file = Path(path).expanduser()
    file = file / "model.safetensors" if file.is_dir() else file
    if not file.is_file():
        raise InputError(f"there is no model file {file}. Give the path of a model.safetensors that train wrote.")
    try:
        with (
            safetensors.safe_open(file, "pt", device="cpu") as opened,
            torch.device("cpu"),
            torch.inference_mode(False),
        ):
            metadata = opened.metadata()
            description = json.loads(metadata[_KEY])
            if description["format"] > FORMAT:
                raise InputError(
                    f"{file} has format {description['format']}, which is newer than this ptpattern. Upgrade it."
                )
            tensors = {name: opened.get_tensor(name).clone() for name in opened.keys()}  # noqa: SIM118
            if metadata["sha256"] != _digest(metadata[_KEY], tensors):
                raise ValueError("its checksum does not match")
            return build(_restored(description, tensors))
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{file} is damaged or not a ptpattern model ({error}). Copy it again, or train again."
        ) from None


def _digest(description: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _described(value: Any, path: str, tensors: dict[str, Tensor]) -> Any:
    """Return JSON in which a key that starts with $ marks whatever JSON lacks, and move tensors to `tensors`."""

    def each(items: Any) -> dict[Any, Any]:
        return {key: _described(item, f"{path}.{key}".lstrip("."), tensors) for key, item in items}

    if isinstance(value, Tensor):
        tensors[path] = value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        return {"$tensor": path, **({"learns": value.requires_grad} if isinstance(value, nn.Parameter) else {})}
    if isinstance(value, Component):
        return {"$kind": value.kind(), "options": each(value.options().items()), "learnt": each(value.learnt().items())}
    if isinstance(value, nn.ModuleList):
        return {"$modules": list(each(enumerate(value)).values())}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return each(value.items())
        return {"$pairs": _described(list(value.items()), path, tensors)}
    if isinstance(value, list | tuple | range):
        return list(each(enumerate(value)).values())
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, str | int | float | None):
        return value
    raise InputError(f"cannot save {path}, which is a {type(value).__name__}. Give it as a list, a number or text.")


def _restored(value: Any, tensors: Mapping[str, Tensor]) -> Any:
    if isinstance(value, list):
        return [_restored(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    if "$tensor" in value:
        tensor = tensors[value["$tensor"]]
        return nn.Parameter(tensor, value["learns"]) if "learns" in value else tensor
    if "$kind" in value:
        if value["$kind"] not in KINDS:
            raise InputError(
                f"the model file needs the class {value['$kind']!r}. Upgrade ptpattern, or import it first."
            )
        component = KINDS[value["$kind"]](**_restored(value["options"], tensors))
        for name, learnt in _restored(value["learnt"], tensors).items():
            if name.startswith("_") or not name.endswith("_"):
                raise ValueError(f"{name!r} is not something learnt")
            setattr(component, name, learnt)
        return component.eval()
    if "$modules" in value:
        return nn.ModuleList(_restored(value["$modules"], tensors))
    if "$pairs" in value:
        return dict(_restored(value["$pairs"], tensors))
    return {key: _restored(item, tensors) for key, item in value.items()}

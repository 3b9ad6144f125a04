"""The files by which sentence-transformers defines a text model's vectors."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from ptpattern.errors import InputError

_SETTINGS = ("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json")
_LAYER = ("config.json", "model.safetensors")
_MODULE_FILES = {"Pooling": ("config.json",), "Dense": _LAYER, "LayerNorm": _LAYER, "WeightedLayerPooling": _LAYER}


def needs_own_code(name: str) -> InputError:
    return InputError(f"the encoder {name} needs code of its own, which is never run. Choose another.")


def defining_files(name: str, fetch: Callable[[str], Path | None]) -> dict[str, str]:
    """Return the checksums of the files that set a model's pooling, layers, prompts and length, by their names.

    The result is empty unless the model has a modules.json. The files are fetched here, since sentence-transformers
    would silently use a default for one that it cannot reach.
    """
    modules_file = fetch("modules.json")
    if not modules_file:
        return {}
    names = list(_SETTINGS)
    for module in json.loads(modules_file.read_bytes()):
        if not module["type"].startswith("sentence_transformers."):
            raise needs_own_code(name)
        for file in (f"{module['path']}/{file}" for file in _MODULE_FILES.get(module["type"].rpartition(".")[2], ())):
            if not fetch(file):
                raise InputError(f"the encoder {name} lacks its file {file}. Put it back, or choose another.")
            names.append(file)
    paths = {file: fetch(file) for file in names}
    return {file: hashlib.sha256(path.read_bytes()).hexdigest() for file, path in paths.items() if path}

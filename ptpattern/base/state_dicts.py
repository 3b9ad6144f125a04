"""The "structure" entry of a state dict, which describes a fitted part so that an unfitted one can load it."""

import json
from collections import ChainMap
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from ptpattern.base.class_names import REGISTERED, class_named
from ptpattern.base.serialization import StateDecoder, StateEncoder
from ptpattern.errors import InputError

_STRUCTURE = "structure"


def add_structure(part: nn.Module, state: dict[str, Any], prefix: str) -> None:
    """Add a part's JSON to its state dict, as a tensor with an integer for each byte.

    The JSON covers the parts inside this one, so their own entries are removed.
    """
    named_tensors = [*part.named_parameters(remove_duplicate=False), *part.named_buffers(remove_duplicate=False)]
    encoder = StateEncoder(dict(named_tensors))
    # If an attribute cannot be described, no entry is added, and only a fitted part can load the state.
    with suppress(InputError):
        text = json.dumps(encoder.encode(part))
        for path, _ in part.named_modules():
            state.pop(f"{prefix}{path}.{_STRUCTURE}", None)
        for name, tensor in encoder.tensors.items():
            state.setdefault(prefix + name, tensor.detach())
        state[prefix + _STRUCTURE] = torch.tensor(list(text.encode()), dtype=torch.int32, device="cpu")


def load_structure(part: Any, state: dict[str, Any], prefix: str) -> None:
    """Give a part the options and the attributes that a state dict describes, before torch copies the values."""
    structure = state.pop(prefix + _STRUCTURE, None)
    if structure is None:
        return
    description = json.loads(bytes(map(round, structure.tolist())))
    kind = class_named(description["$kind"], REGISTERED)
    if kind.key() != part.key():
        raise InputError(f"this state dict is a {kind.__name__}'s, and does not suit a {type(part).__name__}.")
    given = {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}
    decoder = StateDecoder(ChainMap(given, part.state_dict()))
    first_buffer = next(part.buffers(), None)
    training = part.training and bool(part.learnt())  # a fit ends in evaluation mode
    with torch.inference_mode(False), part.keeping_parameters():
        part.forget()
        decoder.fill(part.set_params(**decoder.decode(description["options"])), description)
        part.to(None if first_buffer is None else first_buffer.device).train(training)
    registered = dict([*part.named_parameters(remove_duplicate=False), *part.named_buffers(remove_duplicate=False)])
    for name in decoder.tensors.keys() - registered.keys():  # torch expects no keys for tensors that are kept in lists.
        state.pop(prefix + name, None)

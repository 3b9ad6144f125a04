"""The entry of a part's state dict from which an unfitted part makes room for the others."""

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
    """Add a part's description to its state dict, a byte to an integer, in place of those of the parts inside it."""
    held = [*part.named_parameters(remove_duplicate=False), *part.named_buffers(remove_duplicate=False)]
    encoder = StateEncoder(dict(held))
    with suppress(InputError):  # with an attribute that cannot be described, the state suits a fitted part only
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
    home = next(part.buffers(), None)
    training = part.training and bool(part.learnt())  # a fit ends in evaluation mode
    with torch.inference_mode(False), part.keeping_parameters():
        part.forget()
        decoder.fill(part.set_params(**decoder.decode(description["options"])), description)
        part.to(None if home is None else home.device).train(training)
    held = dict([*part.named_parameters(remove_duplicate=False), *part.named_buffers(remove_duplicate=False)])
    for name in decoder.tensors.keys() - held.keys():  # those in lists, which torch does not expect
        state.pop(prefix + name, None)

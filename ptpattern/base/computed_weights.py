"""Layers whose weights are computed from others before each use, as by `weight_norm`, `spectral_norm` or pruning."""

import copy
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize, prune
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

M = TypeVar("M", bound=nn.Module)


def deep_copy(module: M) -> M:
    """Copy a module. `copy.deepcopy` alone refuses a computed weight, and the buffer of a lazy layer."""
    copies: dict[int, Any] = {}
    for part in module.modules():
        for value in [*vars(part).values(), *part.buffers(recurse=False)]:
            if isinstance(value, nn.UninitializedBuffer):
                copies[id(value)] = nn.UninitializedBuffer()
            elif isinstance(value, Tensor) and not value.is_leaf:
                copies[id(value)] = value.detach().clone()
    return copy.deepcopy(module, copies)


def is_plain(module: nn.Module) -> bool:
    """Say whether no layer computes its weights before use. A lazy layer counts as plain after its first use."""
    return not any(parametrize.is_parametrized(part) or part._forward_pre_hooks for part in module.modules())


@torch.no_grad()
def with_plain_weights(layer: nn.Module) -> nn.Module:
    """Return a copy of a layer that stores its computed weights, or the layer itself if it computes none."""
    if parametrize.is_parametrized(layer):
        return _unparametrized(layer)
    hooks = list(layer._forward_pre_hooks.values())
    if not any(isinstance(hook, WeightNorm | SpectralNorm | prune.BasePruningMethod) for hook in hooks):
        return layer
    requires_grad = any(each.requires_grad for each in layer.parameters(recurse=False))
    layer = deep_copy(layer)
    for hook in hooks:
        if isinstance(hook, WeightNorm):
            nn.utils.remove_weight_norm(layer, hook.name)
        elif isinstance(hook, SpectralNorm):
            nn.utils.remove_spectral_norm(layer, hook.name)
        elif isinstance(hook, prune.BasePruningMethod):
            prune.remove(layer, hook._tensor_name)
    layer._load_state_dict_pre_hooks.clear()
    return layer if requires_grad else layer.requires_grad_(False)


def _unparametrized(layer: Any) -> nn.Module:
    """Return a copy of a layer with plain weights in place of its parametrizations.

    `remove_parametrizations` changes the class, which a copy shares with the original layer, so it would break the
    original.
    """
    kind: Any = parametrize.type_before_parametrizations(layer)
    plain = kind.__new__(kind)
    vars(plain).update(
        {name: copy.copy(value) if isinstance(value, dict) else value for name, value in vars(layer).items()}
    )
    del plain.parametrizations
    plain._load_state_dict_pre_hooks.clear()
    for name, originals in layer.parametrizations.items():
        requires_grad = any(each.requires_grad for each in originals.parameters())
        setattr(plain, name, nn.Parameter(getattr(layer, name), requires_grad))
    return plain

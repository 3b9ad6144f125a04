"""Making the module of a `Network` from what the user gave: an instance, a class or a function."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from ptpattern.base.constructions import copied, remember_construction
from ptpattern.errors import InputError, suggest

Factory = Callable[..., Any]  # a class, a function, or a `partial` of either

_OFFERED = ("features", "classes", "shape")  # the arguments that a factory is given if its signature has them


def default_arguments(given: nn.Module | Factory) -> dict[str, Any]:
    """Return the arguments that the user may set for a module, with their defaults."""
    if isinstance(given, nn.Module):
        return {}
    defaults = {}
    for parameter in inspect.signature(given).parameters.values():
        is_named = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if is_named and parameter.name not in _OFFERED:
            defaults[parameter.name] = parameter.default
    return defaults


def asks_for(factory: Factory, name: str) -> bool:
    """Say whether a factory has an argument of this name, which no `partial` has given it yet."""
    return name in inspect.signature(factory).parameters and name not in getattr(factory, "keywords", {})


def new_module(
    given: nn.Module | Factory, arguments: Mapping[str, Any], features: int, classes: int, shape: tuple[int, ...]
) -> nn.Module:
    """Return a copy of an instance, or a new module on the CPU. A factory gets those sizes that it asks for."""
    if isinstance(given, nn.Module):
        return copied(given)
    sizes = {"features": features, "classes": classes, "shape": shape}
    arguments = {name: value for name, value in sizes.items() if asks_for(given, name)} | dict(arguments)
    signature = inspect.signature(given)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        unknown = [name for name in arguments if name not in signature.parameters]
        hint = suggest(unknown[0], signature.parameters) if unknown else "Give it in arguments."
        raise InputError(f"network: the module does not take these arguments: {error}. {hint}") from None
    with torch.device("cpu"):
        module = given(**copy.deepcopy(arguments))
    if not isinstance(module, nn.Module):
        raise InputError(f"network: module made a {type(module).__name__}, and not an nn.Module.")
    remember_construction(module, given, arguments)
    return module


def frozen_parts(module: nn.Module) -> list[str]:
    """Return the names of the outermost parts that the user has both frozen and put in evaluation mode.

    Evaluation mode alone says little, as every loaded network is in it. The whole module has the name "".
    """
    requires_grad = {parameter.requires_grad for parameter in module.parameters()}
    if not module.training and requires_grad == {False}:
        return [""]
    names = []
    for name, child in module.named_children():
        names += [f"{name}.{inner}".rstrip(".") for inner in frozen_parts(child)]
    return names

"""The arguments that a user's module was made with, and what has changed in it since.

A module that holds code, such as a lambda, cannot be saved as it is. It is made again from this record.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from torch import Tensor, nn

from ptpattern.base.computed_weights import deep_copy

M = TypeVar("M", bound=nn.Module)


@dataclass(frozen=True)
class Construction:
    """A module's class and constructor arguments, and the layers and tensors that the constructor made."""

    kind: type
    arguments: dict[str, Any]
    parts: dict[str, Any]  # the `_form` of each layer and tensor, by dotted name


CONSTRUCTIONS: WeakKeyDictionary[nn.Module, Construction] = WeakKeyDictionary()


def _parts(module: nn.Module) -> dict[str, Any]:
    """Return all submodules, parameters and buffers of a module, by dotted name."""
    listers = module.named_modules, module.named_parameters, module.named_buffers
    return {name: part for lister in listers for name, part in lister(remove_duplicate=False)}


def _form(part: Any) -> Any:
    """Return what shows that a part was replaced: a layer's class and its parts' names, or a tensor's shape."""
    if isinstance(part, nn.Module):
        return type(part), set(_parts(part))
    return None if nn.parameter.is_lazy(part) else part.shape


def made_later(module: nn.Module) -> dict[str, Any]:
    """Return the outermost layers and tensors that have changed since a module was made, as in its `setup`.

    A layer or tensor that has been removed has the value None.
    """
    made = CONSTRUCTIONS[module].parts
    later: dict[str, Any] = {}
    parts = _parts(module)
    for name in dict.fromkeys([*parts, *made]):
        is_same = name in parts and name in made and made[name] == _form(parts[name])
        if name and not is_same and not lies_in(name, later):
            later[name] = parts.get(name)
    return later


def lies_in(name: str, parts: Iterable[str]) -> bool:
    """Say whether a dotted name is one of `parts`, or names something inside one of them."""
    return any(f"{name}.".startswith(f"{part}.") for part in parts)


def set_parts(module: nn.Module, parts: dict[str, Any], are_registered: bool) -> None:
    """Put layers, tensors or attributes under their dotted names. With `are_registered`, a tensor becomes a buffer."""
    for name, part in parts.items():
        owner, _, attribute = name.rpartition(".")
        if are_registered and type(part) is Tensor:
            module.get_submodule(owner).register_buffer(attribute, part)
        else:
            setattr(module.get_submodule(owner), attribute, part)


def remember_construction(module: nn.Module, factory: Any, arguments: Mapping[str, Any]) -> None:
    """Record the arguments that a module was made with.

    A module that holds what a file cannot, such as a lambda, is then saved as its class, these arguments and its state.
    """
    bound_keywords = factory.keywords if isinstance(factory, partial) and not factory.args else None
    if (factory if bound_keywords is None else factory.func) is type(module):
        made = {name: _form(part) for name, part in _parts(module).items()}
        CONSTRUCTIONS[module] = Construction(type(module), {**(bound_keywords or {}), **arguments}, made)


def copied(module: M) -> M:
    """Return a deep copy of a module that keeps the records of its construction, and so can be saved too."""
    other = deep_copy(module)
    for part, twin in zip(module.modules(), other.modules(), strict=True):
        if part in CONSTRUCTIONS:
            CONSTRUCTIONS[twin] = CONSTRUCTIONS[part]
    return other

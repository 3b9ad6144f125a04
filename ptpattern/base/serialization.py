"""Modules as JSON and tensors, for model files and state dicts. Restoring them imports nothing by name."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from inspect import isclass, isroutine
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from ptpattern.base.class_names import REGISTERED, class_named, find_class, import_path, imported_classes
from ptpattern.base.computed_weights import is_plain, with_plain_weights
from ptpattern.base.constructions import CONSTRUCTIONS, lies_in, made_later, remember_construction, set_parts
from ptpattern.errors import InputError
from ptpattern.runtime.devices import CPU
from ptpattern.runtime.nested import leaves
from ptpattern.runtime.process import seeded_defaults

# The only functions that a model file may name.
_FUNCTIONS = {name: value for name, value in vars(nn.functional).items() if isroutine(value) and name[0] != "_"}
_FUNCTIONS |= {
    f"torch.{name}": getattr(torch, name)
    for name in (
        "abs",
        "cos",
        "erf",
        "exp",
        "log",
        "log1p",
        "relu",
        "sigmoid",
        "sin",
        "softmax",
        "sqrt",
        "square",
        "tanh",
    )
}
_JSON_SCALARS = {str, int, float, bool, type(None)}
_COLLECTIONS: dict[str, Any] = {"$tuple": tuple, "$set": set, "$modules": nn.ModuleList}
DTYPES = {str(value): value for value in vars(torch).values() if isinstance(value, torch.dtype)}
_FACTORIES = (nn.Module, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)  # classes that options may name


@dataclass(frozen=True)
class Unavailable:
    """Stands for a function that a saved model was trained with. Only another fit would need it."""

    name: str

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(f"a model file holds no code, so {self.name} is not in it. Set that option again to refit.")


def _by_name(value: Any) -> Unavailable:
    """Return a stand-in that keeps only the name of a function or class, or of an object's class."""
    if isinstance(value, Unavailable):
        return value
    return Unavailable(import_path(value) if hasattr(value, "__qualname__") else f"{import_path(type(value))}(...)")


@dataclass(frozen=True)
class _Array:
    """A marker for a numeric NumPy array in a user's module, which is restored as an array and not as lists."""

    tensor: Tensor


def _with_arrays_marked(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        return _Array(torch.from_numpy(value.copy()))
    if type(value) is dict:
        return {key: _with_arrays_marked(item) for key, item in value.items()}
    return type(value)(map(_with_arrays_marked, value)) if type(value) in (list, tuple) else value


def _own_state(module: nn.Module) -> dict[str, Any]:
    """Return the attributes in which a module differs from an empty `nn.Module`."""
    blank = vars(nn.Module())
    own = {name: value for name, value in module.__getstate__().items() if name not in blank or value != blank[name]}
    # Lightning's DDP leaves the class's own `forward` behind as an attribute of the instance.
    if own.get("forward") == type(module).forward.__get__(module):
        del own["forward"]
    return own


def is_learnt(name: str) -> bool:
    """Say whether an attribute's name marks it as learnt: it is public and ends in `_`."""
    return name.endswith("_") and not name.startswith("_")


class StateEncoder:
    """Describes values as JSON, and collects their tensors by name in `tensors`.

    A type that JSON lacks becomes a dict with a key that starts with $, such as {"$tuple": [1, 2]}.
    """

    def __init__(self, tensors: Mapping[str, Tensor] | None = None) -> None:
        self.tensors = dict(tensors or {})
        self.names = {id(tensor): name for name, tensor in self.tensors.items()}

    def encode(self, value: Any, path: str = "") -> Any:
        """Return the JSON of a value. `path` is its dotted name, which names its tensors and appears in errors."""
        if type(value) in _JSON_SCALARS:
            return value
        if isinstance(value, Tensor):
            name = self.names.setdefault(id(value), path)
            self.tensors[name] = value
            return {"$tensor": name, **({"learns": value.requires_grad} if isinstance(value, nn.Parameter) else {})}
        for tag, kind in _COLLECTIONS.items():
            if type(value) is kind or (kind is tuple and isinstance(value, tuple)):
                return {tag: self.encode(list(value), path)}
        if isinstance(value, nn.Module):
            return self._constructed(value, path) if value in CONSTRUCTIONS else self._module(value, path)
        if isinstance(value, torch.dtype):
            return {"$dtype": str(value)}
        if isinstance(value, torch.device):
            return {"$device": "cpu"}  # A model file is always loaded on the CPU.
        if type(value).__name__ == "AttributeDict":  # Lightning's `hparams`, tested by name as it is slow to import
            return {"$hparams": self._option(dict(value), path)}
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and not key.startswith("$") for key in value):
                return {key: self.encode(item, f"{path}.{key}".lstrip(".")) for key, item in value.items()}
            return {"$pairs": self.encode([[key, item] for key, item in value.items()], path)}
        if isinstance(value, list | range):
            return [self.encode(item, f"{path}.{position}") for position, item in enumerate(value)]
        if isroutine(value):
            for name in (value.__name__, f"torch.{value.__name__}"):
                if _FUNCTIONS.get(name) is value:
                    return {"$function": name}
        if isinstance(value, _Array):
            return {"$array": self.encode(value.tensor, path)}
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, str | int | float | None):
            return value
        remedy = "Use modules, tensors, lists, numbers or text, or give Network a class that makes it"
        raise InputError(f"cannot save {path}, a {type(value).__name__}. {remedy}.")

    def _option(self, value: Any, path: str) -> Any:
        """Return the JSON of an option. An option may be a class or a function, of which the name is saved."""
        if type(value) is dict and all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: self._option(item, f"{path}.{key}") for key, item in value.items()}
        if isinstance(value, partial):
            with suppress(InputError):
                return {
                    "$partial": [self._option(value.func, path), self.encode([list(value.args), value.keywords], path)]
                }
        if isinstance(value, nn.Module) and not is_plain(value):  # Only another fit would need this module.
            return {"$callable": _by_name(value).name}
        if callable(value) and not isinstance(value, nn.Module) and value not in _FUNCTIONS.values():
            return {"$callable": _by_name(value).name}
        return self.encode(value, path)

    def _constructed(self, module: nn.Module, path: str) -> dict[str, Any]:
        """Return the JSON of a module whose construction is on record.

        The module is saved as any other if it can be. Otherwise it is saved as its class, arguments and state.
        """
        before = dict(self.tensors), dict(self.names)
        try:
            return self._module(module, path)
        except InputError:
            self.tensors, self.names = before
        construction = CONSTRUCTIONS[module]
        arguments = construction.arguments
        described = {name: self._option(value, f"{path}.{name}") for name, value in arguments.items()}
        if any(
            "$callable" in each and not isclass(arguments[name])
            for name, each in described.items()
            if isinstance(each, dict)
        ):
            raise InputError(f"cannot save {path}, one of whose arguments is a function. Give it a class or a name.")
        later = made_later(module)
        state = {name: value for name, value in module.state_dict(keep_vars=True).items() if not lies_in(name, later)}
        return {
            "$constructed": import_path(construction.kind),
            "arguments": described,
            "state": self.encode(state, path),
            "attributes": dict(self._attributes(module, later, path)),
            **({"later": self.encode(later, path)} if later else {}),
        }

    def _attributes(self, module: nn.Module, later: Mapping[str, Any], path: str) -> Iterator[tuple[str, Any]]:
        """Yield the name and JSON of each attribute that a state dict leaves out.

        They are saved because the constructor might give them other values the next time, such as random ones.
        """
        blank = vars(nn.Module())
        for place, part in module.named_modules():
            if lies_in(place, later):
                continue
            own = {name: value for name, value in vars(part).items() if name not in blank}
            own |= {name: part._buffers[name] for name in part._non_persistent_buffers_set}
            if hasattr(part, "stable_name"):
                continue
            for name, value in own.items():
                name = f"{place}.{name}".lstrip(".")
                cells = getattr(value, "__closure__", None) or ()
                if any(isinstance(cell.cell_contents, Tensor | np.ndarray) for cell in cells):
                    raise InputError(f"cannot save {path}.{name}, a function that holds an array. Make that a buffer.")
                if not any(isinstance(leaf, nn.Module | nn.Parameter) for leaf in leaves(value)):
                    with suppress(InputError):  # The constructor makes again what cannot be saved.
                        yield name, self.encode(_with_arrays_marked(value), f"{path}.{name}")

    def _module(self, module: Any, path: str) -> dict[str, Any]:
        """Return the JSON of a module: a `BaseModule`'s options and learnt attributes, or another module's state."""
        if not hasattr(type(module), "stable_name"):  # It is no `BaseModule`.
            module = with_plain_weights(module)
            kind = type(module)
            own = _own_state(module)
            is_metric = any(base.__module__ == "torchmetrics.metric" for base in kind.mro())
            encode = self._option if is_metric else self.encode  # only a training needs a metric's functions
            return {"$module": import_path(kind), "state": encode(_with_arrays_marked(own), path)}
        kind = type(module)
        registered = [*module.named_buffers(recurse=False), *module.named_parameters(recurse=False)]
        learnt = dict([*registered, *module.named_children()]) | module.learnt()
        options = module.options()
        options |= {name: _by_name(options[name]) for name in module.saved_by_name if options[name] is not None}
        return {
            "$kind": kind.stable_name or import_path(kind),
            "options": {name: self._option(value, f"{path}.{name}".lstrip(".")) for name, value in options.items()},
            "learnt": self.encode(learnt, path),
        }


class StateDecoder:
    """Undoes `StateEncoder`. It makes instances only of module classes that the program has imported."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.source = tensors
        self.tensors: dict[str, Tensor] = {}

    def decode(self, value: Any) -> Any:
        """Return the value that some JSON describes."""
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "$tensor" in value:
            tensor = self.source[value["$tensor"]].detach().clone()
            made = nn.Parameter(tensor, value["learns"]) if "learns" in value else tensor
            return self.tensors.setdefault(value["$tensor"], made)  # so that tied weights stay tied
        if "$kind" in value:
            return self.fill(class_named(value["$kind"], REGISTERED)(**self.decode(value["options"])), value).eval()
        if "$module" in value:
            kind = class_named(value["$module"], imported_classes(nn.Module))
            module = kind.__new__(kind)
            module.__setstate__(vars(nn.Module()) | self.decode(value["state"]))
            return module
        if "$constructed" in value:
            kind = class_named(value["$constructed"], imported_classes(nn.Module))
            arguments = self.decode(value["arguments"])
            with seeded_defaults(0, CPU):
                module = kind(**arguments)
            remember_construction(module, kind, arguments)
            set_parts(module, self.decode(value.get("later", {})), are_registered=True)
            module.load_state_dict(self.decode(value["state"]), strict="later" not in value)
            set_parts(module, self.decode(value["attributes"]), are_registered=False)
            return module
        if "$callable" in value:
            return find_class(value["$callable"], imported_classes(*_FACTORIES)) or Unavailable(value["$callable"])
        if "$partial" in value:
            function, (arguments, keywords) = self.decode(value["$partial"])
            return partial(function, *arguments, **keywords)
        if "$array" in value:
            return self.decode(value["$array"]).numpy()
        if "$dtype" in value:
            return DTYPES[value["$dtype"]]
        if "$device" in value:
            return CPU
        if "$hparams" in value:
            from lightning.fabric.utilities import AttributeDict

            return AttributeDict(self.decode(value["$hparams"]))
        if "$function" in value:
            return _FUNCTIONS[value["$function"]]
        if "$pairs" in value:
            return dict(self.decode(value["$pairs"]))
        tag = next((tag for tag in _COLLECTIONS if tag in value), None)
        if tag:
            return _COLLECTIONS[tag](self.decode(value[tag]))
        return {key: self.decode(item) for key, item in value.items()}

    def fill(self, part: Any, description: dict[str, Any]) -> Any:
        """Set the learnt attributes, submodules and buffers of a part from its JSON, and return the part."""
        for name, value in self.decode(description["learnt"]).items():
            if is_learnt(name) or isinstance(value, nn.Module | nn.Parameter):
                setattr(part, name, value)
            else:
                part.register_buffer(name, value)  # torch refuses a value that is no tensor, or a name in use.
        return part

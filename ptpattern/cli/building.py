"""Models, steps and the user's own objects, from their configuration."""

import re
from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from inspect import isclass
from pathlib import Path
from typing import Any

import yaml
from torch import nn

from ptpattern.base.class_names import registered_classes
from ptpattern.errors import InputError, described, suggest
from ptpattern.features import ENCODERS, FEATURES, Feature
from ptpattern.models import MODELS, Model, Network
from ptpattern.options import refuse_unknown
from ptpattern.runtime.importing import import_own


def _target(name: Any, where: str) -> Any:
    """Import the class or function that a `_target_` names. `where` is the option's key, for messages."""
    module_name, _, attribute = str(name).rpartition(".")
    if not module_name:
        raise InputError(f"{where}._target_ must name a class with its module, as in my_file.Net.")
    module = import_own(module_name)
    if not hasattr(module, attribute):
        public = [name for name in dir(module) if not name.startswith("_")]
        raise InputError(f"{where}._target_: {module_name} has no {attribute}. {suggest(attribute, public)}")
    return getattr(module, attribute)


def build_object(config: Any, where: str, bind_only: bool = False) -> Any:
    """Build whatever has a `_target_`, as Hydra's `instantiate` does. `where` is the option's key.

    The target is not called, and only has its arguments bound, with `bind_only` or `_partial_`, or if it is a function
    that serves as a loss or an augmentation.
    """
    if isinstance(config, list):
        return [build_object(item, where) for item in config]
    if not isinstance(config, Mapping):
        return config
    arguments = {
        key: build_object(value, f"{where}.{key}")
        for key, value in config.items()
        if key not in ("_target_", "_partial_")
    }
    if "_target_" not in config:
        return arguments
    target = _target(config["_target_"], where)
    if bind_only or config.get("_partial_") or (where.endswith((".loss", ".augment")) and not isclass(target)):
        return partial(target, **arguments) if arguments else target
    if where == "models" and isclass(target) and issubclass(target, nn.Module) and not issubclass(target, Model):
        return Network(target, arguments or None)
    try:
        return target(**arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot make {where}: {described(error)}") from error


def _network_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options of a `Network`, with the objects that they describe imported or built."""
    module = options["module"] if isinstance(options["module"], Mapping) else {"_target_": options["module"]}
    inline = {key: value for key, value in module.items() if key not in ("_target_", "_partial_")}
    made = {
        name: build_object(options.get(name), f"model.{name}", bind_only=name in ("optimizer", "scheduler"))
        for name in ("optimizer", "scheduler", "loss", "augment")
    }
    arguments = build_object(inline | (options.get("arguments") or {}), "model.arguments") or None
    return options | made | {"module": _target(module.get("_target_"), "model.module"), "arguments": arguments}


def _instance_of(classes: Mapping[str, Any], name: Any, options: Mapping[str, Any], where: str) -> Any:
    """Make the class that `classes` has under a name, with checked options."""
    if name not in classes:
        raise InputError(f"{where} names {name!r}, which is unknown. {suggest(name, classes)}")
    refuse_unknown(options, [option.name for option in fields(classes[name])], f"{name}: ")
    made = classes[name](**options)
    made.check()
    return made


def build_model(config: Mapping[str, Any] | str, where: str = "model") -> Model:
    """Return the model that a name, or a mapping with a `name` or a `_target_`, describes."""
    options = {"name": config} if isinstance(config, str) else dict(config)
    if "_target_" in options:
        return build_object(options, where)
    for inner in ("base", "head"):
        if options.get(inner):
            options[inner] = build_model(options[inner], f"model.{inner}")
    if options.get("name") == "network":
        options = _network_options({"module": None} | options)
    path = options.get("rules")
    if isinstance(path, str):
        try:
            written = yaml.safe_load(Path(path).expanduser().read_bytes())
        except (OSError, yaml.YAMLError) as error:
            raise InputError(f"cannot read model.rules from {path}: {' '.join(str(error).split())}") from None
        options |= written if isinstance(written, dict) else {"rules": written}
    return _instance_of(own_models() | MODELS | {"network": Network}, options.pop("name", None), options, where)


def with_options(model: Model, config: Mapping[str, Any]) -> Model:
    """Return a copy of a model with some options replaced, which are written as for `build_model`."""
    refuse_unknown(config, list(model.options()), f"{model.key()}: ")
    options = model.options()
    for name, value in config.items():
        where = f"model.{name}"
        if name in ("base", "head") and value:
            options[name] = build_model(value, where)
        elif name == "arguments" and value:
            options[name] = (options[name] or {}) | build_object(value, where)
        else:
            options[name] = build_object(value, where, bind_only=name in ("optimizer", "scheduler"))
    made = type(model)(**options)
    made.check()
    return made


def own_models() -> dict[str, Any]:
    """Return the user's imported models, by their keys."""
    models = (kind for kind in registered_classes() if issubclass(kind, Model))
    return {kind.key(): kind for kind in models if not kind.__module__.startswith("ptpattern.")}


def build_features(config: Any) -> list[Feature] | None:
    """Make the steps of a mapping from each step's name to its options. A second PCA, say, is `pca_2`."""
    if config is None:
        return None
    if not isinstance(config, Mapping) or not all(isinstance(options, Mapping | None) for options in config.values()):
        raise InputError("features must map each step to its options, as in features.pca.components=5.")
    return [
        _instance_of(FEATURES | ENCODERS, re.sub(r"_\d+$", "", name), options or {}, "features")
        for name, options in config.items()
    ]

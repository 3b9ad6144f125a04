"""Between what users type and Hydra's grammar: quoting, and messages for what Hydra refuses."""

import os
import re
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf

from ptpattern.errors import InputError, suggest
from ptpattern.options import refuse_unknown

_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # installed, or a checkout

# The options whose value is a text, or a list of texts, which `protected` puts in quotes.
_DATA_TEXT_KEYS = "path test_path target group weight time by sheet encoding sep decimal thousands date_format"
_TEXT_KEYS = {"model_path", "calibration_path", "output", "output_dir", "resume", "sort_by", "like"}
_TEXT_KEYS |= {f"data.{name}" for name in _DATA_TEXT_KEYS.split()}
_LIST_KEYS = {
    "carry",
    "imports",
    *(f"data.{name}" for name in ("keep", "drop", "symbolic", "text", "missing", "units", "skip")),
}
_TEXT_KEYS |= {"features.embed.name", "features.embed.revision"}
_SHORT_FORMS = {f"features.{name}": f"features.embed.{name}" for name in ("name", "revision", "batch_size")}
_DEFINING_KEYS = ("select", "budget", "method", "model_path")  # each command has one; they tell its configuration apart
_LAUNCHERS = {"joblib": "joblib", "submitit_local": "submitit", "submitit_slurm": "submitit"}
_TEXT_OR_STRUCTURE_KEYS = {"decision.costs", "model.rules"}
# An item is in quotes, or else runs to the next comma.
_ITEM = re.compile(r"""\s*(?:'(.*?)'|"(.*?)"|([^,]*?))\s*(?:,|$)""")
_PAIR = re.compile(r"""\s*(?:'(.*?)'|"(.*?)"|([^:]*?))\s*:""" + _ITEM.pattern)
# These options take keys that conf/ cannot list, so Hydra needs ++ before them.
_OPEN_ENDED_KEY = re.compile(
    r"(model\.(module|arguments|head|optimizer|scheduler|loss|augment)|data\.dataset|trainer\.(callbacks|logger|metrics))\."
)
_CLASS = re.compile(r"""\bclass\s*:\s*('[^']*'|"[^"]*"|[^,}]*?)\s*[,}]""")
_HYDRA_FLAG = re.compile(
    r"--(cfg|resolve|package|info|run|multirun|version|hydra-help|shell-completion|experimental-rerun|config-\w+)"
)


def config_file(folder: str, name: str) -> Path:
    """Return the file that Hydra reads for a configuration's name, which may have dots in it."""
    return Path(folder, name.removesuffix(".yaml") + ".yaml")


def quoted(text: str) -> str:
    """Return a text as a string literal of Hydra's grammar."""
    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # or OmegaConf would interpolate it
    return QuotedString(literal, Quote.single).with_quotes()


def _is_quoted(text: str) -> bool:
    mark = text[:1]
    inside = text[1:-1]
    return len(text) > 1 and mark in "'\"" and text.endswith(mark) and mark not in inside.replace(f"\\{mark}", "")


def _items(text: str) -> list[str]:
    items = ("".join(found) for found in _ITEM.findall(text))
    return [item for item in items if item]


def _quoted_list(items: list[str]) -> str:
    return f"[{','.join(map(quoted, items))}]"


def protected(argument: str) -> str:
    """Quote paths, column names and labels, so that any character in them is just text.

    >>> protected("data.path=prices (2).csv"), protected("data.drop=[size [cm], 007]")
    ("data.path='prices (2).csv'", "data.drop=['size [cm]','007']")
    """
    key, equals, value = argument.partition("=")
    key = f"++{key}" if _OPEN_ENDED_KEY.match(key) else _SHORT_FORMS.get(key, key)
    name = key.lstrip("+")
    argument = f"{key}{equals}{value}"
    if key.startswith("--") and not _HYDRA_FLAG.fullmatch(key):
        suggestion = f"{key[2:].replace('-', '_')}={value or 'VALUE'}"
        raise InputError(f"options are written without dashes, so {key} would be {suggestion}. --help lists them.")
    if not equals or value == "null" or _is_quoted(value):
        return argument
    if name in ("data.path", "data.test_path") and not value:  # as from a shell variable that is not set
        raise InputError(f"{name} is empty. Give the name of a file.")
    is_bracketed = value.startswith("[") and value.endswith("]")
    if name == "data.path" and is_bracketed and not os.path.exists(value):  # noqa: PTH110 - Path may raise here
        return f"{key}={_quoted_list(_items(value[1:-1]))}"
    if name in _TEXT_KEYS or (name in _TEXT_OR_STRUCTURE_KEYS and not value.startswith(("[", "{"))):
        return f"{key}={quoted(value)}"
    if name in _LIST_KEYS:
        return f"{key}={_quoted_list(_items(value[1:-1]) if is_bracketed else [value.strip()])}"
    class_match = _CLASS.search(value) if name == "decision.operating_point" else None
    if class_match and not _is_quoted(class_match[1]):
        return f"{key}={value[: class_match.start(1)]}{quoted(class_match[1])}{value[class_match.end(1) :]}"
    if name == "monotone" and re.fullmatch(r"\{.+:.+\}", value):
        rest = _PAIR.sub("", value[1:-1]).strip()
        if rest:
            raise InputError(f"monotone has {rest!r}, with no class. Write each as column:class.")
        # The column and the class each have three groups, one for each way of quoting, of which one matches.
        lists = (_quoted_list(["".join(found[:3]), "".join(found[3:])]) for found in _PAIR.findall(value[1:-1]))
        return f"{key}=[{','.join(lists)}]"
    pairs = re.fullmatch(r"\[\s*\[(.*)\]\s*\]", value) if name == "data.rename" else None
    if pairs:
        lists = (_quoted_list(_items(pair)) for pair in re.split(r"\]\s*,\s*\[", pairs[1]))
        return f"{key}=[{','.join(lists)}]"
    return argument


def value_of(key: str, arguments: list[str]) -> Any:
    """Return what the last override of `key` gives it, or None."""
    given = [argument for argument in arguments if argument.lstrip("+").startswith(f"{key}=")]
    return OverridesParser.create().parse_overrides(given[-1:])[0].value() if given else None


def _keys(config: Any, prefix: str = "") -> Iterator[str]:
    """Yield the dotted keys of a nested configuration, at every level."""
    if not isinstance(config, Mapping):
        return
    for key, value in config.items():
        yield f"{prefix}{key}"
        yield from _keys(value, f"{prefix}{key}.")


def refuse_idle_keys(command: str, config: Mapping[str, Any], overrides: list[str]) -> None:
    """Refuse keys that nothing reads. A + before an option, or a file of options, can add any."""
    defaults = yaml.safe_load((CONF / f"{command}.yaml").read_bytes())
    groups = [entry if isinstance(entry, str) else next(iter(entry)) for entry in defaults.pop("defaults")]
    known = [*defaults, *groups]
    missing = [key for key in defaults if key not in config and key in _DEFINING_KEYS]
    if missing:
        raise InputError(f"these options are not those of {command}: they lack {missing[0]}. Run their own command.")
    for key in config:
        is_variable = any(f"${{{key}" in override for override in overrides)
        if key not in known and not is_variable:
            raise InputError(f"{key} is not an option of {command}. {suggest(key, defaults)}")
    decision = yaml.safe_load((CONF / "decision.yaml").read_bytes())["decision"]
    refuse_unknown(config.get("decision", {}), list(decision), "decision.")
    validation = yaml.safe_load((CONF / "validation" / "auto.yaml").read_bytes())
    refuse_unknown(config.get("validation", {}), list(validation), "validation.")


def adapted_to_like(arguments: list[str]) -> list[str]:
    """Adapt the arguments of `train` to the option `like`, if it is given, and refuse those that it would override.

    `model` may then name a row of a comparison's leaderboard, such as lda+finetune, for which conf/ has no file.
    """
    if not value_of("like", arguments):
        return arguments
    keys = [re.split(r"[.=]", argument.lstrip("+"))[0] for argument in arguments]
    if "experiment" in keys:
        raise InputError("like does not go with experiment, which names a model of its own. Leave one out.")
    names = [argument.removeprefix("model=") for argument in arguments if argument.startswith("model=")]
    clashes = [key for key in keys if key in ("model", "features", "finetune", "finetuning")]
    if clashes and not names:
        cause = f"like repeats a run's model and steps, so it does not go with options for {clashes[0]}"
        raise InputError(f"{cause}. Name the model too, as in model=lda, or choose its options anew with select.")
    if all((CONF / "model" / f"{name.strip()}.yaml").exists() for listed in names for name in listed.split(",")):
        return arguments
    by_name = [re.sub(r"^model=", "model.name=", argument) for argument in arguments]
    return [re.sub(r"^\+*model\.", "++model.", argument) for argument in by_name]


def adapted_to_model_name(arguments: list[str]) -> list[str]:
    """Adapt the arguments of `train` to any `model.name`: that model takes none of the default model's options."""
    keys = {argument.lstrip("+").partition("=")[0] for argument in arguments}
    has_file_of_options = any(key.startswith("-") for key in keys)
    if "model.name" not in keys or keys & {"model", "experiment", "like"} or has_file_of_options:
        return arguments
    return ["~model", *(re.sub(r"^\+*model\.", "++model.", argument) for argument in arguments)]


def _installed(launcher: str) -> bool:
    return bool(find_spec("hydra_plugins") and find_spec(f"hydra_plugins.hydra_{launcher}_launcher"))


def explained(error: Exception, command: str, arguments: list[str]) -> InputError:
    """Return an error that names the argument that Hydra refused, and says what to type instead."""
    folders = filter(Path.is_dir, CONF.iterdir())
    groups = {folder.name: sorted(file.stem for file in folder.glob("*.yaml")) for folder in folders}
    choices = []
    other_keys = []
    for before, argument in pairwise(["", *arguments]):
        if argument.startswith(("-", "~")) or re.fullmatch("-c[dnp]|--config-[a-z]+", before):
            continue
        key, equals, value = argument.lstrip("+").partition("=")
        if not equals:
            return InputError(f"{argument!r} is not option=value. For a file, write data.path={argument}.")
        try:
            is_sweep = OverridesParser.create().parse_overrides([argument])[0].is_sweep_override()
        except HydraException:
            return InputError(f"cannot read {argument}. Quote the names in a list, as in \"[['>50K','<=50K',5]]\".")
        if is_sweep and not {"-m", "--multirun"} & set(arguments):
            return InputError(f"{argument} has several values. Add -m to sweep over them, or write a list as [a,b].")
        if key == "hydra/launcher" and value in _LAUNCHERS and not _installed(_LAUNCHERS[value]):
            remedy = "Install it: pip install '.[launchers]' in the ptpattern folder."
            return InputError(f"{argument} needs the launchers extra. {remedy}")
        if key not in groups:
            other_keys.append(key)
            continue
        names = [name.strip() for name in value.strip("[]").split(",")]
        unknown = [name for name in names if name not in groups[key]]
        if unknown:
            is_file = key == "data" and "." in value
            hint = "For your own file, write data.path=FILE." if is_file else suggest(unknown[0], groups[key])
            return InputError(f"{key}={unknown[0]} is unknown. {hint}")
        choices.append(f"{key}={names[-1] if is_sweep else value}")
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            known = list(_keys(OmegaConf.to_container(compose(command, choices))))
    except HydraException:
        return InputError(f"{command} does not take {' '.join(choices)}. See ptpattern {command} --help.")
    if choices and "No match in the defaults list" in str(error):
        remedy = "Change its options one by one, or type the command anew without the file."
        return InputError(f"the file of options has made its own choice, so it does not go with {choices[0]}. {remedy}")
    unknown_keys = [key for key in other_keys if key not in known and not key.startswith("hydra")]
    if unknown_keys:
        key = unknown_keys[0]
        endings = [name for name in known if name.endswith(f".{key}")]
        siblings = [name for name in known if name.startswith(key.partition(".")[0] + ".")]
        return InputError(f"{key} is not an option here. {suggest(endings[0] if endings else key, siblings or known)}")
    return InputError(" ".join(str(error).split()))

"""How a command's messages write an option: under its key on the command line, and ready to paste into a shell."""

import re
import sys
from dataclasses import fields
from typing import Any

from ptpattern.cli.shell import one_word
from ptpattern.decisions import Decision
from ptpattern.schema import ReadOptions

_KEYS = {"stream": "data.stream", "groups": "data.group", "grid": "select"}
_KEYS |= {field.name: f"data.{field.name}" for field in fields(ReadOptions)}
_KEYS |= {field.name: f"decision.{field.name}" for field in fields(Decision)}
_KEYS |= {name: f"trainer.{name}" for name in ("callbacks", "logger", "log_dir", "metrics")}
_KEYS |= {name: f"validation.{name}" for name in ("folds", "repeats", "test_share", "metric")}


def as_override(name: str, value: Any) -> str:
    """Return a Python argument as the command line takes it: `key=value`, or the key alone if the value is `...`.

    >>> print(as_override("drop", ["zip", "3", "price $"]), as_override("drop", ["size, cm"]))
    data.drop=[zip,3,'price $'] "data.drop=['size, cm']"
    """
    key = "validation" if name == "folds" and isinstance(value, str) else _KEYS.get(name, name)
    if value is ...:
        return key
    if value is None:  # to a decision, null means "as it was saved"
        return f"{key}=none" if key.startswith("decision.") else f"{key}=null"
    if isinstance(value, bool):
        return f"{key}={str(value).lower()}"
    if not isinstance(value, list):
        return f"{key}={one_word(str(value))}"
    if name == "rename":
        pairs = (f"[{_quoted(old)},{_quoted(new)}]" for old, new in value)
        return _shell_quoted(f"{key}=[{','.join(pairs)}]")
    texts = list(map(str, value))
    items = (text if name != "missing" and re.fullmatch(r"\w+", text) else _quoted(text) for text in texts)
    override = f"{key}=[{','.join(items)}]"
    # A Unix shell takes the inner quotes off, which only matters where they keep an item together.
    needs_quotes = sys.platform == "win32" or re.search(r"""[,'"]""", "".join(texts))
    return _shell_quoted(override) if needs_quotes else override


def _quoted(item: str) -> str:
    return f'"{item}"' if "'" in item else f"'{item}'"


def _shell_quoted(text: str) -> str:
    """Return an override as one shell argument: in double quotes, unless a shell would interpret part of it there."""
    return one_word(text) if re.search(r'["$`!\\]', text) else f'"{text}"'

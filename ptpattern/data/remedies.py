"""Options as messages offer them: ready to be pasted into a shell."""

import re
import shlex
from collections.abc import Iterable


def listed(option: str, items: Iterable[str], bare: bool = True) -> str:
    """Return an option that takes a list. With `bare`, single words have no quotes.

    >>> print(listed("data.drop", ["zip", "3", "price $"]), listed("data.drop", ["size, cm"]))
    data.drop=[zip,3,'price $'] "data.drop=['size, cm']"
    """
    items = list(items)
    spelt = (item if bare and re.fullmatch(r"\w+", item) else _quoted(item) for item in items)
    text = f"{option}=[{','.join(spelt)}]"
    # A shell takes the inner quotes off, which only matters where they keep an item together.
    return _one_word(text) if re.search(r"""[,'"]""", "".join(items)) else text


def renaming(pairs: Iterable[tuple[str, str]]) -> str:
    """Return the option that renames labels."""
    return _one_word(f"data.rename=[{','.join(f'[{_quoted(old)},{_quoted(new)}]' for old, new in pairs)}]")


def _quoted(item: str) -> str:
    return f'"{item}"' if "'" in item else f"'{item}'"


def _one_word(text: str) -> str:
    return shlex.quote(text) if re.search(r'["$`!\\]', text) else f'"{text}"'

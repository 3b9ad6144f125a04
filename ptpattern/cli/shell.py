"""Quoting for the user's shell. cmd.exe knows only double quotes, which PowerShell takes too."""

import re
import shlex
import sys
from collections.abc import Iterable, Iterator


def one_word(text: str) -> str:
    """Return text that a shell passes on as one argument, unchanged."""
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w+=:./\\-]+", text):
        return text
    # A Windows program reads \" as a quote, and each pair of backslashes before a quote as one backslash.
    escaped = re.sub(r'(\\*)("|$)', lambda found: 2 * found[1] + (found[2] and '\\"'), text)
    return f'"{escaped}"'


def without_single_quotes(arguments: Iterable[str]) -> Iterator[str]:
    """Remove the single quotes round a whole option. The manual writes them, and cmd.exe passes them on.

    >>> list(without_single_quotes(["'models=[lda,knn]'", "'data.drop=[zip", "code]'", "data.target='grade'"]))
    ['models=[lda,knn]', 'data.drop=[zip code]', "data.target='grade'"]
    """
    words = iter(arguments)
    for word in words:
        while word.startswith("'") and not word.endswith("'"):
            word += " " + next(words, "'")
        yield word[1:-1] if word.startswith("'") else word

"""What the columns of an encoded table are."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from ptpattern.errors import InputError, suggest


def folded(name: object) -> str:
    """Return the form in which names are compared: letter case, accents' encoding and outer spaces do not count."""
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def find_column(wanted: object, names: Sequence[str], option: str) -> int:
    """Return the position of a column that `option` gives by name or by 0-based position."""
    text = str(wanted)
    if text in names:
        return names.index(text)
    alike = [position for position, name in enumerate(names) if folded(name) == folded(text)]
    if len(alike) == 1:
        return alike[0]
    if text.removeprefix("-").isdecimal() and -len(names) <= int(text) < len(names):
        return int(text) % len(names)
    raise InputError(f"{option} names the column {text!r}, but there is no such column. {suggest(text, names)}")


@dataclass(frozen=True)
class Columns:
    """The name of each column and its symbols, in the order of their codes. A column of numbers has no symbols."""

    names: tuple[str, ...]
    symbols: tuple[tuple[str, ...], ...]

    @classmethod
    def numeric(cls, names: Iterable[object]) -> Self:
        texts = tuple(map(str, names))
        return cls(texts, ((),) * len(texts))

    def __len__(self) -> int:
        return len(self.names)

    def __add__(self, other: "Columns") -> "Columns":
        return Columns(self.names + other.names, self.symbols + other.symbols)

    def take(self, positions: Sequence[int]) -> "Columns":
        return Columns(tuple(self.names[i] for i in positions), tuple(self.symbols[i] for i in positions))

    @property
    def numbers(self) -> list[int]:
        """The positions of the columns of numbers."""
        return [position for position, symbols in enumerate(self.symbols) if not symbols]

    @property
    def symbolic(self) -> list[int]:
        """The positions of the columns of symbols."""
        return [position for position, symbols in enumerate(self.symbols) if symbols]

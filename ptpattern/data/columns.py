"""What the columns of an encoded table are."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ptpattern.data.layout import Layout
from ptpattern.errors import InputError, listing, note, suggest

DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# A row that is an array of more numbers than this is large: statistics for each number would outweigh a network.
LARGE_ARRAY = 2**14


def normalized_name(name: object) -> str:
    """Return the form in which names are compared: letter case, accents' encoding and outer spaces do not count."""
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def find_column(wanted: object, names: Sequence[str], option: str) -> int:
    """Return the position of a column that `option` gives by name or by 0-based position."""
    text = str(wanted)
    if text in names:
        return names.index(text)
    matching = [position for position, name in enumerate(names) if normalized_name(name) == normalized_name(text)]
    if len(matching) == 1:
        return matching[0]
    if text.removeprefix("-").isdecimal() and -len(names) <= int(text) < len(names):
        return int(text) % len(names)
    raise InputError(f"{option} names the column {text!r}, but there is no such column. {suggest(text, names)}")


def find_name(wanted: object, names: Sequence[str], option: str, what: str = "class") -> int:
    """Return the position of a class or category that `option` names.

    YAML and Hydra read `yes` as True and `+1` as 1. So True finds the name "yes", and 1 finds "+1", if no other name
    would be read as the same value.
    """
    text = unicodedata.normalize(
        "NFC", wanted.decode(errors="backslashreplace") if isinstance(wanted, bytes) else str(wanted)
    )
    if text in names:
        return names.index(text)
    if isinstance(wanted, bool):
        spellings = ("yes", "true", "on") if wanted else ("no", "false", "off")
        matching = [name for name in names if name.lower() in spellings]
    else:
        matching = [name for name in names if _number(name) == _number(text)]
    if len(matching) == 1:
        return names.index(matching[0])
    quote = "" if isinstance(wanted, str) else " Put the name in quotes to keep its spelling."
    raise InputError(f"{option} names the {what} {text!r}, but the data has {listing(names, 16)}.{quote}")


def by_value(classes: Sequence[str]) -> list[int]:
    """Return the positions of some classes, from the least to the greatest. Numerals count by their value.

    >>> by_value(["1", "10", "2"]), by_value(["high", "low"])
    ([0, 2, 1], [0, 1])
    """
    if not all(map(DECIMAL.fullmatch, classes)):
        return list(range(len(classes)))
    return sorted(range(len(classes)), key=lambda position: float(classes[position].replace(",", ".")))


def positional_classes(classes: Sequence[str], option: str) -> list[str]:
    """Return the classes in the order in which a list in `option`, such as a list of priors, is taken to give them."""
    ordered = [classes[position] for position in by_value(classes)]
    if ordered != list(classes):
        note(f"a list in {option} takes the classes by value: {listing(ordered, 4)}. Name them to be sure.")
    return ordered


def name_of_missing(usual: str, categories: Sequence[str]) -> str:
    """Return a name for the missing values that no category has: `usual`, in brackets if need be.

    >>> name_of_missing("missing", ["own", "rent"]), name_of_missing("missing", ["own", "missing"])
    ('missing', '(missing)')
    """
    return name_of_missing(f"({usual})", categories) if usual in categories else usual


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return float("nan")


@dataclass(frozen=True)
class Columns:
    """The name of each column, and in `symbols` its categories in the order of their codes.

    A column of numbers has no categories.
    """

    names: tuple[str, ...]
    symbols: tuple[tuple[str, ...], ...]
    # The schema sets the next three fields, and any step drops them.
    encoders: tuple[tuple[str, Any], ...] = ()  # (name, encoder) of each column that has become name=0, name=1, ...
    shape: tuple[int, ...] = ()  # of a row that is one image, or another array
    layout: Layout = ()  # of a row that is an item of a torch Dataset
    of_far_values: tuple[str, ...] = ()  # the names of added columns that only indicate far values in another column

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
    def is_large_array(self) -> bool:
        return bool(self.shape) and len(self) > LARGE_ARRAY

    @property
    def numbers(self) -> list[int]:
        """The positions of the columns of numbers."""
        return [position for position, categories in enumerate(self.symbols) if not categories]

    @property
    def plain_numbers(self) -> list[int]:
        """The positions of the columns of numbers, without the encoders' vectors, which come last."""
        first_vector = len(self) - sum(math.prod(encoder.shape_) for _, encoder in self.encoders)
        return [position for position in self.numbers if position < first_vector]

    @property
    def symbolic(self) -> list[int]:
        """The positions of the columns of categories."""
        return [position for position, categories in enumerate(self.symbols) if categories]

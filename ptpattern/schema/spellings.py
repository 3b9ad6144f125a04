"""Finding a known symbol from the way a spreadsheet has saved it again: 007 as 7, or true as 1."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from functools import cached_property

from ptpattern.data.columns import DECIMAL

_TRUTH = {"true": "1", "false": "0"}
_TIME = re.compile(r"(?:(\d+) days?, )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")  # which a workbook gives in seconds


class Spellings:
    """
    >>> symbols = Spellings(["007", "042", "42", "true"])
    >>> symbols.find("7"), symbols.find("1"), symbols.find("42"), symbols.find("42.0"), symbols.find("0042")
    (0, 3, 2, 2, -1)
    """

    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = symbols
        self.exact = {symbol.removesuffix(".0"): code for code, symbol in enumerate(symbols)}
        self.exact |= {symbol: code for code, symbol in enumerate(symbols)}

    @cached_property
    def _by_value(self) -> dict[Decimal | str, list[int]]:
        codes = defaultdict(list)
        for code, symbol in enumerate(self.symbols):
            codes[_value(symbol)].append(code)
        return codes

    def find(self, text: str) -> int:
        """Return the position of the symbol that is spelt so, or else of the only one of that value, or else -1."""
        if (code := self.exact.get(text, self.exact.get(text.removesuffix(".0")))) is not None:
            return code
        alike = self._by_value.get(_value(text), [])
        return alike[0] if len(alike) == 1 else -1


def _value(text: str) -> Decimal | str:
    if time := _TIME.fullmatch(text):
        days, hours, minutes, seconds = (Decimal(part or 0) for part in time.groups())
        return ((24 * days + hours) * 60 + minutes) * 60 + seconds
    numeral = _TRUTH.get(text.lower(), text)
    may_be_thousands = numeral[-4:-3] == ","
    try:
        return Decimal(numeral.replace(",", ".")) if DECIMAL.fullmatch(numeral) and not may_be_thousands else text
    except InvalidOperation:  # a code such as 1E99999999999999999999
        return text

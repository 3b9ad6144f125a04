"""Numbers with something round them: a currency or a unit, the brackets of a negative, or the sign of a bound."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ptpattern.schema.cells import Values, matches

FEW = 12  # so many distinct values are a scale or a list of choices, not a measurement
NUMBER_LIKE = r"[-+\x{2212}]?(?:\d+(?:[.,'\x{2019} \x{a0}\x{202f}]\d{2,3})*[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
CURRENCY = (
    r"[A-Z]{0,3}\p{Sc}|Rs\.?|Rp\.?|kr\.?|Fr\."
    r"|USD|EUR|GBP|JPY|CHF|CNY|INR|KRW|CAD|AUD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|IDR|VND|ZAR"
)
# Other capitals before a number are a currency only if it has cents, since SKU 1042 is a code.
_BEFORE = rf"[-+]?(?:{CURRENCY})\pZ?(?:{NUMBER_LIKE})|[A-Z]{{3}}\pZ-?[\d.,']*\d[.,]\d\d"
# `matches` replaces \pL and \p{Ll} as text, so neither may stand inside brackets.
_AFTER = rf"(?:{NUMBER_LIKE})(?:\pZ?(?:{CURRENCY}|%|°\pL?|\pL(?:\pL|[/²³]){{0,4}})|\pZ\p{{Ll}}{{6,12}})"
WITH_UNIT = f"{_BEFORE}|{_AFTER}"
_AMOUNT = f"(?:{NUMBER_LIKE}|{WITH_UNIT})"
BRACKETED = rf"(?:{CURRENCY})?\pZ?\({_AMOUNT}\)"
MINUS_LAST = f"{_AMOUNT}-"
BOUND = rf"[<>≤≥]=?\pZ?{_AMOUNT}|{_AMOUNT}\+"


def signed(text: Values) -> Values:
    """Write negatives with their minus in front, and bounds as the number itself.

    >>> signed(pa.array(["(1.5)", "$(2)", "2.5-", "1-", ">20", "10+", "(a)"])).to_pylist()
    ['-1.5', '-$2', '-2.5', '1-', '20', '10', '(a)']
    """
    is_measured = len(pc.unique(text)) > FEW  # or 1- may be a grade
    is_minus_last = matches(text, MINUS_LAST) & (is_measured | matches(text, r".*\d[.,]\d.*"))
    is_negative = matches(text, BRACKETED) | is_minus_last
    bare = pc.replace_substring_regex(text, r"^[<>≤≥]=?\pZ?|[()]|[-+]$", "")
    negated = pc.replace_substring_regex(bare, r"^(.+)$", r"-\1")
    return pc.if_else(is_negative, negated, pc.if_else(matches(text, BOUND), bare, text))


def units_of(text: Values) -> list[str]:
    """Return the different units of those cells that have one.

    >>> units_of(pa.array(["R$ 2.555,11", "-R$ 3", "$.50", "Rs.100", "7", "5 km/h"]))
    ['R$', '$', 'Rs.', 'km/h']
    """
    amounts = text.filter(pa.array(matches(text, WITH_UNIT)))
    without_number = pc.replace_substring_regex(amounts, r"(\p{Sc}|^)\.|\d(?:[\d.,'\x{2019}\pZ]*\d)?", r"\1")
    return pc.unique(pc.replace_substring_regex(without_number, r"[-+\x{2212}\pZ]", "")).to_pylist()


def without_units(text: Values, units: Sequence[str]) -> Values:
    if not units:
        return text
    unit = "|".join(map(re.escape, sorted(units, key=len, reverse=True)))
    return pc.replace_substring_regex(text, rf"^([-+]?)(?:{unit})?\pZ*(.*?\d)\pZ*(?:{unit})?$", r"\1\2")

"""Numbers that are written with a mark: a currency or a unit, the brackets of a negative, or a bound, as in <5."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptpattern.schema.cells import Values, matches

FEW_VALUES = 12  # Up to this many distinct values are a scale or a list of choices, not a measurement.
NUMBER_LIKE = r"[-+\x{2212}]?(?:\d+(?:[.,'\x{2019} \x{a0}\x{202f}]\d{2,3})*[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
CURRENCY = (
    r"[A-Z]{0,3}\p{Sc}|Rs\.?|Rp\.?|kr\.?|Fr\."
    r"|USD|EUR|GBP|JPY|CHF|CNY|INR|KRW|CAD|AUD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|IDR|VND|ZAR"
)
# Other capitals before a number are a currency only if it has cents, since SKU 1042 is a code.
_UNIT_BEFORE = rf"[-+]?(?:{CURRENCY})\pZ?(?:{NUMBER_LIKE})|[A-Z]{{3}}\pZ-?[\d.,']*\d[.,]\d\d"
# `matches` replaces \pL and \p{Ll} as text, so neither may stand inside brackets.
_UNIT_AFTER = rf"(?:{NUMBER_LIKE})(?:\pZ?(?:{CURRENCY}|%|°\pL?|\pL(?:\pL|[/²³]){{0,4}})|\pZ\p{{Ll}}{{6,12}})"
WITH_UNIT = f"{_UNIT_BEFORE}|{_UNIT_AFTER}"
_AMOUNT = f"(?:{NUMBER_LIKE}|{WITH_UNIT})"
BRACKETED = rf"(?:{CURRENCY})?\pZ?\({_AMOUNT}\)"
MINUS_LAST = f"{_AMOUNT}-"
_UPPER_BOUND = rf"[<≤]=?\pZ?{_AMOUNT}"
_LOWER_BOUND = rf"[>≥]=?\pZ?{_AMOUNT}|{_AMOUNT}\+"
BOUND = f"{_UPPER_BOUND}|{_LOWER_BOUND}"
_LIKE_MONEY = r".*(\d[.,]\d|\p{Sc}).*"
_GRADES = r"[\d.,]+\+", r"[\d.,]+", r"[\d.,]+-"  # such as 4+, 4 and 4-


def _unmarked(text: Values) -> Values:
    """Return cells without their brackets, a leading sign of a bound, and a trailing plus or minus."""
    return pc.replace_substring_regex(text, r"^[<>≤≥]=?\pZ?|[()]|[-+]$", "")


def are_choices(distinct: Values) -> bool:
    """Say whether marked numbers are the categories of a scale, which taking off the marks would merge.

    >>> [are_choices(pa.array(cells)) for cells in (["<2.5 cm", ">=2.5 cm"], ["4+", "4", "4-"], ["1.5", "2.5-"])]
    [True, True, False]
    """
    is_marked = matches(distinct, f"{BRACKETED}|{MINUS_LAST}|{BOUND}")
    if not is_marked.any():
        return False
    plus, plain, minus = (_unmarked(distinct.filter(pa.array(matches(distinct, form)))) for form in _GRADES)
    if set(plus.to_pylist()) & set(plain.to_pylist()) & set(minus.to_pylist()):
        return True
    # An accountant's negative amounts have cents or a currency, however few they are.
    is_amount = ~matches(distinct, BOUND) & matches(distinct, _LIKE_MONEY)
    return len(pc.unique(_unmarked(distinct))) <= FEW_VALUES and not is_amount[is_marked].all()


def are_consecutive(distinct: np.ndarray, step: float) -> bool:
    """Say whether sorted distinct numbers lie densely, as measurements do and codes do not.

    They do if their middle half has over half of the multiples of `step` in its range.

    >>> are_consecutive(np.arange(18, 70), 1), are_consecutive(np.array([250.0, 250.1, 401.1, 401.9, 428.0]), 0.1)
    (True, False)
    """
    middle = distinct[len(distinct) // 4 : len(distinct) - len(distinct) // 4]
    return bool(2 * len(middle) > np.ptp(middle) / step)


def opposite_bounds(distinct: Values) -> list[str]:
    """Return two cells that bound the same number from above and from below, such as <5 and >=5, or else []."""
    upper, lower = (distinct.filter(pa.array(matches(distinct, form))) for form in (_UPPER_BOUND, _LOWER_BOUND))
    by_number = dict(zip(_without_last_zeros(upper), upper.to_pylist(), strict=True))
    for number, cell in zip(_without_last_zeros(lower), lower.to_pylist(), strict=True):
        if number in by_number:
            return [by_number[number], cell]
    return []


def _without_last_zeros(bounds: Values) -> list[str]:
    return [re.sub(r"([.,]\d*[1-9])0+\b|[.,]0+\b", r"\1", number) for number in _unmarked(bounds).to_pylist()]


def signed(text: Values) -> Values:
    """Write negatives with their minus in front, and bounds as the number itself.

    >>> signed(pa.array(["(1.5)", "$(2)", "2.5-", "1-", ">20", "10+", "(a)"])).to_pylist()
    ['-1.5', '-$2', '-2.5', '1-', '20', '10', '(a)']
    """
    bare = _unmarked(text)
    # Among a few values with no cents or currency, 1- may be a grade.
    is_amount = matches(text, _LIKE_MONEY) | (len(pc.unique(bare)) > FEW_VALUES)
    is_negative = matches(text, BRACKETED) | (matches(text, MINUS_LAST) & is_amount)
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

"""What a column is: numbers, categories, dates, or something that no model should learn from."""

import re
import statistics
import unicodedata
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptpattern.media.files import exists, kind_of
from ptpattern.schema.amounts import (
    BOUND,
    BRACKETED,
    CURRENCY,
    FEW,
    MINUS_LAST,
    NUMBER_LIKE,
    WITH_UNIT,
    are_choices,
    are_consecutive,
    signed,
    units_of,
)
from ptpattern.schema.cells import Column, Values, factorized, filled, is_number, is_text, matches, text_of
from ptpattern.schema.dates import are_dates, is_date
from ptpattern.schema.field import Field
from ptpattern.schema.numerals import MISSING_WORDS, NUMBER, numerals, try_numbers
from ptpattern.schema.read_options import ReadOptions

MOST_CATEGORIES = 100_000
_LOOKED_AT = 200  # distinct cells
# Shares of the cells of a column of codes.
_ONE_WIDTH = 0.9
_PADDED = 0.01  # fewer leading zeros are slips
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u4e00-\u9fff]")  # Thai to Burmese, Khmer, CJK

IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|unnamed: 0|__index_level_\d+__|row[\W_]?(names?|num(ber)?|no)|#)"
    r"|.*[a-z](Id|ID)"
)
COUNTER_NAME = re.compile(r"(?i)(.*[\W_])?(index|idx|row|no|nr|num|number|key|case|sample|record|code)\.?")

NO_VALUE = r"[-.*_\x{2013}\x{2014}]+|#[A-Z/0]+[!?]|(?i:n\.?[ad]\.?|missing|unknown)"


class LeftOut(str):
    """A cell of a column that `read_table` left out. Its type says so, in whatever part of the table it ends up."""

    field: Any = staticmethod(partial(Field, role="ignored", why="it has too many different texts"))


class Identifier(LeftOut):
    field = staticmethod(partial(Field, role="identifier", why="it identifies the rows"))


class FreeText(str):
    """Likewise, a cell that `read_table` took as free text."""

    field = staticmethod(partial(Field, role="text"))


class Kept(float):
    """Likewise, a number that `read_table` was told to keep, though it may look like an identifier."""

    field = staticmethod(partial(Field, role="number"))


def choose_role(column: Column, options: ReadOptions, keep: bool = False, is_needed: bool = False) -> Field | None:
    """Return the role that a column's name and values give it, or None while it is empty.

    A column that is meant to hold numbers is given that role even if some cells are not, so that they are refused.
    One that the user asks to `keep`, or that `is_needed` for want of others, is never left out.
    """
    name = column.name
    values = column.values
    must_stay = keep or is_needed
    if values.null_count == len(values):
        return None
    if is_date(values):
        return Field(name, "date")
    if not (is_number(values) or is_text(values)):
        return Field(name, "symbol")
    if options.date_format and are_dates(*_counted(values[:200], options), options):
        return Field(name, "date")
    numbers = try_numbers(column, options)
    if numbers is not None:
        is_missing = np.isnan(numbers)
        seen = numbers[~is_missing] if is_missing.any() else numbers
        if not len(seen):
            return None
        why = "" if must_stay else _why_not_measured(column, seen)
        if why:
            return Field(name, "identifier", why)
        return Field(name, "symbol" if not keep and are_padded_codes(column, options) else "number")
    distinct, counts = _counted(column.coded, options)
    if are_dates(distinct, counts, options):
        return Field(name, "date")
    kind = kind_of_files(distinct[:_LOOKED_AT].to_pylist())
    if kind:
        return Field(name, kind)
    named = not must_stay and IDENTIFIER_NAME.fullmatch(name) and len(distinct) * 2 > counts.sum()
    if not named and not _names_files(distinct) and _meant_as_numbers(distinct, counts, options):
        return Field(name, "number", unit=_one_unit(distinct, options))
    field = _role_of_words(name, distinct, counts, bool(named))
    if keep:
        return Field(name, "symbol")
    if is_needed and not field.used:
        return Field(name, "text" if field.role == "identifier" and _has_words(distinct, 2) else "symbol")
    return field


def kind_of_files(cells: list[str]) -> Literal["image", "sound"] | None:
    """Say what a column of paths leads to, if at least one of its files is there."""
    kinds = [kind_of(cell) for cell in cells]
    for kind in ("image", "sound"):
        if 2 * kinds.count(kind) > len(cells) and any(map(exists, cells)):
            return kind
    return None


def _names_files(distinct: Values) -> bool:
    return all(kind_of(cell) in ("image", "sound") for cell in distinct[:_LOOKED_AT].to_pylist())


def _has_words(distinct: Values, least: float) -> bool:
    return statistics.fmean([len(text.split()) for text in distinct[:_LOOKED_AT].to_pylist()]) >= least


def _is_word(text: str) -> bool:
    """Say whether a text is one word. Many scripts write their vowels as marks, which are no letters."""
    return all(unicodedata.category(sign)[0] in "LM" for sign in text.rstrip(".,!?\N{DEVANAGARI DANDA}") or text)


def _is_prose(distinct: Values) -> bool:
    """Say whether a column's texts are prose.

    Names and addresses have few words, in capitals. Some scripts have no spaces, and codes have no small words.
    """
    texts = distinct[:_LOOKED_AT].to_pylist()
    words = [word for text in texts for word in text.split()]
    small = sum(_is_word(word) and not word[0].isupper() for word in words)
    unspaced = sum(len(_UNSPACED.findall(text)) for text in texts)
    return unspaced >= 8 * len(texts) or _has_words(distinct, 8) or (_has_words(distinct, 3) and 2 * small > len(words))


def _counted(values: Values, options: ReadOptions) -> tuple[Values, np.ndarray]:
    """Return the distinct texts that are not missing values, and how often each occurs."""
    distinct, positions = factorized(values)
    text = text_of(distinct, [*MISSING_WORDS, *options.missing])
    return text.drop_null(), np.bincount(positions, minlength=len(text))[filled(text)]


def _why_not_measured(column: Column, numbers: np.ndarray) -> str:
    """Return why whole numbers only tell the rows apart, or "" if they may be measurements."""
    rows = len(numbers)
    first = numbers[:1000]
    named = IDENTIFIER_NAME.fullmatch(column.name)
    if not np.isfinite(first).all() or (first != first.round()).any() or len(np.unique(first)) * 2 <= len(first):
        return ""
    if named and len(np.unique(numbers)) * 2 <= rows:  # as of many stores, which the first rows hardly repeat
        return ""
    if (np.diff(numbers) == 1).all():
        from_the_start = numbers[0] in (0, 1) and rows >= 10
        if named or from_the_start or rows >= 500 or (rows >= 3 and COUNTER_NAME.fullmatch(column.name)):
            return "it numbers the rows"
    if named:
        return "it identifies the rows"
    if rows >= 20 and numbers.min() in (0, 1) and np.ptp(numbers) == rows - 1 == len(np.unique(numbers)) - 1:
        return "it numbers the rows"
    padded = is_text(column.values) and matches(text_of(column.values[:1000]), r"0\d+").any()
    return "it identifies the rows" if padded and rows >= 10 and len(np.unique(numbers)) == rows else ""


def are_padded_codes(column: Column, options: ReadOptions) -> bool:
    """Say whether numerals are codes, such as the zip code 02134: of one width, with leading zeros, and repeated."""
    if not is_text(column.values) or not matches(text_of(column.values[:16]).drop_null(), r"\D*|\d+").all():
        return False
    if not pc.any(pc.match_substring_regex(column.values, r"^\s*0\d")).as_py():
        return False
    distinct, counts = _counted(column.coded, options)
    if not matches(distinct, r"\d+").all() or _are_mostly_distinct(len(distinct), counts.sum()):
        return False
    numbers = np.sort(np.asarray(distinct.cast(pa.float64())))
    if len(numbers) > FEW and numbers[0] < np.ptp(numbers) and are_consecutive(numbers, step=1):
        return False  # amounts, from about 0 up
    by_width = np.bincount(np.asarray(pc.utf8_length(distinct)), counts)
    is_padded = matches(distinct, r"0\d+")
    return bool(by_width.max() >= _ONE_WIDTH * counts.sum() and counts[is_padded].sum() >= _PADDED * counts.sum())


def _are_mostly_distinct(kinds: int, cells: int) -> bool:
    return (kinds == cells >= 10) or (kinds > 30 and kinds * 2 > cells)


def _one_unit(distinct: Values, options: ReadOptions) -> str:
    """Return the unit of all numbers in a column, if they have one. Beside a bare 200, the k of 5k is none."""
    text = signed(numerals(distinct, replace(options, decimal=None)))
    units = units_of(text)
    has_bare = (matches(text, NUMBER_LIKE) & ~matches(text, "[0.,]+")).any()
    return units[0] if len(units) == 1 and (not has_bare or matches(pa.array(units), CURRENCY)[0]) else ""


def _meant_as_numbers(distinct: Values, counts: np.ndarray, options: ReadOptions) -> bool:
    """Tell numbers with stray words or marks from categories and codes, some of which are spelt in digits."""
    if not matches(distinct, r"(?is).*(\p{Nd}|inf).*").any():
        return False
    if are_choices(distinct):
        return False
    text = numerals(distinct, options)
    amounts = signed(distinct)
    number = matches(text, NUMBER) | matches(distinct, NUMBER_LIKE)
    has_unit = matches(amounts, WITH_UNIT)
    marked = matches(distinct, f"{BRACKETED}|{MINUS_LAST}|{BOUND}") & ~has_unit
    has_fraction = matches(distinct, r".*\d[.,]\d.*")
    number |= marked
    with_unit = has_unit & ~number
    if with_unit.any():
        units = pa.array(units_of(amounts.filter(pa.array(with_unit))))
        measured = with_unit.sum() > FEW or (has_fraction | matches(distinct, r".*(\p{Sc}|%).*"))[with_unit].all()
        if measured and (len(units) <= 2 or matches(units, CURRENCY).all()):
            number |= with_unit
    numbers = counts[number].sum()
    words = counts[~number].sum()
    few_words = words <= numbers / 20 or (words == 1 and numbers > 2)
    if few_words or (numbers and matches(distinct, NO_VALUE)[~number].all()):
        return True
    if matches(text, r"[-+]?\d+")[number].all():  # as in "2, 4, more", or ticket numbers of which some have letters
        return number.sum() > FEW and (~number).sum() < max(5, number.sum() / 10)
    return number.sum() > (~number).sum() or (number.sum() > FEW and numbers > words)


def _role_of_words(name: str, distinct: Values, counts: np.ndarray, named: bool) -> Field:
    kinds = len(distinct)
    cells = int(counts.sum())
    if named:
        return Field(name, "identifier", "it identifies the rows")
    mostly_distinct = _are_mostly_distinct(kinds, cells)
    if (mostly_distinct or kinds > 1000) and _is_prose(distinct):
        return Field(name, "text")
    if mostly_distinct and _names_files(distinct):
        return Field(name, "identifier", "it names files that are not there")
    if (mostly_distinct or kinds > 1000) and pc.mean(pc.utf8_length(distinct)).as_py() > 60:
        return Field(name, "text") if _has_words(distinct, 3) else Field(name, "ignored", "it has long codes")
    if mostly_distinct:
        return Field(name, "identifier", f"it has {kinds:,} different texts in {cells:,} cells")
    if kinds > MOST_CATEGORIES:
        return Field(name, "ignored", f"it has more than {MOST_CATEGORIES:,} different texts")
    return Field(name, "symbol")

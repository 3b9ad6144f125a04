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
    FEW_VALUES,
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
_SAMPLED_CELLS = 200  # how many of a column's distinct cells are tested for being paths or prose
# In a column of codes, at least these shares of the cells have the same width, and have a leading zero.
_SAME_WIDTH_SHARE = 0.9
_PADDED_SHARE = 0.01  # Fewer leading zeros are typing mistakes.
# Scripts that are written without spaces: Thai to Burmese, Khmer, Japanese and Chinese.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u4e00-\u9fff]")

IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|unnamed: 0|__index_level_\d+__|row[\W_]?(names?|num(ber)?|no)|#)"
    r"|.*[a-z](Id|ID)"
)
COUNTER_NAME = re.compile(r"(?i)(.*[\W_])?(index|idx|row|no|nr|num|number|key|case|sample|record|code)\.?")

# Cells such as "-" or "unknown", which do not show that a column holds categories.
NO_VALUE = r"[-.*_\x{2013}\x{2014}]+|#[A-Z/0]+[!?]|(?i:n\.?[ad]\.?|missing|unknown)"


class LeftOut(str):
    """A marker type for the cells of a column that `read_table` left out.

    The decision is in each cell's type, so that it reaches `Schema.infer` in any slice of the table.
    """

    field: Any = staticmethod(partial(Field, role="ignored", why="it has too many different texts"))


class Identifier(LeftOut):
    """A marker type for the cells of a column that `read_table` left out as an identifier."""

    field = staticmethod(partial(Field, role="identifier", why="it identifies the rows"))


class FreeText(str):
    """A marker type for the cells of a column that `read_table` took as free text."""

    field = staticmethod(partial(Field, role="text"))


class Kept(float):
    """A marker type for numbers that `read_table` was told to keep, though they may look like identifiers."""

    field = staticmethod(partial(Field, role="number"))


def choose_role(column: Column, options: ReadOptions, keep: bool = False, is_needed: bool = False) -> Field | None:
    """Return the role that a column's name and values give it, or None while it is empty.

    A column that is meant to hold numbers is given that role even if some cells are not, so that they are refused.
    A column is never left out if the user asks to `keep` it, or if it `is_needed`, as a table's only feature is.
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
    if options.date_format and are_dates(*_value_counts(values[:200], options), options):
        return Field(name, "date")
    numbers = try_numbers(column, options)
    if numbers is not None:
        is_missing = np.isnan(numbers)
        seen = numbers[~is_missing] if is_missing.any() else numbers
        if not len(seen):
            return None
        why = "" if must_stay else _why_identifier(column, seen)
        if why:
            return Field(name, "identifier", why)
        return Field(name, "symbol" if not keep and are_padded_codes(column, options) else "number")
    distinct, counts = _value_counts(column.coded, options)
    if are_dates(distinct, counts, options):
        return Field(name, "date")
    kind = kind_of_files(distinct[:_SAMPLED_CELLS].to_pylist())
    if kind:
        return Field(name, kind)
    has_id_name = not must_stay and IDENTIFIER_NAME.fullmatch(name) and len(distinct) * 2 > counts.sum()
    if not has_id_name and not _names_files(distinct) and _meant_as_numbers(distinct, counts, options):
        return Field(name, "number", unit=_one_unit(distinct, options))
    field = _role_of_words(name, distinct, counts, bool(has_id_name))
    if keep:
        return Field(name, "symbol")
    if is_needed and not field.used:
        return Field(name, "text" if field.role == "identifier" and _has_words(distinct, 2) else "symbol")
    return field


def kind_of_files(cells: list[str]) -> Literal["image", "sound"] | None:
    """Return "image" or "sound" if most cells are paths of that kind and some file exists, or else None."""
    kinds = [kind_of(cell) for cell in cells]
    for kind in ("image", "sound"):
        if 2 * kinds.count(kind) > len(cells) and any(map(exists, cells)):
            return kind
    return None


def _names_files(distinct: Values) -> bool:
    return all(kind_of(cell) in ("image", "sound") for cell in distinct[:_SAMPLED_CELLS].to_pylist())


def _has_words(distinct: Values, least: float) -> bool:
    """Say whether the texts have at least `least` words on average."""
    return statistics.fmean([len(text.split()) for text in distinct[:_SAMPLED_CELLS].to_pylist()]) >= least


def _is_word(text: str) -> bool:
    """Say whether a text is one word. Combining marks count as letters, since many scripts write vowels with them."""
    return all(unicodedata.category(char)[0] in "LM" for char in text.rstrip(".,!?\N{DEVANAGARI DANDA}") or text)


def _is_prose(distinct: Values) -> bool:
    """Say whether a column's texts are prose, and not names, addresses or codes.

    Prose has many words, or a few that are mostly in lower case, or many characters of a script without spaces.
    """
    texts = distinct[:_SAMPLED_CELLS].to_pylist()
    words = [word for text in texts for word in text.split()]
    n_lower_case = sum(_is_word(word) and not word[0].isupper() for word in words)
    n_unspaced = sum(len(_UNSPACED.findall(text)) for text in texts)
    return (
        n_unspaced >= 8 * len(texts)
        or _has_words(distinct, 8)
        or (_has_words(distinct, 3) and 2 * n_lower_case > len(words))
    )


def _value_counts(values: Values, options: ReadOptions) -> tuple[Values, np.ndarray]:
    """Return the distinct texts that are not missing values, and how often each occurs."""
    distinct, positions = factorized(values)
    text = text_of(distinct, [*MISSING_WORDS, *options.missing])
    return text.drop_null(), np.bincount(positions, minlength=len(text))[filled(text)]


def _why_identifier(column: Column, numbers: np.ndarray) -> str:
    """Return the reason to take a column of numbers as an identifier, or "" if it may hold measurements."""
    n_rows = len(numbers)
    first = numbers[:1000]
    has_id_name = IDENTIFIER_NAME.fullmatch(column.name)
    if not np.isfinite(first).all() or (first != first.round()).any() or len(np.unique(first)) * 2 <= len(first):
        return ""
    # An id such as a store's may repeat in the whole column, though hardly in the first rows.
    if has_id_name and len(np.unique(numbers)) * 2 <= n_rows:
        return ""
    if (np.diff(numbers) == 1).all():
        from_the_start = numbers[0] in (0, 1) and n_rows >= 10
        if has_id_name or from_the_start or n_rows >= 500 or (n_rows >= 3 and COUNTER_NAME.fullmatch(column.name)):
            return "it numbers the rows"
    if has_id_name:
        return "it identifies the rows"
    if n_rows >= 20 and numbers.min() in (0, 1) and np.ptp(numbers) == n_rows - 1 == len(np.unique(numbers)) - 1:
        return "it numbers the rows"
    padded = is_text(column.values) and matches(text_of(column.values[:1000]), r"0\d+").any()
    return "it identifies the rows" if padded and n_rows >= 10 and len(np.unique(numbers)) == n_rows else ""


def are_padded_codes(column: Column, options: ReadOptions) -> bool:
    """Say whether numerals are codes, such as the zip code 02134: of one width, with leading zeros, and repeated."""
    if not is_text(column.values) or not matches(text_of(column.values[:16]).drop_null(), r"\D*|\d+").all():
        return False
    if not pc.any(pc.match_substring_regex(column.values, r"^\s*0\d")).as_py():
        return False
    distinct, counts = _value_counts(column.coded, options)
    if not matches(distinct, r"\d+").all() or _are_mostly_distinct(len(distinct), counts.sum()):
        return False
    numbers = np.sort(np.asarray(distinct.cast(pa.float64())))
    if len(numbers) > FEW_VALUES and numbers[0] < np.ptp(numbers) and are_consecutive(numbers, step=1):
        return False  # These are amounts, which run from about 0 up.
    by_width = np.bincount(np.asarray(pc.utf8_length(distinct)), counts)
    is_padded = matches(distinct, r"0\d+")
    return bool(
        by_width.max() >= _SAME_WIDTH_SHARE * counts.sum() and counts[is_padded].sum() >= _PADDED_SHARE * counts.sum()
    )


def _are_mostly_distinct(n_distinct: int, n_cells: int) -> bool:
    return (n_distinct == n_cells >= 10) or (n_distinct > 30 and n_distinct * 2 > n_cells)


def _one_unit(distinct: Values, options: ReadOptions) -> str:
    """Return the unit that all numbers of a column share, or "".

    If some numbers have no unit, only a currency counts: beside a bare 200, the k of 5k is no unit.
    """
    text = signed(numerals(distinct, replace(options, decimal=None)))
    units = units_of(text)
    has_bare = (matches(text, NUMBER_LIKE) & ~matches(text, "[0.,]+")).any()
    return units[0] if len(units) == 1 and (not has_bare or matches(pa.array(units), CURRENCY)[0]) else ""


def _meant_as_numbers(distinct: Values, counts: np.ndarray, options: ReadOptions) -> bool:
    """Say whether a column holds numbers with some stray words or marks, and not categories or codes in digits."""
    if not matches(distinct, r"(?is).*(\p{Nd}|inf).*").any():
        return False
    if are_choices(distinct):
        return False
    text = numerals(distinct, options)
    amounts = signed(distinct)
    is_numeral = matches(text, NUMBER) | matches(distinct, NUMBER_LIKE)
    has_unit = matches(amounts, WITH_UNIT)
    is_marked = matches(distinct, f"{BRACKETED}|{MINUS_LAST}|{BOUND}") & ~has_unit
    has_fraction = matches(distinct, r".*\d[.,]\d.*")
    is_numeral |= is_marked
    with_unit = has_unit & ~is_numeral
    if with_unit.any():
        units = pa.array(units_of(amounts.filter(pa.array(with_unit))))
        measured = (
            with_unit.sum() > FEW_VALUES or (has_fraction | matches(distinct, r".*(\p{Sc}|%).*"))[with_unit].all()
        )
        if measured and (len(units) <= 2 or matches(units, CURRENCY).all()):
            is_numeral |= with_unit
    n_numbers = counts[is_numeral].sum()
    n_words = counts[~is_numeral].sum()
    few_words = n_words <= n_numbers / 20 or (n_words == 1 and n_numbers > 2)
    if few_words or (n_numbers and matches(distinct, NO_VALUE)[~is_numeral].all()):
        return True
    # Whole numbers among words may be categories, as in "2, 4, more", or ticket numbers of which some have letters.
    if matches(text, r"[-+]?\d+")[is_numeral].all():
        return is_numeral.sum() > FEW_VALUES and (~is_numeral).sum() < max(5, is_numeral.sum() / 10)
    return is_numeral.sum() > (~is_numeral).sum() or (is_numeral.sum() > FEW_VALUES and n_numbers > n_words)


def _role_of_words(name: str, distinct: Values, counts: np.ndarray, has_id_name: bool) -> Field:
    """Return the role of a column of text that holds neither numbers, dates nor the paths of existing files."""
    n_distinct = len(distinct)
    n_cells = int(counts.sum())
    if has_id_name:
        return Field(name, "identifier", "it identifies the rows")
    mostly_distinct = _are_mostly_distinct(n_distinct, n_cells)
    if (mostly_distinct or n_distinct > 1000) and _is_prose(distinct):
        return Field(name, "text")
    if mostly_distinct and _names_files(distinct):
        return Field(name, "identifier", "it names files that are not there")
    if (mostly_distinct or n_distinct > 1000) and pc.mean(pc.utf8_length(distinct)).as_py() > 60:
        return Field(name, "text") if _has_words(distinct, 3) else Field(name, "ignored", "it has long codes")
    if mostly_distinct:
        return Field(name, "identifier", f"it has {n_distinct:,} different texts in {n_cells:,} cells")
    if n_distinct > MOST_CATEGORIES:
        return Field(name, "ignored", f"it has more than {MOST_CATEGORIES:,} different texts")
    return Field(name, "symbol")

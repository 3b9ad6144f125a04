"""Numbers as people write them: with decimal commas, thousands marks, units and words for a missing value."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptpattern.errors import InputError, note, option
from ptpattern.schema.amounts import BOUND, MINUS_LAST, WITH_UNIT, opposite_bounds, signed, units_of, without_units
from ptpattern.schema.cells import Column, Values, filled, is_ascii, is_number, is_text, matches, plain_numbers, text_of
from ptpattern.schema.field import Field
from ptpattern.schema.read_options import ReadOptions

MISSING_WORDS = (
    "?",
    "NA",
    "N/A",
    "n/a",
    "na",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NAN",
    "-nan",
    "NULL",
    "null",
    "None",
    "\\N",
)
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:[-+]?inf(?:inity)?)"
ELAPSED = r"(?P<sign>-?)(?P<hours>\d+):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)"
THOUSANDS = {",": "comma", ".": "point", " ": "space", "'": "'"}
_WITH_THOUSANDS_COMMAS = ("$", "£", "¥", "₹", "USD")  # With these, the comma in $1,234 is a thousands mark.
_OTHER_DIGITS = r"[-+.,\d]*[^\P{Nd}\d][-+.,\x{ff0b}-\x{ff0e}\p{Nd}]*|[\x{ff0b}\x{ff0d}][.,\x{ff0c}\x{ff0e}\p{Nd}]+"


def grouped(mark: str) -> str:
    """Return the pattern of a number whose thousands are set apart by `mark`."""
    fraction = {",": r"\.", ".": ","}.get(mark, "[.,]")
    return rf"[-+]?[1-9]\d{{0,2}}(?:{_mark_pattern(mark)}\d{{2,3}})*{_mark_pattern(mark)}\d{{3}}(?:{fraction}\d*)?"


def _mark_pattern(mark: str) -> str:
    """Return the pattern of a thousands mark. Any kind of space, or of apostrophe, counts."""
    return {" ": r"\pZ", "'": r"['\x{2019}]"}.get(mark, re.escape(mark))


def decimal_mark(columns: Iterable[Values], sep: str, options: ReadOptions) -> str | None:
    """Return the decimal mark that columns of text use, or None if they do not show it."""
    if options.decimal or options.thousands in (".", ","):
        return options.decimal or {".": ",", ",": "."}[str(options.thousands)]
    samples = [values.cast(pa.string()) for values in (values[:1000] for values in columns)]
    cells = pa.chunked_array([chunk for part in samples for chunk in getattr(part, "chunks", [part])], pa.string())
    text = without_units(text_of(pc.unique(cells)), options.units)
    points = matches(text, r"[-+]?[\d, ']*\.\d+(?:[eE][-+]?\d+)?") & ~matches(text, grouped("."))
    commas = matches(text, r"[-+]?[\d.\pZ']*,\d+(?:[eE][-+]?\d+)?")
    # 1,234 alone could be either, but a file separated by semicolons is so because its decimal mark is the comma.
    has_millions = (matches(text, grouped(",")) & matches(text, ".*,.*,.*")).any()
    sure_commas = commas if sep == ";" and not has_millions else commas & ~matches(text, grouped(","))
    if points.sum() >= max(sure_commas.sum(), 1):
        return "."
    return "," if sure_commas.any() else None


def numerals(values: Values, options: ReadOptions) -> Values:
    """Return cells as text, with null for missing values, and with numbers as a program writes them.

    It takes off the units, thousands marks and decimal commas that `options` gives.
    """
    text = without_units(text_of(values, [*MISSING_WORDS, *options.missing]), options.units)
    if not is_ascii(text):
        text = _in_ascii_digits(pc.replace_substring(text, "\N{MINUS SIGN}", "-"))
    mark = options.thousands
    if mark:
        text = pc.if_else(matches(text, grouped(mark)), pc.replace_substring_regex(text, _mark_pattern(mark), ""), text)
    return _as_seconds(pc.replace_substring(text, ",", ".") if options.decimal == "," else text)


def _in_ascii_digits(text: Values) -> Values:
    """Rewrite numbers that have full-width digits, or those of another script."""
    spelt = pc.unique(text.filter(pa.array(matches(text, _OTHER_DIGITS))))
    narrow = (unicodedata.normalize("NFKC", cell) for cell in spelt.to_pylist())
    plain = ["".join(str(unicodedata.decimal(character, character)) for character in cell) for cell in narrow]
    return pc.coalesce(pa.array(plain, text.type).take(pc.index_in(text, spelt)), text)


def _as_seconds(text: Values) -> Values:
    """Write times such as 27:05:00, elapsed or of the day, as their seconds."""
    if not pc.any(pc.match_substring(text, ":")).as_py():
        return text
    parts = pc.extract_regex(text, f"^{ELAPSED}$")
    hours, minutes, seconds = (plain_numbers(pc.struct_field(parts, [at])) for at in (1, 2, 3))
    total = np.dot([3600, 60, 1], np.array([hours, minutes, seconds]))
    total = np.where(matches(text, "-.*"), -total, total)
    return pc.if_else(parts.is_valid(), pa.array(total).cast(text.type), text)


def _thousands_mark(column: Column, options: ReadOptions, usual: str = "") -> str:
    """Return a column's thousands mark if its cells leave no doubt, as 1,234.5 does and 1,234 does not, or "".

    `usual` is the mark that its earlier rows had.
    """
    if options.thousands or not is_text(column.values) or (column.floats is not None and usual != "."):
        return ""
    text = without_units(text_of(column.coded.dictionary), options.units)
    for mark in THOUSANDS:
        is_grouped = matches(text, grouped(mark))
        if not is_grouped.any():
            continue
        may_be_decimal = matches(text, r"[-+]?\d*[.,]\d*")
        is_disproved = (may_be_decimal & ~is_grouped & matches(text, f".*{_mark_pattern(mark)}.*")).any()
        is_known = mark == usual != options.decimal and (mark != "." or options.decimal == ",")
        if not is_disproved and (is_known or (is_grouped & ~may_be_decimal).any()):
            return mark
    return ""


def try_numbers(column: Column, options: ReadOptions) -> np.ndarray | None:
    """Return a column as float64 with NaN for missing values, or None if some cell is not a number."""
    may_be_plain = is_number(column.values) or (is_text(column.values) and options.thousands != ".")
    numbers = column.floats if may_be_plain else None
    if numbers is None and plain_numbers(numerals(column.values[:16], options)) is not None:
        numbers = plain_numbers(numerals(column.values, options))
    if numbers is None:
        return None
    missing_codes = [float(code) for code in options.missing if re.fullmatch(NUMBER, code)]
    if missing_codes:
        numbers = np.where(np.isin(numbers, missing_codes), np.nan, numbers)
    return numbers


def _refuse_thousands_points(column: Column, reason: str, other_remedy: str = "") -> None:
    """Refuse a column in which every point could be a thousands mark, as in 3.440. `reason` says why it may be."""
    text = column.values.cast(pa.string())
    with_point = np.flatnonzero(np.asarray(pc.match_substring(text, ".").fill_null(False)))
    if len(with_point) and matches(text_of(text.take(with_point)), grouped(".")).all():
        cause = f"{text[with_point[0]].as_py().strip()!r} seems to have a thousands mark, as {reason}"
        raise column.refusal(with_point[0], cause, option("thousands", "point") + other_remedy)


def _without_marks(column: Column, options: ReadOptions, unit: str) -> tuple[Column, ReadOptions]:
    """Return a column without its unit, brackets and bounds, and the options with the decimal mark that it shows."""
    distinct = text_of(column.coded.dictionary, options.missing)
    bare = without_units(signed(distinct), (unit,) if unit else ())
    if bare.equals(distinct):
        return column, options
    opposite = opposite_bounds(distinct)
    if opposite:
        position = int(np.argmax(np.asarray(pc.equal(text_of(column.values), opposite[1]).fill_null(False))))
        cause = f"{opposite[1]!r} and {opposite[0]!r} would both count as the number in them"
        raise column.refusal(position, cause, column.other_role().removeprefix(", or "))
    bounds = distinct.filter(pa.array(matches(distinct, BOUND))).to_pylist()
    if bounds:
        note(f"column {column.name!r} has bounds, such as {bounds[0]!r}. Each counts as the number in it.")
    decimal = decimal_mark([bare], "", replace(options, decimal=None)) or options.decimal
    return replace(column, values=bare.take(column.coded.indices)), replace(options, decimal=decimal)


def to_numbers(column: Column, options: ReadOptions, field: Field | None = None) -> tuple[np.ndarray, Field]:
    """Return a column as float64 with NaN where missing, and its field with any thousands mark.

    A cell that is not a number is refused.
    """
    field = field or Field(column.name, "number")
    written = column.values
    if is_text(written) and try_numbers(column, options) is None:
        column, options = _without_marks(column, options, field.unit)
    implied = "," if field.unit in _WITH_THOUSANDS_COMMAS else ""
    mark = _thousands_mark(column, options, field.format or implied)
    if mark:
        field = field._replace(format=field.format or mark)
        options = replace(options, thousands=mark, decimal=None if mark in ".," else options.decimal)
        options = replace(options, decimal=decimal_mark([column.values], "", options))
    numbers = _finite_numbers(column, options)
    ambiguity = column.decimal_ambiguity
    if column.settled:
        has_shrunk = (field.high or 0) >= 1000 and not (abs(numbers) >= 1000).any()
        ambiguity = f"training had values up to {field.high:,.0f}" if has_shrunk else ""
    if ambiguity and is_text(written) and not (options.decimal or options.thousands):
        _refuse_thousands_points(column, ambiguity, f", or {option('decimal', 'point')} if it is a decimal point")
    if field.unit == "%" and is_text(written):  # 5% becomes 0.05, which is how a spreadsheet stores it.
        numbers = np.where(matches(written, ".*%.*"), numbers / 100, numbers)
    return numbers, field


def _finite_numbers(column: Column, options: ReadOptions) -> np.ndarray:
    numbers = try_numbers(column, options)
    if numbers is None:
        text = numerals(column.values, options)
        raise _not_a_number(column, np.flatnonzero(filled(text) & ~matches(text, NUMBER)), options)
    if options.decimal == "," and options.thousands != "." and is_text(column.values):
        _refuse_thousands_points(column, "this file has decimal commas")
    infinite = np.isinf(numbers)
    if infinite.any():
        position = int(infinite.argmax())
        offer = treating_as_missing(np.unique(numbers[infinite]).astype(str).tolist(), options)
        cause = f"{column.values[position].as_py()!r} is infinity, which no model can use"
        raise column.refusal(position, cause, offer)
    return numbers


def units_taken_off(fields: Iterable[Field]) -> str:
    """Return the note that lists the units which were taken off some columns."""
    units = []
    for field in fields:
        phrase = f"{field.unit} in {field.name!r}"
        if field.unit == "%":
            phrase += ", so 5% is 0.05"
        units.append(phrase)
    if len(units) > 5:
        units = [*units[:5], "and more"]
    return f"numbers are read without their unit: {'; '.join(units)}."


def treating_as_missing(cells: list[str], options: ReadOptions) -> str:
    """Return the remedy that offers to treat some cells as missing values."""
    setting = option("missing", [*options.missing, *cells[:6]])
    return f"{setting} to treat {'it' if len(cells) == 1 else 'such cells'} as missing"


def _not_a_number(column: Column, positions: np.ndarray, options: ReadOptions) -> InputError:
    """Return the error for the first of the cells at `positions`, with its likeliest cause and a remedy."""
    cells = text_of(column.values.take(positions))
    position = positions[0]
    shown = cells[0].as_py()
    bare = without_units(cells[:1], options.units)
    decimal_comma = matches(bare, r"[-+]?\d*,\d+")[0]
    for mark, name in THOUSANDS.items():
        if matches(bare, grouped(mark))[0]:
            offer = option("thousands", name)
            offer += f", or {option('decimal', 'comma')} if it is a decimal comma" if decimal_comma else ""
            return column.refusal(position, f"{shown!r} seems to have a thousands mark", offer)
    if matches(bare, MINUS_LAST)[0]:  # treating these as missing would take out every negative number
        cause = f"{shown!r} may be a grade, or a negative number, which needs its minus sign in front"
        return column.refusal(position, cause, column.other_role().removeprefix(", or "))
    if decimal_comma:
        cause = "seems to have a decimal comma"
        offer = option("decimal", "comma")
    elif matches(bare, WITH_UNIT)[0]:
        units = list(dict.fromkeys([*options.units, *units_of(cells)[:5]]))
        cause = "has a unit that not all of the column's numbers have"
        offer = f"{option('units', units)} to take it off"
    else:
        cause = "is not a number"
        offer = treating_as_missing(pc.unique(cells).to_pylist(), options)
    return column.refusal(position, f"{shown!r} {cause}", offer + column.other_role())

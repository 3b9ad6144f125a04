"""Numbers as people write them: with decimal commas, thousands marks, units and words for a gap."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptpattern.data.cells import Column, Values, filled, is_number, matches, quoted, text_of
from ptpattern.data.reading import Reading

GAPS = ("?", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NAN", "-nan", "NULL", "null", "None", "\\N")
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:[-+]?inf(?:inity)?)"
NUMBER_LIKE = r"[-+\x{2212}]?(?:\d+(?:[.,'\x{2019} \x{a0}\x{202f}]\d{2,3})*[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
WITH_UNIT = rf"[-+]?\p{{Sc}} ?(?:{NUMBER_LIKE})|(?:{NUMBER_LIKE})\pZ?(?:\p{{Sc}}|%|°?\pL[\pL/²³]{{0,4}})"
THOUSANDS = {",": "comma", ".": "point", " ": "space", "'": '"\'"'}


def grouped(mark: str) -> str:
    """Return the pattern of a number whose thousands are set apart by `mark`."""
    fraction = {",": r"\.", ".": ","}.get(mark, "[.,]")
    return rf"[-+]?[1-9]\d{{0,2}}(?:{_spellings(mark)}\d{{2,3}})*{_spellings(mark)}\d{{3}}(?:{fraction}\d*)?"


def _spellings(mark: str) -> str:
    return {" ": r"\pZ", "'": r"['\x{2019}]"}.get(mark, re.escape(mark))


def decimal_mark(columns: Iterable[Values], sep: str, reading: Reading) -> str | None:
    """Return the decimal mark that columns of text use, or None if they do not show it."""
    if reading.decimal or reading.thousands in (".", ","):
        return reading.decimal or {".": ",", ",": "."}[str(reading.thousands)]
    samples = [values.cast(pa.string()) for values in (values[:1000] for values in columns)]
    cells = pa.chunked_array([chunk for part in samples for chunk in getattr(part, "chunks", [part])], pa.string())
    text = _without_units(text_of(pc.unique(cells)), reading)
    points = matches(text, r"[-+]?[\d, ']*\.\d+(?:[eE][-+]?\d+)?") & ~matches(text, grouped("."))
    commas = matches(text, r"[-+]?[\d.\pZ']*,\d+(?:[eE][-+]?\d+)?")
    # 1,234 alone could be either, but a file separated by semicolons is so because its decimal mark is the comma.
    sure = commas if sep == ";" else commas & ~matches(text, grouped(","))
    if points.sum() >= max(sure.sum(), 1):
        return "."
    return "," if sure.any() else None


def plain_numbers(values: Values) -> Values | None:
    """Return values as float64 if each is a number as a program writes it, or null."""
    with suppress(pa.ArrowInvalid):
        values[:16].cast(pa.float64(), safe=False)  # each cell that fails is slow, so try a few first
        return values.cast(pa.float64(), safe=False)
    return None


def numerals(values: Values, reading: Reading) -> Values:
    """Return text without its gaps, and with the numbers that `reading` explains written as a program would."""
    text = _without_units(text_of(values, [*GAPS, *reading.missing]), reading)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    if mark := reading.thousands:
        text = pc.if_else(matches(text, grouped(mark)), pc.replace_substring_regex(text, _spellings(mark), ""), text)
    return pc.replace_substring(text, ",", ".") if reading.decimal == "," else text


def _without_units(text: Values, reading: Reading) -> Values:
    if not reading.units:
        return text
    unit = "|".join(map(re.escape, sorted(reading.units, key=len, reverse=True)))
    return pc.replace_substring_regex(text, rf"^([-+]?)(?:{unit})?\pZ*(.*?\d)\pZ*(?:{unit})?$", r"\1\2")


def try_numbers(column: Column, reading: Reading) -> np.ndarray | None:
    """Return a column as float64 with NaN for gaps, or None if some cell is not a number."""
    values = column.values
    if (parsed := plain_numbers(values) if is_number(values) or _is_plain(values, reading) else None) is None:
        parsed = plain_numbers(numerals(values, reading))
    if parsed is None:
        return None
    if reading.decimal == "," and reading.thousands != "." and not is_number(values):
        _refuse_thousands_points(column)
    numbers = np.asarray(parsed)
    if codes := [float(code) for code in reading.missing if re.fullmatch(NUMBER, code)]:
        numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
    return numbers


def _is_plain(values: Values, reading: Reading) -> bool:
    return reading.thousands != "." and not pa.types.is_boolean(values.type)


def _refuse_thousands_points(column: Column) -> None:
    text = column.values.cast(pa.string())
    pointed = np.flatnonzero(np.asarray(pc.match_substring(text, ".").fill_null(False)))
    if len(pointed) and matches(text_of(text.take(pointed)), grouped(".")).all():
        cause = f"{text[pointed[0]].as_py().strip()!r} seems to have a thousands mark, as this file has decimal commas"
        raise column.refusal(pointed[0], cause, "data.thousands=point")


def to_numbers(column: Column, reading: Reading) -> np.ndarray:
    """Return a column as float64 with NaN for gaps, or refuse the first cell that is not a finite number."""
    numbers = try_numbers(column, reading)
    if numbers is None:
        text = numerals(column.values, reading)
        raise _not_a_number(column, int(np.argmax(filled(text) & ~matches(text, NUMBER))), reading)
    if (infinite := np.isinf(numbers)).any():
        position = int(infinite.argmax())
        option = f"data.missing=['{numbers[position]}'] to treat it as a gap"
        raise column.refusal(
            position, f"{column.values[position].as_py()!r} is infinity, which no model can use", option
        )
    return numbers


def _not_a_number(column: Column, position: int, reading: Reading) -> Exception:
    cell = text_of(column.values[position : position + 1])
    shown, bare = cell[0].as_py(), _without_units(cell, reading)
    for mark, name in THOUSANDS.items():
        if matches(bare, grouped(mark))[0] and mark != reading.decimal:
            either = ", or data.decimal=comma if it is a decimal comma" * bool(matches(bare, r"[-+]?\d+,\d+")[0])
            return column.refusal(
                position, f"{shown!r} seems to have a thousands mark", f"data.thousands={name}{either}"
            )
    symbolic = f"data.symbolic=[{quoted(column.name)}] if the column holds symbols"
    if matches(bare, r"[-+]?\d*,\d+")[0]:
        return column.refusal(
            position, f"{shown!r} seems to have a decimal comma", f"data.decimal=comma, or {symbolic}"
        )
    if matches(bare, WITH_UNIT)[0]:
        units = [*reading.units, re.sub(r"[-+\d.,'\s]", "", bare[0].as_py())]
        option = f"data.units=[{','.join(map(quoted, units))}] to take the unit off, or {symbolic}"
        return column.refusal(position, f"{shown!r} is a number with a unit", option)
    gaps = ",".join(map(repr, [*reading.missing, shown]))
    option = f"data.missing=[{gaps}] to treat it as a gap, or {symbolic}"
    return column.refusal(position, f"{shown!r} is not a number", option)

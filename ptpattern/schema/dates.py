"""Dates in the common spellings, with no guess between day and month."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ptpattern.errors import InputError, note, option
from ptpattern.schema.cells import Column, Values, matches, text_of
from ptpattern.schema.field import Field
from ptpattern.schema.numerals import MISSING_WORDS, treating_as_missing
from ptpattern.schema.read_options import ReadOptions

ISO = "ISO8601"
_ISO_LIKE = r"\d{4}-\d\d?-\d.*"
_FIRST_YEARS = range(1906, 1970)  # Two-digit years are placed in a 100-year window that starts in one of these.
_EITHER_ORDER = ("%d/%m/", "%d-%m-", "%m/%d/", "%m-%d-")
FORMATS = [
    *(start + year for start in _EITHER_ORDER for year in ("%Y", "%y")),
    *("%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
]
_MONTHS = ("%Y-%m", "%Y/%m", "%YM%m", "%m/%Y", "%m-%Y", "%b %Y", "%B %Y", "%b-%Y")
TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
DATE_LIKE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/](?:\d\d){1,2}|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    r"|\d\d?[ -][A-Za-z]{3,9}[ -](?:\d\d){1,2}|[A-Za-z]{3,9} \d\d?,? \d{4})(?:[ T]\d\d?:\d\d.*)?"
)


def is_date(values: Values) -> bool:
    return pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)


def are_dates(distinct: Values, counts: np.ndarray, options: ReadOptions) -> bool:
    """Return whether most cells of a column, given as its distinct texts and their counts, are dates."""
    distinct = distinct[:200]
    counts = counts[:200]
    is_date_like = matches(distinct, DATE_LIKE)
    if not options.date_format and counts[is_date_like].sum() * 2 <= counts.sum():
        return False
    return any(counts[~np.isnat(dates)].sum() * 2 > counts.sum() for dates in _readings(distinct, options).values())


def to_dates(column: Column, options: ReadOptions, field: Field) -> tuple[np.ndarray, Field]:
    """Return a column as datetime64 in UTC, and its field with the dates' format.

    In training, the field's range is also widened to cover these dates.
    """
    if is_date(column.values):
        dates = np.asarray(column.values).astype("datetime64[us]")
        form = field.format or ISO
    else:
        dates, form = _from_text(column, options, field)
    days = np.append(days_of(dates), np.array([field.low, field.high], dtype=float))
    if column.settled or np.isnan(days).all():
        return dates, field._replace(format=form)
    return dates, field._replace(format=form, low=float(np.nanmin(days)), high=float(np.nanmax(days)))


def _from_text(column: Column, options: ReadOptions, field: Field) -> tuple[np.ndarray, str]:
    """Return the dates in a column of text, and the format that reads them. Refuse bad and ambiguous cells."""
    text = text_of(column.values, [*MISSING_WORDS, *options.missing])
    earlier_format = field.format
    distinct = pc.unique(text).drop_null()
    codes = np.asarray(pc.index_in(text, distinct).fill_null(-1))
    readings = _readings(distinct, options, earlier_format)
    failures = {form: np.isnat(dates).sum() for form, dates in readings.items()}
    best, *rivals = [form for form in readings if failures[form] == min(failures.values())]
    dates = readings[best]

    def refusal(is_bad: np.ndarray, cause: str, offer: str) -> InputError:
        cell = distinct[int(is_bad.argmax())].as_py()
        return column.refusal(int((codes == is_bad.argmax()).argmax()), f"{cell!r} {cause}", offer)

    if failures[best]:
        non_dates = distinct.filter(pa.array(np.isnat(dates))).to_pylist()
        offer = f"{option('date_format')}, or {treating_as_missing(non_dates, options)}{column.other_role()}"
        raise refusal(np.isnat(dates), "is not a date like the others", offer)
    for rival in rivals:
        if best in (earlier_format, options.date_format):
            break
        differ = readings[rival] != dates
        if differ.any():
            offer = f"{option('date_format', best)} or {option('date_format', rival)}"
            raise refusal(differ, "could have the day or the month first", offer)
    if "%y" in best:
        is_short = ~matches(distinct, _ISO_LIKE)
        if is_short.any():
            dates[is_short] = _in_century(dates[is_short], column, options, field)
    return np.append(dates, np.datetime64("NaT", "us"))[codes], best


def _in_century(dates: np.ndarray, column: Column, options: ReadOptions, field: Field) -> np.ndarray:
    """Move dates with two-digit years into a window of 100 years.

    The window starts at the option `first_year`, or else where `_first_year` puts it.
    """
    years = pd.DatetimeIndex(dates).year.to_numpy()
    first = options.first_year or _first_year(years, field, column.settled)
    meant = first + (years - first) % 100
    known = _years_of(field)
    if not options.first_year and not (known and known[0] - 10 <= meant.min() and meant.max() <= known[-1] + 10):
        span = " to ".join(dict.fromkeys(map(str, (meant.min(), meant.max()))))
        remedy = "parse the dates yourself" if column.lines is None else f"pass the earliest as {option('first_year')}"
        note(f"column {column.name!r} has years of two digits, read as {span}. If that is wrong, {remedy}.")
    months = dates.astype("datetime64[M]")
    return months + (12 * (meant - years)).astype("timedelta64[M]") + (dates - months)


def _years_of(field: Field) -> range:
    """Return the years that a field's range covers: those of the rows that were read before."""
    if field.low is None or field.high is None:
        return range(0)
    first, last = (pd.Timestamp(int(day), unit="D").year for day in (field.low, field.high))
    return range(first, last + 1)


def _first_year(years: np.ndarray, field: Field, is_settled: bool) -> int:
    """Return the start of the 100-year window for two-digit years, so that neighbouring years stay together.

    The window covers the years of the rows that were read before. After training, it depends on the training years
    alone. Half of its spare years then come after them, or nine tenths if they span over 50 years and reach 2000.
    """
    known = _years_of(field)
    if not known:
        return _amid_longest_stretch(years, _FIRST_YEARS)
    earliest = known[-1] - 99
    starts = range(earliest, max(earliest, known[0]) + 1)
    if not is_settled:
        return _amid_longest_stretch(years, starts)
    runs_to_the_present = known[-1] >= 2000 and len(known) > 50
    tenths_for_later_years = 9 if runs_to_the_present else 5
    return starts[len(starts) * tenths_for_later_years // 10]


def _amid_longest_stretch(years: np.ndarray, starts: range) -> int:
    """Return the year among `starts` in the middle of the longest stretch without dates, comparing last two digits."""
    taken = starts[0] + (years - starts[0]) % 100
    taken = np.unique([starts[0] - 1, *taken[taken < starts[-1]], starts[-1]])
    stretches = np.diff(taken)
    if stretches.max() == 1:
        return starts[len(starts) // 2]
    return int(taken[stretches.argmax()] + (stretches.max() + 1) // 2)


def periods(cells: pd.Series) -> np.ndarray | None:
    """Return the first day of each month or quarter, or None unless all cells are months or quarters.

    Only the time column is read so. In a feature, 2010-11 may be a season.

    >>> periods(pd.Series(["2023-07", "2023 Q4"])).astype("datetime64[D]").astype(str).tolist()
    ['2023-07-01', '2023-10-01']
    """
    cells = cells.astype("string").str.strip()
    cells = cells.str.replace(
        r"^(\d{4})[- ]?Q([1-4])$", lambda found: f"{found[1]}-{3 * int(found[2]) - 2}", regex=True
    )
    readings = (_parsed(cells, form) for form in _MONTHS)
    return next((months for months in readings if (np.isnat(months) == cells.isna()).all()), None)


def days_of(dates: np.ndarray) -> np.ndarray:
    """Return the days since 1970 as float64, with NaN for missing values."""
    return (dates - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _readings(distinct: Values, options: ReadOptions, earlier_format: str = "") -> dict[str, np.ndarray]:
    """Return the dates that each plausible format gives, by format. Any format admits ISO dates too.

    The user's format comes first, and then the one that the column's earlier rows had.
    """
    cells = pd.Series(distinct.to_pylist(), dtype=object)
    iso = _parsed(cells.where(matches(distinct, _ISO_LIKE)), ISO)
    preferred = [form for form in (options.date_format, earlier_format) if form and form != ISO]
    readings = {}
    for form in dict.fromkeys([*preferred, *FORMATS]):
        spellings = [form] if "%H" in form or "%I" in form else [form + time for time in TIMES]
        # Dates with the day before the month, as in %Y-%d-%m, look like ISO dates but must not be read as such.
        dates = np.full_like(iso, "NaT") if form.startswith("%Y-%d") else iso.copy()
        samples = cells[np.isnat(dates)].head(20).tolist()
        if any(_fits(sample, spelling) for sample in samples for spelling in spellings):
            for spelling in spellings:
                dates[np.isnat(dates)] = _parsed(cells[np.isnat(dates)], spelling)
            readings[form] = dates
    return readings or {earlier_format or ISO: iso}


def _fits(cell: str, spelling: str) -> bool:
    with suppress(ValueError, re.error):
        return bool(datetime.strptime(cell, spelling))
    return False


def _parsed(cells: pd.Series, spelling: str) -> np.ndarray:
    dates = pd.to_datetime(cells, format=spelling, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).to_numpy().astype("datetime64[us]")

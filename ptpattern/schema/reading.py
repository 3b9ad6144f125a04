"""Reading a column's cells as the values of its role. Files and frames both come through here."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ptpattern.errors import InputError, listing, option
from ptpattern.schema.cells import Column, coded_categories, text_of
from ptpattern.schema.dates import periods, to_dates
from ptpattern.schema.field import Field
from ptpattern.schema.numerals import to_numbers
from ptpattern.schema.read_options import ReadOptions
from ptpattern.schema.roles import choose_role


def read_column(column: Column, options: ReadOptions, field: Field) -> tuple[Any, Field]:
    """Return a column's values in the type of its field's role, and the field with any format found in them.

    Numbers are float64, dates are datetime64, categories are `CodedCategories`, and all else is a Series of text.
    """
    if field.role == "number":
        return to_numbers(column, options, field)
    if field.role == "date":
        if column.date_format:
            options = replace(options, date_format=column.date_format)
        return to_dates(column, options, field)
    if field.role == "symbol":
        return coded_categories(column.coded, options.missing), field
    return text_of(column.values).to_pandas(), field


def read_times(column: Column, options: ReadOptions) -> np.ndarray:
    """Return the numbers or dates that put the rows in order. A month or a quarter counts as its first day."""
    if column.date_format:
        field = Field(column.name, "date")
    else:
        field = choose_role(column, options, keep=True) or Field(column.name, "number")
    if field.role in ("number", "date"):
        times, _ = read_column(column, options, field)
    else:
        times = _read_periods(column)
    is_missing = pd.isna(times)
    if is_missing.any():
        raise column.refusal(int(is_missing.argmax()), "the row has no time")
    return times


def _read_periods(column: Column) -> np.ndarray:
    cells = text_of(column.values, ["?"]).to_pandas()
    starts = periods(cells)
    if starts is None:
        found = f"{option('time')} has {listing(cells.dropna().unique(), 3)}, which are not all dates or numbers"
        remedy = "number them" if column.lines is None else f"pass {option('date_format')}"
        raise InputError(f"{found}. Write the times as in 2024-03-31, or {remedy}.")
    return starts

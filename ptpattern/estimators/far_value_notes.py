"""Telling the user which values were far outside their column, and what became of them."""

from collections.abc import Sequence

from ptpattern.errors import listing, note
from ptpattern.features.far_bands import Band
from ptpattern.features.far_values import FarValues
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.schema import Schema

_MOST_TOLD = 4  # bands of far values that the note describes in full


def tell_of_far_values(pipeline: Pipeline) -> None:
    """Give a note on the far values that a pipeline found in training.

    An ensemble has a `FarValues` step for each member and fold. Only the first is described.
    """
    step = next((part for part in pipeline.module.modules() if isinstance(part, FarValues)), None)
    if step:
        tell_of_bands(pipeline.schema, step.bands, step.monotone_)


def tell_of_bands(schema: Schema, bands: Sequence[tuple[int, Band]], monotone: Sequence[int] = ()) -> None:
    """Give a note on some bands of far values. `monotone` has the positions of the columns that keep their order."""
    told = [_in_words(schema, column, band, column in monotone) for column, band in bands[:_MOST_TOLD]]
    others = dict.fromkeys(schema.columns.names[column] for column, _ in bands[_MOST_TOLD:])
    if others:
        told.append(f"there are more in {listing(others, 5)}")
    note(f"some values lie far outside the rest of their column, and do not set its scale: {'; '.join(told)}.")


def _in_words(schema: Schema, column: int, band: Band, is_monotone: bool) -> str:
    ends = dict.fromkeys(schema.format_value(column, end) for end in (band.low, band.high))
    rows = "1 row" if band.rows == 1 else f"{band.rows:,} rows"
    if band.treatment == "apart":
        outcome = "gets an effect of its own"
    elif is_monotone:
        outcome = f"counts as {schema.format_value(column, band.limit)}, to keep the column monotone"
    elif band.treatment == "clipped":
        outcome = f"counts as {schema.format_value(column, band.edge)}"
    else:
        outcome = "counts as missing"
    return f"in {schema.columns.names[column]!r}, {' to '.join(ends)} ({rows}) {outcome}"

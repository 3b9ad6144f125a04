"""Giving each column of images, sound or text its encoder: the user's, or else the one that needs no download."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.base import clone

from ptpattern.data import find_column
from ptpattern.errors import InputError, option
from ptpattern.features import Encoder, LogMel, NGrams, Pixels
from ptpattern.runtime import Run
from ptpattern.schema import Schema
from ptpattern.schema.arrays import as_rows, column_of
from ptpattern.schema.cells import text_of

_DEFAULT_ENCODERS = {"image": Pixels, "sound": LogMel, "text": NGrams}
_SAMPLED_CELLS = 32  # cells from which an encoder chooses its image size or sampling rate


def encoders_among(steps: Any) -> list[Encoder]:
    """Return the encoders in the option `features`, which may be any value that the user gave."""
    return [step for step in steps if isinstance(step, Encoder)] if isinstance(steps, list | tuple) else []


def with_encoders(
    schema: Schema, steps: Sequence[Any] | None, X: Any, rows: int | None, run: Run, shape: Sequence[int]
) -> Schema:
    """Return the schema with an encoder for each column of images, sound or text.

    If X is only a part of the table, `rows` is the table's length. `shape` is the input shape that the model asks for,
    or empty.
    """
    images = [name for name, kind in schema.media.items() if kind == "image" and len(shape) == 3]
    chosen: dict[str, Encoder] = {name: Pixels(list(shape[1:]), grey=shape[0] == 1) for name in images}
    # An encoder that names its columns comes last, and so overrides one that takes all columns of its kind.
    for step in sorted(encoders_among(steps), key=lambda step: step.columns is not None):
        step.check()
        chosen |= dict.fromkeys(_columns_of(step, schema), step)
    if not schema.media:
        return schema
    frame = pd.DataFrame(as_rows(X))
    names = [field.name for field in schema.fields]
    encoders = {}
    for name, kind in schema.media.items():
        cells = text_of(column_of(name, frame.iloc[:, names.index(name)]).values).drop_null()
        if not cells:
            raise InputError(f"column {name!r} is empty. Pass {option('drop', [name])}.")
        sample = cells.take(list(range(0, len(cells), 1 + len(cells) // _SAMPLED_CELLS))).to_pylist()
        encoders[name] = clone(chosen.get(name) or _DEFAULT_ENCODERS[kind]()).settle(sample, kind, rows or len(frame))
    return replace(schema, encoders=encoders, run=run)


def _columns_of(step: Encoder, schema: Schema) -> list[str]:
    """Return the names of the columns that an encoder is to read. Raise if it has none, or cannot read one."""
    names = [field.name for field in schema.fields]
    readable = [name for name, kind in schema.media.items() if step.reads(kind)]
    wanted = readable if step.columns is None else [names[find_column(each, names, "columns")] for each in step.columns]
    if not wanted or not set(wanted) <= set(readable):
        found = (
            "; ".join(f"{name!r} is {kind}" for name, kind in schema.media.items())
            or "no column is of images, sound or text"
        )
        remedy = f"Check the paths of any files, or name a column of free text in {option('text')}."
        raise InputError(f"{step!r} has nothing that it can read: {found}. {remedy}")
    return wanted

"""The schema of rows that are arrays, such as images, and not lines of a table."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from torch import Tensor

from ptpattern.data import Columns
from ptpattern.data.items import Items
from ptpattern.data.layout import Array
from ptpattern.data.magnitudes import extremes, require_moderate
from ptpattern.schema.arrays import as_rows, refuse_infinity
from ptpattern.schema.field import Field
from ptpattern.schema.schema import Schema
from ptpattern.schema.usual_values import UsualValues

_NUMBER = Field("", "number")


def _each_number(schema: "ArraySchema") -> tuple[Field, ...]:
    """Return a field for each number of a row. All of them share the schema's one range."""
    return tuple(schema.values._replace(name=name) for name in schema.plain.names)


@dataclass(frozen=True)
class ArraySchema(Schema):
    """The shape of a row, the layout of a dataset's items, and one range for all their numbers.

    It stores nothing for each number, such as each pixel. `fields` is made on first use, by code that takes the numbers
    one by one, such as the reader of a CSV file of pixels.

    >>> ArraySchema.of(np.zeros((5, 3, 224, 224), np.float32))
    ArraySchema(shape=(3, 224, 224))
    """

    fields: tuple[Field, ...] = field(default=cached_property(_each_number), init=False, compare=False)  # type: ignore[arg-type]
    named: bool = False
    values: Field = _NUMBER  # the range and missing share of all numbers in training; not measured for a dataset

    @classmethod
    def of(cls, X: Any) -> Self:
        """Learn the schema of a dataset's items, or of an array of more than two axes."""
        if isinstance(X, Items):
            layout = X.source.first.layout
            shape = layout[0].shape if len(layout) == 1 else ()
            return cls(shape=shape or (X.source.width,), layout=layout)
        unmeasured = cls(shape=tuple(X.shape[1:]))
        x = unmeasured.encode(X, warn=False)
        low, high, missing_counts = extremes(x)
        if np.isinf([low, high]).any():
            refuse_infinity(x, unmeasured.plain.names)
        require_moderate(low, high, range(x.shape[1]), is_float32=x.itemsize == 4)
        least = float(np.fmin.reduce(low))
        greatest = float(np.fmax.reduce(high))
        values = _NUMBER._replace(low=least, high=greatest, gaps=float(missing_counts.max() / len(x)))
        return cls(shape=unmeasured.shape, values=values)

    def __repr__(self) -> str:
        return f"ArraySchema(shape={self.shape})"

    @cached_property
    def plain(self) -> Columns:
        arrays = self.layout or [Array("", self.shape, "")]
        return Columns.numeric(
            f"{key}={at}" if key else at for key, shape, _ in arrays for at in range(math.prod(shape))
        )

    @cached_property
    def media(self) -> dict[str, str]:
        return {}

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def _encode_plain(self, X: Any, warn: bool) -> Tensor:
        """Return the rows as numbers.

        The slow way, column by column, is taken only if there is something to convert or to warn of.
        """
        rows = as_rows(X)
        is_ready = isinstance(rows, Tensor) and rows.shape[1] == self.width
        if is_ready and (not warn or self._are_usual(rows)):
            return rows
        return super()._encode_plain(X, warn)

    def _are_usual(self, rows: Tensor) -> bool:
        min_and_max = np.array([float(end) for end in rows.detach().aminmax()])
        return UsualValues([self.values]).cover(min_and_max)

    def with_more_rows(self, x: Tensor, earlier_rows: int) -> Self:
        return self  # Only a dataset comes in batches, and its range is not kept.

    def to_json(self) -> dict[str, Any]:
        values = {"low": self.values.low, "high": self.values.high, "gaps": self.values.gaps}
        return {"shape": list(self.shape), "layout": self.layout, "values": values}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        layout = tuple(Array(*each) for each in saved["layout"])
        return cls(shape=tuple(saved["shape"]), layout=layout, values=_NUMBER._replace(**saved["values"]))

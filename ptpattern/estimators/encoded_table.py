"""A labelled table, encoded once for any number of fits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from xxhash import xxh3_128

from ptpattern.data import (
    Dataset,
    Rows,
    checked_weights,
    find_column,
    group_codes,
    group_weights,
    warn_of_another_order,
    warn_of_weightless_classes,
)
from ptpattern.data.items import Items, labels_of
from ptpattern.errors import InputError, note, option
from ptpattern.estimators.training_summary import TrainingSample
from ptpattern.runtime import Run
from ptpattern.schema import Labels, Schema
from ptpattern.schema.entities import repeated_entity
from ptpattern.schema.field import MEDIA, Field
from ptpattern.schema.read_options import texts_of
from ptpattern.schema.times import time_ranks


@dataclass(frozen=True)
class EncodedTable:
    """Roles and codes do not depend on labels, and steps learn only the symbols that their own rows have.

    So a fold that is cut from the encoded rows is fitted as if it had been encoded alone.
    """

    schema: Schema
    labels: Labels
    parts: Sequence[Rows]  # a list of one, or the parts of a stream
    row_numbers: Any = None  # (N,), their lines or their index; by default their positions. No cell names a row.
    source: Mapping[str, Any] | None = None  # how their file was read

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        weight: Any,
        groups: Any,
        schema: Schema,
        labels: Labels | None = None,
        time: Any = None,
        lazily: bool = False,
    ) -> Self:
        x, y = schema.encode(X, warn=labels is not None, lazily=lazily).detach(), labels_of(X, y)
        warn_of_another_order(X, y=y, sample_weight=weight, groups=groups, time=time)
        if isinstance(x, Items):
            x = x.source.survey.handles[x.positions]
        is_whole = labels is None
        labels, indexes = (labels, labels.encode(y)) if labels else Labels.with_indexes(y)
        if len(indexes) != len(x):
            raise InputError(f"X has {len(x):,} rows but y has {len(indexes):,}: inconsistent numbers of samples.")
        if not is_whole and indexes.min() < 0:
            raise InputError("y has a label that is not one of the classes. Name them all in the first call.")
        indexes = indexes.to(x.device)
        rows = Rows(x, indexes, checked_weights(weight, len(x), x.device), group_codes(groups, len(x), x.device))
        if (ranks := time_ranks(time, X, len(x))) is not None:
            rows = replace(rows, time=ranks.to(x.device))
        if is_whole and rows.weight is not None:
            warn_of_weightless_classes(group_weights(indexes, rows.weight, len(labels)).tolist(), labels.names)
        return cls(schema, labels, [rows], _row_numbers(X))

    def by_entity(self, X: Any, keep: Any, symbolic: Any) -> Self:
        """Make a column that names repeated entities, such as patients, the groups. It is then no feature."""
        rows, schema = self.parts[0], self.schema
        if rows.group is not None or rows.time is not None or not (schema.named or isinstance(X, pd.DataFrame)):
            return self
        names = [field.name for field in schema.fields]
        asked_for = [names[find_column(each, names, "keep")] for each in (*texts_of(keep), *texts_of(symbolic))]
        open_to_it = [field.name for field in schema.fields if field.role not in MEDIA and field.name not in asked_for]
        open_to_it = [name for name in open_to_it if [name] != schema.owners[0]]
        if not (found := repeated_entity(X, names, open_to_it, rows.y.numpy(force=True))):
            return self
        name, group = found
        what, remedy = ("column", f"pass {option('keep', [name])}") if name in names else ("the index", "drop it")
        decision = f"{what} {name!r} names {group.max() + 1:,} entities that have several rows, so it gives the groups"
        note(f"{decision}, and is no feature. If new rows will be of the same ones, {remedy}.")
        others = [position for position, column in enumerate(schema.columns.names) if column != name]
        rows = replace(rows, x=rows.x[:, others], group=torch.from_numpy(group).to(rows.y.device))
        fields = (Field(name, "identifier", "it gives the groups") if f.name == name else f for f in schema.fields)
        return replace(self, schema=replace(schema, fields=tuple(fields)), parts=[rows])

    @property
    def streamed(self) -> bool:
        return not isinstance(self.parts, list)

    @cached_property
    def sample(self) -> TrainingSample | None:
        return TrainingSample.of(self.parts, self.schema)

    @cached_property
    def _digest(self) -> str:
        return _digest(tensor for part in self.parts for tensor in vars(part).values() if tensor is not None)

    def numbers_of_learnt_rows(self) -> np.ndarray:
        """Number the rows of `dataset`, which lacks those of no weight."""
        rows = self.parts[0]
        numbers = np.arange(len(rows)) if self.row_numbers is None else np.array(self.row_numbers)
        return numbers if rows.weight is None else numbers[rows.weight.cpu().numpy() > 0]

    def dataset(self, run: Run, chosen: Tensor | slice | None = None) -> Dataset:
        """Return all rows, or the chosen ones: positions of rows in memory, or a slice of a stream's parts."""
        if run.checkpoints:
            run = run.about(self._digest, _digest([chosen]) if isinstance(chosen, Tensor) else chosen)
        if self.streamed:
            return Dataset(self.parts[chosen or slice(None)], self.schema.columns, self.labels.names, run)  # type: ignore[index]
        rows = self.parts[0] if chosen is None else self.parts[0][chosen]
        return Dataset.of(rows, self.schema.columns, self.labels.names, run)


def _digest(tensors: Iterable[Tensor]) -> str:
    digest = xxh3_128()
    for block in (block for tensor in tensors for block in tensor.split(2**16)):
        digest.update(block.cpu().contiguous().numpy().data)
    return digest.hexdigest()


def _row_numbers(X: Any) -> np.ndarray | None:
    """An index that has a name or holds text was a column, such as one of account numbers."""
    is_numbered = isinstance(X, pd.DataFrame) and X.index.dtype.kind in "iu" and X.index.name is None
    return X.index.to_numpy() if is_numbered else None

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
from ptpattern.errors import InputError, listing, note, option
from ptpattern.runtime import Run
from ptpattern.schema import Labels, Schema
from ptpattern.schema.entities import Entities, repeated_entities
from ptpattern.schema.field import MEDIA, Field
from ptpattern.schema.read_options import texts_of
from ptpattern.schema.times import time_ranks
from ptpattern.training_data_summary.summary import TrainingSample


@dataclass(frozen=True)
class EncodedTable:
    """A training table as numbers, with its schema and labels, encoded once for all folds.

    Encoding once leaks nothing. The columns' roles and category codes do not depend on labels, and steps learn only the
    categories that their own rows have. So a fold is fitted as if it had been encoded alone.
    """

    schema: Schema
    labels: Labels
    parts: Sequence[Rows]  # a list of one, or the parts of a stream
    # (N,), the rows' lines in their file or their index; None means positions. They are never taken from a column.
    row_numbers: Any = None
    source: Mapping[str, Any] | None = None  # the options with which the file was read
    shared_entities: tuple[str, ...] = ()  # columns such as store_id, whose values a split may put on both sides
    reads_items: bool = False  # whether it was encoded for a model that reads a torch Dataset's items on demand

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
        """Encode a table. The classes are inferred from y, unless a fitted model's `labels` are given.

        With `lazily`, the items of a torch Dataset are left unread, and the rows hold handles to them.
        """
        x = schema.encode(X, warn=labels is not None, lazily=lazily)
        y = labels_of(X, y)
        warn_of_another_order(X, y=y, sample_weight=weight, groups=groups, time=time)
        item_source = None
        if isinstance(x, Items):
            item_source = x.source
            x = item_source.survey.handles[x.positions]
        infers_classes = labels is None
        labels, indexes = (labels, labels.encode(y)) if labels else Labels.with_indexes(y)
        if len(indexes) != len(x):
            raise InputError(f"X has {len(x):,} rows but y has {len(indexes):,}: inconsistent numbers of samples.")
        if not infers_classes and indexes.min() < 0:
            raise InputError("y has a label that is not one of the classes. Name them all in the first call.")
        indexes = indexes.to(x.device)
        weight = checked_weights(weight, len(x), x.device)
        rows = Rows(x.detach(), indexes, weight, group_codes(groups, len(x), x.device), source=item_source)
        ranks = time_ranks(time, X, len(x))
        if ranks is not None:
            rows = replace(rows, time=ranks.to(x.device))
        if infers_classes and rows.weight is not None:
            warn_of_weightless_classes(group_weights(indexes, rows.weight, len(labels)).tolist(), labels.names)
        return cls(schema, labels, [rows], _row_numbers(X), reads_items=lazily)

    def with_inferred_groups(self, X: Any, keep: Any, symbolic: Any) -> Self:
        """Return the table grouped by a column that surely names repeated individuals, such as patient_id.

        Other columns that name repeated entities are listed in `shared_entities`.
        """
        rows = self.parts[0]
        schema = self.schema
        if rows.group is not None or not (schema.named or isinstance(X, pd.DataFrame)):
            return self
        names = [field.name for field in schema.fields]
        found = repeated_entities(X, names, [field.name for field in schema.fields if field.role not in MEDIA])
        # An index may be a copy of the label: the task is then to tell these individuals apart.
        label = pd.factorize(rows.y.numpy(force=True))[0]
        found = [each for each in found if each.name in names or not np.array_equal(each.codes, label)]
        must_stay = [names[find_column(each, names, "keep")] for each in (*texts_of(keep), *texts_of(symbolic))]
        if len(schema.used_names) == 1:
            must_stay += schema.used_names
        individuals = [each for each in found if each.are_individuals and each.name not in must_stay]
        if not individuals or rows.time is not None:
            return replace(self, shared_entities=tuple(each.name for each in found))
        coarsest = min(individuals, key=len)
        others = tuple(each.name for each in found if not each.lie_within(coarsest))
        return replace(self._grouped_by(coarsest), shared_entities=others)

    def _grouped_by(self, entities: Entities) -> Self:
        """Return the table in which `entities` are the groups, and their column is no longer a feature."""
        rows = self.parts[0]
        schema = self.schema
        name = entities.name
        is_column = any(field.name == name for field in schema.fields)
        what, remedy = ("column", f"pass {option('keep', [name])}") if is_column else ("the index", "drop it")
        finding = f"{what} {name!r} names {len(entities):,} entities that have several rows, so it gives the groups"
        note(f"{finding}, and is no feature. If new rows will be of the same ones, {remedy}.")
        rows = replace(rows, group=torch.from_numpy(entities.codes).to(rows.y.device))
        if is_column:
            others = [position for position, column in enumerate(schema.columns.names) if column != name]
            rows = replace(rows, x=rows.x[:, others])
        fields = (Field(name, "identifier", "it gives the groups") if f.name == name else f for f in schema.fields)
        return replace(self, schema=replace(schema, fields=tuple(fields)), parts=[rows])

    def tell_of_shared_entities(self) -> None:
        """Give a note if the folds will share stores, machines or the like, as the estimate is then for known ones."""
        if self.shared_entities:
            names = listing(self.shared_entities, 5)
            remedy = f"If new rows will have others, give that column as {option('groups')}"
            note(f"the folds share values of {names}, so the estimate is for values that training has seen. {remedy}.")

    @property
    def streamed(self) -> bool:
        return not isinstance(self.parts, list)

    @cached_property
    def sample(self) -> TrainingSample | None:
        """The sample of the rows from which a fitted classifier makes its training summary."""
        return TrainingSample.of(self.parts, self.schema, self.reads_items)

    @cached_property
    def _digest(self) -> str:
        """A hash of all rows, which tells this table's checkpoints from those of other tables."""
        return _digest(tensor for part in self.parts for tensor in part.tensors().values())

    def numbers_of_learnt_rows(self) -> np.ndarray:
        """Return the row numbers of the rows in `dataset`, which leaves out those of weight 0."""
        rows = self.parts[0]
        numbers = np.arange(len(rows)) if self.row_numbers is None else np.array(self.row_numbers)
        return numbers if rows.weight is None else numbers[rows.weight.cpu().numpy() > 0]

    def dataset(self, run: Run, chosen: Tensor | slice | None = None) -> Dataset:
        """Return all rows, or the chosen ones: positions of rows in memory, or a slice of a stream's parts."""
        if run.checkpointing:
            run = run.keyed_by(self._digest, _digest([chosen]) if isinstance(chosen, Tensor) else chosen)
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
    """Return the index of X if it only numbers the rows, or else None.

    An index that has a name or holds text may be private, such as account numbers, and so is not kept.
    """
    is_numbered = isinstance(X, pd.DataFrame) and X.index.dtype.kind in "iu" and X.index.name is None
    return X.index.to_numpy() if is_numbered else None

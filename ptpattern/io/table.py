"""A table that has been read, and those that come with the package."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from ptpattern.data import find_column
from ptpattern.data.items import Items
from ptpattern.errors import InputError, option, suggest
from ptpattern.schema import ArraySchema, ReadOptions, Schema
from ptpattern.schema.field import Field
from ptpattern.schema.profile import TableProfile
from ptpattern.schema.read_options import ROLE_OPTIONS
from ptpattern.schema.usual_values import LINE

BUNDLED = ("digits", "iris", "wine", "breast_cancer")
# The fields of a `Table` that have an entry for each row: those of pandas, and those of NumPy.
_FRAMES = ("X", "y", "copies", "by")
_ARRAYS = ("weight", "groups", "time", "lines", "files")


@dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    """A file, or a block of one, that has been read: its features as a frame, and its labels, weights and groups."""

    X: pd.DataFrame  # with identifier columns, as text
    y: pd.Series | None
    weight: np.ndarray | None = None
    groups: np.ndarray | None = None
    lines: np.ndarray  # where each row is in the file, counted from 1
    name: str  # the file's name
    target: str | None  # the name of the label column
    unlabelled: int = 0  # the number of rows that were left out because they have no label
    order: tuple[str, ...] = ()  # every column of the file, the label too
    fields: Mapping[str, Field] = field(default_factory=dict)  # the roles that the reader has chosen
    time: np.ndarray | None = None
    copies: pd.DataFrame | None = None  # the columns that the option `carry` copies beside the predictions
    by: pd.Series | None = None  # the column for each of whose values the metrics are also given
    files: np.ndarray | None = None  # the name of each row's file, if the table joins several
    items: Items | None = None  # the items of a torch Dataset, in which case X only numbers the rows

    def __len__(self) -> int:
        return len(self.X)

    @property
    def inputs(self) -> pd.DataFrame | Items:
        """What a model is given."""
        return self.X if self.items is None else self.items

    @property
    def by_line(self) -> pd.DataFrame | Items:
        """`inputs`, with the file's line numbers as the index, so that a warning about some rows names their lines."""
        return self.X.set_axis(pd.Index(self.lines, name=LINE)) if self.items is None else self.items

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        """Return the rows of several files, which one parser has read, as one table."""
        if len(tables) == 1:
            return tables[0]
        parts = {name: [getattr(table, name) for table in tables] for name in (*_FRAMES, *_ARRAYS)}
        whole: dict[str, Any] = {
            name: pd.concat(each, ignore_index=True) if name in _FRAMES else np.concatenate(each)
            for name, each in parts.items()
            if each[0] is not None
        }
        symbolic = [name for name, field in tables[-1].fields.items() if field.role == "symbol" and name in whole["X"]]
        whole["X"] = whole["X"].astype(dict.fromkeys(symbolic, "category"))
        if isinstance(getattr(tables[-1].y, "dtype", None), pd.CategoricalDtype):
            whole["y"] = whole["y"].astype("category")
        name = " + ".join(table.name for table in tables)
        unlabelled = sum(table.unlabelled for table in tables)
        whole["files"] = np.repeat([table.name for table in tables], list(map(len, tables)))
        return replace(tables[-1], **whole, name=name, unlabelled=unlabelled)

    def take(self, positions: Any) -> Self:
        """Return the rows at some positions, numbered from 0 again."""
        rows = np.asarray(positions)
        frames = {name: getattr(self, name) for name in _FRAMES}
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        taken = {name: part.take(rows).reset_index(drop=True) for name, part in frames.items() if part is not None}
        if self.items is not None:
            taken["items"] = self.items[torch.tensor(rows, device="cpu")]
        return replace(self, **taken, **{name: part[rows] for name, part in arrays.items() if part is not None})

    def roles(self, options: ReadOptions) -> dict[str, list[str]]:
        """Return the names of the features that each of the options keep, drop, symbolic and text gives.

        Positions are turned into names here, since they refer to the file's columns and not to those of X.
        """
        names = self.order or list(self.X)
        roles = {}
        for role in ROLE_OPTIONS:
            found = (names[find_column(each, names, option(role))] for each in getattr(options, role))
            roles[role] = [name for name in found if name in self.X]
        return roles


def infer_schema(blocks: Iterable[Table], options: ReadOptions) -> Schema:
    """Learn the schema of a file from its blocks, in one pass."""
    for number, table in enumerate(blocks):
        if table.items is not None:
            return ArraySchema.of(table.items)
        if not number:
            profile = TableProfile(table.X, **table.roles(options))
        profile.add(table.X, table.fields)
    return Schema(profile.finish(), order=table.order)


def bundled(name: str) -> Table:
    """Return one of scikit-learn's small data sets, with the names of its classes as labels."""
    if name not in BUNDLED:
        raise InputError(f"data={name} is not a bundled data set. {suggest(name, BUNDLED)}")
    from sklearn import datasets

    data = getattr(datasets, f"load_{name}")()
    X = pd.DataFrame(data.data, columns=[str(column) for column in data.feature_names])
    y = pd.Series(data.target_names.astype(str)[data.target], name="class")
    return Table(X=X, y=y, lines=np.arange(1, len(X) + 1), name=name, target="class")

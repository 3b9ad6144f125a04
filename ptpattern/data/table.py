"""A table that has been read, and those that come with the package."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ptpattern.errors import InputError, suggest

BUNDLED = ("digits", "iris", "wine", "breast_cancer")


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a file, with their labels, weights and groups set apart."""

    X: pd.DataFrame  # with identifier columns, as text
    y: pd.Series | None
    weight: np.ndarray | None
    groups: np.ndarray | None
    lines: np.ndarray  # where each row is in the file, counted from 1
    name: str
    target: str | None  # the name of the label column
    unlabelled: int = 0  # rows left out for want of a label

    def __len__(self) -> int:
        return len(self.X)

    def take(self, positions: Any) -> Self:
        """Return the rows at some positions, numbered from 0 again."""
        rows = np.arange(len(self))[positions if isinstance(positions, slice) else np.asarray(positions)]
        return replace(
            self,
            X=self.X.take(rows).reset_index(drop=True),
            y=None if self.y is None else self.y.take(rows).reset_index(drop=True),
            weight=None if self.weight is None else self.weight[rows],
            groups=None if self.groups is None else self.groups[rows],
            lines=self.lines[rows],
        )


def bundled(name: str) -> Table:
    """Return one of scikit-learn's small data sets, with the names of its classes as labels."""
    if name not in BUNDLED:
        raise InputError(f"data={name} is not a bundled data set. {suggest(name, BUNDLED)}")
    from sklearn import datasets

    data = getattr(datasets, f"load_{name}")()
    X = pd.DataFrame(data.data, columns=[str(column) for column in data.feature_names])
    y = pd.Series(data.target_names.astype(str)[data.target], name="class")
    return Table(X, y, None, None, np.arange(1, len(X) + 1), name, "class")

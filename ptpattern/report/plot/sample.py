"""As many rows of a table as a plot needs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from ptpattern.data.items import Items
from ptpattern.errors import Caution, InputError, quiet
from ptpattern.estimators import Classifier, Clusterer
from ptpattern.schema.arrays import as_rows

_MOST_ROWS = 5_000
_MOST_CELLS = 2_000_000


@dataclass(frozen=True)
class Sample:
    """Some encoded rows, with their classes if the estimator is a classifier."""

    x: np.ndarray  # (N, D), encoded, in random order
    y: np.ndarray | None  # (N,), class indexes

    @classmethod
    def of(cls, estimator: Classifier | Clusterer, X: Any, y: Any = None) -> Self:
        """Draw a sample, which is the same each time. Rows whose label is none of the classes are left out."""
        schema = estimator.schema_
        rows = X if isinstance(X, Items) else as_rows(X)
        indexes = None
        order = np.random.default_rng(0).permutation(len(rows))
        if isinstance(estimator, Classifier):
            indexes = estimator.labels_.encode(y).numpy()
            if len(indexes) != len(rows) or indexes.max() < 0:
                raise InputError("y does not give a class of this classifier for each row of X. Check it.")
            order = order[indexes[order] >= 0]
        order = order[: min(_MOST_ROWS, max(200, _MOST_CELLS // len(schema.columns)))]
        chosen = rows[torch.from_numpy(order)] if isinstance(rows, torch.Tensor | Items) else rows.take(order)
        with quiet(Caution):
            x = schema.encode(chosen).double().numpy(force=True)
        return cls(x, None if indexes is None else indexes[order])


def centre_and_spread(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation, without its missing values; 0 and 0 if all are missing."""
    count = (~np.isnan(x)).sum(0).clip(min=1)
    mean = np.nansum(x / count, 0)
    largest = np.nan_to_num(abs(x - mean)).max(0).clip(min=1e-300)  # dividing by it keeps the squares finite
    return mean, largest * np.sqrt(np.nansum(((x - mean) / largest) ** 2, 0) / count)

"""The base of models and features."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor

from ptpattern.base.base_module import BaseModule
from ptpattern.data.columns import Columns
from ptpattern.data.dataset import Dataset
from ptpattern.data.magnitudes import extremes, require_moderate
from ptpattern.data.rows import Rows, checked_weights, group_codes, warn_of_weightless_classes
from ptpattern.data.sums import group_weights
from ptpattern.errors import InputError
from ptpattern.runtime.run import Run

Preparation = Literal["raw", "numbers", "standardized"]


@contextmanager
def fitting() -> Iterator[None]:
    """Make ordinary tensors with no graph, whatever mode the caller is in."""
    with torch.inference_mode(False), torch.no_grad():
        yield


def as_tensor(values: Any) -> Tensor:
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))


def as_floats(values: Any) -> Tensor:
    """Return values as float32 or float64. Half precision becomes float32, and integers become float64."""
    x = as_tensor(values)
    if x.dtype in (torch.float32, torch.float64):
        return x
    return x.float() if x.is_floating_point() else x.double()


class Estimator(BaseModule):
    """A part that is fitted to rows. A subclass implements `_fit` and `forward`."""

    takes_gaps: ClassVar[bool] = False  # whether its rows may hold missing values, as NaN
    takes_shape: ClassVar[bool] = False  # whether it wants rows that are arrays, such as images, as they are
    reads_items: ClassVar[bool] = False  # whether it reads a torch Dataset itself; for others, all items are loaded
    marks_gaps: ClassVar[bool] = False  # whether it wants a 0/1 indicator for each numeric column with missing values
    holds_monotone: ClassVar[bool] = False  # whether it obeys the monotone constraints in `Dataset.directions`

    @property
    def embeds_symbols(self) -> bool:
        """Whether it takes the codes of columns with very many categories."""
        return False

    @property
    def preparation(self) -> Preparation:
        """What it wants by default: columns as they are, numbers with none missing, or standardised numbers."""
        return "standardized"

    @property
    def tames_far_values(self) -> bool:
        """Whether its default steps keep a few far values from deciding the scale of their column."""
        return self.preparation != "raw"

    @property
    def takes_added_columns(self) -> bool:
        """Whether its default steps may give it more inputs than the user's columns would make."""
        return True

    def wants_standardized(self, rows: int, columns: int) -> bool:
        """Say whether its default steps standardise a table of so many rows and columns."""
        return self.preparation == "standardized"

    @property
    def inverts_covariance(self) -> bool:
        """Whether its time always grows with the cube of the columns, and rotating the features changes no answer."""
        return False

    def fit(self, x: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None, seed: int = 0) -> Self:
        """Fit to numbers `x` (N, D) and class indexes `y` (N,), on the device of `x`."""
        with self.keeping_parameters():
            return self.learn(self._dataset(x, y, sample_weight, groups, seed))

    def learn(self, data: Dataset) -> Self:
        """Fit to a dataset."""
        self.forget()
        with fitting():
            self._fit(data)
        return self

    def _fit(self, data: Dataset) -> None:
        raise NotImplementedError

    def _dataset(self, x: Any, y: Any, weight: Any, groups: Any = None, seed: int = 0, classes: int = 1) -> Dataset:
        """Check the arguments of a fit, and return them as a `Dataset` of at least `classes` classes."""
        x = as_floats(x).detach()
        if x.ndim != 2 or not x.numel():
            raise InputError(f"x has the shape {tuple(x.shape)}. Give one or more rows of numbers, (N, D).")
        low, high, missing_counts = extremes(x)
        if np.isinf([low, high]).any() or (missing_counts.any() and not self.takes_gaps):
            raise InputError("x holds NaN or infinity. Remove the infinities; pp.Classifier imputes missing values.")
        require_moderate(low, high, range(x.shape[1]), x.dtype == torch.float32)
        y = x.new_zeros(len(x), dtype=torch.int64) if y is None else as_tensor(y).to(x.device)
        if y.shape != x.shape[:1] or (y != y.long()).any() or y.min() < 0:
            raise InputError("y must hold a class index from 0 for each row. pp.Classifier takes any labels.")
        rows = Rows(x, y.long(), checked_weights(weight, len(x), x.device), group_codes(groups, len(x), x.device))
        names = tuple(map(str, range(max(classes, int(y.max()) + 1))))
        # A caller that gives `classes` passes one batch, and other batches may give a class some weight.
        if rows.weight is not None and classes == 1:
            present = rows.y.unique()
            weights = group_weights(rows.y, rows.weight, len(names))
            warn_of_weightless_classes(weights[present].tolist(), list(map(str, present.tolist())))
        return Dataset.of(rows, Columns.numeric(range(x.shape[1])), names, Run(x.device, seed))

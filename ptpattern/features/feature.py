"""The base of all feature steps."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor

from ptpattern.base import Estimator, as_floats, fitting
from ptpattern.data import Columns, Dataset, find_column, normalized_name
from ptpattern.errors import InputError, option
from ptpattern.runtime import require_memory

_LONG_RUN = 256  # columns


def named(wanted: Sequence[Any], columns: Columns, option: str) -> list[int]:
    """Return the positions of some columns. A column of categories stands for the columns `name=...` that encode it."""
    positions: list[int] = []
    for name in wanted:
        prefix = f"{normalized_name(name)}="
        encoded = [i for i, own in enumerate(columns.names) if normalized_name(own).startswith(prefix)]
        positions += encoded if encoded and name not in columns.names else [find_column(name, columns.names, option)]
    return list(dict.fromkeys(positions))


def _columns(x: Tensor, positions: Tensor) -> Tensor:
    """Return x[:, positions]. A long run of neighbours, such as an encoder's vector, needs no copy."""
    if len(positions) > _LONG_RUN and positions.is_cpu and not torch.compiler.is_compiling():
        first = int(positions[0])
        if bool((positions.diff() == 1).all()):
            return x[:, first : first + len(positions)]
    return x[:, positions]


class Feature(Estimator):
    """Maps rows (N, D) to rows (N, D').

    A subclass implements `_fit`, `_map` and, unless the names stay, `_outputs`; all three see the chosen columns only.
    As many outputs as inputs take their places; otherwise the outputs follow the columns that pass by.

    Args:
        columns: the names or positions of the columns that the step acts on. By default, all that it can take.
    """

    columns: Sequence[Any] | None = field(default=None, kw_only=True)

    # "mixed" steps combine columns, so missing values are filled and categories encoded before them.
    takes: ClassVar[Literal["numbers", "symbols", "any", "mixed"]] = "mixed"
    affine: ClassVar[bool] = True  # whether a linear model after it is linear in the user's columns
    changes_units_only: ClassVar[bool] = False  # whether a model that ignores units ignores the step
    keeps_order: ClassVar[bool] = False  # whether each column keeps its name, and no greater value becomes the lesser

    def _fit(self, data: Dataset) -> None:
        """Learn nothing, unless a subclass does."""

    def _map(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _outputs(self, inputs: Columns) -> Columns:
        return inputs

    def choose(self, columns: Columns) -> list[int]:
        """Return the positions of the columns that the step acts on."""
        able = {"numbers": columns.numbers, "symbols": columns.symbolic}.get(self.takes, list(range(len(columns))))
        if self.columns is None:
            return able
        chosen = named(self.columns, columns, f"{self.key()}: columns")
        unable = sorted(set(chosen) - set(able))
        if unable:
            remedy = "Put one_hot before it." if self.takes == "numbers" else f"Name it in {option('symbolic')}."
            name = columns.names[unable[0]]
            kind = self.takes.replace("symbols", "categories")
            raise InputError(f"{self.key()} takes {kind}, but not the column {name!r}. {remedy}")
        return chosen

    def learn(self, data: Dataset) -> Self:
        self.forget()
        chosen = self.choose(data.columns)
        rest = sorted(set(range(data.width)) - set(chosen))
        everything = chosen == list(range(data.width))
        inputs = Columns(data.columns.names, data.columns.symbols) if everything else data.columns.take(chosen)
        self.inputs_ = data.width
        self.idle_ = not chosen
        with fitting():
            if chosen:
                self._fit(data if everything else data.through(lambda x: x[:, chosen], inputs))
            outputs = self._outputs(inputs) if chosen else inputs
            result = data.columns.take(rest) + outputs
            if not everything and chosen:
                order = torch.tensor(rest + chosen if len(outputs) == len(chosen) else range(len(result)), device="cpu")
                result = result.take(order.argsort().tolist())
                self.order_ = order.argsort().to(data.run.device)
                self.chosen_ = self.order_.new_tensor(chosen)
                self.rest_ = self.order_.new_tensor(rest)
        if not len(result):
            raise InputError(f"{self.key()} leaves no column. Relax its options, or leave the step out.")
        none: list[str] = []  # a list for each of very many columns would keep the garbage collector busy
        self.names_ = list(result.names)
        self.symbols_ = [list(categories) if categories else none for categories in result.symbols]
        return self.eval()

    @property
    def columns_(self) -> Columns:
        """What the step puts out."""
        return Columns(tuple(self.names_), tuple(map(tuple, self.symbols_)))

    def forward(self, x: Tensor) -> Tensor:
        x = as_floats(x)
        if x.ndim != 2 or x.shape[1] != self.inputs_:
            raise InputError(f"x has the shape {tuple(x.shape)}, but the step takes rows of {self.inputs_} numbers.")
        return self._on_chosen(self._map, x)

    def _on_chosen(self, mapping: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        if self.idle_:
            return x
        if not self.has("order_"):
            return mapping(x)
        both = torch.cat([_columns(x, self.rest_), mapping(_columns(x, self.chosen_))], 1)
        return _columns(both, self.order_) if both.shape[1] == x.shape[1] else both  # else the outputs stay last

    def learn_and_map(self, data: Dataset) -> Dataset:
        """Fit, and return the training rows as the next step or the model is to see them."""
        return data.through(self.learn(data), self.columns_)

    def transform(self, x: Any) -> Tensor:
        """Return the step's output for x, with no gradient."""
        with torch.no_grad():
            return self(x)

    def fit_transform(self, x: Any, y: Any = None) -> Tensor:
        return self.fit(x, y).transform(x)

    def _require_outputs(self, count: float, data: Dataset, remedy: str) -> None:
        size = count * (8 * min(len(data), 2000) + 500)  # a block of rows, and each column's name
        require_memory(size, f"{self.key()}, with {count:,.0f} outputs,", remedy, data.run.device)

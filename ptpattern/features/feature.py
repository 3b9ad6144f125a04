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

_LONG_RUN = 256  # more consecutive columns than this are sliced, and not copied


def named(wanted: Sequence[Any], columns: Columns, option: str) -> list[int]:
    """Return the positions of the columns that an option names.

    Once a column has been encoded, its name stands for all the columns `name=...` that encode it.
    """
    positions: list[int] = []
    for name in wanted:
        prefix = f"{normalized_name(name)}="
        encoded = [i for i, column in enumerate(columns.names) if normalized_name(column).startswith(prefix)]
        positions += encoded if encoded and name not in columns.names else [find_column(name, columns.names, option)]
    return list(dict.fromkeys(positions))


def _take_columns(x: Tensor, positions: Tensor) -> Tensor:
    """Return x[:, positions]. A long run of consecutive columns, such as an encoder's vector, needs no copy."""
    if len(positions) > _LONG_RUN and positions.is_cpu and not torch.compiler.is_compiling():
        first = int(positions[0])
        if bool((positions.diff() == 1).all()):
            return x[:, first : first + len(positions)]
    return x[:, positions]


class Feature(Estimator):
    """Maps rows (N, D) to rows (N, D').

    A subclass implements `_fit`, `_map` and, if the columns' names change, `_outputs`. All three see only the chosen
    columns. If there are as many outputs as chosen columns, the outputs take their places. Otherwise the outputs come
    after the columns that the step leaves alone.

    Args:
        columns: the names or positions of the columns that the step acts on. By default, all that it can take.
    """

    columns: Sequence[Any] | None = field(default=None, kw_only=True)

    # The kind of column that the step accepts; "symbols" are categories. "mixed" steps combine columns, so missing
    # values are filled and categories encoded before them.
    takes: ClassVar[Literal["numbers", "symbols", "any", "mixed"]] = "mixed"
    affine: ClassVar[bool] = True  # whether a linear model after the step is still linear in the user's columns
    changes_units_only: ClassVar[bool] = False  # whether the step only shifts and scales each column
    keeps_order: ClassVar[bool] = False  # whether each column keeps its name, and its values keep their order

    def _fit(self, data: Dataset) -> None:
        """Learn nothing, unless a subclass does."""

    def _map(self, x: Tensor) -> Tensor:
        """Return the outputs (N, D') for the chosen columns (N, D)."""
        raise NotImplementedError

    def _outputs(self, inputs: Columns) -> Columns:
        """Return the names and categories of the columns that `_map` returns."""
        return inputs

    def choose(self, columns: Columns) -> list[int]:
        """Return the positions of the columns that the step acts on."""
        accepted = {"numbers": columns.numbers, "symbols": columns.symbolic}.get(self.takes, list(range(len(columns))))
        if self.columns is None:
            return accepted
        chosen = named(self.columns, columns, f"{self.key()}: columns")
        refused = sorted(set(chosen) - set(accepted))
        if refused:
            remedy = "Put one_hot before it." if self.takes == "numbers" else f"Name it in {option('symbolic')}."
            name = columns.names[refused[0]]
            kind = self.takes.replace("symbols", "categories")
            raise InputError(f"{self.key()} takes {kind}, but not the column {name!r}. {remedy}")
        return chosen

    def learn(self, data: Dataset) -> Self:
        self.forget()
        chosen = self.choose(data.columns)
        rest = sorted(set(range(data.width)) - set(chosen))
        takes_all = chosen == list(range(data.width))
        inputs = Columns(data.columns.names, data.columns.symbols) if takes_all else data.columns.take(chosen)
        self.inputs_ = data.width  # the number of input columns
        self.idle_ = not chosen  # an idle step returns its input unchanged
        with fitting():
            if chosen:
                self._fit(data if takes_all else data.through(lambda x: x[:, chosen], inputs))
            outputs = self._outputs(inputs) if chosen else inputs
            result = data.columns.take(rest) + outputs
            if not takes_all and chosen:
                # `order` says where each column of `result` belongs, and its argsort is the index that puts it there.
                order = torch.tensor(rest + chosen if len(outputs) == len(chosen) else range(len(result)), device="cpu")
                result = result.take(order.argsort().tolist())
                self.order_ = order.argsort().to(data.run.device)
                self.chosen_ = self.order_.new_tensor(chosen)
                self.rest_ = self.order_.new_tensor(rest)
        if not len(result):
            raise InputError(f"{self.key()} leaves no column. Relax its options, or leave the step out.")
        no_categories: list[str] = []  # shared, as a list for each column would keep the garbage collector busy
        self.names_ = list(result.names)
        self.symbols_ = [list(categories) if categories else no_categories for categories in result.symbols]
        return self.eval()

    @property
    def columns_(self) -> Columns:
        """The names and categories of the step's output columns."""
        return Columns(tuple(self.names_), tuple(map(tuple, self.symbols_)))

    def forward(self, x: Tensor) -> Tensor:
        x = as_floats(x)
        if x.ndim != 2 or x.shape[1] != self.inputs_:
            raise InputError(f"x has the shape {tuple(x.shape)}, but the step takes rows of {self.inputs_} numbers.")
        return self._on_chosen(self._map, x)

    def _on_chosen(self, mapping: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Apply a mapping to the chosen columns of x, and join its outputs with the other columns."""
        if self.idle_:
            return x
        if not self.has("order_"):
            return mapping(x)
        joined = torch.cat([_take_columns(x, self.rest_), mapping(_take_columns(x, self.chosen_))], 1)
        # With more or fewer outputs than chosen columns, the outputs stay last.
        return _take_columns(joined, self.order_) if joined.shape[1] == x.shape[1] else joined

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
        """Refuse a step whose `count` output columns would not fit in memory."""
        size = count * (8 * min(len(data), 2000) + 500)  # a block of rows, and each column's name
        require_memory(size, f"{self.key()}, with {count:,.0f} outputs,", remedy, data.run.device)

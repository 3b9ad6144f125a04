"""The base of models and features: an `nn.Module` that is also a scikit-learn estimator."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from ptpattern.columns import Columns
from ptpattern.dataset import Dataset, Rows, checked_weights, group_codes
from ptpattern.errors import InputError
from ptpattern.hardware import for_many_passes
from ptpattern.kernels.moments import Marginals, Moments
from ptpattern.options import check_options
from ptpattern.run import Run

T = TypeVar("T")
M = TypeVar("M", bound=Moments | Marginals)

KINDS: dict[str, type["Component"]] = {}  # all that a model file may name


@contextmanager
def fitting() -> Iterator[None]:
    """Make ordinary tensors with no graph, whatever mode the caller is in."""
    with torch.inference_mode(False), torch.no_grad():
        yield


def as_tensor(values: Any) -> Tensor:
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))


def as_floats(values: Any) -> Tensor:
    x = as_tensor(values)
    return x if x.dtype in (torch.float32, torch.float64) else x.float() if x.is_floating_point() else x.double()


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
class Component(nn.Module, BaseEstimator):
    """Something that is fitted to rows.

    A subclass declares its options as annotated fields and implements `_fit` and `forward`. What it learns goes
    into attributes whose names end in `_`: tensors, parameters, other components or plain values. Those, with
    the options, are all that is saved.
    """

    takes_gaps: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        dataclasses.dataclass(cls, eq=False, repr=False)
        cls.__init__.__signature__ = inspect.signature(cls.__init__)  # type: ignore[attr-defined]  # each clone asks twice
        KINDS[cls.kind()] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        component = super().__new__(cls)
        nn.Module.__init__(component)  # the generated __init__ only stores options
        component.__dict__["_derived"] = {}
        return component

    @classmethod
    def kind(cls) -> str:
        """The name of the class in a model file."""
        return cls.__name__ if cls.__module__.startswith("ptpattern.") else f"{cls.__module__}.{cls.__qualname__}"

    @classmethod
    def key(cls) -> str:
        """The name of the class in configuration and in messages: `naive_bayes` for `NaiveBayes`."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()

    def __setattr__(self, name: str, value: Any) -> None:
        self.__dict__["_derived"] = {}
        if name in getattr(type(self), "__dataclass_fields__", ()):
            self.__dict__[name] = value  # an option is never a submodule
        elif name.endswith("_") and type(value) is Tensor:
            self.register_buffer(name, value)
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.endswith("_") and not name.startswith("_") and not self.learnt():
                raise AttributeError(f"{type(self).__name__} is not fitted. Call fit first.") from None
            raise

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_derived": {}}

    def __repr__(self) -> str:
        defaults = {field.name: repr(field.default) for field in dataclasses.fields(self)}
        given = {name: repr(value) for name, value in self.options().items()}
        changed = ", ".join(f"{name}={text}" for name, text in given.items() if text != defaults[name])
        return f"{type(self).__name__}({changed})"

    def options(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def learnt(self) -> dict[str, Any]:
        everything = {**self.__dict__, **self._buffers, **self._parameters, **self._modules}
        return {name: value for name, value in everything.items() if name.endswith("_") and not name.startswith("_")}

    def check(self) -> None:
        """Refuse impossible options."""
        check_options(self, f"{self.key()}: ")

    def forget(self) -> None:
        self.check()
        for name in self.learnt():
            delattr(self, name)

    def fit(self, x: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None, seed: int = 0) -> Self:
        """Fit to numbers `x` (N, D) and class indexes `y` (N,), on the device of `x`."""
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
        x = as_floats(x).detach()
        if x.ndim != 2 or not x.numel():
            raise InputError(f"x has the shape {tuple(x.shape)}. Give one or more rows of numbers, (N, D).")
        if not x.sum().isfinite() and (x.isinf().any() or (not self.takes_gaps and x.isnan().any())):
            raise InputError("x holds gaps or infinities. Remove the infinities; pp.Classifier fills gaps.")
        y = x.new_zeros(len(x), dtype=torch.int64) if y is None else as_tensor(y).to(x.device)
        if y.shape != x.shape[:1] or (y != y.long()).any() or y.min() < 0:
            raise InputError("y must hold a class index from 0 for each row. pp.Classifier takes any labels.")
        rows = Rows(x, y.long(), checked_weights(weight, len(x), x.device), group_codes(groups, len(x), x.device))
        names = tuple(map(str, range(max(classes, int(y.max()) + 1))))
        return Dataset.of(rows, Columns.numeric(range(x.shape[1])), names, Run(x.device, seed))

    def derived(self, make: Callable[[torch.dtype], T], dtype: torch.dtype) -> T:
        """Return `make(dtype)`. In inference mode the result is kept for as long as the fitted tensors stand."""
        if torch.compiler.is_exporting():
            return make(dtype)
        if not torch.is_inference_mode_enabled():
            self._derived.clear()
            return make(dtype)
        tensors = (*self._parameters.values(), *self._buffers.values())
        state = [(t.data_ptr(), 0 if t.is_inference() else t._version) for t in tensors if t is not None]
        kept = self._derived.get((make.__name__, dtype))
        if kept is None or kept[0] != state:
            kept = self._derived[make.__name__, dtype] = state, make(dtype)
        return kept[1]


class Frame(Component):
    """A change of origin and unit for each column: (x - origin) * gain, with no loss in float32."""

    def place(self, origin: Tensor, spread: Tensor, flat: float = 0) -> Self:
        """Set the (D,) origin and unit. Columns with no spread get the gain `flat`: by default they drop out."""
        self.origin_ = origin.clone()
        self.gain_ = torch.where(spread > 0, 1 / spread, flat)
        return self

    def _terms(self, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
        origin = self.origin_.to(dtype)
        return origin, self.gain_.to(dtype), ((origin - self.origin_) * self.gain_).to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        origin, gain, rest = self.derived(self._terms, x.dtype)
        return torch.addcmul(rest, x - origin, gain)

    def for_training(self, x: Tensor) -> Tensor:
        """As `forward`, in the precision that many passes over centred rows should have on their device."""
        return for_many_passes(self.forward(x))

    def of_moments(self, moments: M) -> M:
        """Return the moments of the framed rows."""
        return cast(M, moments.rescaled(self.gain_, -self.gain_ * self.origin_))

    def inverse(self, x: Tensor) -> Tensor:
        return self.origin_ + x * self.unit

    @property
    def unit(self) -> Tensor:
        return torch.where(self.gain_ > 0, 1 / self.gain_, 0)

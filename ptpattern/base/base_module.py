"""The base of all that is fitted and saved: an `nn.Module` with the options of a scikit-learn estimator."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor, nn
from xxhash import xxh3_64_intdigest

from ptpattern.base import class_names, serialization, state_dicts
from ptpattern.options import check_options
from ptpattern.runtime.nested import leaves, with_leaves

T = TypeVar("T")


class _CacheEntry(NamedTuple):
    """A result of `BaseModule.cached`, with what is needed to tell whether its tensors have changed."""

    addresses: list[int]
    arrays: list[np.ndarray]  # views of the tensors' memory
    digests: list[int]
    result: Any


def cast(dtype: torch.dtype, *tensors: Tensor) -> list[Tensor]:
    """Return the tensors in `dtype`. The arguments are in the order in which `BaseModule.cached` passes them."""
    return [tensor if tensor.dtype == dtype else tensor.to(dtype) for tensor in tensors]


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
class BaseModule(nn.Module, BaseEstimator):
    """An `nn.Module` that is also a scikit-learn estimator: a model, a step or the decision, called a part here.

    A subclass declares its options as annotated fields, and puts what it learns in attributes that end in `_`. `class
    Mine(BaseModule, name="mine")` gives it a name in model files that outlasts any renaming of the class.
    """

    stable_name: ClassVar[str] = ""
    # The options that only a fit needs, and that may hold anything. A model file keeps only the name of their value.
    saved_by_name: ClassVar[tuple[str, ...]] = ()
    _learnt: ClassVar[tuple[str, ...]] = ()  # the names of the learnt attributes; a fitted instance has its own tuple

    def __init_subclass__(cls, name: str = "", **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        dataclasses.dataclass(cls, eq=False, repr=False)
        # The annotations are there to check the options, so they are left out of the signature that `help` shows.
        parameters = inspect.signature(cls.__init__).parameters.values()
        unannotated = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        cls.__init__.__signature__ = unannotated  # type: ignore[attr-defined]
        cls.stable_name = name
        class_names.register(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        part = super().__new__(cls)
        nn.Module.__init__(part)  # the generated __init__ only stores options
        return part

    @classmethod
    def key(cls) -> str:
        """The name of the class in configuration and in messages: `naive_bayes` for `NaiveBayes`."""
        return cls.stable_name or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = self.__dict__
        attributes["_cache"] = {}
        if name in getattr(type(self), "__dataclass_fields__", ()):
            attributes[name] = value  # an option is never a submodule
            return
        is_learnt = serialization.is_learnt(name)
        is_new = is_learnt and name not in self._learnt
        if is_new:
            attributes["_learnt"] = (*self._learnt, name)
        # These names skip torch's `__setattr__`, whose checks would find nothing but take a tenth of a small fit's
        # time.
        if (is_new and not hasattr(type(self), name)) or name == "training":
            self._registry_for(value)[name] = value
        elif is_learnt and isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            self.register_buffer(name, value)
        else:
            super().__setattr__(name, value)

    def _registry_for(self, value: Any) -> dict[str, Any]:
        """Return the dict in which `nn.Module` keeps a value of this type."""
        if isinstance(value, Tensor):
            return self._parameters if isinstance(value, nn.Parameter) else self._buffers
        return self._modules if isinstance(value, nn.Module) else self.__dict__

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self.__dict__["_learnt"] = tuple(other for other in self._learnt if other != name)

    def __getattr__(self, name: str) -> Any:
        try:
            return nn.Module.__getattr__(self, name)
        except AttributeError:
            if serialization.is_learnt(name) and not self._learnt:
                raise AttributeError(f"{type(self).__name__} is not fitted. Call fit first.") from None
            raise

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cache": {}}

    def __repr__(self) -> str:
        changed = ", ".join(f"{name}={value!r}" for name, value in self.changed_options().items())
        return f"{type(self).__name__}({changed})"

    def changed_options(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        defaults = {field.name: repr(field.default) for field in dataclasses.fields(self)}
        return {name: value for name, value in self.options().items() if repr(value) != defaults[name]}

    def options(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def learnt(self) -> dict[str, Any]:
        """Return the learnt attributes, whose names end in `_`."""
        return {name: getattr(self, name) for name in self._learnt}

    def has(self, name: str) -> bool:
        """Say whether the part has learnt this attribute."""
        return name in self._learnt

    def check(self) -> None:
        """Refuse impossible options."""
        check_options(self, f"{self.key()}: ")

    def forget(self) -> None:
        """Prepare for a new fit: check the options, and delete the learnt attributes."""
        self.check()
        for name in self._learnt:
            delattr(self, name)

    @contextmanager
    def keeping_parameters(self) -> Iterator[None]:
        """Keep the present `nn.Parameter` objects through a refit, since an optimiser may hold them.

        Each parameter that is replaced within the block gets the new values, and is put back.
        """
        before = dict(self.named_parameters(remove_duplicate=False))
        yield
        for path, new in list(self.named_parameters(remove_duplicate=False)):
            old = before.get(path, new)
            if old is not new:
                old.data = new.data.to(old.dtype)
                old.grad = None
                owner, _, name = path.rpartition(".")
                setattr(self.get_submodule(owner), name, old)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Return torch's state dict and one more entry, "structure", which lets an unfitted part load the rest."""
        state = super().state_dict(*args, **kwargs)
        state_dicts.add_structure(self, state, kwargs.get("prefix", ""))
        return state

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *details: Any) -> None:
        state_dicts.load_structure(self, state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *details)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Let casts, such as `float()`, change parameters alone. Buffers are in the user's units, and need every digit.

        `_apply` is overridden, and not `to`, because a cast of an enclosing module calls only this method.
        """
        exact = dict(self.named_buffers(recurse=False))
        super()._apply(fn, recurse)
        for name, before in exact.items():
            after = getattr(self, name)
            if after.dtype != before.dtype:
                setattr(self, name, before.to(after.device))

        def moved(leaf: Any) -> Any:
            return leaf.to(fn(leaf.new_empty(0)).device) if isinstance(leaf, Tensor) else leaf

        # Private attributes may hold tensors too, such as the statistics that `partial_fit` adds to.
        for name, value in vars(self).items():
            if name.startswith("_") and any(isinstance(leaf, Tensor) for leaf in leaves(value)):
                self.__dict__[name] = with_leaves(value, moved)
        return self

    def cached(self, make: Callable[..., T], dtype: torch.dtype, *tensors: Tensor) -> T:
        """Return `make(dtype, *tensors)`. In inference mode on a CPU, the result is reused until the tensors change."""
        reusable = torch.is_inference_mode_enabled() and not torch.compiler.is_compiling()
        if not (reusable and tensors[0].is_cpu and torch.bfloat16 not in [tensor.dtype for tensor in tensors]):
            return make(dtype, *tensors)
        key = (make.__name__, dtype)
        addresses = [tensor.data_ptr() for tensor in tensors]
        entry = self._cache.get(key)
        arrays = entry.arrays if entry and entry.addresses == addresses else [tensor.numpy() for tensor in tensors]
        digests = [xxh3_64_intdigest(array.ravel().data) for array in arrays]
        if not entry or entry.arrays is not arrays or entry.digests != digests:
            entry = _CacheEntry(addresses, arrays, digests, make(dtype, *tensors))
            self._cache[key] = entry
        return entry.result

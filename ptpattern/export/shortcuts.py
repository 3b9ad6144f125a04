"""Shorter traces. torch takes milliseconds to export an operator, and an ensemble repeats its steps in every fold."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_CASTS = {Tensor.double: torch.float64, Tensor.float: torch.float32}


def _is_no_op_cast(function: Callable[..., Any], arguments: Sequence[Any]) -> bool:
    if function is Tensor.to:
        return len(arguments) == 2 and arguments[1] is arguments[0].dtype
    return function in _CASTS and _CASTS[function] is arguments[0].dtype


def _is_choice_of_columns(index: Any) -> bool:
    """Say whether an index is that of x[:, positions]."""
    match index:
        case (slice(start=None, stop=None, step=None), Tensor(ndim=1, dtype=torch.int64)):
            return isinstance(index, tuple)
    return False


class Shortcuts(TorchFunctionMode):
    """Leaves out casts that change nothing, and picks columns with one ONNX operator in the place of twenty."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if not kwargs and _is_no_op_cast(func, args):
            return args[0]
        if func is Tensor.__getitem__ and _is_choice_of_columns(args[1]):
            return args[0].index_select(1, args[1][1])
        return func(*args, **(kwargs or {}))

"""The optimizer and the scheduler of a user's network: those that its options name, or else AdamW."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer, lr_scheduler

_CYCLIC = (lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR)


def _called_with(factory: Callable[..., Any], *arguments: Any, **optional: Any) -> Any:
    """Call a factory, adding those `optional` that its signature has and that no `partial` has bound already."""
    wanted = inspect.signature(factory).parameters.keys() - getattr(factory, "keywords", {}).keys()
    return factory(*arguments, **{name: value for name, value in optional.items() if name in wanted})


def usual_optimizer(parameters: Sequence[nn.Parameter], learning_rate: float, weight_decay: float) -> Optimizer:
    """Return AdamW, with weight decay on the matrices alone."""
    matrices = [each for each in parameters if each.ndim > 1]
    others = [each for each in parameters if each.ndim <= 1]
    groups: Any = [{"params": matrices}, {"params": others, "weight_decay": 0}]
    return torch.optim.AdamW(groups, learning_rate, weight_decay=weight_decay)


def users_optimizer(factory: Callable[..., Any], parameters: Sequence[nn.Parameter], learning_rate: float) -> Optimizer:
    return _called_with(factory, parameters, lr=learning_rate)


def users_scheduler(factory: Callable[..., Any], optimizer: Optimizer, epochs: int, steps: int) -> dict[str, Any]:
    """Return a scheduler with its interval, as Lightning takes them. `steps` is the total over all epochs."""
    counts_batches = "total_steps" in inspect.signature(factory).parameters
    length = steps if counts_batches else epochs
    scheduler = _called_with(factory, optimizer, total_steps=length, T_max=length)
    return {"scheduler": scheduler, "interval": "step" if counts_batches or isinstance(scheduler, _CYCLIC) else "epoch"}

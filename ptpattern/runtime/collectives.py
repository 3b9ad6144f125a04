"""What the processes of one job tell each other."""

from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ptpattern.runtime.devices import CPU
from ptpattern.runtime.nested import with_leaves

T = TypeVar("T")


def all_gathered(mine: T, device: torch.device) -> list[T]:
    """Return every process's value of `mine`, in the order of their ranks, with all tensors moved to `device`."""
    objects: list[Any] = [None] * dist.get_world_size()
    # Tensors are sent from the CPU, since a GPU tensor would be unpickled on the sender's GPU.
    dist.all_gather_object(objects, _on(CPU, mine))
    return [_on(device, each) for each in objects]


def _on(device: torch.device, value: T) -> T:
    return with_leaves(value, lambda leaf: leaf.to(device) if isinstance(leaf, Tensor) else leaf)

"""What the processes of one job tell each other."""

from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ptpattern.runtime.devices import CPU
from ptpattern.runtime.nested import with_leaves

T = TypeVar("T")


def all_gathered(mine: T, device: torch.device) -> list[T]:
    """Return what each process holds, by rank, with its tensors on this one's device."""
    objects: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(objects, _on(CPU, mine))  # a tensor of a GPU would be unpickled on the sender's
    return [_on(device, each) for each in objects]


def _on(device: torch.device, value: T) -> T:
    return with_leaves(value, lambda leaf: leaf.to(device) if isinstance(leaf, Tensor) else leaf)

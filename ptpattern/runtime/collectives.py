"""What the processes of one job tell each other."""

from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ptpattern.runtime.nested import leaves, with_leaves

T = TypeVar("T")


def all_gathered(mine: T, device: torch.device) -> list[T]:
    """Return what each process holds, by rank. All must hold the same form, with tensors of the same shapes.

    Tensors and numbers travel as one vector on the device. Only the statistics of a user's own class are pickled.
    """
    own = list(leaves(mine))
    if not all(isinstance(leaf, Tensor | int | float) for leaf in own):
        objects: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(objects, mine)
        return [with_leaves(each, lambda leaf: _on(device, leaf)) for each in objects]
    pieces = [torch.as_tensor(leaf, dtype=torch.float64, device=device).flatten() for leaf in own]
    packed = torch.cat(pieces)
    vectors = [torch.empty_like(packed) for _ in range(dist.get_world_size())]
    dist.all_gather(vectors, packed)
    return [_unpacked(vector.split([len(piece) for piece in pieces]), mine) for vector in vectors]


def _on(device: torch.device, leaf: Any) -> Any:
    return leaf.to(device) if isinstance(leaf, Tensor) else leaf


def _unpacked(pieces: tuple[Tensor, ...], like: T) -> T:
    waiting = iter(pieces)

    def next_leaf(leaf: Any) -> Any:
        piece = next(waiting)
        return piece.view(leaf.shape).to(leaf) if isinstance(leaf, Tensor) else type(leaf)(piece.item())

    return with_leaves(like, next_leaf)

"""Where and how a fit runs, as opposed to what it fits."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from ptpattern.core.devices import CPU
from ptpattern.core.options import NonNegative, Whole
from ptpattern.core.tools import Tools
from ptpattern.errors import OutOfTime

T = TypeVar("T")

_OPERATIONS_A_SECOND = 2e10  # of a factorisation in float64, on a modest CPU
CHECKPOINT_NAME = "ptpattern-{}.ckpt"


@dataclass(frozen=True)
class Run:
    device: torch.device = CPU
    seed: Whole = 0
    precision: Literal["32", "bf16"] = "32"
    progress: bool = False
    distributed: bool = False  # the processes of torch.distributed hold the same rows and share the work
    checkpoints: Path | str | None = None  # a folder that training writes to and resumes from
    checkpoint_seconds: NonNegative = 30
    deadline: float = math.inf  # of time.monotonic(); long work then raises OutOfTime
    tools: Tools | None = None
    fold: int | None = None  # of a validation, from 1

    def check_time(self, operations: float = 0) -> None:
        """Give up after the deadline, or before work of so many operations that cannot be stopped and would pass it."""
        end = time.monotonic() + operations / _OPERATIONS_A_SECOND
        if self.deadline < math.inf and any(self.gathered(end > self.deadline)):
            raise OutOfTime

    def in_time(self, blocks: Iterable[T]) -> Iterator[T]:
        for block in blocks:
            self.check_time()
            yield block

    def generator(self, *purpose: int) -> torch.Generator:
        """Return a private CPU generator, the same for the same seed and purpose on every device."""
        state = np.random.SeedSequence([self.seed, len(purpose), *purpose]).generate_state(1)[0]
        return torch.Generator("cpu").manual_seed(int(state))

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes."""
        return not self.distributed or dist.get_rank() == 0

    @property
    def share(self) -> slice:
        """The rows of each block that fall to this process."""
        return slice(dist.get_rank(), None, dist.get_world_size()) if self.distributed else slice(None)

    def gathered(self, mine: T) -> list[T]:
        """Return what each process holds, in the order of their ranks."""
        if not self.distributed:
            return [mine]
        theirs: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(theirs, mine)
        return [_moved(item, self.device) for item in theirs]


def _moved(item: Any, device: torch.device) -> Any:
    if isinstance(item, tuple):
        return tuple(_moved(part, device) for part in item)
    if hasattr(item, "__dataclass_fields__"):
        return type(item)(*_moved(tuple(vars(item).values()), device))
    return item.to(device) if isinstance(item, Tensor) else item

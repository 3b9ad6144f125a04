"""Where and how a fit runs, as opposed to what it fits."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeVar

import numpy as np
import torch
import torch.distributed as dist

from ptpattern.runtime.callbacks import UserCallbacks
from ptpattern.runtime.checkpointing import Checkpointing
from ptpattern.runtime.collectives import all_gathered
from ptpattern.runtime.devices import CPU
from ptpattern.runtime.progress import in_notebook

T = TypeVar("T")
Precision = Literal["32", "bf16"]


@dataclass(frozen=True)
class Run:
    """The device, the seed and the processes of a fit, and what the user has asked of its Trainer."""

    device: torch.device = CPU
    seed: int = 0
    precision: Precision = "32"
    progress: bool = field(default_factory=in_notebook)
    workers: int = 0  # processes that read the items of a torch Dataset
    distributed: bool = False  # the processes of torch.distributed hold the same rows and share the work
    user_callbacks: UserCallbacks | None = None
    checkpointing: Checkpointing | None = None
    fold: int | None = None  # the number of the validation fold, from 1, which names the fit's logs
    tuned: tuple[str, ...] = ()  # the options that a grid varies, so that a fit can refuse one that has no effect

    def library_seed(self, *purpose: int) -> int:
        """Return a seed for another library, derived from the run's seed and `purpose`: a `Stream` and any counters."""
        return int(np.random.SeedSequence([self.seed, len(purpose), *purpose]).generate_state(1)[0])

    def generator(self, *purpose: int) -> torch.Generator:
        """Return a private CPU generator, the same for the same seed and purpose on every device."""
        return torch.Generator("cpu").manual_seed(self.library_seed(*purpose))

    @property
    def leads(self) -> bool:
        """Whether this is the process of rank 0, or the only process. It alone writes files."""
        return not self.distributed or dist.get_rank() == 0

    @property
    def share(self) -> slice:
        """The rows of each block that fall to this process."""
        return slice(dist.get_rank(), None, dist.get_world_size()) if self.distributed else slice(None)

    def gathered(self, mine: T) -> list[T]:
        """Return every process's value of `mine`, in the order of their ranks."""
        return all_gathered(mine, self.device) if self.distributed else [mine]

    def keyed_by(self, *facts: object) -> Self:
        """Return a run whose checkpoint names also depend on `facts`, such as a digest of the rows, or options."""
        if self.checkpointing is None:
            return self
        return replace(self, checkpointing=self.checkpointing.keyed_by(*facts))

    def aside(self) -> Self:
        """Return the run for an auxiliary fit, which the user's callbacks do not see and which leaves no checkpoint."""
        return replace(self, user_callbacks=None, checkpointing=None)

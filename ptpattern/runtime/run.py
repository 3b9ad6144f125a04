"""Where and how a fit runs, as opposed to what it fits."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self, TypeVar

import numpy as np
import torch
import torch.distributed as dist

from ptpattern.options import NonNegative, Whole
from ptpattern.runtime.callbacks import UserCallbacks
from ptpattern.runtime.collectives import all_gathered
from ptpattern.runtime.devices import CPU
from ptpattern.runtime.progress import in_notebook

T = TypeVar("T")

CHECKPOINT_NAME = "ptpattern-{}.ckpt"
RESUMED = "training resumed from a checkpoint"


@dataclass(frozen=True)
class Run:
    device: torch.device = CPU
    seed: Whole = 0
    precision: Literal["32", "bf16"] = "32"
    progress: bool = field(default_factory=in_notebook)
    workers: Whole = 0  # processes that read the items of a torch Dataset
    distributed: bool = False  # the processes of torch.distributed hold the same rows and share the work
    checkpoints: Path | str | None = None  # a folder that training writes to and resumes from
    checkpoint_seconds: NonNegative = 30
    tools: UserCallbacks | None = None
    fold: int | None = None  # of a validation, from 1
    tuned: tuple = ()  # the options that a grid varies, so that one without effect can be refused
    identity: str = ""  # of the rows and options, if there are checkpoints
    trainings: Counter = field(default_factory=Counter, compare=False)  # how many of each identity have begun
    remarks: list = field(default_factory=list, compare=False)  # on checkpoints, which folds would keep back

    def library_seed(self, *purpose: int) -> int:
        """Return a seed for another library, the same for the same seed and purpose."""
        return int(np.random.SeedSequence([self.seed, len(purpose), *purpose]).generate_state(1)[0])

    def generator(self, *purpose: int) -> torch.Generator:
        """Return a private CPU generator, the same for the same seed and purpose on every device."""
        return torch.Generator("cpu").manual_seed(self.library_seed(*purpose))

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
        return all_gathered(mine, self.device) if self.distributed else [mine]

    def about(self, *facts: object) -> Self:
        """Add to what identifies a checkpoint of this fit: a digest of its rows, or its options."""
        if not self.checkpoints:
            return self
        text = re.sub(r" at 0x[0-9a-f]+", "", repr((self.identity, facts)))  # a function's address changes
        return replace(self, identity=hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest())

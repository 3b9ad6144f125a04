"""Where a fit's checkpoints go, and how each training finds its own checkpoint."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

FILE_NAME = "ptpattern-{}.ckpt"
RESUMED = "training resumed from a checkpoint"


@dataclass(frozen=True)
class Checkpointing:
    """The folder of checkpoints that training writes to and resumes from.

    A run trains many times, once for each fold and setting. A training's file is named after its rows, its options and
    the number of earlier trainings with the same rows and options. No computed value is part of the name, since another
    GPU may round differently.
    """

    folder: Path
    seconds: float  # between two writes
    identity: str = ""  # a digest of the rows and options
    trainings: Counter[str] = field(default_factory=Counter, compare=False)  # how many of each identity have begun

    def keyed_by(self, *facts: object) -> Self:
        """Return a copy whose identity also depends on `facts`."""
        text = re.sub(r" at 0x[0-9a-f]+", "", repr((self.identity, facts)))  # a function's address changes
        return replace(self, identity=hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest())

    def next_file(self) -> Path:
        """Count one more training of this identity, and return its file."""
        self.trainings[self.identity] += 1
        name = self.keyed_by(self.trainings[self.identity]).identity[:16]
        return self.folder / FILE_NAME.format(name)

"""The option `trainer` of an estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ptpattern.options import NonNegative, Whole
from ptpattern.runtime.callbacks import UserCallbacks
from ptpattern.runtime.checkpointing import Checkpointing
from ptpattern.runtime.progress import in_notebook
from ptpattern.runtime.run import Precision, Run


@dataclass(frozen=True)
class TrainerOptions:
    """The keys that `trainer` may have, with their defaults and limits."""

    precision: Precision = "32"
    progress: bool = field(default_factory=in_notebook)
    workers: Whole = 0
    distributed: bool = False
    checkpoints: Path | str | None = None
    checkpoint_seconds: NonNegative = 30
    callbacks: Sequence[Any] | None = None
    logger: Any = None
    log_dir: Path | str | None = None
    metrics: Mapping[str, Any] | None = None

    def run(self, device: torch.device, seed: int) -> Run:
        """Return the `Run` that these options describe."""
        user_callbacks = UserCallbacks(self.callbacks, self.logger, self.log_dir, self.metrics)
        user_callbacks.check()
        checkpointing = Checkpointing(Path(self.checkpoints), self.checkpoint_seconds) if self.checkpoints else None
        return Run(
            device=device,
            seed=seed,
            precision=self.precision,
            progress=self.progress,
            workers=self.workers,
            distributed=self.distributed,
            user_callbacks=user_callbacks if user_callbacks.given else None,
            checkpointing=checkpointing,
        )

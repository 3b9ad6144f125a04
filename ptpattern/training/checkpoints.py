"""Checkpoints between rounds of training."""

import copy
import hashlib
import io
import pickle
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from ptpattern.core import replacing
from ptpattern.core.run import CHECKPOINT_NAME
from ptpattern.errors import InputError, note
from ptpattern.training.lightning_module import TrainingModule


class Checkpoints(Callback):
    """Saves at intervals and when interrupted, and resumes from what it finds.

    A run trains many times, once for each fold and order. Each training's file is named after its start and its
    first round, which only the same data, options and seed reproduce. So resuming repeats that one round, then
    jumps ahead.
    """

    def __init__(self, module: TrainingModule, folder: Path, seconds: float) -> None:
        self.module, self.folder, self.seconds = module, folder, seconds
        self.started = self.saved = time.monotonic()
        self.path: Path | None = None
        self.latest: dict[str, Any] | None = None

    def after_round(self) -> None:
        if self.path is None:
            self.path = self.folder / CHECKPOINT_NAME.format(self._fingerprint())
            if self.path.exists():
                self.module.resume(self._read(self.path))
                note(f"training resumed from a checkpoint in {self.folder}.")
        self.latest = copy.deepcopy(self.module.progress_state())
        if time.monotonic() - self.saved >= self.seconds:
            self._write()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if time.monotonic() - self.started >= self.seconds / 10:
            self._write()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if isinstance(exception, KeyboardInterrupt | SystemExit):
            self._write()

    def _fingerprint(self) -> str:
        task = self.module.task
        digest = hashlib.sha256(repr((type(task).__name__, task.rounds, self.module.history)).encode())
        for tensor in [*task.parameters(), *task.buffers()]:
            digest.update(tensor.detach().cpu().double().numpy().tobytes())
        return digest.hexdigest()[:16]

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            return torch.load(path, map_location=self.module.task.run.device, weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise InputError(f"the checkpoint {path} is damaged. Delete it to repeat that training.") from error

    def _write(self) -> None:
        if self.path and self.latest and self.module.task.run.leads:
            content = io.BytesIO()
            torch.save(self.latest, content)
            with replacing(self.path) as draft:
                draft.write_bytes(content.getbuffer())
        self.saved = time.monotonic()

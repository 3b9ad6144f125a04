"""Checkpoints between rounds of training."""

import copy
import io
import math
import pickle
import time
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.utilities import move_data_to_device
from lightning.pytorch import Callback, LightningModule, Trainer

from ptpattern.errors import InputError, note
from ptpattern.runtime import CPU, replacing
from ptpattern.runtime.run import CHECKPOINT_NAME, RESUMED
from ptpattern.training.rounds import Rounds
from ptpattern.training.task import TrainingTask

_ROUNDING = 0.02  # the share by which rounding, in bfloat16 too, may change the loss of a first round


def _name_of(task: TrainingTask) -> str:
    shapes = [tuple(tensor.shape) for tensor in (*task.parameters(), *task.buffers())]
    run = task.run.about(task.run.seed, task.run.precision, type(task).__name__, task.rounds, shapes)
    run.trainings[run.identity] += 1
    return run.about(run.trainings[run.identity]).identity[:16]


class Checkpoints(Callback):
    """Saves at intervals and when interrupted, and resumes from what it finds.

    A run trains many times, once for each fold and order. Each training's file is named after its rows, its options
    and its place among their trainings: nothing that was computed, since another GPU may round otherwise. Resuming
    repeats the first round, whose loss would show a change in the user's own code, and then jumps ahead.
    """

    def __init__(self, rounds: Rounds, folder: Path, seconds: float) -> None:
        self.rounds, self.folder, self.seconds = rounds, folder, seconds
        self.started = self.saved = time.monotonic()
        self.path = folder / CHECKPOINT_NAME.format(_name_of(rounds.task))
        self.latest: dict[str, Any] | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.trainer = trainer

    def after_round(self) -> None:
        if self.latest is None and self.path.exists():
            self._resume(self._read(self.path))
        self.latest = copy.deepcopy(self.rounds.progress_state(self.trainer))
        if time.monotonic() - self.saved >= self.seconds:
            self._write()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if time.monotonic() - self.started >= self.seconds / 10:
            self._write()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if isinstance(exception, KeyboardInterrupt | SystemExit):
            self._write()

    def _resume(self, state: dict[str, Any]) -> None:
        then, now = state["history"][0]["loss"], self.rounds.history[0]["loss"]
        if math.isclose(then, now, rel_tol=_ROUNDING, abs_tol=1e-4):
            self.rounds.resume(self.trainer, state)
            remark = f"{RESUMED} in {self.folder}."
        else:
            remark = (
                f"{self.path} began with the loss {then:.4g}, and this training with {now:.4g}. So it starts afresh."
            )
        self.rounds.task.run.remarks.append(remark)
        note(remark)

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            return torch.load(path, map_location=CPU, weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise InputError(f"the checkpoint {path} is damaged. Delete it to repeat that training.") from error

    def _write(self) -> None:
        if self.latest and self.rounds.task.run.leads:
            content = io.BytesIO()
            torch.save(move_data_to_device(self.latest, CPU), content)
            with replacing(self.path) as draft:
                draft.write_bytes(content.getbuffer())
        self.saved = time.monotonic()

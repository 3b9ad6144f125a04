"""Lightning's checkpoints of one training: when they are written, and whether an existing one may be resumed."""

import copy
import io
import math
import pickle
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from ptpattern.errors import InputError, aloud, caution, listing, note
from ptpattern.runtime import CPU, replacing
from ptpattern.runtime.checkpointing import RESUMED, Checkpointing
from ptpattern.training.rounds import Rounds
from ptpattern.training.task import TrainingTask

_LOSS_TOLERANCE = 0.02  # the share by which rounding, in bfloat16 too, may change the loss of a first round
_OUR_KEY = "ptpattern"  # under which this package's own state is added to Lightning's checkpoint
# What a checkpoint may hold besides tensors and plain values: paths, and NumPy's numbers, as a scheduler's rate may be.
_SAFE_GLOBALS: list[Any] = [type(Path()), np.dtype, np.float64().__reduce__()[0]]
_SAFE_GLOBALS += [type(np.dtype(name)) for name in ("float64", "float32", "int64", "int32", "bool")]


class Checkpoints(TorchCheckpointIO):
    """Keeps the checkpoint of the last round in memory, and writes it at intervals and when training is stopped.

    Before a file is resumed, the first round is run again. A different loss shows that the user's code has changed.
    """

    def __init__(self, task: TrainingTask, checkpointing: Checkpointing, callbacks: object) -> None:
        """Find a task's checkpoint, if it has one. `callbacks` describes the callbacks that affect the result."""
        super().__init__()
        self.task = task
        self.seconds = checkpointing.seconds
        facts = task.run.seed, task.run.precision, type(task).__name__, task.rounds, callbacks
        self.path = checkpointing.keyed_by(*facts).next_file()
        self.found = _read(self.path) if self.path.exists() else {}  # the checkpoint of an earlier run
        self.latest: dict[str, Any] = {}  # the newest checkpoint of this run, perhaps not yet written
        self.rounds_at_snapshot = 0
        self.start_time = time.monotonic()
        self.last_write_time = self.start_time

    def belong_to(self, trial: Rounds) -> bool:
        """Say whether the checkpoint that was found belongs to this training, and tell the user.

        It does if its parameter shapes and first losses match those of `trial`, which has just run the first round.
        """
        saved = self.found[_OUR_KEY]
        is_alike = saved["shapes"] == trial.shapes
        for name in ("loss", "validation_loss"):
            old = saved["history"][0].get(name, 0)
            new = trial.history[0].get(name, 0)
            is_alike &= math.isclose(old, new, rel_tol=_LOSS_TOLERANCE, abs_tol=1e-4)
        remark = f"{RESUMED} in {self.path.parent}."
        if not is_alike:
            remark = f"{self.path} is of a training whose first epoch went otherwise. So this one starts afresh."
        with aloud():  # even within a fold, whose notes are otherwise silenced
            note(remark)
        return is_alike

    def restore(self, rounds: Rounds, module: LightningModule) -> None:
        """Restore the state that Lightning does not know of: the task's progress and the history."""
        ours = self.found[_OUR_KEY]
        self.task.restore_progress(ours["task"])
        rounds.history = ours["history"]
        rounds.is_finished = ours["is_finished"]
        self.found[module.CHECKPOINT_HYPER_PARAMS_KEY] = dict(module.hparams)

    def between_rounds(self, trainer: Trainer, rounds: Rounds) -> None:
        if len(rounds.history) == self.rounds_at_snapshot:  # a callback may run epochs of its own
            return
        self.rounds_at_snapshot = len(rounds.history)
        self._snapshot(trainer, rounds)
        if time.monotonic() - self.last_write_time >= self.seconds:
            self.write()

    def after_training(self, trainer: Trainer, rounds: Rounds) -> None:
        """Write the checkpoint of a finished training, unless the training was quick enough to repeat."""
        took_long = time.monotonic() - self.start_time >= self.seconds / 10
        if any(self.task.run.gathered(took_long)):
            self._snapshot(trainer, rounds)
            self.write()

    def _snapshot(self, trainer: Trainer, rounds: Rounds) -> None:
        """Have Lightning make a checkpoint. It arrives in `save_checkpoint`, which keeps it in memory."""
        ours = {
            "task": self.task.progress(),
            "history": list(rounds.history),
            "is_finished": rounds.is_finished,
            "shapes": rounds.shapes,
        }
        trainer.save_checkpoint(self.path, weights_only=False, storage_options=ours)

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if path != self.path:  # one of the user's callbacks saves
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        # The module's hyperparameters are not needed to resume, and may hold objects that `weights_only` refuses.
        checkpoint.pop(LightningModule.CHECKPOINT_HYPER_PARAMS_KEY, None)
        checkpoint.pop(LightningModule.CHECKPOINT_HYPER_PARAMS_TYPE, None)
        self.latest = copy.deepcopy(checkpoint) | {_OUR_KEY: storage_options}

    def load_checkpoint(self, path: Any, *arguments: Any, **options: Any) -> dict[str, Any]:
        return self.found if Path(path) == self.path else super().load_checkpoint(path, *arguments, **options)

    def write(self) -> None:
        if self.latest and self.task.run.leads:
            content = io.BytesIO()
            torch.save(self.latest, content)
            _warn_if_unreadable(content)
            with replacing(self.path) as draft:
                draft.write_bytes(content.getbuffer())
        self.last_write_time = time.monotonic()


def _read(path: Path) -> dict[str, Any]:
    try:
        with torch.serialization.safe_globals(_SAFE_GLOBALS):
            return torch.load(path, map_location=CPU, weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
        cause = "is damaged, or a callback or hook has put other things in it than tensors, numbers and text"
        raise InputError(f"the checkpoint {path} {cause}. Delete it to repeat that training.") from error


def _warn_if_unreadable(content: io.BytesIO) -> None:
    content.seek(0)
    with torch.serialization.safe_globals(_SAFE_GLOBALS):
        kinds = torch.serialization.get_unsafe_globals_in_checkpoint(content)
    if kinds:
        found = (
            f"a callback or hook puts {listing(sorted(kinds))} in the checkpoint, so this training cannot be resumed"
        )
        caution(f"{found}. Let it save tensors, numbers and text.")

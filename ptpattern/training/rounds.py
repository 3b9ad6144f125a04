"""The bookkeeping of every training, as a callback, so that it also serves a Lightning module of the user's."""

import math
from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from ptpattern.errors import InputError
from ptpattern.training.callbacks import FitCallbacks, as_logged
from ptpattern.training.task import History, TrainingTask


class Rounds(Callback):
    """After each round it validates, keeps the figures, shows them to the other callbacks, and says when to stop."""

    def __init__(self, task: TrainingTask, watch: FitCallbacks | None) -> None:
        self.task, self.watch = task, watch
        self.history: History = []
        self.after_round: Callable[[], None] = lambda: None
        self.losses: list[Tensor] = []  # of this round's batches
        self.logged: set[str] = set()
        self.cause: BaseException | None = None  # of an early end

    def release(self) -> None:
        """Let go of the task and its rows. The Trainer holds on to its batches until its next fit."""
        del self.task, self.watch, self.after_round

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.task.check_start(trainer)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *batch: Any) -> None:
        loss = (outputs or {}).get("loss")  # a user's step may give none
        loss = torch.zeros((), device=self.task.run.device) if loss is None else loss.detach().reshape(())
        self.losses.append(loss if trainer.accumulate_grad_batches == 1 else loss * trainer.accumulate_grad_batches)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._finish(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.losses:  # there was no validation loop
            self._finish(trainer, pl_module)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.cause = exception

    def _finish(self, trainer: Trainer, module: LightningModule) -> None:
        mine, self.losses = torch.stack(self.losses).double().mean(), []
        loss = float(torch.stack(self.task.run.gathered(mine)).mean())
        with torch.no_grad():
            figures = {"loss": loss, **self.task.validate(len(self.history))}
        if not all(map(math.isfinite, figures.values())) or loss > self.task.ceiling:
            raise InputError(f"training diverged: its loss became {loss:.3g}. Lower the learning_rate.")
        if self.watch and self.task.judged:
            figures |= self.watch.measured(*self.task.judged)
        self.history.append(figures)
        self.after_round()
        rounds = max(self.task.rounds, trainer.max_epochs or 0)  # a callback may add one
        trainer.should_stop |= bool(self.task.done) or len(self.history) >= rounds
        if self.watch or self.task.is_automatic:
            self._log(trainer, module)

    def _log(self, trainer: Trainer, module: LightningModule) -> None:
        """A name that the user's module logs is left to that."""
        theirs = trainer.callback_metrics.keys() - self.logged
        figures = {name: value for name, value in as_logged(self.history[-1]).items() if name not in theirs}
        self.logged.update(figures)
        module.log_dict(figures, logger=False, batch_size=1)
        if self.watch:
            self.watch.log(figures, len(self.history) - 1)

    def progress_state(self, trainer: Trainer) -> dict[str, Any]:
        steppers = [stepper.state_dict() for stepper in _steppers(trainer)]
        return {"task": self.task.state_dict(), "steppers": steppers, "history": self.history}

    def resume(self, trainer: Trainer, state: dict[str, Any]) -> None:
        self.task.load_state_dict(state["task"])
        self.history = state["history"]
        for stepper, saved in zip(_steppers(trainer), state["steppers"], strict=True):
            stepper.load_state_dict(saved)
        epochs: Any = trainer.fit_loop.epoch_progress.current
        epochs.processed = epochs.completed = len(self.history) - 1


def _steppers(trainer: Trainer) -> list[Any]:
    return [*trainer.optimizers, *(config.scheduler for config in trainer.lr_scheduler_configs)]

"""The bookkeeping of every training, as a callback, so that it also serves a Lightning module of the user's."""

import math
from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from torch import Tensor

from ptpattern.errors import InputError
from ptpattern.training.callbacks import FitCallbacks, as_logged
from ptpattern.training.task import History, TrainingTask


class Rounds(Callback):
    """The callback that ends each round.

    After each round it validates, adds the metrics to the history, publishes them to the other callbacks, and decides
    whether to stop.
    """

    def __init__(self, task: TrainingTask, fit_callbacks: FitCallbacks | None) -> None:
        self.task = task
        self.fit_callbacks = fit_callbacks
        self.history: History = []
        self.after_round: Callable[[], None] = lambda: None
        self.n_batches = 0  # in this round so far
        self.losses: list[Tensor] = []  # of this round's batches that returned one
        self.published: dict[str, Tensor] = {}  # what this callback last put in `trainer.callback_metrics`
        self.shapes: list[list[int]] = []  # of the parameters, as the training began
        self.is_finished = False
        self.cause: BaseException | None = None  # the exception that ended the fit, if any

    def release(self) -> None:
        """Let go of the task and its rows. The Trainer holds on to its batches until its next fit."""
        del self.task, self.fit_callbacks, self.after_round

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.task.on_fit_start()
        self.shapes = [list(each.shape) for each in pl_module.parameters()]
        trainer.should_stop |= self.is_finished  # a finished training has been resumed

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.task.check_start(trainer)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.task.is_automatic:  # the user's hooks may draw random numbers
            self.task.seed_round(len(self.history))

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *batch: Any) -> None:
        self.n_batches += 1
        loss = (outputs or {}).get("loss")  # a user's step may give none
        if loss is not None:
            loss = loss.detach().reshape(())
            # Lightning has divided the loss by the number of batches that it accumulates.
            self.losses.append(loss if trainer.accumulate_grad_batches == 1 else loss * trainer.accumulate_grad_batches)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._finish(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.n_batches:  # there was no validation loop
            self._finish(trainer, pl_module)
        if self.fit_callbacks:
            ours = {
                name: float(value) for name, value in self.published.items() if trainer.callback_metrics[name] is value
            }
            self.fit_callbacks.log(ours, len(self.history) - 1)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.cause = exception

    def _finish(self, trainer: Trainer, module: LightningModule) -> None:
        if not (self.losses or self.history) and module.automatic_optimization:
            raise InputError("network: the module's training_step returns no loss, so nothing is learnt. Return it.")
        loss = self._mean_loss()
        self.n_batches = 0
        self.losses = []
        with torch.no_grad():
            values = {"loss": loss, **self.task.validate(len(self.history))}
        if not all(map(math.isfinite, values.values())) or loss > self.task.ceiling:
            raise InputError(f"training diverged: its loss became {loss:.3g}. Lower the learning_rate.")
        if self.fit_callbacks and self.task.judged:
            values |= self.fit_callbacks.measured(*self.task.judged)
        self.history.append(values)
        self.after_round()
        rounds = max(self.task.rounds, trainer.max_epochs or 0)  # a callback may add an epoch
        trainer.should_stop |= bool(self.task.done) or len(self.history) >= rounds
        if self.fit_callbacks or self.task.is_automatic:
            self._publish(trainer.callback_metrics)

    def _mean_loss(self) -> float:
        run = self.task.run
        losses = self.losses or [torch.zeros((), device=run.device)]
        return float(torch.stack(run.gathered(torch.stack(losses).double().mean())).mean())

    def _publish(self, metrics: dict[str, Tensor]) -> None:
        """Add the round's metrics to Lightning's, except for names that the user's module logs itself."""
        logged_by_user = {name for name, value in metrics.items() if value is not self.published.get(name)}
        values = as_logged(self.history[-1]).items()
        device = self.task.run.device
        self.published = {
            name: torch.tensor(value, device=device) for name, value in values if name not in logged_by_user
        }
        metrics.update(self.published)


class FirstRound(Rounds):
    """A trial that stops after one round. It drops the user's checkpoint callbacks, which would overwrite files."""

    def on_fit_start(self, trainer: Any, pl_module: LightningModule) -> None:
        super().on_fit_start(trainer, pl_module)
        trainer.callbacks = [callback for callback in trainer.callbacks if not isinstance(callback, Checkpoint)]

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_train_epoch_end(trainer, pl_module)
        trainer.should_stop = True

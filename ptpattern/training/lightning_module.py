"""The one Lightning module. It knows training tasks, and no model."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.optim import Optimizer

from ptpattern.errors import InputError
from ptpattern.training.callbacks import FitCallbacks, as_logged
from ptpattern.training.task import History, TrainingTask


class TrainingModule(LightningModule):
    def __init__(self, task: TrainingTask, watch: FitCallbacks | None = None) -> None:
        super().__init__()
        self.automatic_optimization = False  # a Lightning step costs as much as a small network's, so one holds many
        self.task, self.watch = task, watch
        self.method = task.optimizer()
        self.history: History = []
        self.after_round: Callable[[], None] = lambda: None
        self.losses: list[Tensor] = []  # of this round's batches

    def cpu(self) -> Self:
        """Lightning ends a fit with this, but the model is to stay where it was trained."""
        return self

    def release(self) -> None:
        """Let go of the task and its rows. The Trainer holds on to this module until its next fit."""
        del self.task, self.watch, self.method, self.after_round

    def configure_optimizers(self) -> Optimizer | None:
        return self.method

    def train_dataloader(self) -> "_Rounds":
        return _Epochs(self) if self.task.epoch_steps else _Rounds(self)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # made on the device

    def training_step(self, batch: tuple[Any], batch_idx: int) -> Tensor:
        # Lightning's hooks round a backward pass take a tenth of a small network's step, so they run only if needed.
        backward = self.manual_backward if self.task.run.distributed or self.watch else torch.Tensor.backward
        optimizer = self.optimizers() if self.watch and self.method else self.method  # which counts the steps
        self.losses.append(self.task.step(batch[0], optimizer, backward).detach())
        return self.losses[-1]

    def val_dataloader(self) -> list[range]:
        return [range(1)]

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        """Callbacks expect Lightning's validation loop. Without any it is skipped, as it takes longer than a round."""
        assert self.watch is not None
        self._finish_round()
        figures = as_logged(self.history[-1])
        self.log_dict(figures, logger=False, batch_size=1)
        self.watch.log(figures, len(self.history) - 1)

    def on_train_epoch_end(self) -> None:
        if not self.watch:
            self._finish_round()

    def _finish_round(self) -> None:
        mine, self.losses = torch.stack(self.losses).double().mean(), []
        loss = self.task.last_loss = float(torch.stack(self.task.run.gathered(mine)).mean())
        with torch.no_grad():
            figures = {"loss": loss, **self.task.validate(len(self.history))}
        if not all(map(math.isfinite, figures.values())) or loss > self.task.ceiling:
            raise InputError(f"training diverged: its loss became {loss:.3g}. Lower the learning_rate.")
        if self.watch and self.task.judged:
            figures |= self.watch.measured(*self.task.judged)
        self.history.append(figures)
        self.after_round()
        rounds = max(self.task.rounds, self.trainer.max_epochs or 0)  # a callback may add one
        self.trainer.should_stop |= bool(self.task.done) or len(self.history) >= rounds

    def progress_state(self) -> dict[str, Any]:
        optimizer = self.method.state_dict() if self.method else None
        return {"task": self.task.state_dict(), "optimizer": optimizer, "history": self.history}

    def resume(self, state: dict[str, Any]) -> None:
        self.task.load_state_dict(state["task"])
        self.history = state["history"]
        if self.method:
            self.method.load_state_dict(state["optimizer"])


class _Rounds:
    """The batches of the module's next round, each time it is iterated."""

    def __init__(self, module: TrainingModule) -> None:
        self.module = module

    def __iter__(self) -> Iterator[tuple[Any]]:
        for batch in self.module.task.batches(len(self.module.history)):
            yield (batch,)


class _Epochs(_Rounds):
    def __len__(self) -> int:
        return self.module.task.epoch_steps

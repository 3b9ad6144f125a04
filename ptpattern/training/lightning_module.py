"""The Lightning module that runs a `TrainingTask`, and the adapter that uses a `Network`'s own module instead."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor
from torch.optim import Optimizer

from ptpattern.errors import InputError
from ptpattern.training.epochs import BATCH_HOOKS, EpochTraining
from ptpattern.training.task import TrainingTask

_METHODS = ("training_step", "validation_step", "configure_optimizers")


class TrainingModule(LightningModule):
    """Hands each of Lightning's training steps to a task. It knows no model."""

    def __init__(self, task: TrainingTask) -> None:
        super().__init__()
        # A Lightning step costs as much as a small network's update, so the task makes many updates in each.
        self.automatic_optimization = False
        self.task = task
        self.task_optimizer = task.optimizer()

    def cpu(self) -> Self:
        """Stay on the device. Lightning ends a fit with this, but the model is to stay where it was trained."""
        return self

    def configure_optimizers(self) -> Optimizer | None:
        return self.task_optimizer

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # made on the device

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        # Lightning's hooks around a backward pass take a tenth of a small network's step, so they run only if needed.
        run = self.task.run
        backward = self.manual_backward if run.distributed or run.user_callbacks else torch.Tensor.backward
        # Lightning's wrapper of the optimiser counts the steps, which callbacks rely on.
        optimizer = self.optimizers() if run.user_callbacks and self.task_optimizer else self.task_optimizer
        return self.task.step(batch, optimizer, backward).detach()

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        """Do nothing.

        Callbacks expect Lightning's validation loop. Without callbacks the loop is skipped, as it takes longer than a
        round.
        """


@contextmanager
def module_for(task: TrainingTask) -> Iterator[LightningModule]:
    """Provide the Lightning module that runs a task, and detach the task from it afterwards."""
    if isinstance(task, EpochTraining):
        yield from _network_module(task)
        return
    with torch.device(task.run.device):
        module = TrainingModule(task)
    yield module
    del module.task, module.task_optimizer  # the Trainer holds on to this module until its next fit


def _network_module(task: EpochTraining) -> Iterator[LightningModule]:
    """Yield the user's Lightning module, or a new one around their plain module.

    For the duration of the fit, it borrows from the task the methods that it lacks.
    """
    module = task.network.module
    if hasattr(module, "training_step") and not isinstance(module, LightningModule):
        raise InputError("network: the module's training_step needs lightning.pytorch's LightningModule as its base.")
    host = module if isinstance(module, LightningModule) else LightningModule()
    if host is not module:
        host.module = module
    task.leave_to_module({name for name in (*_METHODS, *BATCH_HOOKS) if is_overridden(name, host)})
    borrowed = {name: getattr(task, name) for name in _METHODS if name not in task.left_to_module}
    if task.network.head:
        borrowed["classical_head"] = task.network.head
    for name, part in borrowed.items():
        setattr(host, name, part)
    yield host
    host.to(task.run.device)  # from the CPU, where Lightning leaves it
    for name in borrowed:
        delattr(host, name)
    host.trainer = None

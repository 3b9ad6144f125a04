"""Training the user's own network: a round is an epoch, and a Lightning step is a batch, as their tools expect."""

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer, lr_scheduler

from ptpattern.data import Rows
from ptpattern.errors import InputError
from ptpattern.runtime.process import seed_defaults
from ptpattern.training.batches import InnerSplit
from ptpattern.training.minibatch import Schedule
from ptpattern.training.task import TrainingTask

_BY_STEP = (lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR)


@dataclass(frozen=True)
class Recipe:
    """The options of `Network` that say how to train."""

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    optimizer: Callable[..., Optimizer] | None
    scheduler: Callable[..., Any] | None
    loss: Callable[[Tensor, Tensor], Tensor] | None


def called_with(factory: Callable[..., Any], *arguments: Any, **offers: Any) -> Any:
    """Call a class or function, with those of `offers` that it names and that the user has not bound."""
    signature = inspect.signature(factory)
    wanted = signature.parameters.keys() - getattr(factory, "keywords", {}).keys()
    return factory(*arguments, **{name: value for name, value in offers.items() if name in wanted})


class EpochTraining(TrainingTask):
    """`network` maps rows to logits. With rows held out, it remembers the weights that were best on them."""

    minibatch = may_skip_parameters = True

    def __init__(self, network: nn.Module, split: InnerSplit, recipe: Recipe) -> None:
        super().__init__(split.data.run, recipe.epochs)
        self.network, self.split, self.recipe, self.held = network, split, recipe, split.held_out()
        rows = len(split.data) - len(self.held or ())
        self.batch_size = min(recipe.batch_size, max(rows, 2))
        self.epoch_steps = math.ceil(rows / self.batch_size)
        self.cycle = Schedule(self.epoch_steps * recipe.epochs, self.batch_size, recipe.learning_rate)
        self.mean_weight = split.data.counts.sum() / len(split.data)
        self.best: dict[str, Tensor] = {}
        self.least_loss = math.inf
        self.scheduler: Any = None
        self.before_epoch: Callable[[int], None] = lambda number: None

    def optimizer(self) -> Optimizer:
        recipe, parameters = (
            self.recipe,
            [parameter for parameter in self.network.parameters() if parameter.requires_grad],
        )
        if not parameters:
            raise InputError("the network has no parameter to train. Give it some, or use it before fitting a model.")
        if recipe.optimizer:
            optimizer = called_with(recipe.optimizer, parameters, lr=recipe.learning_rate)
        else:
            matrices, others = ([each for each in parameters if (each.ndim > 1) == decays] for decays in (True, False))
            groups = [{"params": matrices, "weight_decay": recipe.weight_decay}, {"params": others, "weight_decay": 0}]
            optimizer = torch.optim.AdamW(groups, recipe.learning_rate)
        if recipe.scheduler:
            self.scheduler = called_with(recipe.scheduler, optimizer, total_steps=self.cycle.steps, T_max=self.rounds)
        return optimizer

    def batches(self, number: int) -> Iterator[tuple[int, Rows]]:
        # Dropout draws from torch's own generator, which the model has forked. A resumed epoch draws the same.
        seed = self.run.generator(13, number, self.run.share.start or 0).initial_seed()
        seed_defaults(seed, self.run.device)
        self.before_epoch(number)
        draws = self.split.draws(self.batch_size, self.run.generator(2, number))
        return enumerate(islice(draws, self.epoch_steps), number * self.epoch_steps)

    def _loss(self, logits: Tensor, rows: Rows) -> Tensor:
        """Return the weighted mean loss."""
        losses = (
            self.recipe.loss(logits, rows.y)
            if self.recipe.loss
            else nn.functional.cross_entropy(logits, rows.y, reduction="none")
        )
        if rows.weight is None:
            return losses.mean()
        if losses.shape != rows.y.shape:
            raise InputError("the rows have weights, so the loss must give a value for each row: reduction='none'.")
        return (losses * (rows.weight / self.mean_weight).to(losses.dtype)).mean()

    def step(self, batch: tuple[int, Rows], optimizer: Any, backward: Callable[..., None]) -> Tensor:
        step, rows = batch[0], batch[1][self.run.share]
        for group in optimizer.param_groups if not (self.recipe.optimizer or self.scheduler) else ():
            group["lr"] = self.cycle.rate(step)

        def closure() -> Tensor:
            optimizer.zero_grad()
            self.loss = self._loss(self.network(rows.x), rows)
            backward(self.loss)
            return self.loss

        optimizer.step(closure=closure)
        torch.clear_autocast_cache()  # it would keep the weights of the last step
        if isinstance(self.scheduler, _BY_STEP):
            self.scheduler.step()
        return self.loss

    def held_out_logits(self) -> Tensor:
        assert self.held is not None
        modes = [(part, part.training) for part in self.network.modules()]
        self.network.eval()
        logits = torch.cat([self.network(x) for x in self.held.x.split(4 * self.batch_size)])
        for part, mode in modes:
            part.training = mode
        return logits

    def validate(self, number: int) -> dict[str, float]:
        for buffer in self.network.buffers() if self.run.distributed else ():
            torch.distributed.broadcast(buffer, 0)  # each process has its own running means
        figures, self.last_checksum = {}, self._checksum()
        if rows := self.held:
            logits = self.held_out_logits()
            self.judged = logits.float().log_softmax(1), rows.y
            wrong = (logits.argmax(1) != rows.y).double() @ rows.weights / rows.weights.sum()
            loss, error = torch.stack([self._loss(logits, rows).double(), wrong]).tolist()
            figures = {"validation_loss": loss, "validation_error": error}
            if loss < self.least_loss:
                self.least_loss, self.best = loss, {name: each.clone() for name, each in self._tensors().items()}
        if isinstance(self.scheduler, lr_scheduler.ReduceLROnPlateau):
            self.scheduler.step(figures.get("validation_loss", self.last_loss))
        elif self.scheduler and not isinstance(self.scheduler, _BY_STEP):
            self.scheduler.step()
        return figures

    def _tensors(self) -> dict[str, Tensor]:
        return {name: each.detach() for name, each in [*self.network.named_parameters(), *self.network.named_buffers()]}

    def _checksum(self) -> Tensor:
        return torch.stack([each.detach().double().sum() for each in self.network.parameters()])

    def keep_best(self) -> None:
        """Go back to the best epoch, unless a callback has since averaged or pruned the weights."""
        tensors = self._tensors()
        if tensors.keys() == self.best.keys() and torch.equal(self._checksum(), self.last_checksum):
            for name, tensor in tensors.items():
                tensor.copy_(self.best[name])
        self.network.eval()

    def get_extra_state(self) -> dict[str, Any]:
        return {
            "best": self.best,
            "least_loss": self.least_loss,
            "checksum": self.last_checksum,
            "scheduler": self.scheduler and self.scheduler.state_dict(),
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.best, self.least_loss = state["best"], state["least_loss"]
        self.last_checksum = state["checksum"].to(self.run.device)
        if self.scheduler:
            self.scheduler.load_state_dict(state["scheduler"])

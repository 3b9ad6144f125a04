"""Training the user's own network, by Lightning's automatic optimisation: a round is an epoch, and a step a batch."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from ptpattern.data import Dataset, Rows
from ptpattern.data.items import Items, blockwise
from ptpattern.errors import InputError, caution
from ptpattern.runtime import Stream
from ptpattern.training.augmentation import Augment, with_labels
from ptpattern.training.inner_split import InnerSplit
from ptpattern.training.minibatch import Schedule
from ptpattern.training.optimizers import users_optimizer, users_scheduler, usual_optimizer
from ptpattern.training.task import TrainingTask

BATCH_HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")
_TRIAL_ROWS = 8  # on which the user's `augment` is tested
# The options of a `Network` that have no effect if the user's module has this method.
_REPLACED_BY = {"training_step": ("loss", "head"), "configure_optimizers": ("optimizer", "scheduler", "weight_decay")}


def _tensors_in(batch: Any) -> list[Tensor]:
    if isinstance(batch, Tensor):
        return [batch]
    parts = list(batch.values()) if isinstance(batch, Mapping) else batch
    return [tensor for part in parts for tensor in _tensors_in(part)] if isinstance(parts, list | tuple) else []


def makes_layers_late(module: nn.Module) -> bool:
    """Say whether a module may create layers in Lightning's `setup` or `configure_model` hook."""
    from lightning.pytorch import LightningModule
    from lightning.pytorch.utilities.model_helpers import is_overridden

    hooks = ("setup", "configure_model")
    return isinstance(module, LightningModule) and any(is_overridden(hook, module) for hook in hooks)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Put a module in evaluation mode, and afterwards restore the mode of each submodule."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes:
            part.training = mode


class Trained(nn.Module):
    """The parts of a `Network` that learn by gradient."""

    def __init__(self, module: nn.Module, head: nn.Module | None, loss: Any) -> None:
        super().__init__()
        self.module = module
        self.head = head
        self.loss = loss


class NetworkModel(Protocol):
    """What the training needs of a `Network`: some of its options, and the module that it makes and calls."""

    head: Any
    batch_size: int
    learning_rate: float
    weight_decay: float
    optimizer: Any
    scheduler: Any
    augment: Any

    def changed_options(self) -> Mapping[str, Any]: ...

    def begin(self, split: InnerSplit) -> Trained: ...

    def after_setup(self, data: Dataset) -> None: ...

    def renew_head(self, data: Dataset, epoch: int) -> None: ...

    def inputs(self, x: Tensor) -> Any: ...

    def logits(self, inputs: Any) -> Tensor: ...


class EpochTraining(TrainingTask):
    """The task that trains a user's network, epoch by epoch.

    It has the methods that a Lightning module needs, and remembers the weights that were best on held-out rows.
    """

    minibatch = is_automatic = True
    model: NetworkModel

    def __init__(self, model: NetworkModel, split: InnerSplit, epochs: int) -> None:
        super().__init__(split.data.run, epochs)
        vars(self)["model"] = model  # and not as a submodule, since `network` holds what is trained
        self.split = split
        self.held = split.held_out()
        n_rows = len(split.data) - len(self.held or ())
        self.batch_size = min(model.batch_size, max(n_rows, 2))
        self.epoch_steps = math.ceil(n_rows / self.batch_size)
        self.mean_weight = split.data.counts.sum() / len(split.data)
        self.augment: Augment | None = None
        self.start_anew()

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Undo any training that is done inside the block.

        The module is made anew, as hooks may have changed more than its `state_dict`.
        """
        yield
        self.start_anew()

    def start_anew(self) -> None:
        self.best_state: dict[str, Tensor] = {}
        self.least_loss = math.inf
        self.network: Trained = self.model.begin(self.split)
        self.batches_drawn = 0

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # callbacks that average weights copy the Lightning module, which holds these methods

    def leave_to_module(self, methods: set[str]) -> None:
        """Record the methods that the user's module has itself, and refuse the options that they would override."""
        self.left_to_module = methods
        for method in methods:
            for name in _REPLACED_BY.get(method, ()):
                if name in self.model.changed_options():
                    raise InputError(
                        f"network: {name} has no effect, as the module has its own {method}. Leave one out."
                    )
        if "training_step" in methods and self.split.data.parts[0].weight is not None:
            raise InputError("network: the rows have weights, which the module's own training_step would not see.")

    def configure_optimizers(self) -> dict[str, Any]:
        model = self.model
        parameters = [each for each in self.network.parameters() if each.requires_grad]
        if not parameters:
            raise InputError("the network has no parameter to train. Give it some, or use it before fitting a model.")
        if model.optimizer:
            optimizer = users_optimizer(model.optimizer, parameters, model.learning_rate)
        else:
            optimizer = usual_optimizer(parameters, model.learning_rate, model.weight_decay)
        steps = self.epoch_steps * self.rounds
        if model.scheduler:
            scheduler_config = users_scheduler(model.scheduler, optimizer, self.rounds, steps)
        elif model.optimizer:
            return {"optimizer": optimizer}
        else:  # the schedule counts batches, as one optimiser step may accumulate several
            cycle = Schedule(steps, self.batch_size, learning_rate=1)
            scheduler_config = {
                "scheduler": LambdaLR(optimizer, lambda step: cycle.rate(self.batches_drawn)),
                "interval": "step",
            }
        monitor = "val_loss" if self.held else "train_loss"
        return {"optimizer": optimizer, "lr_scheduler": scheduler_config | {"monitor": monitor}}

    def on_fit_start(self) -> None:
        if makes_layers_late(self.network.module):
            self.model.after_setup(self.split.data)
        if self.model.augment:
            rows = self._first_batch()[:_TRIAL_ROWS]
            self.augment = with_labels(self.model.augment, self.model.inputs(rows.x), rows.y)

    def _first_batch(self) -> Rows:
        (rows,) = self._read(islice(self.split.batches(self.batch_size, self.run.generator(Stream.BATCHES)), 1))
        return rows

    def check_start(self, trainer: Any) -> None:
        if trainer.lightning_module.automatic_optimization and not trainer.optimizers[0].param_groups:
            raise InputError("network: the module's configure_optimizers returns no optimizer. Return it.")
        self._check_optimizers(trainer.optimizers)
        for name in BATCH_HOOKS:
            if name in self.left_to_module and self._changes_validation_inputs(name, trainer):
                cause = f"the module's {name} changes rows outside training too, but prediction calls forward alone"
                raise InputError(f"network: {cause}. Move that work into forward.")

    def _changes_validation_inputs(self, hook: str, trainer: Any) -> bool:
        """Say whether a batch hook changes the inputs outside training.

        A hook may repack a batch, so long as the same input tensors are still somewhere in it.
        """
        rows = self._first_batch()
        device = [self.run.device] if hook == "transfer_batch_to_device" else []
        dataloader_index = 0
        trainer.validating = True
        with evaluating(self.network):
            batch = getattr(self.network.module, hook)(self._batch(rows, augment=None), *device, dataloader_index)
        trainer.training = True
        return not all(
            any(torch.equal(old, new) for new in _tensors_in(batch)) for old in _tensors_in(self.model.inputs(rows.x))
        )

    def _check_optimizers(self, optimizers: Sequence[Optimizer]) -> None:
        rates = [group.get("initial_lr", group.get("lr")) for each in optimizers for group in each.param_groups]
        if self.model.learning_rate not in rates:
            cause = "network: learning_rate has no effect, as the optimizer or its scheduler has a rate of its own"
            if "learning_rate" in self.run.tuned:
                raise InputError(f"{cause}. Leave that rate out, or tune it as one of the module's arguments.")
            if "learning_rate" in self.model.changed_options():
                caution(f"{cause}.")

    def batches(self, epoch: int) -> Iterator[Any]:
        self.seed_round(epoch)  # Lightning may draw the first batch before the epoch's hooks, which seed too
        if self.model.head and self.network.head is None:
            self.model.renew_head(self.split.kept(), epoch)
        draws = islice(self.split.batches(self.batch_size, self.run.generator(Stream.BATCHES, epoch)), self.epoch_steps)
        for step, rows in enumerate(self._read(rows[self.run.share] for rows in draws), 1):
            self.batches_drawn = epoch * self.epoch_steps + step
            yield self._batch(rows, self.augment)

    def validation_batches(self) -> tuple[Callable[[], Iterable[Any]], int]:
        if self.left_to_module.isdisjoint(["validation_step", *BATCH_HOOKS]):
            return super().validation_batches()
        held = self.held
        blocks = (
            [held[start : start + self.batch_size] for start in range(0, len(held), self.batch_size)] if held else []
        )
        return lambda: map(partial(self._batch, augment=None), self._read(blocks)), len(blocks)

    def _read(self, blocks: Iterable[Rows]) -> Iterable[Rows]:
        """Load the rows that are handles on a torch Dataset. All are requested at once, so workers can run ahead."""
        source = self.split.data.source
        if source is None:
            return blocks
        unread = list(blocks)
        values = source.read([Items(source, rows.x).positions for rows in unread])
        return (rows.with_values(x.to(self.run.device)) for (x, _), rows in zip(values, unread, strict=True))

    def _batch(self, rows: Rows, augment: Augment | None) -> Any:
        """Return (x, y) or (x, y, weight). The user's own `training_step` gets a dict, if the dataset gives those."""
        x = self.model.inputs(rows.x)
        y = rows.y
        source = self.split.data.source
        if augment:
            x, y = augment(x, y)
        if source and source.first.label_key and "training_step" in self.left_to_module:
            return {**x, source.first.label_key: y}
        return (x, y) if rows.weight is None else (x, y, rows.weight)

    def _loss(self, logits: Tensor, y: Tensor, weight: Tensor | None = None) -> Tensor:
        """Return the weighted mean loss."""
        losses = (self.network.loss or partial(nn.functional.cross_entropy, reduction="none"))(logits, y)
        if weight is None:
            return losses.mean()
        if losses.shape != weight.shape:
            raise InputError("the rows have weights, so the loss must give a value for each row: reduction='none'.")
        return (losses * (weight / self.mean_weight).to(losses.dtype)).mean()

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        return self._loss(self.model.logits(batch[0]), *batch[1:])

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        """Do nothing. Callbacks expect Lightning's validation loop, at the end of which `validate` is called."""

    def held_out_logits(self) -> Tensor:
        def block_logits(x: Tensor) -> Tensor:
            return torch.cat([self.model.logits(self.model.inputs(part)) for part in x.split(4 * self.batch_size)])

        assert self.held is not None
        with evaluating(self.network):
            return blockwise(block_logits, self.held.inputs)

    def validate(self, epoch: int) -> dict[str, float]:
        if self.run.distributed:
            for buffer in self.network.buffers():
                torch.distributed.broadcast(buffer, 0)  # each process has its own running means
        self.last_checksum = self._checksum()
        rows = self.held
        if not rows:
            return {}
        logits = self.held_out_logits()
        self.judged = logits.float().log_softmax(1), rows.y
        error_rate = (logits.argmax(1) != rows.y).double() @ rows.weights / rows.weights.sum()
        loss, error = torch.stack([self._loss(logits, rows.y, rows.weight).double(), error_rate]).tolist()
        # An epoch beyond the planned ones comes from a callback that averages weights, and is always kept.
        if loss < self.least_loss or epoch >= self.rounds:
            self.best_state = {name: each.clone() for name, each in self._tensors().items()}
            self.least_loss = loss
        return {"validation_loss": loss, "validation_error": error}

    def _tensors(self) -> dict[str, Tensor]:
        return {name: each.detach() for name, each in [*self.network.named_parameters(), *self.network.named_buffers()]}

    def _checksum(self) -> Tensor:
        return torch.stack([each.detach().double().sum() for each in self.network.parameters()])

    def keep_best(self) -> None:
        """Restore the best epoch's weights, unless a callback changed the weights after the last validation."""
        tensors = self._tensors()
        if tensors.keys() == self.best_state.keys() and torch.equal(self._checksum(), self.last_checksum):
            for name, tensor in tensors.items():
                tensor.copy_(self.best_state[name])
        self.network.eval()

    def progress(self) -> dict[str, Any]:
        loss = self.network.loss
        loss_state = copy.deepcopy(loss.state_dict()) if isinstance(loss, nn.Module) else {}
        return {
            "best": self.best_state,
            "least_loss": self.least_loss,
            "checksum": self.last_checksum,
            "loss": loss_state,
        }

    def restore_progress(self, progress: dict[str, Any]) -> None:
        if progress["loss"]:
            self.network.loss.load_state_dict(progress["loss"])
        self.best_state = progress["best"]
        self.least_loss = progress["least_loss"]
        self.last_checksum = progress["checksum"].to(self.run.device)

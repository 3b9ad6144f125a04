"""What a model hands to the Lightning module, and the simplest such task."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ptpattern.data import Dataset, Rows
from ptpattern.runtime import Run, Stream
from ptpattern.runtime.process import seed_defaults

T = TypeVar("T")
History = list[dict[str, float]]


class TrainingTask(nn.Module):
    """A way to train: rounds of batches, a step for each batch and a validation after each round.

    A round is a Lightning epoch. Everything that changes lives in parameters, buffers and the optimiser, so that
    a checkpoint between two rounds resumes to the same result.
    """

    done: Tensor
    epoch_steps = 0  # the batches of each round, if that is a real epoch
    is_automatic = False  # whether Lightning takes the optimiser's steps, for a network that may be anything
    ceiling = math.inf  # a round's loss above this has diverged
    minibatch = False  # whether steps back-propagate through a share of each batch, for DDP to average
    judged: tuple[Tensor, Tensor] | None = None  # the last validation's log-posteriors and classes, for metrics

    def __init__(self, run: Run, rounds: int) -> None:
        super().__init__()
        self.run = run
        self.rounds = rounds
        self.register_buffer("done", torch.zeros((), dtype=torch.bool, device=run.device))

    def optimizer(self) -> Optimizer | None:
        return None

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Go back to the start after some training."""
        start = copy.deepcopy(self.state_dict())
        yield
        self.load_state_dict(start)
        self.start_anew()

    def start_anew(self) -> None:
        """Set all that training changes and that is not in the `state_dict`."""

    def progress(self) -> dict[str, Any]:
        """Return what a checkpoint needs besides the state of the Lightning module."""
        return {}

    def restore_progress(self, progress: dict[str, Any]) -> None:
        """Undo `progress`."""

    def on_fit_start(self) -> None:
        """React to the start of a fit, once Lightning has set its module up."""

    def check_start(self, trainer: Any) -> None:
        """Refuse what shows only once Lightning's Trainer is set up, such as an option that has no effect."""

    def seed_round(self, number: int) -> None:
        """Seed what the user's code draws from, within `seeded_defaults`. A resumed round then draws the same."""
        seed_defaults(
            self.run.generator(Stream.USERS_CODE, number, self.run.share.start or 0).initial_seed(), self.run.device
        )

    def batches(self, number: int) -> Iterable[Any]:
        return [number]

    def validation_batches(self) -> tuple[Callable[[], Iterable[Any]], int]:
        """Return what makes the batches of Lightning's validation loop, and their number."""
        return lambda: [0], 1

    def step(self, batch: Any, optimizer: Any, backward: Callable[..., None]) -> Tensor:
        """Learn from one batch and return its loss."""
        raise NotImplementedError

    def validate(self, number: int) -> dict[str, float]:
        """Return figures for the history, and set `done` to stop."""
        return {}


class Accumulation(TrainingTask, Generic[T]):
    """One epoch that adds up a statistic in `total`, for a model that then solves for its weights."""

    def __init__(self, data: Dataset, statistic: Callable[[Rows], T]) -> None:
        super().__init__(replace(data.run, checkpointing=None), rounds=1)
        self.data = data
        self.statistic = statistic

    def step(self, batch: Any, optimizer: Any, backward: Callable[..., None]) -> Tensor:
        with torch.no_grad():
            self.total = self.data.total(self.statistic)
        return self.done.double()

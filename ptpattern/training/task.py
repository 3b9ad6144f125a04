"""`TrainingTask`, which a model hands to the Lightning module, and `Accumulation`, the simplest such task."""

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

    done: Tensor  # set it to stop after this round
    epoch_steps = 0  # the number of batches in a round, if a round is one pass over the rows; otherwise 0
    is_automatic = False  # whether it uses Lightning's automatic optimisation, as the user's own network does
    ceiling = math.inf  # a round's loss above this has diverged
    minibatch = False  # whether each process back-propagates its own share of each batch, for DDP to average
    judged: tuple[Tensor, Tensor] | None = None  # the last validation's log-posteriors and y, for the user's metrics

    def __init__(self, run: Run, rounds: int) -> None:
        super().__init__()
        self.run = run
        self.rounds = rounds
        self.register_buffer("done", torch.zeros((), dtype=torch.bool, device=run.device))

    def optimizer(self) -> Optimizer | None:
        return None

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Undo any training that is done inside the block."""
        start = copy.deepcopy(self.state_dict())
        yield
        self.load_state_dict(start)
        self.start_anew()

    def start_anew(self) -> None:
        """Reset whatever training changes outside the `state_dict`."""

    def progress(self) -> dict[str, Any]:
        """Return what a checkpoint needs besides the state of the Lightning module."""
        return {}

    def restore_progress(self, progress: dict[str, Any]) -> None:
        """Restore what `progress` returned."""

    def on_fit_start(self) -> None:
        """React to the start of a fit, once Lightning has set its module up."""

    def check_start(self, trainer: Any) -> None:
        """Raise for mistakes that show only once the Trainer is set up, such as an option that has no effect."""

    def seed_round(self, number: int) -> None:
        """Seed the global generators for the user's code, so that a resumed round draws the same numbers.

        Call it within `seeded_defaults`, which restores them.
        """
        seed_defaults(
            self.run.generator(Stream.USERS_CODE, number, self.run.share.start or 0).initial_seed(), self.run.device
        )

    def batches(self, number: int) -> Iterable[Any]:
        """Return the batches of the round with this index. By default there is one, which is just the index."""
        return [number]

    def validation_batches(self) -> tuple[Callable[[], Iterable[Any]], int]:
        """Return a function that makes the batches of Lightning's validation loop, and their number."""
        return lambda: [0], 1

    def step(self, batch: Any, optimizer: Any, backward: Callable[..., None]) -> Tensor:
        """Learn from one batch and return its loss."""
        raise NotImplementedError

    def validate(self, number: int) -> dict[str, float]:
        """Return the metrics of the round with this index, for the history. Set `done` to stop."""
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
        return self.done.double()  # a placeholder, as there is no loss

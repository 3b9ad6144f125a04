"""What a model hands to the Lightning module, and the two routines that read all rows for each step."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ptpattern.dataset import Dataset, Rows
from ptpattern.run import Run

T = TypeVar("T")
History = list[dict[str, float]]


class Routine(nn.Module):
    """A way to train: rounds of batches, a step for each batch and a review after each round.

    A round is a Lightning epoch. Everything that changes lives in parameters, buffers and the optimiser, so that
    a checkpoint between two rounds resumes to the same result.
    """

    done: Tensor
    ceiling = math.inf  # a round's loss above this has diverged
    minibatch = False  # whether steps back-propagate through a share of each batch, for DDP to average

    def __init__(self, run: Run, rounds: int) -> None:
        super().__init__()
        self.run, self.rounds = run, rounds
        self.register_buffer("done", torch.zeros((), dtype=torch.bool, device=run.device))

    def optimizer(self) -> Optimizer | None:
        return None

    def batches(self, number: int) -> Iterable[Any]:
        return [number]

    def step(self, batch: Any, optimizer: Any, backward: Callable[[Tensor], None]) -> Tensor:
        """Learn from one batch and return its loss."""
        raise NotImplementedError

    def review(self, number: int) -> dict[str, float]:
        """Return figures for the history, and set `done` to stop."""
        return {}

    def train_now(self) -> History:
        from ptpattern.training.trainer import train

        return train(self)


class Accumulation(Routine, Generic[T]):
    """One epoch that adds up a statistic, for a model that then solves for its weights."""

    def __init__(self, data: Dataset, statistic: Callable[[Rows], T]) -> None:
        super().__init__(data.run.unsaved(), rounds=1)
        self.data, self.statistic = data, statistic

    def step(self, batch: Any, optimizer: Any, backward: Callable[[Tensor], None]) -> Tensor:
        with torch.no_grad():
            self.total = self.data.total(self.statistic)
        return self.done.double()

    def result(self) -> T:
        self.train_now()
        return self.total


class QuasiNewton(Routine):
    """L-BFGS on an objective that returns its own value and gradient."""

    _ROUND = 50  # iterations

    def __init__(
        self, run: Run, objective: Callable[[Tensor], tuple[Tensor, Tensor]], start: Tensor, iterations: int, tol: float
    ) -> None:
        super().__init__(run, rounds=math.ceil(iterations / self._ROUND))
        self.objective, self.iterations, self.tol = objective, iterations, tol
        self.point = nn.Parameter(start.clone(memory_format=torch.contiguous_format))

    def optimizer(self) -> Optimizer:
        return torch.optim.LBFGS(
            [self.point],
            max_eval=100 * self._ROUND,
            tolerance_grad=self.tol,
            tolerance_change=self.tol**2,
            history_size=20,
            line_search_fn="strong_wolfe",
        )

    def step(self, batch: int, optimizer: Any, backward: Callable[[Tensor], None]) -> Tensor:
        def closure() -> Tensor:
            with torch.no_grad():
                self.loss, self.point.grad = self.objective(self.point)
            return self.loss

        taken = batch * self._ROUND
        optimizer.param_groups[0]["max_iter"] = allowed = min(self._ROUND, self.iterations - taken)
        optimizer.step(closure)
        self.done.fill_(optimizer.state[self.point]["n_iter"] < taken + allowed)
        return self.loss

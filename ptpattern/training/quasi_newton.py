"""Minimising a smooth convex function of linear discriminants."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptpattern.kernels.minimization import minimum
from ptpattern.runtime import Run
from ptpattern.training.task import TrainingTask

_ROUND_ITERATIONS = 100
_MEMORY = 16  # past steps that L-BFGS remembers
_PATIENCE = 5  # iterations without progress, after which the rest is taken for rounding noise
_LINE_SEARCH_TRIALS = 30


@dataclass(frozen=True)
class Objective:
    """A non-negative function of a (C, P) point: P coefficients for each of C discriminants.

    If C > 1, steps sum to zero over the classes. So the start must have the same sum over the classes as the optimum.

    Args:
        evaluate: gives the value and the (C, P) gradient.
        whitening: takes the point and its gradient, and gives the preconditioner W with W H W' = I, where H is about
            each class's block of the Hessian. W is (C, P, P), or (1, P, P) if one serves all, or a diagonal (1, P).
        interval: iterations after which a new whitening repays its cost.
        rounding: the share of the value that is noise.
    """

    evaluate: Callable[[Tensor], tuple[Tensor, Tensor]]
    whitening: Callable[[Tensor, Tensor], Tensor]
    interval: int
    rounding: float


class QuasiNewton(TrainingTask):
    """L-BFGS, preconditioned by each class's block of the Hessian.

    L-BFGS makes up for the blocks between classes, and for the Hessian's change since the last whitening. A round has
    one batch, which is just the round's index.
    """

    point: Tensor

    def __init__(self, run: Run, objective: Objective, start: Tensor, iterations: int, tol: float) -> None:
        super().__init__(run, rounds=math.ceil(iterations / _ROUND_ITERATIONS))
        self.objective = objective
        self.iterations = iterations
        self.tol = tol
        self.register_buffer("point", start.clone())

    def step(self, batch: int, optimizer: Any, backward: Callable[..., None]) -> Tensor:
        with torch.no_grad():
            search = _Search(self.objective, self.point)
            self.done.fill_(search.run(min(_ROUND_ITERATIONS, self.iterations - batch * _ROUND_ITERATIONS), self.tol))
            self.point.copy_(search.point.view_as(self.point))
        return self.point.new_tensor(search.value)


class SignedQuasiNewton(QuasiNewton):
    """L-BFGS-B in one round, for one discriminant whose coefficients have `signs`: 1, -1, or 0 for free."""

    def __init__(
        self, run: Run, objective: Objective, start: Tensor, iterations: int, tol: float, signs: Sequence[int]
    ) -> None:
        super().__init__(run, objective, start, iterations, tol)
        self.rounds = 1
        self.signs = signs

    @torch.no_grad()
    def step(self, batch: int, optimizer: Any, backward: Callable[..., None]) -> Tensor:
        # With the signs flipped, each constraint is a lower bound of 0.
        flips = self.point.new_tensor([[sign or 1 for sign in self.signs]])
        values = []

        def loss_and_gradient(unsigned: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.objective.evaluate(flips * flips.new_tensor(unsigned))
            values.append(float(value))
            return values[-1], (gradient * flips)[0].cpu().numpy()

        start = (self.point * flips)[0].cpu().numpy()
        lower_bounds = [0 if sign else None for sign in self.signs]
        limits = {"maxfun": self.iterations, "gtol": self.tol / 10, "ftol": self.objective.rounding}
        self.point.copy_(flips * flips.new_tensor(minimum(loss_and_gradient, start, lower_bounds, **limits)))
        self.done.fill_(len(values) <= self.iterations)
        return self.point.new_tensor(min(values))


class _Search:
    """The state of one minimisation.

    Points and gradients are flat here. The host waits for the device once for each evaluation.
    """

    def __init__(self, objective: Objective, point: Tensor) -> None:
        value, gradient = objective.evaluate(point)
        self.objective = objective
        self.shape = point.shape
        self.whiten = objective.whitening(point, gradient)
        self.point = point.flatten()
        self.gradient = gradient.flatten()
        self.value, self.gradient_size = torch.stack([value, self._whitened(gradient).abs().max()]).tolist()
        # The memory of L-BFGS: the latest steps, and the change of the gradient over each.
        self.steps = self.gradient_changes = point.new_empty(0, point.numel())

    def run(self, iterations: int, tol: float) -> bool:
        """Iterate, and return whether it converged.

        It has converged once the whitened gradient or the value is down to `tol`, or as low as rounding allows.
        """
        least_gradient = self.gradient_size
        stalled = 0
        for iteration in range(iterations):
            if min(self.gradient_size, self.value) <= tol or stalled == _PATIENCE:
                return True
            if iteration and iteration % self.objective.interval == 0:
                self.whiten = self.objective.whitening(self.point.view(self.shape), self.gradient.view(self.shape))
            before = self.value
            self._line_search(self._direction())
            has_progressed = (
                self.gradient_size < 0.9 * least_gradient or self.value < before - self.objective.rounding * before
            )
            least_gradient = min(least_gradient, self.gradient_size)
            stalled = 0 if has_progressed else stalled + 1
        return min(self.gradient_size, self.value) <= tol

    def _whitened(self, gradient: Tensor) -> Tensor:
        return _multiply_blocks(self.whiten, gradient.view(self.shape))

    def _newton_step(self, gradient: Tensor) -> Tensor:
        step = _multiply_blocks(self.whiten.mT if self.whiten.ndim == 3 else self.whiten, self._whitened(gradient))
        return (step.mean(0) - step if self.shape[0] > 1 else -step).flatten()

    def _direction(self) -> Tensor:
        """Return the L-BFGS direction, built on the blocks' Newton step.

        Each of its two loops is a triangular solve.
        """
        steps = self.steps
        gradient_changes = self.gradient_changes
        if not steps.shape[0]:
            return self._newton_step(self.gradient)
        products = steps @ gradient_changes.T
        alphas = torch.linalg.solve_triangular(products, (steps @ self.gradient)[:, None], upper=True)[:, 0]
        scale = products[-1, -1] / self._whitened(gradient_changes[-1]).square().sum()
        direction = scale * self._newton_step(torch.addmv(self.gradient, gradient_changes.T, alphas, alpha=-1))
        excess = torch.addmv(products.diagonal() * alphas, gradient_changes, direction)
        corrections = torch.linalg.solve_triangular(products.T, excess[:, None], upper=False)[:, 0]
        return torch.addmv(direction, steps.T, corrections, alpha=-1)

    def _line_search(self, step: Tensor) -> None:
        """Take the whole step, or else a part of it that lowers the value. If none does, clear the memory."""
        for _ in range(_LINE_SEARCH_TRIALS):
            point = self.point + step
            new_value, gradient = self.objective.evaluate(point.view(self.shape))
            gradient = gradient.flatten()
            scalars = new_value, self._whitened(gradient).abs().max(), self.gradient.dot(step), gradient.dot(step)
            value, gradient_size, slope, new_slope = torch.stack(scalars).tolist()
            if not slope < 0:
                break
            rise = value - self.value
            # Near the optimum the values differ only by noise, but the slopes are still reliable.
            is_flat = rise <= self.objective.rounding * self.value and new_slope <= -slope / 2
            if rise <= 1e-4 * slope or is_flat:  # Armijo's condition
                if new_slope > slope:
                    self.steps = torch.cat([self.steps[1 - _MEMORY :], step[None]])
                    self.gradient_changes = torch.cat(
                        [self.gradient_changes[1 - _MEMORY :], (gradient - self.gradient)[None]]
                    )
                self.point = point
                self.gradient = gradient
                self.value = value
                self.gradient_size = gradient_size
                return
            vertex = slope / (2 * (slope - rise))  # of the parabola through both values and the first slope
            step = step * (min(0.5, vertex) if vertex > 0.1 else 0.1)
        self.steps = self.steps[:0]
        self.gradient_changes = self.gradient_changes[:0]


def _multiply_blocks(blocks: Tensor, rows: Tensor) -> Tensor:
    """Multiply each of the (C, P) rows by its block."""
    if blocks.ndim == 2:
        return blocks * rows
    return rows @ blocks[0].T if blocks.shape[0] == 1 else torch.bmm(rows[:, None], blocks.mT)[:, 0]

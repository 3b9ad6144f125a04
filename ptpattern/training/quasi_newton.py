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

_ROUND = 100  # iterations
_MEMORY = 16  # steps that correct the curvature
_PATIENCE = 5  # iterations without progress, after which rounding has the last word
_TRIALS = 30  # of a line search


@dataclass(frozen=True)
class Objective:
    """A function from 0 of a (C, P) point, whose optimum has the same sum over any classes as the start.

    Args:
        evaluate: gives the value and the (C, P) gradient.
        whitening: takes the point and its gradient, and gives W with W H W' = I, for H like the Hessian's block of
            each class. It is (C, P, P), or (1, P, P) if one serves all, or its diagonal (1, P).
        interval: iterations after which a new whitening repays its cost.
        rounding: the share of the value that is noise.
    """

    evaluate: Callable[[Tensor], tuple[Tensor, Tensor]]
    whitening: Callable[[Tensor, Tensor], Tensor]
    interval: int
    rounding: float


class QuasiNewton(TrainingTask):
    """Newton steps for each class, with L-BFGS for what couples the classes and for what changes in between."""

    point: Tensor

    def __init__(self, run: Run, objective: Objective, start: Tensor, iterations: int, tol: float) -> None:
        super().__init__(run, rounds=math.ceil(iterations / _ROUND))
        self.objective = objective
        self.iterations = iterations
        self.tol = tol
        self.register_buffer("point", start.clone())

    def step(self, batch: int, optimizer: Any, backward: Callable[..., None]) -> Tensor:
        with torch.no_grad():
            search = _Search(self.objective, self.point)
            self.done.fill_(search.run(min(_ROUND, self.iterations - batch * _ROUND), self.tol))
            self.point.copy_(search.point.view_as(self.point))
        return self.point.new_tensor(search.value)


class SignedQuasiNewton(QuasiNewton):
    """For one discriminant, some of whose coefficients must have a given sign: L-BFGS-B, in one round."""

    def __init__(
        self, run: Run, objective: Objective, start: Tensor, iterations: int, tol: float, signs: Sequence[int]
    ) -> None:
        super().__init__(run, objective, start, iterations, tol)
        self.rounds = 1
        self.signs = signs

    @torch.no_grad()
    def step(self, batch: int, optimizer: Any, backward: Callable[..., None]) -> Tensor:
        flips = self.point.new_tensor([[sign or 1 for sign in self.signs]])
        values = []

        def loss_and_gradient(sizes: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.objective.evaluate(flips * flips.new_tensor(sizes))
            values.append(float(value))
            return values[-1], (gradient * flips)[0].cpu().numpy()

        start = (self.point * flips)[0].cpu().numpy()
        least = [0 if sign else None for sign in self.signs]
        limits = {"maxfun": self.iterations, "gtol": self.tol / 10, "ftol": self.objective.rounding}
        self.point.copy_(flips * flips.new_tensor(minimum(loss_and_gradient, start, least, **limits)))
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
        self.value, self.size = torch.stack([value, self._whitened(gradient).abs().max()]).tolist()
        self.steps = self.changes = point.new_empty(0, point.numel())  # the latest, and those of the gradient

    def run(self, iterations: int, tol: float) -> bool:
        """Return whether the whitened gradient or the value has fallen to `tol`, or as far as rounding lets it."""
        least = self.size
        idle = 0
        for iteration in range(iterations):
            if min(self.size, self.value) <= tol or idle == _PATIENCE:
                return True
            if iteration and iteration % self.objective.interval == 0:
                self.whiten = self.objective.whitening(self.point.view(self.shape), self.gradient.view(self.shape))
            before = self.value
            self._advance(self._direction())
            progress = self.size < 0.9 * least or self.value < before - self.objective.rounding * before
            least = min(least, self.size)
            idle = 0 if progress else idle + 1
        return min(self.size, self.value) <= tol

    def _whitened(self, gradient: Tensor) -> Tensor:
        return _times(self.whiten, gradient.view(self.shape))

    def _newton_step(self, gradient: Tensor) -> Tensor:
        step = _times(self.whiten.mT if self.whiten.ndim == 3 else self.whiten, self._whitened(gradient))
        return (step.mean(0) - step if self.shape[0] > 1 else -step).flatten()

    def _direction(self) -> Tensor:
        """L-BFGS round the blocks' Newton step. Each of its two loops is one triangular system."""
        steps = self.steps
        changes = self.changes
        if not steps.shape[0]:
            return self._newton_step(self.gradient)
        products = steps @ changes.T
        shares = torch.linalg.solve_triangular(products, (steps @ self.gradient)[:, None], upper=True)[:, 0]
        scale = products[-1, -1] / self._whitened(changes[-1]).square().sum()
        direction = scale * self._newton_step(torch.addmv(self.gradient, changes.T, shares, alpha=-1))
        excess = torch.addmv(products.diagonal() * shares, changes, direction)
        corrections = torch.linalg.solve_triangular(products.T, excess[:, None], upper=False)[:, 0]
        return torch.addmv(direction, steps.T, corrections, alpha=-1)

    def _advance(self, step: Tensor) -> None:
        """Take the whole step, or else a part of it that lowers the value."""
        for _ in range(_TRIALS):
            point = self.point + step
            found, gradient = self.objective.evaluate(point.view(self.shape))
            gradient = gradient.flatten()
            figures = found, self._whitened(gradient).abs().max(), self.gradient.dot(step), gradient.dot(step)
            value, size, slope, new_slope = torch.stack(figures).tolist()
            if not slope < 0:
                break
            rise = value - self.value
            # Near the optimum the values are all noise, but the slopes still tell.
            level = rise <= self.objective.rounding * self.value and new_slope <= -slope / 2
            if rise <= 1e-4 * slope or level:
                if new_slope > slope:
                    self.steps = torch.cat([self.steps[1 - _MEMORY :], step[None]])
                    self.changes = torch.cat([self.changes[1 - _MEMORY :], (gradient - self.gradient)[None]])
                self.point = point
                self.gradient = gradient
                self.value = value
                self.size = size
                return
            vertex = slope / (2 * (slope - rise))  # of the parabola through what is known
            step = step * (min(0.5, vertex) if vertex > 0.1 else 0.1)
        self.steps = self.steps[:0]
        self.changes = self.changes[:0]


def _times(blocks: Tensor, rows: Tensor) -> Tensor:
    """Multiply each of the (C, P) rows by its block."""
    if blocks.ndim == 2:
        return blocks * rows
    return rows @ blocks[0].T if blocks.shape[0] == 1 else torch.bmm(rows[:, None], blocks.mT)[:, 0]

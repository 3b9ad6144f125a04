"""Minimising a smooth convex function of linear discriminants."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ptpattern.run import Run
from ptpattern.training.routine import Routine

_ROUND = 100  # iterations
_MEMORY = 8  # steps that correct the curvature
_PATIENCE = 5  # iterations without progress, after which rounding has the last word
_TRIALS = 30  # of a line search


@dataclass(frozen=True)
class Objective:
    """A function from 0 of a (C, P) point, whose optimum has the same sum over the classes as the start.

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


class QuasiNewton(Routine):
    """Newton steps for each class, with L-BFGS for what couples the classes and for what changes in between."""

    point: Tensor

    def __init__(self, run: Run, objective: Objective, start: Tensor, iterations: int, tol: float) -> None:
        super().__init__(run, rounds=math.ceil(iterations / _ROUND))
        self.objective, self.iterations, self.tol = objective, iterations, tol
        self.register_buffer("point", start.clone())

    def step(self, batch: int, optimizer: Any, backward: Callable[[Tensor], None]) -> Tensor:
        with torch.no_grad():
            search = _Search(self.objective, self.point)
            self.done.fill_(search.run(min(_ROUND, self.iterations - batch * _ROUND), self.tol))
            self.point.copy_(search.point)
        return self.point.new_tensor(search.value)


class _Search:
    def __init__(self, objective: Objective, point: Tensor) -> None:
        value, self.gradient = objective.evaluate(point)
        self.objective, self.point, self.value = objective, point, float(value)
        self.whiten = objective.whitening(point, self.gradient)
        self.steps: list[tuple[Tensor, Tensor, Tensor]] = []  # each with its change of the gradient, and their product

    def run(self, iterations: int, tol: float) -> bool:
        """Return whether the whitened gradient or the value has fallen to `tol`, or as far as rounding lets it."""
        least, idle = math.inf, 0
        for iteration in range(iterations + 1):
            size, before = float(self._whitened(self.gradient).abs().max()), self.value
            if size <= tol or self.value <= tol or idle == _PATIENCE:
                return True
            if iteration == iterations:
                break
            if iteration and iteration % self.objective.interval == 0:
                self.whiten = self.objective.whitening(self.point, self.gradient)
            self._advance(self._direction())
            progress = size < 0.9 * least or self.value < before - self.objective.rounding * abs(before)
            least, idle = min(least, size), 0 if progress else idle + 1
        return False

    def _whitened(self, gradient: Tensor) -> Tensor:
        return _times(self.whiten, gradient)

    def _direction(self) -> Tensor:
        """L-BFGS's two loops, round the inverse of the blocks."""
        rest, shares = -self.gradient, []
        for step, change, product in reversed(self.steps):
            shares.append(_dot(step, rest) / product)
            rest = torch.addcmul(rest, shares[-1], change, value=-1)
        direction = _times(self.whiten.mT if self.whiten.ndim == 3 else self.whiten, self._whitened(rest))
        direction = direction - direction.mean(0)
        if self.steps:
            _, change, product = self.steps[-1]
            direction = direction * (product / self._whitened(change).square().sum())
        for (step, change, product), share in zip(self.steps, reversed(shares), strict=True):
            direction = torch.addcmul(direction, share - _dot(change, direction) / product, step)
        return direction

    def _advance(self, direction: Tensor) -> None:
        """Take the whole step, or else a part of it that lowers the value."""
        slope, length = float(_dot(self.gradient, direction)), 1.0
        for _ in range(_TRIALS if slope < 0 else 0):
            step = length * direction
            found, gradient = self.objective.evaluate(self.point + step)
            value, new_slope = torch.stack([found, _dot(gradient, direction)]).tolist()
            rise = value - self.value
            # Near the optimum the values are all noise, but the slopes still tell.
            level = rise <= self.objective.rounding * abs(self.value) and new_slope <= -slope / 2
            if rise <= 1e-4 * length * slope or level:
                if new_slope > slope:
                    change = gradient - self.gradient
                    self.steps = [*self.steps[1 - _MEMORY :], (step, change, _dot(step, change))]
                self.point, self.value, self.gradient = self.point + step, value, gradient
                return
            vertex = -slope * length / (2 * (rise - slope * length))  # of the parabola through what is known
            length *= min(0.5, vertex) if vertex > 0.1 else 0.1
        self.steps = []


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return torch.dot(a.flatten(), b.flatten())


def _times(blocks: Tensor, rows: Tensor) -> Tensor:
    """Multiply each of the (C, P) rows by its block."""
    if blocks.ndim == 2:
        return blocks * rows
    return rows @ blocks[0].T if len(blocks) == 1 else (blocks @ rows[:, :, None])[:, :, 0]

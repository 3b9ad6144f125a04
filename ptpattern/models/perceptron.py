"""The perceptron."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptpattern.data import Dataset, Rows, group_sums
from ptpattern.errors import note
from ptpattern.kernels.moments import column_moments
from ptpattern.models.linear import LinearModel
from ptpattern.models.model import Grid
from ptpattern.options import Count
from ptpattern.runtime import Stream
from ptpattern.training import TrainingTask, train

_ROUND_ROWS = 20_000  # so that a small table takes many epochs in one Lightning step
_CORRECTIONS = 50_000  # after which the default gives up on separating
_LOOK_AHEAD = 32  # rows scored at once in search of the next mistake


class Perceptron(LinearModel, name="perceptron"):
    """Rosenblatt's rule: on a mistake, add the row to its own class's weights and take it from the winner's.

    It ends with the first epoch that has no mistake, and `converged_` says whether there was one.

    Args:
        epochs: the most passes over the rows. By default it goes on for 50,000 corrections, and at least 5 epochs.
        average: if mistakes remain, use the mean of the weights over all rows seen instead of the last.
    """

    epochs: Count | None = None
    average: bool = True

    tempered = True

    def _fit(self, data: Dataset) -> None:
        scaler = column_moments(data).standard_scaler()
        task = _Corrections(data.through(scaler).cached(), self.epochs)
        self.history_ = train(task)
        self.converged_ = bool(task.last_mistakes == 0)
        self.epochs_ = int(task.epoch)
        if not self.converged_:
            note("the perceptron found no boundary without mistakes; the classes may not be linearly separable.")
        coefficients = task.weights - task.lag / task.seen if self.average and not self.converged_ else task.weights
        self._set_coefficients(scaler, coefficients[:, :-1].T, coefficients[:, -1])

    def grid(self, data: Dataset) -> Grid:
        return {"epochs": [3, 10] if len(data) > 2000 else [3, 10, 30]}

    def flexibility(self) -> tuple[float, ...]:
        return (self.epochs or math.inf,)


class _Corrections(TrainingTask):
    """The perceptron's training. Each correction depends on the last, so it runs in NumPy, whose calls cost least."""

    weights: Tensor  # (C, D + 1), with the intercepts last
    lag: Tensor  # the sum of each correction times the rows seen before it. The mean weights are weights - lag / seen.
    seen: Tensor  # rows, over all epochs
    epoch: Tensor
    mistakes: Tensor  # over all epochs
    last_mistakes: Tensor  # in the latest epoch

    def __init__(self, data: Dataset, epochs: int | None) -> None:
        self.data = data
        self.epochs = epochs
        self.round_epochs = max(1, _ROUND_ROWS // len(data))
        super().__init__(data.run, math.ceil((epochs or _CORRECTIONS) / self.round_epochs))
        for name in ("weights", "lag"):
            self.register_buffer(name, data.counts.new_zeros(len(data.classes), data.width + 1))
        for name in ("seen", "epoch", "mistakes", "last_mistakes"):
            self.register_buffer(name, data.counts.new_zeros(()))

    def step(self, batch: Any, optimizer: Any, backward: Callable[..., None]) -> Tensor:
        data = self.data
        for _ in range(self.round_epochs):
            generator = data.run.generator(Stream.PERCEPTRON_ORDER, int(self.epoch))
            self.last_mistakes.zero_()
            for part_index in torch.randperm(len(data.parts), generator=generator, device="cpu").tolist():
                part = data.parts[part_index]
                for rows in data.read(part[torch.randperm(len(part), generator=generator, device="cpu")]):
                    self._correct(rows)
            self.epoch += 1
            self.mistakes += self.last_mistakes
            if self.epochs:
                is_exhausted = self.epoch >= self.epochs
            else:
                is_exhausted = (self.mistakes >= _CORRECTIONS) & (self.epoch >= 5)
            if self.done.copy_(is_exhausted | (self.last_mistakes == 0)):
                break
        return self.last_mistakes / len(data)

    def _correct(self, rows: Rows) -> None:
        x = torch.nn.functional.pad(rows.x.double(), (0, 1), value=1).cpu().numpy()
        y = rows.y.cpu().numpy()
        updates = x * rows.weights.cpu().numpy()[:, None]
        weights = self.weights.cpu().numpy().copy()
        corrections = []
        start = 0
        ahead = np.arange(_LOOK_AHEAD)
        while start < len(x):
            scores = x[start : start + _LOOK_AHEAD] @ weights.T
            labels = y[start : start + _LOOK_AHEAD]
            scores[ahead[: len(labels)], labels] -= 1e-9  # a tie is a mistake
            winner = scores.argmax(1)
            first = (winner != labels).argmax()  # the first mistake, or 0 if there is none
            if winner[first] == labels[first]:
                start += _LOOK_AHEAD
                continue
            start += first
            weights[labels[first]] += updates[start]
            weights[winner[first]] -= updates[start]
            corrections.append((start, winner[first]))
            start += 1
        if corrections:
            row, rival = torch.tensor(corrections, device=rows.x.device).T
            lagged = torch.from_numpy(updates).to(row.device)[row] * (self.seen + row)[:, None]
            self.lag += group_sums(lagged, rows.y[row], len(weights)) - group_sums(lagged, rival, len(weights))
        self.weights.copy_(torch.from_numpy(weights))
        self.seen += len(x)
        self.last_mistakes += len(corrections)

"""Logistic regression."""

from collections.abc import Iterator, Sequence
from typing import Self

import torch
from sklearn.base import clone
from torch import Tensor

from ptpattern.dataset import Dataset, Rows
from ptpattern.errors import caution
from ptpattern.models.linear import LinearModel, Whitened
from ptpattern.models.model import Grid
from ptpattern.options import Count, NonNegative, Positive


def _log_loss(scores: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
    y = rows.y[None]
    own = scores.sub_(scores.amax(0)).gather(0, y)
    total = scores.clamp_(min=-50).exp_().sum(0)  # denormal probabilities would slow the next product
    return total.log() - own[0], scores.div_(total).scatter_add_(0, y, torch.full_like(own, -1))


class Logistic(LinearModel):
    """P(c | x) = softmax(W'x + b), minimising the summed log loss + l2/2 |W|^2.

    Args:
        l2: the penalty, which is 1 / C of scikit-learn. With two classes it is on the one vector w_1 - w_0.
        max_iter: the most L-BFGS iterations.
        tol: stop when the gradient of the mean loss, in whitened coordinates, is this small.
    """

    l2: NonNegative = 1.0
    max_iter: Count = 1000
    tol: Positive = 1e-6

    def _fit(self, data: Dataset) -> None:
        self._descend(Whitened(data), None)

    def _descend(self, problem: Whitened, start: Tensor | None) -> Tensor:
        data = problem.data
        classes = len(data.classes)
        if start is None:
            start = torch.cat([data.counts.new_zeros(data.width, classes), data.counts.log()[None]])
        l2 = 2 * self.l2 if classes == 2 else self.l2  # each of two vectors is half of their difference
        both, routine, self.history_ = problem.minimize(_log_loss, 0.25 / classes, l2, start, self.max_iter, self.tol)
        weight, bias = both[:-1], both[-1]
        self._place(problem.frame, weight, bias - bias.mean())
        if not self.l2 and not data.total(lambda rows: ((rows.x.double() @ weight + bias).argmax(1) != rows.y).sum()):
            caution("the classes are separable, so with l2=0 the weights have no optimum. Give l2 a value above 0.")
        elif not routine.done:
            caution(f"logistic regression did not converge in {self.max_iter} iterations. Raise max_iter or l2.")
        return both

    def grid(self, data: Dataset) -> Grid:
        return {"l2": [300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.1, 0.01]}

    def flexibility(self) -> tuple[float, ...]:
        return (-self.l2,)

    @classmethod
    def across_orders(cls, models: Sequence[Self], data: Dataset, x: Tensor) -> Iterator[Tensor]:
        """Each fit starts from that of the next stronger penalty. With no penalty the start could matter."""
        fitted = [clone(model) for model in models]
        for model in fitted:
            present = model._begin(data)
        problem = Whitened(present)
        start = None
        for model in sorted(fitted, key=lambda model: -model.l2):
            start = model._descend(problem, start if model.l2 else None)
        for model in fitted:
            yield model(x)

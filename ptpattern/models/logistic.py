"""Logistic regression."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Self

import torch
from sklearn.base import clone
from torch import Tensor
from torch.nn.functional import pad

from ptpattern.data import Dataset, Rows
from ptpattern.errors import caution, listing
from ptpattern.kernels.softmax import binary_log_loss, linear_scores, log_loss, log_loss_curvature
from ptpattern.models.linear import LinearFit, LinearModel, SpanFit, linear_fit
from ptpattern.models.model import Grid
from ptpattern.options import Count, NonNegative, Positive

_FLAT = 3e-4  # a column is flattened if nine tenths of its values span fewer standard deviations than this


def _loss(rows: Rows, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    return log_loss(rows.x, rows.y, rows.weight, coefficients)


def _curvature(rows: Rows, coefficients: Tensor, pooled: bool) -> Tensor:
    # Steps sum to 0 over the classes. Along such a step, the blocks off the diagonal add curvature, hence the factor.
    classes = len(coefficients)
    return log_loss_curvature(rows.x, rows.weight, coefficients, pooled) * (classes / max(1, classes - 1))


def _binary_loss(rows: Rows, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    return binary_log_loss(rows.x, rows.y, rows.weight, coefficients)


def _binary_curvature(rows: Rows, coefficients: Tensor, pooled: bool) -> Tensor:
    of_both_classes = torch.cat([torch.zeros_like(coefficients), coefficients])
    always_pooled = True  # the two classes' blocks are equal
    return log_loss_curvature(rows.x, rows.weight, of_both_classes, always_pooled)


def _objective(data: Dataset, penalized: bool) -> LinearFit | SpanFit:
    """Return the log loss to minimise.

    Two classes need one discriminant, their log-odds, whose one block is the whole Hessian.
    """
    if len(data.classes) == 2:
        return linear_fit(data, _binary_loss, _binary_curvature, discriminants=1, penalized=penalized)
    return linear_fit(data, _loss, _curvature, len(data.classes), penalized)


def _warn_of_flattened_columns(data: Dataset, gain: Tensor) -> None:
    """Warn of columns whose outliers hide their other values.

    Where outliers make nearly all of a column's variance, its optimum is too flat for the solver to find.
    """
    x = next(data.blocks()).x
    ordered = x[:: 1 + len(x) // 128].sort(0).values
    middle_half, middle_nine_tenths = (
        ordered[-1 - cut] - ordered[cut] for cut in (len(ordered) // 4, len(ordered) // 20)
    )
    # A column that only trails off towards 0, as a radial basis does, has no such bulk of ordinary values.
    flat = (gain > 0) & (middle_nine_tenths * gain < _FLAT) & (middle_half > middle_nine_tenths / 10)
    if flat.any():
        names = listing(compress(data.columns.names, flat.tolist()), 5)
        found = f"a few values of {names} lie so far out that logistic regression may make no use of the others"
        caution(f"{found}. If they stand for missing values, make them so. Or else add a log step.")


class Logistic(LinearModel, name="logistic"):
    """P(c | x) = softmax(W'x + b), minimising the summed log loss + l2/2 |W|^2.

    Args:
        l2: the penalty, which is 1 / C of scikit-learn. With two classes it is on the one vector w_1 - w_0.
        max_iter: the most steps, each a Newton step for every discriminant that L-BFGS corrects.
        tol: stop when the gradient of the mean loss, whitened by its curvature, or that loss itself is this small.
    """

    l2: NonNegative = 1.0
    max_iter: Count = 1000
    tol: Positive = 1e-6

    holds_monotone = grid_flattens = True

    def _fit(self, data: Dataset) -> None:
        self._minimize(_objective(data, penalized=self.l2 > 0), start=None)
        _warn_of_flattened_columns(data, self.scaler_.gain_)

    def _minimize(self, objective: LinearFit | SpanFit, start: Tensor | None) -> Tensor:
        """Fit the coefficients from `start`, and return them in the form that another fit can start from."""
        data = objective.data
        is_binary = len(data.classes) == 2
        if start is None:
            intercepts = data.counts.log()[:, None]
            start = pad(intercepts.diff(dim=0) if is_binary else intercepts, (data.width, 0))
        found, converged, self.history_ = objective.minimize(self.l2, start, self.max_iter, self.tol)
        coefficients = torch.cat([-found, found]) / 2 if is_binary else found
        self._set_coefficients(
            objective.scaler, coefficients[:, :-1].T, coefficients[:, -1] - coefficients[:, -1].mean()
        )
        if not self.l2 and not data.total(lambda rows: (linear_scores(rows.x, coefficients).argmax(0) != rows.y).sum()):
            caution("the classes are separable, so with l2=0 the weights have no optimum. Give l2 a value above 0.")
        elif not converged:
            caution(f"logistic regression did not converge in {self.max_iter} iterations. Raise max_iter or l2.")
        return found

    def grid(self, data: Dataset) -> Grid:
        return {"l2": [300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.1, 0.01]}

    def flexibility(self) -> tuple[float, ...]:
        return (-self.l2,)

    @classmethod
    def across_orders(cls, models: Sequence[Self], data: Dataset, x: Tensor) -> Iterator[Tensor]:
        """Yield each model's log-probabilities of x.

        Each fit starts from the solution of the next stronger penalty, except for l2=0, where the start could matter.
        """
        fitted = [clone(model) for model in models]
        for model in fitted:
            seen_data = model._begin(data)
        objectives = {penalized: _objective(seen_data, penalized) for penalized in {model.l2 > 0 for model in fitted}}
        start = None
        for model in sorted(fitted, key=lambda model: -model.l2):
            start = model._minimize(objectives[model.l2 > 0], start if model.l2 else None)
        for model in fitted:
            yield model(x)

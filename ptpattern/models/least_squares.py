"""Least squares on class indicators."""

from typing import Literal

import torch
from torch import Tensor

from ptpattern.base import Preparation, Scaler
from ptpattern.data import Dataset, Rows
from ptpattern.errors import InputError
from ptpattern.kernels.directions import inverse_root
from ptpattern.kernels.leave_one_out import least_squares_scores
from ptpattern.kernels.moments import Moments
from ptpattern.kernels.softmax import linear_gradient, linear_scores, weighted_products
from ptpattern.kernels.wide_moments import WideMoments
from ptpattern.models.linear import LinearModel, linear_fit, pooled_moments
from ptpattern.models.model import UNEQUAL, Grid, MomentModel, sharing_statistics
from ptpattern.options import NonNegative


def _squared_error(rows: Rows, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    scores = linear_scores(rows.x, coefficients)
    residual = scores.scatter_add_(0, rows.y[None], torch.full_like(scores[:1], -1))
    return linear_gradient(rows.x, rows.weight, residual.square().sum(0) / 2, residual)


def _curvature(rows: Rows, coefficients: Tensor, pooled: bool) -> Tensor:
    """Return the Hessian. It is constant and the same for all classes, so the last two arguments are not needed."""
    return weighted_products(rows.x, rows.weights[None].to(rows.x.dtype))


def _sharpness(mean_squared_error: Tensor, classes: int) -> Tensor:
    """Return the inverse temperature, which is one over the residuals' variance.

    If the residuals are Gaussian in the C - 1 free directions, softmax(scores / variance) is the posterior.
    """
    return max(classes - 1, 1) / mean_squared_error.clamp(min=1e-3)


def _offsets(prior: Tensor) -> Tensor:
    """Return the offset of each class's score.

    The scores contain the prior, where a log-posterior has its logarithm. Two classes then get LDA's posterior.
    """
    classes = prior.shape[-1]
    impurity = 1 - prior.square().sum(-1, keepdim=True)
    return prior.log() - (classes - 1) * prior / impurity.clamp(min=1e-12)


class LeastSquares(LinearModel, MomentModel, name="least_squares"):
    """Fits W'x + b to the one-hot class indicators T, minimising |XW + b - T|^2 + l2 |W|^2.

    Args:
        l2: the penalty. Without one, dependent columns get the pseudo-inverse's weights (of standardised columns).
        solver: solve the normal equations, or reach the same weights by gradients.
    """

    l2: NonNegative = 0.0
    solver: Literal["exact", "gradient"] = "exact"

    grid_flattens = True
    across_orders = staticmethod(sharing_statistics)

    @property
    def preparation(self) -> Preparation:
        return "standardized" if self.l2 else "numbers"

    def statistics(self, data: Dataset) -> Moments | WideMoments:
        return pooled_moments(data)

    def solve(self, statistics: Moments | WideMoments, data: Dataset) -> None:
        scaler = statistics.merged().standard_scaler()
        class_weights = statistics.weight
        prior = class_weights / class_weights.sum()
        if self.solver == "exact":
            weight = self._exact_weights(statistics, scaler)
            bias = prior
        else:
            if not torch.equal(data.counts, class_weights):
                raise InputError("solver=gradient needs all rows, so it cannot add a batch. Use solver=exact.")
            start = torch.nn.functional.pad(prior[:, None], (data.width, 0))
            objective = linear_fit(data, _squared_error, _curvature, len(start), penalized=self.l2 > 0)
            solution, _, self.history_ = objective.minimize(self.l2, start, iterations=1000, tol=1e-8)
            weight = solution[:, :-1].T
            bias = solution[:, -1]
        self._set_coefficients(scaler, weight, bias)
        coefficients = scaler.gain_[:, None] * weight
        mean_residuals = statistics.offsets @ coefficients + prior - torch.diag(torch.ones_like(prior))
        error = statistics.within_along(coefficients) + class_weights @ mean_residuals.square().sum(1)
        self.sharpness_ = _sharpness(error / class_weights.sum(), len(class_weights))
        if self._has_unequal_classes():
            self.offset_ = _offsets(prior)
            # Among several classes, one can mask another. Only the rows show that, and partial_fit has kept none.
            has_all_rows = torch.equal(data.counts, class_weights)
            if len(class_weights) > 2 and has_all_rows:
                scored = self._sampled_scores(data)
                if self._share_error(*scored) > 1:
                    self._fit_offsets(*scored)

    def _exact_weights(self, statistics: Moments | WideMoments, scaler: Scaler) -> Tensor:
        """Return the (D, C) weights of the standardised columns that solve the normal equations."""
        if isinstance(statistics, WideMoments):
            return scaler.unit[:, None] * statistics.least_squares(self.l2)
        moments = statistics.rescaled(*scaler.affine)
        root = inverse_root(moments.total + torch.diag(self.l2 * scaler.gain_.square()))
        return root @ (root.T @ (moments.weight * moments.offsets.T))

    def grid(self, data: Dataset) -> Grid:
        return {"l2": [0.0, 1.0, 10.0, 100.0, 1000.0]}

    def flexibility(self) -> tuple[float, ...]:
        return (-self.l2,)

    def leave_one_out(self, data: Dataset) -> Tensor | None:
        rows = data.whole("leave-one-out")
        if self.l2 or rows.weight is not None or min(data.sizes) < 2 or data.is_wide:
            return None
        x = self.learn(data).scaler_(rows.x.double())
        found = least_squares_scores(x @ inverse_root(x.T @ x), rows.y)
        if found is None:
            return None
        scores, mean_squared_errors = found
        counts = data.counts - torch.nn.functional.one_hot(rows.y)
        are_unequal = (counts.amax(1) >= UNEQUAL * counts.amin(1))[:, None]
        offsets = torch.where(are_unequal, _offsets(counts / (len(rows) - 1)), 0)
        if len(data.classes) > 2 and are_unequal.any():
            self.offset_ = _offsets(data.counts / len(rows))
            self.sharpness_ = _sharpness(mean_squared_errors.mean(), len(data.classes))
            if self._share_error(*self._sampled_scores(data)) > 0.7:  # some refits would fit their own offsets
                return None
        logits = scores * _sharpness(mean_squared_errors, len(data.classes))[:, None] + offsets
        return logits.log_softmax(1).to(rows.x.dtype)

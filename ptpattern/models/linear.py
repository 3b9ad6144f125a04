"""What the linear discriminants have in common."""

from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from ptpattern.data import Dataset, Rows
from ptpattern.errors import InputError
from ptpattern.kernels.gaussian import add_diagonal, diagonal, whitening
from ptpattern.kernels.moments import Moments, column_moments
from ptpattern.models.model import Model
from ptpattern.models.normals import require_covariances
from ptpattern.modules import Scaler
from ptpattern.modules.base_module import cast
from ptpattern.runtime import block_rows, for_many_passes
from ptpattern.training import train
from ptpattern.training.quasi_newton import Objective, QuasiNewton, SignedQuasiNewton
from ptpattern.training.task import Accumulation, History

# Beyond these columns, a Hessian's block for each class, or even one for all, costs more than the iterations it saves.
_WIDEST_BY_CLASS, _WIDEST_WHITENED = 320, 2000
_DAMPING = 0.05


def pooled_moments(data: Dataset) -> Moments:
    """Accumulate the class means and the within-class scatter in one epoch of the Lightning module."""
    require_covariances(1, data.width, data.run)
    classes = len(data.classes)
    task = Accumulation(data, lambda rows: Moments.of(rows.x, rows.weight, rows.y, classes, pooled=True))
    train(task)
    return task.total


class LinearModel(Model):
    """Discriminants y_c(x) = w_c'x + b_c. The parameters act on standardised rows, where all have one scale."""

    linear = True

    def _place(self, scaler: Scaler, weight: Tensor, bias: Tensor) -> None:
        self.scaler_ = scaler
        self.weight_, self.bias_ = nn.Parameter(weight.contiguous().clone()), nn.Parameter(bias.clone())  # (D, C), (C,)

    @property
    def coef_(self) -> Tensor:
        """(C, D), in the units of x."""
        return self.weight_.detach().T * self.scaler_.gain_

    @property
    def intercept_(self) -> Tensor:
        return self.bias_.detach() - self.coef_ @ self.scaler_.origin_

    def scores(self, x: Tensor) -> Tensor:
        weight, bias = self.cached(cast, x.dtype, self.weight_, self.bias_)
        return torch.addmm(bias, self.scaler_(x), weight)


Loss = Callable[[Rows, Tensor], tuple[Tensor, Tensor]]
Curvature = Callable[[Rows, Tensor, bool], Tensor]


class LinearFit:
    """Minimises a summed loss of linear scores + l2/2 |w|^2, on standardised rows.

    Args:
        loss: takes rows and (C, D + 1) coefficients, offsets last, and gives the summed loss and its gradient.
        curvature: takes those and `pooled`, and gives the Hessian's blocks as `log_loss_curvature` does.
        discriminants: C, which is 1 for the log-odds of two classes.
    """

    def __init__(self, data: Dataset, loss: Loss, curvature: Curvature, discriminants: int) -> None:
        self.loss, self.curvature, self.total = loss, curvature, float(data.counts.sum())
        self.scaler = column_moments(data).standard_scaler()
        self.data = data.through(lambda x: for_many_passes(self.scaler(x))).cached()
        self.eps = torch.finfo(next(self.data.blocks(1)).x.dtype).eps
        self.shape = discriminants, data.width + 1
        self.pooled = data.width > _WIDEST_BY_CLASS or discriminants * data.width**2 > 2**23
        self.block = 8 * block_rows(data.width // 4 + 2 * len(data.classes), data.run.device)

    def minimize(self, l2: float, start: Tensor, iterations: int, tol: float) -> tuple[Tensor, bool, History]:
        """Return the coefficients, whether they have converged, and the history."""
        penalty = nn.functional.pad(l2 * self.scaler.gain_.square(), (0, 1))
        # A block costs passes over the rows in proportion to the columns, and a pass costs more with each class.
        # In between, L-BFGS also finds what the damping hides, such as a column that one outlier has flattened.
        classes, blocks = len(self.data.classes), 1 if self.pooled else len(start)
        interval = max(min(8, classes), blocks * self.data.width // (16 * classes))
        objective = Objective(partial(self._evaluate, penalty), partial(self._whitening, penalty), interval, self.eps)
        task = QuasiNewton(self.data.run, objective, start, iterations, tol)
        if len(start) == 1 and any(directions := self.data.columns.directions):
            task = SignedQuasiNewton(self.data.run, objective, start, iterations, tol, [*directions, 0])
        history = train(task)
        return task.point, bool(task.done), history

    def _evaluate(self, penalty: Tensor, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        value, gradient = self.data.total(lambda rows: self.loss(rows, coefficients), self.block)
        pull = penalty * coefficients
        return value.add((pull * coefficients).sum(), alpha=0.5) / self.total, (gradient + pull) / self.total

    def _blocks(self, coefficients: Tensor, pooled: bool) -> Tensor:
        return self.data.total(lambda rows: self.curvature(rows, coefficients, pooled), self.block)

    @cached_property
    def _bowl(self) -> Tensor:
        """The curvature where all scores are 0."""
        return self._blocks(self.data.counts.new_zeros(self.shape), pooled=True)

    def _whitening(self, penalty: Tensor, coefficients: Tensor, gradient: Tensor) -> Tensor:
        if self.data.width > _WIDEST_WHITENED:
            return (0.25 / len(coefficients) + penalty / self.total).rsqrt()[None]
        blocks = self._bowl
        if coefficients[:, :-1].any():
            # Far from the optimum, a flat direction would allow wild steps (Levenberg and Marquardt).
            damping = _DAMPING * len(coefficients) * min(1, float(torch.linalg.vector_norm(gradient)))
            blocks = self._blocks(coefficients, self.pooled).add_(self._bowl, alpha=damping)
        # Dependent columns, and classes that lie wholly apart, leave directions that are flat but for rounding.
        ridge = 16 * self.eps * diagonal(blocks).amax(1, keepdim=True) + 1e-30 * self.total
        while True:
            try:
                return whitening(add_diagonal(blocks, penalty + ridge) / self.total)
            except torch.linalg.LinAlgError:
                if not blocks.isfinite().all():
                    raise InputError("the rows hold values too large to fit. Check the data.") from None
                ridge = 100 * ridge

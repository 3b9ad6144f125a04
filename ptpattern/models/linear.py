"""What the linear discriminants have in common."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from ptpattern.base import Scaler
from ptpattern.base.base_module import cast
from ptpattern.data import Columns, Dataset, Rows
from ptpattern.errors import InputError
from ptpattern.kernels.gaussian import add_diagonal, diagonal, whitening
from ptpattern.kernels.moments import Marginals, Moments, column_moments, ratio
from ptpattern.kernels.softmax import linear_scores
from ptpattern.kernels.span import Span
from ptpattern.kernels.wide_moments import WideMoments
from ptpattern.models.model import Model
from ptpattern.models.normals import require_covariances
from ptpattern.runtime import block_rows, for_many_passes, require_memory
from ptpattern.training import train
from ptpattern.training.quasi_newton import Objective, QuasiNewton, SignedQuasiNewton
from ptpattern.training.task import Accumulation, History

# Beyond these numbers of columns, a Hessian block for each class, and then even one block for all classes, costs more
# than the iterations that it saves.
_WIDEST_BY_CLASS = 320
_WIDEST_WHITENED = 2000
_MOST_SPANNED = 1000  # rows. With more, finding their span costs more than iterating without whitening.
_DAMPING = 0.05
_DIAGONAL_INTERVAL = 4  # iterations between two diagonal whitenings, each of which costs one pass


def wide_moments(data: Dataset) -> WideMoments:
    """Return the class means and the within-class scatter of fewer rows than columns."""
    what = f"fitting {len(data):,} rows of {data.width:,} columns"
    require_memory(8 * len(data) * 4 * (data.width + len(data)), what, "Use fewer columns.", data.run.device)
    rows = Rows.joined(data.blocks(), len(data))
    return WideMoments.of(rows.x, rows.weight, rows.y, len(data.classes))


def pooled_moments(data: Dataset) -> Moments | WideMoments:
    """Return the class means and the within-class scatter. Unless the table is wide, that is one Lightning epoch."""
    if data.is_wide:
        return wide_moments(data)
    require_covariances(1, data.width, data.run)
    classes = len(data.classes)
    task = Accumulation(data, lambda rows: Moments.of(rows.x, rows.weight, rows.y, classes, pooled=True))
    train(task)
    return task.total


class LinearModel(Model):
    """Discriminants y_c(x) = w_c'x + b_c. The parameters act on standardised columns, so that they share a scale."""

    linear = True

    def _set_coefficients(self, scaler: Scaler, weight: Tensor, bias: Tensor) -> None:
        self.scaler_ = scaler
        self.weight_ = nn.Parameter(weight.contiguous().clone())  # (D, C)
        self.bias_ = nn.Parameter(bias.clone())  # (C,)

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
        loss: takes rows and (C, D + 1) coefficients, intercepts last, and gives the summed loss and its gradient.
        curvature: takes the same and `pooled`, and gives the Hessian's blocks as `log_loss_curvature` does.
        discriminants: C, which is 1 for the log-odds of two classes.
        uncorrelated: whether the columns are uncorrelated, so that the Hessian is nearly diagonal.
    """

    def __init__(
        self, data: Dataset, loss: Loss, curvature: Curvature, discriminants: int, uncorrelated: bool = False
    ) -> None:
        self.uncorrelated = uncorrelated
        self.loss = loss
        self.curvature = curvature
        self.total = float(data.counts.sum())
        self.scaler = column_moments(data).standard_scaler()
        self.data = data.through(lambda x: for_many_passes(self.scaler(x))).cached()
        self.eps = torch.finfo(next(self.data.blocks(1)).x.dtype).eps
        self.shape = discriminants, data.width + 1
        self.pooled = data.width > _WIDEST_BY_CLASS or discriminants * data.width**2 > 2**23
        self.block_size = 8 * block_rows(data.width // 4 + 2 * len(data.classes), data.run.device)

    def minimize(self, l2: float, start: Tensor, iterations: int, tol: float) -> tuple[Tensor, bool, History]:
        """Return the coefficients, whether they have converged, and the history."""
        penalty = nn.functional.pad(l2 * self.scaler.gain_.square(), (0, 1))
        # The interval between two whitenings grows with their cost: a Hessian block costs passes over the rows in
        # proportion to the columns, while an iteration costs more with each class. In between, L-BFGS also finds the
        # curvature that the damping hides, such as that of a column which one outlier has flattened.
        n_classes = len(self.data.classes)
        n_blocks = 1 if self.pooled else len(start)
        interval = max(min(8, n_classes), n_blocks * self.data.width // (16 * n_classes))
        objective = Objective(partial(self._evaluate, penalty), partial(self._whitening, penalty), interval, self.eps)
        if self.uncorrelated:
            objective = replace(
                objective, whitening=partial(self._diagonal_whitening, penalty), interval=_DIAGONAL_INTERVAL
            )
        task = QuasiNewton(self.data.run, objective, start, iterations, tol)
        directions = self.data.directions
        if len(start) == 1 and any(directions):
            task = SignedQuasiNewton(
                self.data.run, objective, start=start, iterations=iterations, tol=tol, signs=[*directions, 0]
            )
        history = train(task)
        return task.point, bool(task.done), history

    def _evaluate(self, penalty: Tensor, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        value, gradient = self.data.total(lambda rows: self.loss(rows, coefficients), self.block_size)
        penalty_gradient = penalty * coefficients
        penalized_value = value.add((penalty_gradient * coefficients).sum(), alpha=0.5)
        return penalized_value / self.total, (gradient + penalty_gradient) / self.total

    def _hessian_blocks(self, coefficients: Tensor, pooled: bool) -> Tensor:
        return self.data.total(lambda rows: self.curvature(rows, coefficients, pooled), self.block_size)

    @cached_property
    def _hessian_at_zero(self) -> Tensor:
        """The pooled Hessian block where all scores are 0."""
        return self._hessian_blocks(self.data.counts.new_zeros(self.shape), pooled=True)

    def _diagonal_whitening(self, penalty: Tensor, coefficients: Tensor, gradient: Tensor) -> Tensor:
        """Return a diagonal whitening, which assumes the intercepts' curvature for every standardised column."""
        identity = torch.eye(len(coefficients), len(coefficients) + 1, dtype=torch.float64, device=penalty.device)

        pooled = True

        def along_intercepts(rows: Rows) -> Tensor:
            # With the scores as its columns, the Hessian is small, and its last entry is still the intercepts'.
            scored = replace(rows, x=linear_scores(rows.x, coefficients).T.contiguous())
            return self.curvature(scored, identity, pooled)[0, -1, -1]

        curvature = self.data.total(along_intercepts, self.block_size) + self.eps * self.total
        return ((curvature + penalty) / self.total).rsqrt()[None]

    def _whitening(self, penalty: Tensor, coefficients: Tensor, gradient: Tensor) -> Tensor:
        if self.data.width > _WIDEST_WHITENED:
            return (0.25 / len(coefficients) + penalty / self.total).rsqrt()[None]
        blocks = self._hessian_at_zero
        if coefficients[:, :-1].any():
            # Far from the optimum, a flat direction would allow wild steps (Levenberg and Marquardt).
            damping = _DAMPING * len(coefficients) * min(1, float(torch.linalg.vector_norm(gradient)))
            blocks = self._hessian_blocks(coefficients, self.pooled).add_(self._hessian_at_zero, alpha=damping)
        # Dependent columns, and classes that lie wholly apart, leave directions that are flat but for rounding.
        ridge = 16 * self.eps * diagonal(blocks).amax(1, keepdim=True) + 1e-30 * self.total
        while True:
            try:
                return whitening(add_diagonal(blocks, penalty + ridge) / self.total)
            except torch.linalg.LinAlgError:
                if not blocks.isfinite().all():
                    raise InputError("the rows hold values too large to fit. Check the data.") from None
                ridge = 100 * ridge


class SpanFit:
    """As `LinearFit` for fewer rows than columns, by fitting the rows' N coordinates in their own span.

    Args:
        penalized: whether l2 will be above 0. The span is then taken in the units of x, where a rotation leaves the
            penalty unchanged. Otherwise it is taken in standard units, where the weights then have the least norm.
    """

    def __init__(self, data: Dataset, loss: Loss, curvature: Curvature, discriminants: int, penalized: bool) -> None:
        rows = data.whole("training")
        self.scaler = Marginals.of(rows.x, rows.weight).standard_scaler()
        self.data = data.through(self.scaler)
        self.unit = self.scaler.unit if penalized else torch.ones_like(self.scaler.unit)
        root_weight = rows.weights.sqrt()[:, None]
        centred = rows.x.double().sub_(self.scaler.origin_)
        self.span = Span.of(centred.mul_(self.scaler.gain_ * self.unit).mul_(root_weight))
        rotated = replace(rows, x=self.span.coordinates / root_weight)
        narrow = data.same_rows(parts=[rotated], columns=Columns.numeric(range(len(rows))), steps=())
        self.fit = LinearFit(narrow, loss, curvature, discriminants, uncorrelated=True)

    def minimize(self, l2: float, start: Tensor, iterations: int, tol: float) -> tuple[Tensor, bool, History]:
        """Return the coefficients, whether they have converged, and the history."""
        scaler = self.fit.scaler  # whose origin is 0, as the rows are centred
        weights = self.span.from_columns(ratio(start[:, :-1], self.unit)) * scaler.unit
        found, converged, history = self.fit.minimize(l2, torch.cat([weights, start[:, -1:]], 1), iterations, tol)
        weights = self.span.to_columns(found[:, :-1] * scaler.gain_) * self.unit
        return torch.cat([weights, found[:, -1:]], 1), converged, history


def linear_fit(
    data: Dataset, loss: Loss, curvature: Curvature, discriminants: int, penalized: bool
) -> LinearFit | SpanFit:
    """Return the quicker way to minimise. A monotone column needs a weight of its own, which a span lacks."""
    is_quicker = data.is_wide and (len(data) <= _MOST_SPANNED or data.width <= _WIDEST_WHITENED)
    if is_quicker and data.resident and not data.monotone:
        return SpanFit(data, loss, curvature, discriminants, penalized)
    return LinearFit(data, loss, curvature, discriminants)

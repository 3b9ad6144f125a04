"""What the linear discriminants have in common."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ptpattern.component import Frame
from ptpattern.dataset import Dataset, Rows
from ptpattern.hardware import block_rows
from ptpattern.kernels.directions import inverse_root
from ptpattern.kernels.moments import Marginals, Moments
from ptpattern.models.model import Model
from ptpattern.models.normals import require_covariances
from ptpattern.training.routine import Accumulation, QuasiNewton

_WIDEST_WHITENED = 2000  # beyond this, factorising the scatter costs more than the iterations it saves


def standard_frame(moments: Moments | Marginals) -> Frame:
    overall = moments.merged()
    return Frame().place(overall.mean[0], overall.variance[0].sqrt())


def pooled_moments(data: Dataset) -> Moments:
    """Accumulate the class means and the within-class scatter in one epoch of the Lightning module."""
    require_covariances(1, data.width, data.run.device)
    classes = len(data.classes)
    return Accumulation(data, lambda rows: Moments.of(rows.x, rows.weight, rows.y, classes, pooled=True)).result()


class LinearModel(Model):
    """Discriminants y_c(x) = w_c'x + b_c. The parameters act on standardised rows, where all have one scale."""

    linear = True

    def _place(self, frame: Frame, weight: Tensor, bias: Tensor) -> None:
        self.frame_ = frame
        self.weight_, self.bias_ = nn.Parameter(weight.contiguous().clone()), nn.Parameter(bias.clone())  # (D, C), (C,)

    @property
    def coef_(self) -> Tensor:
        """(C, D), in the units of x."""
        return self.weight_.detach().T * self.frame_.gain_

    @property
    def intercept_(self) -> Tensor:
        return self.bias_.detach() - self.coef_ @ self.frame_.origin_

    def _terms(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        return self.weight_.to(dtype), self.bias_.to(dtype)

    def scores(self, x: Tensor) -> Tensor:
        weight, bias = self.derived(self._terms, x.dtype)
        return torch.addmm(bias, self.frame_(x), weight)


class Whitened:
    """Minimises a summed loss of linear scores + l2/2 |w|^2 by L-BFGS, in coordinates that make the bowl round.

    The rows stay as they are. The weights are what is transformed, which costs nothing for each row.
    """

    def __init__(self, data: Dataset) -> None:
        kind = Moments if data.width <= _WIDEST_WHITENED else Marginals
        moments = data.total(lambda rows: kind.of(rows.x, rows.weight))
        self.frame = standard_frame(moments)
        self.scatter = self.frame.of_moments(moments).scatter[0]
        self.data, self.total = data.through(self.frame).cached(), data.counts.sum()

    def minimize(
        self,
        loss: Callable[[Tensor, Rows], tuple[Tensor, Tensor]],
        curvature: float,
        l2: float,
        start: Tensor,
        iterations: int,
        tol: float,
    ) -> tuple[Tensor, QuasiNewton, list[dict[str, float]]]:
        """Return the (D + 1, C) weights and offsets, the finished routine and its history.

        Args:
            loss: takes (C, N) scores, which it may overwrite, and gives the (N,) losses and their (C, N) slopes.
            curvature: a typical second derivative of the loss.
            start: (D + 1, C).
        """
        penalty = l2 * self.frame.gain_.square()[:, None] / self.total
        bowl = curvature * self.scatter / self.total
        if bowl.ndim == 1:
            root = torch.where(self.frame.gain_ > 0, (bowl + penalty[:, 0]).rsqrt(), 0)[:, None]
        else:
            root = inverse_root(bowl + torch.diag(penalty[:, 0]))
        wide, size = bowl.ndim == 1, block_rows(len(start) // 4 + 2 * start.shape[1], start.device)

        def weights(point: Tensor) -> Tensor:
            return start + torch.cat([root * point[:-1] if wide else root @ point[:-1], point[-1:] / curvature**0.5])

        def objective(point: Tensor) -> tuple[Tensor, Tensor]:
            both = weights(point)

            def block(rows: Rows) -> tuple[Tensor, Tensor, Tensor]:
                cast = both.T.to(rows.x.dtype)
                losses, slope = loss(torch.addmm(cast[:, -1:], cast[:, :-1], rows.x.T), rows)
                if rows.weight is not None:
                    losses, slope = losses * rows.weight, slope.mul_(rows.weight.to(slope.dtype))
                return losses.sum(dtype=torch.float64), (slope @ rows.x).double(), slope.sum(1).double()

            value, by_weight, by_bias = (part / self.total for part in self.data.total(block, size))
            by_weight = by_weight.T + penalty * both[:-1]
            gradient = torch.cat([root * by_weight if wide else root.T @ by_weight, by_bias[None] / curvature**0.5])
            return value + (penalty * both[:-1].square()).sum() / 2, gradient

        origin = start.new_zeros(len(start) if wide else root.shape[1] + 1, start.shape[1])
        routine = QuasiNewton(self.data.run, objective, origin, iterations, tol)
        history = routine.train_now()
        return weights(routine.point.detach()), routine, history

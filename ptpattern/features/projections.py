"""Steps that multiply rows by a matrix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from ptpattern.base import Scaler, as_tensor
from ptpattern.data import Columns, Dataset
from ptpattern.errors import InputError, note
from ptpattern.features.feature import Feature
from ptpattern.kernels.directions import fisher_directions, upright
from ptpattern.kernels.moments import Moments, column_moments
from ptpattern.options import Count, Fraction, Number
from ptpattern.runtime import block_rows, require_memory


@dataclass(frozen=True)
class _Stack:
    """A matrix with the same singular values and right singular vectors as all the rows added so far.

    Adding compresses it by a QR decomposition, so that it has no more rows than columns.
    """

    rows: Tensor

    def __add__(self, other: Self) -> "_Stack":
        both = torch.cat([self.rows, other.rows])
        return _Stack(torch.linalg.qr(both, mode="r").R if len(both) > both.shape[1] else both)


def centered_factor(data: Dataset, scaler: Scaler, what: str) -> Tensor:
    """Return R, (at most D, D), with R'R the scatter of the scaled rows. Forming the scatter would square the error."""
    require_memory(48 * min(len(data), 2 * data.width) * data.width, what, "Use fewer columns.", data.run.device)
    block_size = max(block_rows(data.width, data.run.device), data.width)
    stack = data.total(lambda rows: _Stack(scaler(rows.x.double()) * rows.weights.sqrt()[:, None]), block_size)
    return (stack + _Stack(stack.rows[:0])).rows  # adding no rows compresses a single block too


class _Projection(Feature):
    """A step that centres and scales the rows, and multiplies them by `matrix_`."""

    def _set_map(self, scaler: Scaler, matrix: Tensor) -> None:
        self.scaler_ = scaler
        self.matrix_ = nn.Parameter(matrix.contiguous(), requires_grad=False)  # (D, D')

    def _map(self, x: Tensor) -> Tensor:
        return self.scaler_(x) @ self.matrix_.to(x.dtype)

    def _outputs(self, inputs: Columns) -> Columns:
        return Columns.numeric(f"{self.key().partition('_')[0]}{n + 1}" for n in range(self.matrix_.shape[1]))


class PCA(_Projection, name="pca"):
    """Principal components, by the SVD of the centred rows. `components_` is (D', D), `variances_` is (D',).

    Args:
        components: how many to keep, or the share of the variance (below 1) that they must explain. By default,
            all that have any variance.
        whiten: scale each component to unit variance.
    """

    components: Count | Fraction | None = None
    whiten: bool = False

    def _fit(self, data: Dataset) -> None:
        mean = column_moments(data).mean[0]
        scaler = Scaler().place(mean, torch.ones_like(mean))
        _, singular_values, axes = torch.linalg.svd(centered_factor(data, scaler, "pca"), full_matrices=False)
        variances = singular_values.square() / data.counts.sum()
        is_nonzero = singular_values > 1e-13 * singular_values[0]
        if self.components is None:
            n_kept = max(1, int(is_nonzero.sum()))
        elif self.components < 1:
            n_kept = 1 + int((variances.cumsum(0) < self.components * variances.sum()).sum())
        else:
            n_kept = int(self.components)
            if n_kept > len(singular_values):
                note(f"pca: the data has only {len(singular_values)} dimensions, so it keeps those and not {n_kept}.")
        self.components_ = upright(axes[:n_kept].T).T.contiguous()
        self.variances_ = variances[:n_kept].clone()
        scale = torch.where(is_nonzero[:n_kept], self.variances_.rsqrt(), 0) if self.whiten else 1
        self._set_map(scaler, (self.components_.T * scale).clone())


class RowSpan(PCA, name="row_span"):
    """Gives a vector with more numbers than there are training rows as its coordinates in the span of those rows.

    Only models with full covariances need this step. The linear models find that span themselves, and do not keep it.
    """

    affine = False

    def _fit(self, data: Dataset) -> None:
        super()._fit(data)
        del self.components_  # keeping it beside `matrix_` would double the model file

    def _outputs(self, inputs: Columns) -> Columns:
        return inputs.take(range(self.matrix_.shape[1]))


class FisherProjection(_Projection, name="fisher_projection"):
    """The directions that best separate the class means, each scaled to unit variance within the classes.

    Args:
        dimensions: how many to keep; there are at most C - 1, which is the default.
    """

    dimensions: Count | None = None

    def _fit(self, data: Dataset) -> None:
        if len(data.classes) < 2:
            raise InputError("fisher_projection needs labels of two or more classes. Without labels, use pca.")
        require_memory(64 * data.width**2, "fisher_projection", "Put pca before it.", data.run.device)
        moments = data.total(lambda rows: Moments.of(rows.x, rows.weight, rows.y, len(data.classes), pooled=True))
        scaler = moments.merged().standard_scaler()
        self._set_map(scaler, fisher_directions(moments.rescaled(*scaler.affine)[moments.weight > 0], self.dimensions))


class Linear(_Projection, name="linear"):
    """y = scale * T (x - shift): a shift of the origin, a rotation or any matrix T, and a scaling.

    Args:
        shift: one number, or one for each column.
        rotate: turns the plane of the first two columns anticlockwise by this many degrees.
        scale: one number, or one for each output.
        matrix: (D', D), applied after the rotation.
        learnable: let fine-tuning change the map.
    """

    shift: Number | Sequence[Number] = 0.0
    rotate: Number = 0.0
    scale: Number | Sequence[Number] = 1.0
    matrix: Sequence[Sequence[Number]] | None = None
    learnable: bool = True

    def _fit(self, data: Dataset) -> None:
        require_memory(24 * data.width**2, "linear", "Use fewer columns.", data.run.device)
        transform = torch.eye(data.width, dtype=torch.float64, device=data.run.device)
        cos = math.cos(math.radians(self.rotate))
        sin = math.sin(math.radians(self.rotate))
        try:
            if self.rotate:
                transform[:2, :2] = transform.new_tensor([[cos, -sin], [sin, cos]])
            transform = transform if self.matrix is None else as_tensor(self.matrix).to(transform) @ transform
            shift = as_tensor(self.shift).to(transform).expand(data.width)
            matrix = transform.T * as_tensor(self.scale).to(transform).expand(len(transform))
        except (RuntimeError, ValueError):
            raise InputError(f"linear: shift, rotate, scale or matrix does not fit {data.width} columns.") from None
        self.scaler_ = Scaler().place(shift, torch.ones_like(shift))
        store = nn.Parameter if self.learnable else torch.clone
        self.matrix_ = store(matrix.contiguous())  # type: ignore[assignment]
        self.bias_ = store(torch.zeros_like(matrix[0]))

    def _map(self, x: Tensor) -> Tensor:
        return super()._map(x) + self.bias_.to(x.dtype)

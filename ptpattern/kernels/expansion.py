"""Squared distances as |q|^2 + |x|^2 - 2 q.x, which is one matrix product, with bounds on its rounding error."""

import torch
from torch import Tensor

_LARGEST = 1e15  # coordinates are clamped to this, so that their squares still add up in float32


class Expansion:
    """Bounds squared distances from below and above.

    It works on `prepared` rows, which are centred, and scaled so that their squares stay in the range of `dtype`.
    """

    def __init__(self, rows: Tensor, dtype: torch.dtype) -> None:
        sample = rows[:: 1 + len(rows) // 255].double()
        self.dtype = dtype
        self.width = rows.shape[1]
        self.origin = sample.median(0).values
        exponent = torch.frexp((sample - self.origin).abs().max()).exponent
        self.gain = torch.exp2(-exponent.clamp(-400, 400).double())  # a power of two scales exactly

    def prepared(self, x: Tensor) -> Tensor:
        """Return (N, D + 1): the centred and scaled rows, with their squared norms as the last column.

        Huge values are clamped. That moves no two rows further apart, so lower bounds still hold.
        """
        x = (x - self.origin).mul_(self.gain).clamp_(-_LARGEST, _LARGEST).to(self.dtype)
        return torch.cat([x, x.square().sum(1, keepdim=True)], 1)

    @property
    def error(self) -> float:
        """Bound a squared distance's error, as a share of |q|^2 + |x|^2, also where TF32 or bfloat16 is allowed."""
        backend = torch.backends.cuda.matmul if self.gain.is_cuda else torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
        reduced_precision_error = 0.0
        if self.dtype == torch.float32:
            reduced_precision_error = {"tf32": 2**-9, "bf16": 2**-6}.get(backend.fp32_precision, 0)
        return 4 * ((self.width + 8) * torch.finfo(self.dtype).eps / 2 + reduced_precision_error)

    def lower_bounds(self, queries: Tensor, rows: Tensor) -> Tensor:
        """Return (Q, N) lower bounds on the squared distances between `prepared` queries and rows.

        Each pair is lowered by its own error, so an outlier does not loosen the bounds of other pairs.
        """
        shrunk = 1 - self.error
        factors = queries.mul(-2.0)
        factors[:, -1] = shrunk
        return torch.addmm(queries[:, -1:].mul(shrunk).sub_(1e-30), factors, rows.T)

    def upper_bounds(self, lower: Tensor, queries: Tensor, rows: Tensor) -> Tensor:
        """Return the (N,) upper bounds of N pairs, given their lower bounds. A clamped row gets infinity."""
        squared_norms = queries[:, -1] + rows[:, -1]
        return torch.where(squared_norms < _LARGEST, lower + 2 * self.error * squared_norms + 2e-30, torch.inf)

    def in_original_units(self, squares: Tensor) -> Tensor:
        """Undo the scaling of squared distances."""
        return squares.double() / self.gain.square()

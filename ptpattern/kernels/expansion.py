"""Squared distances as |q|^2 + |x|^2 - 2 q.x, which is one matrix product, and how wrong that can be."""

import torch
from torch import Tensor

_FAR = 1e15  # squares of this still add up in float32


class Expansion:
    """Works on rows that are centred, and scaled so that the squares of any unit stay in the range of `dtype`."""

    def __init__(self, rows: Tensor, dtype: torch.dtype) -> None:
        sample = rows[:: 1 + len(rows) // 255].double()
        self.dtype = dtype
        self.width = rows.shape[1]
        self.origin = sample.median(0).values
        exponent = torch.frexp((sample - self.origin).abs().max()).exponent
        self.gain = torch.exp2(-exponent.clamp(-400, 400).double())  # a power of two scales exactly

    def placed(self, x: Tensor) -> Tensor:
        """Return (N, D + 1): the rows, and last their squared lengths. Clamping brings no two further apart."""
        x = (x - self.origin).mul_(self.gain).clamp_(-_FAR, _FAR).to(self.dtype)
        return torch.cat([x, x.square().sum(1, keepdim=True)], 1)

    @property
    def error(self) -> float:
        """Bound a squared distance's error, as a share of |q|^2 + |x|^2, also where TF32 or bfloat16 is allowed."""
        backend = torch.backends.cuda.matmul if self.gain.is_cuda else torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
        relaxed = {"tf32": 2**-9, "bf16": 2**-6}.get(backend.fp32_precision, 0) if self.dtype == torch.float32 else 0
        return 4 * ((self.width + 8) * torch.finfo(self.dtype).eps / 2 + relaxed)

    def lower_bounds(self, queries: Tensor, rows: Tensor) -> Tensor:
        """Return (Q, N) for placed queries and rows. Each is lowered by its own error, so an outlier costs no other."""
        shrunk = 1 - self.error
        factors = queries.mul(-2.0)
        factors[:, -1] = shrunk
        return torch.addmm(queries[:, -1:].mul(shrunk).sub_(1e-30), factors, rows.T)

    def upper_bounds(self, lower: Tensor, queries: Tensor, rows: Tensor) -> Tensor:
        """Return (N,) for the lower bounds of N pairs. There is none for a row that was clamped."""
        lengths = queries[:, -1] + rows[:, -1]
        return torch.where(lengths < _FAR, lower + 2 * self.error * lengths + 2e-30, torch.inf)

    def in_units(self, squares: Tensor) -> Tensor:
        return squares.double() / self.gain.square()

"""A change of origin and unit for each column."""

from typing import Self

import torch
from torch import Tensor

from ptpattern.base.base_module import BaseModule


def _terms(dtype: torch.dtype, origin: Tensor, gain: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the origin and the gain in `dtype`, and the term to add to make up for the rounding of the origin."""
    rounded = origin.to(dtype)
    return rounded, gain.to(dtype), ((rounded - origin) * gain).to(dtype)


class Scaler(BaseModule, name="scaler"):
    """The map (x - origin) * gain. It corrects for the rounding of its origin, so float32 rows lose no digits."""

    def place(self, origin: Tensor, spread: Tensor, flat: float = 0) -> Self:
        """Set the (D,) origin, and the gain to 1 / spread.

        A column with no spread gets the gain `flat`. With the default, such a column becomes 0.
        """
        self.origin_ = origin.clone()
        self.gain_ = torch.where(spread > 0, 1 / spread, flat)
        return self

    def forward(self, x: Tensor) -> Tensor:
        origin, gain, correction = self.cached(_terms, x.dtype, self.origin_, self.gain_)
        if x.dtype == torch.float64:  # nothing was rounded, so one copy of the rows will do
            return (x - origin).mul_(gain)
        return torch.addcmul(correction, x - origin, gain)

    def inverse(self, x: Tensor) -> Tensor:
        return self.origin_ + x * self.unit

    @property
    def unit(self) -> Tensor:
        """(D,), 1 / gain: the spread of each column, or 0 where the gain is 0."""
        return torch.where(self.gain_ > 0, 1 / self.gain_, 0)

    @property
    def affine(self) -> tuple[Tensor, Tensor]:
        """The gain and the shift that give the same map as gain * x + shift."""
        return self.gain_, -self.gain_ * self.origin_

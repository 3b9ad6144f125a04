"""Posteriors of rows that their model did not learn from, which is all that tuning a decision needs."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 20_000, 2**19, 1000


@dataclass(frozen=True)
class HeldOutRows:
    own: Tensor  # (N, C), log-posteriors before the decision
    y: Tensor  # (N,)
    weight: Tensor  # (N,), float64
    unit: Tensor  # (N,); rows with the same number are not independent
    time: Tensor | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: Tensor) -> Self:
        return replace(self, **{name: part[index] for name, part in vars(self).items() if part is not None})

    def bounded(self) -> Self:
        """Return a sample for a model file. Only the large classes are thinned, and their rows then weigh more."""
        room = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // self.own.shape[1]))
        rows = self[self.weight > 0]
        if len(rows) > room:
            sizes = rows.y.bincount()
            order = torch.randperm(len(rows), generator=torch.Generator("cpu").manual_seed(0), device="cpu")
            by_class = order[rows.y[order].argsort(stable=True)]
            place_in_class = by_class.argsort() - (sizes.cumsum(0) - sizes)[rows.y]
            most = max(1, int(place_in_class.kthvalue(room + 1).values))
            stands_for = (sizes.double() / most).clamp(min=1)
            rows = replace(rows, weight=rows.weight * stands_for[rows.y])[place_in_class < most]
        return replace(rows, own=rows.own.float(), unit=rows.unit.unique(return_inverse=True)[1])

    def in_shares(self, shares: Tensor | None) -> Self:
        """Weigh the rows so that the classes have these (C,) shares, if any are given."""
        if shares is None:
            return self
        totals = self.y.bincount(self.weight, len(shares))
        factor = shares.to(totals) / shares.sum() * totals.sum() / totals.clamp(min=1e-300)
        return replace(self, weight=self.weight * factor[self.y])

    def content(self) -> dict[str, Tensor]:
        """Return what a model file holds, in which indexes take less room."""
        parts = {name: part for name, part in vars(self).items() if part is not None}
        return {name: part if part.is_floating_point() else part.int() for name, part in parts.items()}

    @classmethod
    def restore(cls, content: dict[str, Tensor]) -> Self:
        return cls(**{name: part if part.is_floating_point() else part.long() for name, part in content.items()})

"""Steps that map rows into more dimensions, where a linear model can draw a curved boundary."""

import itertools
import math
from collections import Counter

import torch
from torch import Tensor, nn

from ptpattern.base import Scaler
from ptpattern.data import Columns, Dataset
from ptpattern.features.feature import Feature
from ptpattern.kernels.moments import column_moments
from ptpattern.kernels.seeding import spread_seeds
from ptpattern.options import Count, Positive
from ptpattern.runtime import Stream


class Polynomial(Feature, name="polynomial"):
    """All products of up to `degree` columns, the columns themselves first, and no constant.

    Args:
        degree: the most factors in a product.
        interactions_only: leave out products that take a column twice.
    """

    degree: Count = 2
    interactions_only: bool = False

    affine = False

    def _fit(self, data: Dataset) -> None:
        width = data.width
        degrees = range(1, min(self.degree, 1000) + 1)
        count = sum(math.comb(width if self.interactions_only else width + n - 1, n) for n in degrees)
        self._require_outputs(min(count, 10**18), data, "Lower degree, or put pca before it.")
        combinations = itertools.combinations if self.interactions_only else itertools.combinations_with_replacement
        # Each term lists its factors' columns, padded to `degree` with the column of ones that `_map` appends.
        terms = [[*term, *[width] * (self.degree - n)] for n in degrees for term in combinations(range(width), n)]
        self.factors_ = torch.tensor(terms, device=data.run.device).T.contiguous()  # (degree, D'); column D is all ones

    def _outputs(self, inputs: Columns) -> Columns:
        terms = (Counter(i for i in term if i < len(inputs)) for term in self.factors_.T.tolist())
        names = []
        for term in terms:
            factors = [f"{inputs.names[i]}^{power}" if power > 1 else inputs.names[i] for i, power in term.items()]
            names.append("*".join(factors))
        return Columns.numeric(names)

    def _map(self, x: Tensor) -> Tensor:
        x = nn.functional.pad(x, (0, 1), value=1)
        return math.prod((x[:, factor] for factor in self.factors_[1:]), start=x[:, self.factors_[0]])


class RadialBasis(Feature, name="radial_basis"):
    """exp(-|x - centre|^2 / (2 width^2)) for centres spread over the training rows by k-means++.

    Args:
        centers: the number of centres; at most one for each distinct row.
        width: in the units of x. By default, the root mean squared distance from a centre to the nearest other.
    """

    centers: Count = 50
    width: Positive | None = None

    affine = False

    def _fit(self, data: Dataset) -> None:
        rows = data.sample(max(10_000, 10 * self.centers))
        moments = column_moments(data)
        n_centers = min(self.centers, len(rows))
        self._require_outputs(n_centers * max(1, n_centers / 2000), data, "Lower centers.")
        centers = spread_seeds(rows.x, rows.weights, n_centers, data.run.generator(Stream.BASIS_CENTERS)).unique(dim=0)
        spacing = torch.cdist(centers - moments.mean, centers - moments.mean).fill_diagonal_(torch.inf).amin(1)
        width = spacing.new_tensor(self.width) if self.width else spacing.nan_to_num(posinf=1).square().mean().sqrt()
        self.scaler_ = Scaler().place(moments.mean[0], width.expand(data.width))
        self.centers_ = nn.Parameter(self.scaler_(centers), requires_grad=False)

    def _outputs(self, inputs: Columns) -> Columns:
        return Columns.numeric(f"rbf{n + 1}" for n in range(len(self.centers_)))

    def _map(self, x: Tensor) -> Tensor:
        z = self.scaler_(x.double())
        centers = self.centers_.double()
        exponent = z @ centers.T - (z.square().sum(1, keepdim=True) + centers.square().sum(1)) / 2
        return exponent.exp().to(x.dtype)

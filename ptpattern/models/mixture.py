"""Gaussian mixtures, fitted by EM."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ptpattern.base import Estimator, Scaler, as_floats
from ptpattern.data import Dataset, Rows, group_weights
from ptpattern.errors import note
from ptpattern.kernels.assignment import nearest_center
from ptpattern.kernels.gaussian import diagonal, expectation, floored, needs_float64, whitening
from ptpattern.kernels.moments import Marginals, Moments, class_sums, column_moments, ratio
from ptpattern.kernels.seeding import spread_seeds
from ptpattern.models.input_embedding import sorted_sample
from ptpattern.models.kmeans import given_centers
from ptpattern.models.normals import Covariance, Normals, require_covariances, scaler_for
from ptpattern.options import Count, NonNegative, Positive
from ptpattern.runtime import Stream, block_rows, for_many_passes


@dataclass(frozen=True)
class Estimate:
    """R mixtures of K components, in standard units."""

    log_share: Tensor  # (R, K)
    mean: Tensor  # (R, K, D)
    covariance: Tensor  # (R, K, D, D), or (R, K, D) if diagonal


@dataclass(frozen=True)
class EM:
    """Expectation-maximisation for all restarts at once.

    No covariance may fall below a floor in any direction. That prevents collapse onto a few rows and, unlike
    adding to the diagonal, is an exact M-step, so the likelihood never falls.
    """

    components: int
    form: Covariance
    restarts: int
    max_iter: int
    tol: float

    def start(self, data: Dataset, given: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Return the weight (R, K), mean and scatter of a rough k-means partition for each restart."""
        rows = data.sample(max(5000, 40 * self.components))
        k = self.components
        kind = Moments if self.form in ("full", "tied") else Marginals
        if kind is Moments:
            require_covariances(k * self.restarts, data.width, data.run)
        starts = []
        for restart in range(self.restarts if given is None else 1):
            if given is None:
                centers = spread_seeds(rows.x, rows.weights, k, data.run.generator(Stream.MIXTURE_SEEDS, restart))
            else:
                centers = given
            for _ in range(5 if given is None and k > 1 else 0):  # iterations of k-means
                label = nearest_center(rows.x, centers)
                weight = group_weights(label, rows.weight, k)[:, None]
                centers = torch.where(weight > 0, class_sums(rows.x.double(), label, k, rows.weight) / weight, centers)
            label = nearest_center(rows.x, centers)
            scatter = kind.of(rows.x, rows.weight, label, k).scatter
            starts.append((group_weights(label, rows.weight, k), centers, scatter))
        weight, mean, scatter = map(torch.stack, zip(*starts, strict=True))
        return weight, mean, scatter

    def _m_step(self, weight: Tensor, mean: Tensor, scatter: Tensor, floor: Tensor) -> Estimate:
        shaped_weight = weight.view(*weight.shape, *[1] * (scatter.ndim - 2))
        if self.form == "tied":
            covariance = ratio(scatter.sum(1, keepdim=True), shaped_weight.sum(1, keepdim=True))
        else:
            covariance = ratio(scatter, shaped_weight)
        if self.form == "spherical":
            covariance = covariance.mean(2, keepdim=True).expand_as(covariance)
            floor = floor.mean()
        covariance = floored(covariance.flatten(0, 1), floor).unflatten(0, (len(weight), -1)).expand_as(scatter)
        return Estimate((weight / weight.sum(1, keepdim=True)).clamp(min=1e-30).log(), mean, covariance)

    def run(self, data: Dataset, start: tuple[Tensor, Tensor, Tensor], floor: Tensor) -> tuple[Estimate, list[float]]:
        """Return the likeliest restart, and its mean log-likelihood before each iteration and after the last."""
        estimate = self._m_step(*start, floor)
        history = list[Tensor]()
        shape = estimate.log_share.shape
        while True:
            log_likelihood, weight, first_moment, second_moment = self._e_step(data, estimate)
            history.append(log_likelihood / data.counts.sum())
            has_converged = len(history) > 1 and self.tol and (history[-1] - history[-2]).max() <= self.tol
            if len(history) > self.max_iter or has_converged:
                break
            step = ratio(first_moment, weight[:, None])
            if second_moment.ndim == 2:
                scatter = second_moment - step * first_moment
            else:
                scatter = second_moment - step[:, :, None] * first_moment[:, None]
            mean = estimate.mean + step.unflatten(0, shape)
            estimate = self._m_step(weight.view(shape), mean, scatter.unflatten(0, shape), floor)
        best = int(history[-1].argmax())
        return Estimate(*(part[best] for part in vars(estimate).values())), torch.stack(history)[:, best].tolist()

    @staticmethod
    def _e_step(data: Dataset, estimate: Estimate) -> tuple[Tensor, ...]:
        mean = estimate.mean.flatten(0, 1)
        whiten = whitening(estimate.covariance.flatten(0, 1))
        precise = needs_float64(whiten)

        def block(rows: Rows) -> tuple[Tensor, ...]:
            x = rows.x.double() if precise else for_many_passes(rows.x)
            return expectation(x, rows.weight, estimate.log_share, mean, whiten)

        return data.total(block)


def covariance_floor(share: float, within: Tensor, scaler: Scaler, form: Covariance) -> Tensor:
    """Return the (D,) least variances, in standard units: a share of each column's variance `within` groups.

    A constant column gets 1.
    """
    within = within.mean().expand_as(within) if form == "spherical" else within
    return torch.where(scaler.gain_ > 0, share * torch.where(within > 1e-12, within, 1), 1).clamp(min=1e-12)


class GaussianMixture(Estimator, name="gaussian_mixture"):
    """The density p(x) = sum_k weight_k N(x; mean_k, covariance_k).

    After `fit`: `weights_` (K,), `means_` (K, D), `covariances_`, `bic_`, and `history_`, the mean log-likelihood at
    each iteration. A constant column is left out of the density.

    Args:
        components: K.
        covariance: `covariances_` is then (K, D, D) for full, (D, D) for tied, (K, D) for diag and (K,) for spherical.
        init: k-means++, or (K, D) means.
        max_iter: the most EM iterations.
        tol: stop when the mean log-likelihood rises by no more than this. 0 runs every iteration.
        restarts: how many starts to run side by side; the likeliest wins.
        floor: the least variance in any direction, as a share of the variance within the starting clusters.
        step_floor: the least variance of a column, as a share of the square of the least step between its values.
    """

    components: Count = 1
    covariance: Covariance = "full"
    init: Any = "k-means++"
    max_iter: Count = 200
    tol: NonNegative = 1e-4
    restarts: Count = 1
    floor: Positive = 1e-6
    step_floor: NonNegative = 0.0

    def _least_variances(self, data: Dataset) -> Tensor:
        if not self.step_floor:
            return data.counts.new_zeros(data.width)
        ordered, _ = sorted_sample(data)
        steps = ordered.diff(dim=0, prepend=ordered[:1])
        return self.step_floor * torch.where(steps > 0, steps, steps.amax(0)).amin(0).square()

    def _fit(self, data: Dataset) -> None:
        overall = column_moments(data)
        least = self._least_variances(data)
        scaler = scaler_for(overall.mean[0], overall.variance[0].maximum(least), self.covariance)
        given = given_centers(self.init, self.components, data)
        data = data.through(scaler).cached()
        em = EM(self.components, self.covariance, self.restarts, self.max_iter, self.tol)
        weight, _, scatter = start = em.start(data, None if given is None else scaler(given))
        floor = covariance_floor(self.floor, diagonal(scatter[0]).sum(0) / weight[0].sum(), scaler, self.covariance)
        best, history = em.run(data, start, floor.maximum(least * scaler.gain_.square()))
        covariance = best.covariance[:1] if self.covariance == "tied" else best.covariance
        self.normals_ = Normals().place(scaler, best.log_share, best.mean, covariance, self.covariance)
        self.normals_.requires_grad_(False)
        n_floored = int((least > overall.variance[0]).sum())
        if n_floored:
            # This counts the columns, such as 0/1 flags, whose variance is the floor and so no parameter in the BIC.
            self.flags_ = n_floored
        varying = scaler.gain_ > 0
        # This takes densities from standard units back to those of x.
        log_jacobian = float(scaler.gain_[varying].log().sum() + (~varying).sum() * math.log(2 * math.pi) / 2)
        self.history_ = [value + log_jacobian for value in history]
        self.bic_ = self._bic(self.history_[-1], float(data.counts.sum()))
        n_dead = int((self.weights_ * len(data) < 1e-3).sum())
        if n_dead:
            note(f"{n_dead} of {self.components} components explain no row. Lower components.")

    @property
    def weights_(self) -> Tensor:
        return self.normals_.log_share_.detach().softmax(0)

    @property
    def means_(self) -> Tensor:
        return self.normals_.means

    @property
    def covariances_(self) -> Tensor:
        if self.covariance in ("full", "tied"):
            return self.normals_.covariances[0] if self.covariance == "tied" else self.normals_.covariances
        variance = (self.normals_.scaler_.unit / self.normals_.whiten.detach()).square()
        return variance if self.covariance == "diag" else variance[:, 0]

    def _joint(self, x: Any) -> Tensor:
        """Return the (N, K) values of log p(x, component)."""
        x = as_floats(x)
        return torch.cat([self.normals_(block) for block in x.split(block_rows(self.normals_.breadth, x.device))])

    def log_prob(self, x: Any) -> Tensor:
        """Return log p(x), (N,)."""
        return self._joint(x).logsumexp(1).to(as_floats(x).dtype)

    def forward(self, x: Any) -> Tensor:
        """Return the log-responsibilities (N, K)."""
        x = as_floats(x)
        return self._joint(x).log_softmax(1).to(x.dtype)

    def predict(self, x: Any) -> Tensor:
        """Return each row's likeliest component (N,)."""
        return self._joint(x).argmax(1)

    def bic(self, x: Any) -> float:
        """Return -2 log-likelihood + parameters * log N on these rows. Lower is better."""
        return self._bic(float(self.log_prob(x).double().mean()), len(x))

    def _bic(self, mean_log_likelihood: float, n_rows: float) -> float:
        k = self.components
        d = int((self.normals_.scaler_.gain_ > 0).sum())
        free = d - (self.flags_ if self.has("flags_") else 0)
        matrix_parameters = free * (free + 1) / 2
        covariance_parameters = {
            "full": k * matrix_parameters,
            "tied": matrix_parameters,
            "diag": k * free,
            "spherical": k,
        }[self.covariance]
        return -2 * n_rows * mean_log_likelihood + (k - 1 + k * d + covariance_parameters) * math.log(n_rows)

"""One Gaussian for each class."""

from dataclasses import field

import torch
from sklearn.base import clone
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ptpattern.base import Preparation
from ptpattern.base.base_module import cast
from ptpattern.data import Dataset
from ptpattern.errors import InputError, note, quiet
from ptpattern.kernels.directions import RIDGE
from ptpattern.kernels.gaussian import FALLBACK, add_diagonal, diagonal, flat_directions, lacks_spread, with_spread
from ptpattern.kernels.leave_one_out import gaussian_scores
from ptpattern.kernels.moments import Marginals, Moments
from ptpattern.kernels.temperature import fit_sharpness
from ptpattern.kernels.wide_moments import WideMoments
from ptpattern.models.linear import wide_moments
from ptpattern.models.model import Grid, MomentModel, sharing_statistics
from ptpattern.models.normals import Covariance, Normals, require_covariances, scaler_for
from ptpattern.options import NonNegative, Share
from ptpattern.runtime import block_rows

_FLAT_DIRECTION_VARIANCE = 1e-7  # in standard units, for directions in which no training row varies
_FEW_COLUMNS = 16
_ENOUGH_ROWS_PER_COLUMN = 5
_ENOUGH_HELD_OUT = 300  # rows, to choose the shrinkage on
_LEAST_KEPT = 1e-12  # the least share of the scatter to keep, or shrinkage=1 would divide by zero
_SHRINKAGES = (0.0, 0.01, 0.1, 0.4, 0.9)


class Gaussian(MomentModel, name="gaussian"):
    """The Bayes classifier for Gaussian classes: P(c | x) is proportional to P(c) N(x; mean_c, covariance_c).

    Args:
        covariance: one matrix for each class (full), one for all (tied), or each class's variances (diag) or
            their mean (spherical).
        shrinkage: moves each covariance towards its mean variance times the identity. By default it is 0, but with
            over 16 columns and under 5 rows for each, held-out training rows choose it, and a temperature.
        pooling: moves each class's scatter and weight towards those of all classes. The two together are
            Friedman's regularised discriminant.
        ridge: the share of each column's total variance that is added to the diagonal.
        fallback: the pooling to use if a class has no spread in some direction, and no other option gives it any;
            a tiny ridge alone would let that direction decide. With diag, only the zero variances are replaced.
    """

    covariance: Covariance = "full"
    shrinkage: Share | None = None
    pooling: Share = 0.0
    ridge: NonNegative = RIDGE
    fallback: Share = FALLBACK

    generative = True
    across_orders = staticmethod(sharing_statistics)

    @property
    def preparation(self) -> Preparation:
        # Only the mean variance compares one column's unit with another's.
        return "standardized" if self.shrinkage or self.covariance == "spherical" else "numbers"

    def wants_standardized(self, rows: int, columns: int) -> bool:
        return super().wants_standardized(rows, columns) or self._tunes_shrinkage(rows, columns)

    @property
    def inverts_covariance(self) -> bool:
        return self.covariance == "full"

    def _tunes_shrinkage(self, n_rows: float, n_columns: int) -> bool:
        """Say whether the shrinkage is chosen on held-out rows: it is not given, and the rows are few."""
        has_matrix = self.covariance in ("full", "tied")
        has_few_rows = n_columns > _FEW_COLUMNS and n_rows < _ENOUGH_ROWS_PER_COLUMN * n_columns
        return self.shrinkage is None and has_matrix and has_few_rows

    def _tune_shrinkage(self, data: Dataset) -> float:
        """Return the shrinkage that does best on held-out rows, and keep its temperature."""
        sample = data.sample(_ENOUGH_ROWS_PER_COLUMN * data.width).merged()
        data = Dataset([sample], data.columns, data.classes, data.run)
        if min(data.sizes) < 2 or len(data) < 10:
            return _SHRINKAGES[-1]
        models = [clone(self).set_params(shrinkage=shrinkage) for shrinkage in _SHRINKAGES]
        folds = data.folds(5)[: 1 + _ENOUGH_HELD_OUT * 5 // len(data)]
        held = [test.sample(len(data)) for _, test in folds]
        with quiet():
            log_probas = [
                list(sharing_statistics(models, train, rows.x)) for (train, _), rows in zip(folds, held, strict=True)
            ]
        y = torch.cat([rows.y for rows in held])
        weight = torch.cat([rows.weights for rows in held])
        scores = [torch.cat(of_model).double() for of_model in zip(*log_probas, strict=True)]
        sharpness = [fit_sharpness(each, y, weight / weight.mean()) for each in scores]
        losses = [
            weight @ cross_entropy(s * each, y, reduction="none") for s, each in zip(sharpness, scores, strict=True)
        ]
        best = int(torch.stack(losses).argmin())
        self.sharpness_ = sharpness[best]
        note(f"with few rows for {data.width:,} columns, shrinkage={_SHRINKAGES[best]} and a temperature are used.")
        return _SHRINKAGES[best]

    @property
    def linear(self) -> bool:  # type: ignore[override]
        return self.covariance == "tied"

    @property
    def means_(self) -> Tensor:
        return self.class_means_ if self.has("weight_") else self.normals_.means

    @property
    def covariances_(self) -> Tensor:
        if not self.has("weight_"):
            return self.normals_.covariances
        if "_statistics" not in vars(self):
            raise InputError(
                "with more columns than rows, a loaded or fine-tuned lda keeps its weights and means, but no "
                "covariance. Fit it again to read covariances_."
            )
        variance = self._statistics.merged().variance[0]
        covariance = self._regularized(self._statistics.scatter, self.counts_, variance)
        return covariance.expand(len(self.seen_), -1, -1)

    def statistics_key(self) -> object:
        return self.covariance

    def statistics(self, data: Dataset) -> Moments | WideMoments | Marginals:
        n_classes = len(data.classes)
        tied = self.covariance == "tied"
        if self.covariance in ("diag", "spherical"):
            return data.total(lambda rows: Marginals.of(rows.x, rows.weight, rows.y, n_classes))
        if tied and data.is_wide:
            return wide_moments(data)
        require_covariances(1 if tied else n_classes, data.width, data.run)
        # A block has at least as many numbers as its moments, or merging would cost more than reading.
        block_size = max(block_rows(2 * data.width, data.run.device), data.width * (1 if tied else n_classes))
        return data.total(lambda rows: Moments.of(rows.x, rows.weight, rows.y, n_classes, pooled=tied), block_size)

    def solve(self, statistics: Moments | WideMoments | Marginals, data: Dataset) -> None:
        is_tuned = self._tunes_shrinkage(max(len(data), float(self.counts_.sum())), data.width)
        self._shrinkage = self._tune_shrinkage(data) if is_tuned else self.shrinkage or 0
        try:
            if isinstance(statistics, WideMoments):
                self._place_discriminants(statistics)
            else:
                self._place_normals(statistics)
        except torch.linalg.LinAlgError:
            raise InputError(f"a covariance is singular with ridge={self.ridge}. Raise ridge or shrinkage.") from None

    def _place_discriminants(self, moments: WideMoments) -> None:
        """Keep the linear scores alone. The covariance would be large, and the rows could be read from its factor."""
        total = moments.weight.sum()
        overall = moments.merged()
        sphere = moments.within_columns.mean() / total
        added = self._shrinkage * sphere + self.ridge * overall.variance[0]
        share = max(1 - self._shrinkage, _LEAST_KEPT) / total  # the covariance is share * scatter + diag(added)
        weight = moments.discriminants(added / share) / share
        self.scaler_ = overall.standard_scaler()
        self.class_means_ = moments.mean.clone()
        self.weight_ = nn.Parameter((self.scaler_.unit[:, None] * weight).contiguous())  # (D, C)
        self.bias_ = nn.Parameter((moments.weight / total).log() - (moments.offsets.T * weight).sum(0) / 2)

    def _place_normals(self, statistics: Moments | Marginals) -> None:
        weight = self.counts_[self.seen_]
        overall = statistics.merged()
        shrinkage = self._shrinkage
        mean = overall.mean[0]
        variance = overall.variance[0]
        covariance = self._regularized(statistics.scatter, weight, variance)
        spread = variance.maximum(diagonal(covariance).mean(0)) if shrinkage else variance
        scaler = scaler_for(mean, spread, self.covariance)
        gain = scaler.gain_
        means = scaler(statistics.mean)
        covariance = covariance * (gain.square() if covariance.ndim == 2 else gain[:, None] * gain)
        covariance = add_diagonal(covariance, (gain == 0).double())  # a constant column is the same to all classes
        # A greater ridge gives every direction that variance already.
        has_tiny_ridge = 0 < self.ridge < _FLAT_DIRECTION_VARIANCE
        if self.covariance == "full" and isinstance(statistics, Moments) and not shrinkage and has_tiny_ridge:
            # A new row may break an exact relation between columns, as an imputed row does. Rounding must not then
            # decide its class. `total` is `statistics.total` in standard units, without merging the classes again.
            total = torch.addmm(gain[:, None] * statistics.within * gain, weight * means.T, means)
            covariance = covariance.add(flat_directions(total), alpha=_FLAT_DIRECTION_VARIANCE)
        log_prior = (weight / weight.sum()).log()
        self.normals_ = Normals().place(scaler, log_prior, means, covariance, self.covariance)
        if self._pooling != self.pooling:
            note(f"a class's covariance is singular, so pooling={self._pooling} is used. A grid search can tune it.")
        self.breadth_ += 0 if self.linear else self.normals_.breadth

    def _regularized(self, scatter: Tensor, weight: Tensor, variance: Tensor) -> Tensor:
        pooling = self.pooling
        total = weight.sum()
        all_scatter = scatter.sum(0)
        is_unregularized = not (self.pooling or self._shrinkage or self.ridge > RIDGE)
        # With fewer rows than columns the pooled covariance is singular too, so pooling would not help.
        if is_unregularized and self.covariance == "full" and not total < len(weight) + len(variance):
            is_singular = lacks_spread(scatter / weight[:, None, None], all_scatter / total)
            pooling = self.fallback if is_singular else 0.0
        self._pooling = pooling
        weight = total if self.covariance == "tied" else weight.view(-1, *[1] * (scatter.ndim - 1))
        covariance = scatter.lerp(all_scatter, pooling) / weight.lerp(total, pooling) if pooling else scatter / weight
        if is_unregularized and self.covariance == "diag":
            covariance = with_spread(covariance, all_scatter / total, self.fallback)
        if not self._shrinkage and self.covariance != "spherical":
            return add_diagonal(covariance, self.ridge * variance)
        sphere = diagonal(covariance).mean(1, keepdim=True).expand(-1, len(variance))
        if self.covariance == "spherical":
            return sphere + self.ridge * variance.mean()
        return add_diagonal((1 - self._shrinkage) * covariance, self._shrinkage * sphere + self.ridge * variance)

    def scores(self, x: Tensor) -> Tensor:
        if self.has("weight_"):
            # With no shrinkage the weights are as large as the ridge is small, so float32 would not do.
            weight, bias = self.cached(cast, torch.float64, self.weight_, self.bias_)
            return torch.addmm(bias, self.scaler_(x.double()), weight)
        return self.normals_.linear(x) if self.linear else self.normals_(x)

    def grid(self, data: Dataset) -> Grid:
        shrinkage = {} if self.covariance == "spherical" else {"shrinkage": [0.0, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9]}
        return shrinkage if self.covariance == "tied" else {**shrinkage, "pooling": [0.0, 0.03, 0.1, 0.5]}

    def flexibility(self) -> tuple[float, ...]:
        form = ["spherical", "diag", "tied", "full"].index(self.covariance)
        return form, -self.pooling, -(self.shrinkage or 0), -self.ridge

    def leave_one_out(self, data: Dataset) -> Tensor | None:
        if self.shrinkage or self.pooling or self.covariance == "spherical" or min(data.sizes) < 3:
            return None
        rows = data.whole("leave-one-out")
        if rows.weight is not None or (self.linear and data.is_wide):
            return None
        normals = self.learn(data).normals_
        varying = normals.scaler_.gain_ > 0
        if (
            self._pooling
            or self._shrinkage
            or (self.covariance == "diag" and not self._statistics.variance[:, varying].all())
        ):
            return None
        x = normals.scaler_(rows.x.double())
        whiten = normals.whiten
        scores = gaussian_scores(x, rows.y, normals.mean_, whiten, self.ridge, int(varying.sum()))
        return None if scores is None else self.normalized(scores, rows.x.dtype)


class LDA(Gaussian, name="lda"):
    """Linear discriminant analysis: `Gaussian` with one covariance for all classes."""

    covariance: Covariance = field(default="tied", kw_only=True)


class QDA(Gaussian, name="qda"):
    """Quadratic discriminant analysis: `Gaussian` with a full covariance for each class."""

    covariance: Covariance = field(default="full", kw_only=True)

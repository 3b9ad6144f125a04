"""Clustering a table: columns, feature steps, and k-means or a mixture."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import ClusterMixin
from torch import Tensor

from ptpattern.base import fitting
from ptpattern.data import Dataset, Rows, checked_weights, group_weights, warn_of_another_order
from ptpattern.errors import InputError, caution, note, option, quiet
from ptpattern.estimators.base import TableEstimator
from ptpattern.estimators.cluster_evidence import has_clusters
from ptpattern.estimators.far_value_notes import tell_of_far_values
from ptpattern.features import Feature
from ptpattern.kernels.moments import Marginals, column_moments
from ptpattern.models import GaussianMixture, KMeans
from ptpattern.options import Count, check_option
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.schema import Schema

_MOST_AUTO = 12  # the largest k that "auto" tries
# The mixture's `step_floor`. Below 1/3, splitting the rows by an unrelated category would raise the likelihood.
_STEP_FLOOR = 3 / 8


@dataclass(eq=False, repr=False)
class Clusterer(ClusterMixin, TableEstimator):
    """Groups the rows of a table. Clusters are numbered from 0.

    After `fit`: `labels_`, `k_`, `centers_` (a DataFrame in the user's units) and, with `k="auto"`, `scores_`.

    Args:
        method: kmeans or mixture.
        k: the number of clusters. auto tries up to 12: by the ratio of between- to within-cluster scatter per
            degree of freedom (Calinski and Harabasz) for k-means, and by BIC for a mixture.
        features: the steps before it; by default `Standardize`.
        covariance: of a mixture.
        restarts: random starts; the best is kept.
    """

    holds = "clusterer"

    method: str = "kmeans"
    k: int | str = "auto"
    features: Sequence[Feature] | None = None
    _: KW_ONLY
    covariance: Any = "full"
    restarts: int = 5

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        return self.learn(self.infer_schema(X), X, sample_weight)

    def learn(self, schema: Schema, X: Any, sample_weight: Any) -> Self:
        """Fit to a table whose schema is known already."""
        check_option("method", self.method, Literal["kmeans", "mixture"])
        check_option("k", self.k, Count | Literal["auto"])
        if self.method == "kmeans" and self.covariance != "full":
            raise InputError(f"k-means has no covariance. Leave that out, or pass {option('method', 'mixture')}.")
        x = schema.encode(X, warn=False).detach()
        if self.k != "auto" and int(self.k) > len(x):
            raise InputError(f"k={self.k} is more than the {len(x):,} rows. Lower k.")
        warn_of_another_order(X, sample_weight=sample_weight)
        weight = checked_weights(sample_weight, len(x), x.device)
        rows = Rows(x, x.new_zeros(len(x), dtype=torch.int64), weight)
        with fitting():
            data = Dataset.of(rows, schema.columns, ("",), self.run())
            pipeline, data = Pipeline.prepare(schema, self.features, self._model(1), data)
            data = data.cached()
            self.scores_ = self._scores(data) if self.k == "auto" else {}
            best = max if self.method == "kmeans" else min
            self.k_ = best(self.scores_, key=self.scores_.__getitem__, default=1) if self.k == "auto" else int(self.k)
            if self.method == "kmeans" and self.scores_ and not has_clusters(data, {2, self.k_, max(self.scores_)}):
                caution(
                    f"the rows show no clear clusters: k-means would split one cloud as well, so k={self.k_} is "
                    "arbitrary. The method mixture can choose a single cluster."
                )
            pipeline.module[-1] = self._model(self.k_).learn(data)
        pipeline.module.eval()
        self._adopt(pipeline)
        tell_of_far_values(pipeline)
        if self.k == "auto" and self.k_ == _MOST_AUTO:
            note(f"k=auto chose {_MOST_AUTO}, the most that it tries. Give a larger k to see more.")
        label = self._assign(x)
        centers = self._centers(Rows(x, label, weight))
        self.labels_ = label.cpu().numpy()
        self.centers_ = centers
        return self

    def _model(self, k: int) -> KMeans | GaussianMixture:
        if self.method == "kmeans":
            return KMeans(k, restarts=self.restarts)
        return GaussianMixture(k, self.covariance, restarts=self.restarts, floor=1e-2, step_floor=_STEP_FLOOR)

    def _scores(self, data: Dataset) -> dict[int, float]:
        """Return the score of each k: Calinski-Harabasz for k-means (higher is better), or BIC (lower is better)."""
        data = Dataset([data.sample(20_000)], data.columns, run=data.run)
        n_rows = len(data)
        total_scatter = float(column_moments(data).scatter.sum())
        min_k = 2 if self.method == "kmeans" else 1
        max_k = min(_MOST_AUTO, max(2, n_rows // 3), n_rows - 1)
        scores = {}
        for k in range(min_k, max_k + 1):
            with quiet(UserWarning):
                model = self._model(k).learn(data)
            if isinstance(model, GaussianMixture):
                scores[k] = model.bic_
            elif total_scatter and model.weights_.all():
                between = total_scatter - model.distortion_
                within = max(model.distortion_, 1e-12 * total_scatter)
                scores[k] = between / (k - 1) / (within / (n_rows - k))
        return scores

    def _assign(self, x: Tensor) -> Tensor:
        with torch.inference_mode():
            label = self.pipeline.after_steps(self.model_.predict, x)
        return label.clone()

    def _centers(self, rows: Rows) -> pd.DataFrame:
        """Return each cluster's size, its mean in each numeric or date column, and its commonest categories."""
        moments = Marginals.of(rows.x, rows.weight, rows.y, self.k_)
        columns = self.schema_.plain
        means = torch.where(moments.weight > 0, moments.mean, torch.nan)
        table = pd.DataFrame(means[:, : len(columns)].cpu().numpy(), columns=columns.names)
        for position in columns.symbolic:
            categories = np.array([None, *columns.symbols[position]])
            cell = rows.y * len(categories) + rows.x[:, position].nan_to_num(-1).long() + 1
            counts = group_weights(cell, rows.weights, self.k_ * len(categories)).view(self.k_, -1)
            counts[:, 0] = 1e-300  # a missing value is the commonest only where there is nothing else
            table[columns.names[position]] = categories[counts.argmax(1).cpu().numpy()]
        for name in self.schema_.dates:
            table[name] = pd.to_datetime(table[name], unit="D").dt.round("s").astype(str)
        table.insert(0, "rows", torch.bincount(rows.y, minlength=self.k_).cpu().numpy(), allow_duplicates=True)
        return table.rename_axis("cluster")

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's cluster."""
        return self._assign(self.schema_.encode(X)).cpu().numpy()

    def decide(self, X: Any, probabilities: bool = False) -> pd.DataFrame:
        """Return each row's `cluster`. For a mixture, `probabilities` adds the responsibilities `p_<cluster>`."""
        x = self.schema_.encode(X)
        table = {"cluster": self._assign(x).cpu().numpy()}
        if probabilities and self.method == "mixture":
            with torch.inference_mode():
                responsibilities = self.pipeline(x).exp().cpu().numpy()
            table |= {f"p_{k}": column for k, column in enumerate(responsibilities.T)}
        return pd.DataFrame(table, index=X.index if isinstance(X, pd.DataFrame) else None)

    def _content(self) -> dict[str, Any]:
        return super()._content() | {"centers": self.centers_.to_dict("split"), "scores": self.scores_}

    @classmethod
    def restore(cls, content: dict[str, Any], device: str) -> Self:
        clusterer = super().restore(content, device)
        clusterer.centers_ = pd.DataFrame(**content["centers"]).rename_axis("cluster")
        clusterer.k_ = len(clusterer.centers_)
        clusterer.scores_ = content["scores"]
        return clusterer

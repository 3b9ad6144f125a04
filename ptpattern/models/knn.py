"""k nearest neighbours."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal, Self

import torch
from sklearn.base import clone
from torch import Tensor, nn

from ptpattern.data import Dataset, Rows
from ptpattern.errors import note
from ptpattern.kernels.neighbours import Index
from ptpattern.kernels.votes import SMOOTHING, log_shares, shares, vote_floor, votes_by_distance
from ptpattern.models.model import Grid, Model
from ptpattern.options import Count, Fraction
from ptpattern.runtime import Stream, block_rows

_SOFT_NEIGHBOURS = 32  # the fewest rows that vote during fine-tuning
# From this many queries on, the index is rebuilt: that is as cheap as checking the cached one.
_QUERIES_TO_REBUILD = 2000


def _safe_sqrt(squares: Tensor) -> Tensor:
    """Return the square roots. Where a gradient is needed, it is 0 at 0 instead of infinite."""
    return torch.where(squares == 0, 0, squares.clamp(min=1e-300).sqrt()) if squares.requires_grad else squares.sqrt()


class KNN(Model, name="knn"):
    """P(c | x) is the share of class c in the vote of the k nearest training rows.

    Args:
        k: how many rows vote. Among rows at equal distances, the earlier ones are chosen.
        weights: each vote is 1 (uniform), 1 / d (distance), or exp(-2 d^2 / d_k^2) (kernel), times the row's weight.
        metric: the distance d.
        ties: a tied vote goes to the class of the nearest tied neighbour, or to the first class.
        condense: keep only the rows that the others would misclassify (Hart's rule).
        smoothing: a class gets at least this part of one vote, times its share of the training rows. With 0 it is the
            textbook's vote, which rules out a class that no neighbour has.
    """

    k: Count = 5
    weights: Literal["uniform", "distance", "kernel"] = "uniform"
    metric: Literal["euclidean", "manhattan", "cosine"] = "euclidean"
    ties: Literal["nearest", "first"] = "nearest"
    condense: bool = False
    smoothing: Fraction = SMOOTHING

    measures_distances = True
    holds_rows = True
    block_factor = 8  # `Pipeline` passes it blocks this much larger, since each search reads all stored rows

    def _fit(self, data: Dataset) -> None:
        rows = data.whole("knn")
        self._store(rows)
        self.floor_ = vote_floor(self.smoothing, self.k, data.counts)
        if self.condense:
            self.kept_ = self._condensed(rows, data.run.generator(Stream.CONDENSING)).nonzero()[:, 0]
            self._store(rows[self.kept_])
        if len(self.rows_) < self.k:
            note(f"k={self.k} is more than the stored rows, so all of them vote.")
        self.breadth_ = max(len(data.classes), self.k, data.width // 8)

    def _store(self, rows: Rows) -> None:
        self.rows_ = rows.x
        self.labels_ = rows.y.to(torch.int32)
        if rows.weight is not None:
            self.weight_ = rows.weight

    def _condensed(self, rows: Rows, generator: torch.Generator) -> Tensor:
        """Return the mask of the rows that Hart's rule keeps.

        A subset grows by the rows that it misclassifies, until there are none.
        """
        order = torch.randperm(len(rows), generator=generator, device="cpu").to(rows.x.device)
        kept = torch.zeros_like(order, dtype=torch.bool)
        kept[order[: self.k]] = True
        n_kept = 0
        while n_kept < int(kept.sum()):
            n_kept = int(kept.sum())
            waiting = order[~kept[order]]
            while len(waiting):
                self._store(rows[kept])
                # The rows of one batch cannot vote for each other, so a batch is small beside the rows kept.
                batch, waiting = waiting.tensor_split([1 + len(self.rows_) // 8])
                kept[batch] = self.scores(rows.x[batch]).argmax(1) != rows.y[batch]
        return kept

    def _embedded(self, x: Tensor) -> Tensor:
        """Return rows in the space where the search is Euclidean or Manhattan."""
        if self.has("projection_"):
            x = (x - self.origin_) @ self.projection_.double()
        return nn.functional.normalize(x.double(), eps=1e-150) if self.metric == "cosine" else x

    def _index(self, dtype: torch.dtype, rows: Tensor, *embedding: Tensor) -> Index:
        """Return a search index of the rows. `dtype` and `embedding` are there only as keys for `cached`."""
        with torch.no_grad():
            return Index(self._embedded(rows), manhattan=self.metric == "manhattan")

    def neighbours(self, x: Tensor, k: int | None = None) -> tuple[Tensor, Tensor]:
        """Return the distances (N, k) and the positions (N, k) of each row's nearest stored rows, nearest first."""
        x = self._embedded(x)
        k = min(k or self.k, self.rows_.shape[0])
        if torch.compiler.is_exporting():
            raw_distance, position = self.traced_search(x.double(), k)
        else:
            embedding = (self.origin_, self.projection_) if self.has("projection_") else ()
            get_index = self._index if x.shape[0] >= _QUERIES_TO_REBUILD else partial(self.cached, self._index)
            raw_distance, position = get_index(torch.float64, self.rows_, *embedding).nearest(x, k)
        if x.requires_grad:  # the search passes no gradient, so the distances are computed again
            neighbours = self._embedded(self.rows_[position.flatten()]).unflatten(0, (-1, k))
            raw_distance = self._raw_distance(x.double()[:, None] - neighbours)
        if self.metric == "euclidean":
            return _safe_sqrt(raw_distance), position
        return raw_distance / 2 if self.metric == "cosine" else raw_distance, position

    def searched_rows(self) -> Tensor:
        """Return the stored rows in float64, in the space of the search."""
        return self._embedded(self.rows_).double()

    def traced_search(self, x: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Return the `_raw_distance` and the position of each of the k nearest rows, in a way that can be traced.

        A trace has no loops, so this compares every pair. `export_onnx` replaces it by a search in blocks.
        """
        return self._raw_distance(x[:, None] - self.searched_rows()).topk(k, largest=False)

    def _raw_distance(self, difference: Tensor) -> Tensor:
        """Return the Manhattan distances, or for the other metrics the squared Euclidean ones."""
        return (difference.abs() if self.metric == "manhattan" else difference.square()).sum(2)

    def scores(self, x: Tensor) -> Tensor:
        if self.training and self.has("projection_"):
            return self._soft_vote(x)
        floor = self.floor_ if self.has("floor_") else None  # a model file before format 4 has none
        return self._vote(*self.neighbours(x), floor, torch.float64)

    def _weighted(self, votes: Any, position: Tensor) -> Any:
        """Multiply the votes by the stored rows' weights, if any. None stands for one vote each."""
        if not self.has("weight_"):
            return votes
        return self.weight_[position] if votes is None else votes * self.weight_[position]

    def _vote(self, distance: Tensor, position: Tensor, floor: Tensor | None, dtype: torch.dtype) -> Tensor:
        """Return the log-posteriors of the seen classes."""
        votes = self._weighted(votes_by_distance(distance, self.weights), position)
        log_posterior = log_shares(self.labels_, position, votes, len(self.seen_), self.ties == "nearest", dtype)
        if floor is not None:
            log_posterior = log_posterior.maximum(floor.to(dtype)).log_softmax(1)
        # 0 * distance is NaN if the k-th distance is infinite or NaN. A query with no real neighbours so gets NaN.
        return log_posterior + (0 * distance[:, -1:].detach()).to(dtype)

    def _soft_vote(self, x: Tensor) -> Tensor:
        """The vote by exp(-d^2) that fine-tuning learns from. A stored row does not vote for itself."""
        distance, position = self.neighbours(x, max(self.k, _SOFT_NEIGHBOURS) + 1)
        logit = -self.softness_ * (distance.square() if self.metric == "euclidean" else distance)
        itself = (self.rows_[position[:, 0]] == x).all(1)
        logit = torch.cat([logit[:, :1] - 1e4 * itself[:, None], logit[:, 1:]], 1)
        votes = self._weighted(logit.softmax(1), position)
        return (shares(votes, self.labels_[position].long(), len(self.seen_)) + 1e-4).log()

    def make_trainable(self) -> bool:
        # Fine-tuning learns a linear projection. `softness_` scales the distances in `_soft_vote`.
        if not self.has("projection_"):
            distances, _ = self.neighbours(self.rows_[:: max(1, len(self.rows_) // 1000)], self.k + 1)
            distance = distances[:, -1]
            typical = (distance.square() if self.metric == "euclidean" else distance).mean()
            self.softness_ = torch.where(typical > 0, 2 / typical, 1)
            # A shift would change cosine distances, so their origin is 0.
            self.origin_ = self.rows_.double().mean(0) * (self.metric != "cosine")
            self.projection_ = nn.Parameter(torch.eye(self.inputs_, dtype=torch.float64, device=self.rows_.device))
        return False  # the stored rows would be out of date if the steps before the model changed

    def grid(self, data: Dataset) -> Grid:
        ks = [k for k in (1, 2, 3, 4, 5, 7, 9, 11, 15, 21, 31, 45) if k == 1 or k <= len(data) / 4]
        return {"k": ks, "weights": ["uniform", "distance"]}

    def flexibility(self) -> tuple[float, ...]:
        return -self.k, self.weights != "uniform"  # more neighbours draw a smoother boundary

    @classmethod
    def across_orders(cls, models: Sequence[Self], data: Dataset, x: Tensor) -> Iterator[Tensor]:
        """Yield each model's log-probabilities of x. One search, for the largest k, serves every k and way to vote."""
        for model in models:
            model.check()
        if len({model.metric for model in models}) > 1 or any(model.condense for model in models):
            yield from super().across_orders(models, data, x)
            return
        largest_k = clone(max(models, key=lambda model: model.k)).learn(data)
        size = block_rows(largest_k.breadth_, x.device)
        found = [largest_k.neighbours(block) for block in x.split(size)]
        distance, position = map(torch.cat, zip(*found, strict=True))
        for model in models:
            largest_k.weights = model.weights
            largest_k.ties = model.ties
            k = model.k
            floor = vote_floor(model.smoothing, k, largest_k.counts_[largest_k.seen_])
            yield largest_k.of_all_classes(largest_k._vote(distance[:, :k], position[:, :k], floor, x.dtype))

    def leave_one_out(self, data: Dataset) -> Tensor | None:
        """Return each row's log-probabilities from the other rows, or None if that takes refits.

        It searches once for k + 1 neighbours, and drops the row itself, or the last neighbour if all are its copies.
        """
        if self.condense or min(data.sizes) < 2 or self.k >= len(data):
            return None
        rows = self.learn(data).rows_
        log_probas = []
        for queried in torch.arange(len(rows), device=rows.device).split(block_rows(self.breadth_, rows.device)):
            distance, position = self.neighbours(rows[queried], self.k + 1)
            # A stable sort of the mask moves the row itself to the end, where it is cut off.
            others = (position == queried[:, None]).byte().argsort(stable=True)[:, :-1]
            counts = self.counts_ - nn.functional.one_hot(self.labels_[queried].long(), len(self.counts_))
            floor = vote_floor(self.smoothing, self.k, counts)
            log_probas.append(self._vote(distance.gather(1, others), position.gather(1, others), floor, rows.dtype))
        return torch.cat(log_probas)

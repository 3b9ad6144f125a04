"""Several models as one. It is a model itself, but its members have steps, so it lives beside `Pipeline`."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from ptpattern.data import Dataset, Rows
from ptpattern.errors import InputError
from ptpattern.estimators.pipeline import Pipeline
from ptpattern.kernels.blending import blended, greedy_weights
from ptpattern.kernels.temperature import fit_sharpness
from ptpattern.models import LDA, MLP, Additive, KernelLeastSquares, Model
from ptpattern.modules import Preparation
from ptpattern.options import Count, NonNegative
from ptpattern.training.batches import Split

_JUDGING = 20_000  # rows


def fit_blend(held_out: Tensor, y: Tensor, weight: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the weights, unless they are given, and the sharpness for (K, N, C) out-of-fold log-posteriors."""
    stride = 1 + len(y) // _JUDGING
    held_out, y, weight = held_out[:, ::stride], y[::stride], weight[::stride] / weight.mean()
    if weights is None:
        weights = greedy_weights(held_out[:, torch.arange(len(y), device=y.device), y].exp(), weight)
    # An average is less sure than its members, by a little. More than that would be an accident of few rows.
    return weights, fit_sharpness(blended(held_out, weights), y, weight).clamp(0.5, 1.5)


class Ensemble(Model, name="ensemble"):
    """P(c | x) is a weighted mean over some members, each of which is the mean of its models from several folds.

    Args:
        members: models, or pairs of a model and its steps. By default lda, additive, kernel and mlp.
        weights: of the members; by default they are chosen greedily, by the log loss of out-of-fold predictions.
        folds: models of each member, each of which leaves out another part of the rows.
    """

    members: Sequence[Any] | None = None
    weights: Sequence[NonNegative] | None = None
    folds: Count = 5

    takes_gaps = knows_every_class = True

    @property
    def preparation(self) -> Preparation:
        return "raw"  # each member has its own

    def _recipes(self) -> list[tuple[Model, Any]]:
        members = self.members or [LDA(), Additive(), KernelLeastSquares(), MLP()]
        recipes = [tuple(member) if isinstance(member, list | tuple) else (member, None) for member in members]
        if not all(len(recipe) == 2 and isinstance(recipe[0], Model) for recipe in recipes):
            raise InputError("ensemble: each of members must be a model, or a pair of a model and its steps.")
        if self.weights is not None and (len(self.weights) != len(recipes) or not any(self.weights)):
            raise InputError(f"ensemble: weights must give each of the {len(recipes)} members a share, not all 0.")
        return [(model, steps) for model, steps in recipes]

    def _fit(self, data: Dataset) -> None:
        recipes, splits = self._recipes(), Split.folds(data, self.folds)
        held = [split.held_out() for split in splits]
        if not any(held):
            raise InputError("an ensemble needs rows to hold out. Give it two or more rows of some class.")
        folds = [[Pipeline.fit_module(steps, model, split.kept()) for split in splits] for model, steps in recipes]
        answers = [torch.cat([fit(rows.x) for fit, rows in zip(fits, held, strict=True) if rows]) for fits in folds]
        rows = Rows.joined(filter(None, held), len(answers[0]))
        given = None if self.weights is None else self.counts_.new_tensor(self.weights) / sum(self.weights)
        weights, sharpness = fit_blend(torch.stack(answers), rows.y, rows.weights, given)
        if data.is_timed:  # the folds' models have not seen the latest rows
            used = zip(recipes, weights.tolist(), strict=True)
            folds = [[Pipeline.fit_module(steps, model, data)] if weight else [] for (model, steps), weight in used]
        self._place(folds, weights, sharpness)

    def _place(self, folds: Sequence[Sequence[nn.Sequential]], weights: Tensor, sharpness: Tensor) -> None:
        used = [(fits, weight) for fits, weight in zip(folds, weights.tolist(), strict=True) if weight]
        self.models_ = nn.ModuleList(fit for fits, _ in used for fit in fits)
        self.shares_ = self.counts_.new_tensor([weight / len(fits) for fits, weight in used for _ in fits])
        self.weights_, self.sharpness_ = weights.tolist(), sharpness.to(self.counts_)
        widest = max(fit[-1].inputs_ for fit in self.models_)  # type: ignore[index]
        self.breadth_ += widest + len(self.models_) * len(self.counts_)

    def adopting(self, folds: Sequence[Sequence[nn.Sequential]], sharpness: Tensor, data: Dataset) -> Self:
        """Take the members' fold models from a validation that has fitted them already."""
        self._begin(data)
        self._place(folds, self.counts_.new_tensor(self.weights), sharpness)
        return self.eval()

    def scores(self, x: Tensor) -> Tensor:
        return blended(torch.stack([model(x) for model in self.models_]), self.shares_)

    def make_trainable(self) -> bool:
        for fit in self.models_:
            fit[-1].make_trainable()  # type: ignore[index]
        return False

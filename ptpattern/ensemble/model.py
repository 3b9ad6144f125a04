"""The model `Ensemble`. Its members are whole pipelines, which is why it is not in `models/`."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from ptpattern.base import Preparation, fitting
from ptpattern.data import Dataset
from ptpattern.errors import InputError
from ptpattern.kernels.blending import blended, fit_weights, softened
from ptpattern.models import LDA, MLP, Additive, KernelLeastSquares, Model
from ptpattern.options import Count, NonNegative, Positive
from ptpattern.pipeline.pipeline import Pipeline

Fits = Sequence[nn.Sequential]  # one member's fitted pipelines, one for each fold

_MOST_ROWS_FOR_WEIGHTS = 20_000  # the most held-out rows to which the weights are fitted
_FOLDS_FOR_WEIGHTS = 5


class Ensemble(Model, name="ensemble"):
    """A blend of several models.

    P(c | x) is a weighted geometric mean of some members, each the mean of its models from several folds.

    Args:
        members: models, or pairs of a model and its steps. By default lda, additive, kernel and mlp.
        weights: of the members; by default those that give the out-of-fold predictions the least log loss.
        folds: models of each member, each of which leaves out another part of the rows. With 1, or with rows that
            have a time, each member is fitted once to all rows.
        sharpness: the power to which the mean is raised; by default the best for the out-of-fold predictions.
    """

    members: Sequence[Any] | None = None
    weights: Sequence[NonNegative] | None = None
    folds: Count = 5
    sharpness: Positive | None = None

    takes_gaps = knows_every_class = holds_monotone = True  # each member checks for itself that it holds monotone

    @property
    def preparation(self) -> Preparation:
        return "raw"  # each member has its own steps

    def _members(self) -> list[tuple[Any, Model]]:
        """Return each member's steps and model."""
        members = self.members or [LDA(), Additive(), KernelLeastSquares(), MLP()]
        pairs = [tuple(member) if isinstance(member, list | tuple) else (member, None) for member in members]
        if not all(len(pair) == 2 and isinstance(pair[0], Model) for pair in pairs):
            raise InputError("ensemble: each of members must be a model, or a pair of a model and its steps.")
        if self.weights is not None and (len(self.weights) != len(pairs) or not any(self.weights)):
            raise InputError(f"ensemble: weights must give each of the {len(pairs)} members a share, not all 0.")
        return [(steps, model) for model, steps in pairs]

    def learn(self, data: Dataset, validated: Sequence[Fits] | None = None) -> Self:
        """Fit the members and their weights.

        `validated` has, for each member, any models that a validation has fitted to the same folds already.
        """
        data = self._begin(data)
        members = self._members()
        averages_folds = self.folds > 1 and not data.is_timed  # with times, no fold has seen the latest rows
        weights = None if self.weights is None else self.counts_.new_tensor(self.weights) / sum(self.weights)
        sharpness = self.sharpness
        fits = list(validated or [()] * len(members))
        with fitting():
            if averages_folds or weights is None or sharpness is None:
                trains, tests = zip(*data.folds(self.folds if self.folds > 1 else _FOLDS_FOR_WEIGHTS), strict=True)
                for number, member in enumerate(members):
                    fits[number] = fits[number] or list(Pipeline.fit_each(*member, trains))
            if weights is None or sharpness is None:
                weights, best_sharpness = self._fit_blend(fits, tests, weights)
                sharpness = sharpness or float(best_sharpness)
            if not averages_folds:
                for number, member in enumerate(members):
                    fits[number] = list(Pipeline.fit_each(*member, [data])) if weights[number] else []
            self._keep_members(fits, weights.tolist(), sharpness)
        return self.eval()

    def _fit_blend(
        self, members: Sequence[Fits], tests: Sequence[Dataset], given: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the members' weights, which are fitted unless they are `given`, and the sharpness."""
        held = [test.sample(_MOST_ROWS_FOR_WEIGHTS // len(tests)) for test in tests]
        y = torch.cat([rows.y for rows in held])
        weight = torch.cat([rows.weights for rows in held])
        member_log_probas = [torch.cat([fit(rows.x) for fit, rows in zip(fits, held, strict=True)]) for fits in members]
        answers = softened(torch.stack(member_log_probas).double().exp(), self.counts_)
        if given is not None:
            return given, fit_weights(blended(answers, given)[None], y, weight)[0]
        weights = fit_weights(answers, y, weight)
        return weights / weights.sum(), weights.sum()

    def _keep_members(self, members: Sequence[Fits], weights: list[float], sharpness: float) -> None:
        """Store the fitted members. Those of weight 0 are dropped, and the others are rounded to save bytes."""
        used = [fits for fits, weight in zip(members, weights, strict=True) if weight]
        self.models_ = nn.ModuleList(fit for fits in used for fit in fits)
        for fit in self.models_:
            fit[-1].lighten()  # type: ignore[index]
        self.sharpness_ = self.counts_.new_tensor(sharpness)
        self.weights_ = weights
        # the weights of the members that are kept
        self.exponents_ = self.counts_.new_tensor(list(filter(None, weights)))
        widest = max(fit[-1].inputs_ for fit in self.models_)  # type: ignore[index]
        # `breadth_` is how many numbers scoring one row holds at once, which sets the size of a block.
        self.breadth_ += widest + len(self.models_) * len(self.counts_)

    def scores(self, x: Tensor) -> Tensor:
        probabilities = torch.stack([model(x) for model in self.models_]).double().exp()
        if self.has("shares_"):  # an older model file holds an arithmetic mean, with a share for each model
            return (blended(probabilities, self.shares_) + 1e-7).log()
        of_members = probabilities.unflatten(0, (len(self.exponents_), -1)).mean(1)
        return blended(softened(of_members, self.counts_), self.exponents_)

    def by_fold(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (folds, N, C) log-posteriors of each fold's models alone, and the ensemble's own (N, C)."""
        probabilities = torch.stack([model(x) for model in self.models_]).double().exp()
        of_members = probabilities.unflatten(0, (len(self.exponents_), -1))
        each = [*of_members.unbind(1), of_members.mean(1)]
        answers = [self.normalized(blended(softened(one, self.counts_), self.exponents_), x.dtype) for one in each]
        return torch.stack(answers[:-1]), answers[-1]

    def make_trainable(self) -> bool:
        """Make the members trainable, and return False, since the steps before the ensemble must not move."""
        for fit in self.models_:
            fit[-1].make_trainable()  # type: ignore[index]
        return False

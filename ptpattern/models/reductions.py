"""Many classes from several two-class models, and the rows that they leave ambiguous."""

import itertools

import torch
from sklearn.base import clone
from torch import Tensor, nn

from ptpattern.base import Preparation
from ptpattern.data import Dataset
from ptpattern.errors import InputError
from ptpattern.models.logistic import Logistic
from ptpattern.models.model import Model


class _Reduction(Model):
    """The base of models that split a task of many classes into two-class problems, with a linear model for each."""

    base: Model | None = None

    tempered = True

    @property
    def preparation(self) -> Preparation:
        return self.base.preparation if isinstance(self.base, Model) else "standardized"

    def _problems(self, data: Dataset) -> list[Dataset]:
        """Return the dataset of each two-class problem."""
        raise NotImplementedError

    def _claims(self, margins: Tensor) -> Tensor:
        """Return (N, C): whether the hard two-class decisions put each row in each class."""
        raise NotImplementedError

    def _fit(self, data: Dataset) -> None:
        base = self.base or Logistic()
        if not base.linear:
            raise InputError(f"{self.key()} takes a linear model as its base, such as logistic, and not {base!r}.")
        problems = self._problems(data.cached()) if len(data.classes) > 1 else [data]
        self.models_ = nn.ModuleList(clone(base).learn(problem) for problem in problems)

    def margins(self, x: Tensor) -> Tensor:
        """Return each two-class model's log-odds (N, models) for its second class."""
        answers = [model(x) for model in self.models_]
        return torch.stack([log_proba[:, -1] - log_proba[:, 0] for log_proba in answers], 1)

    def ambiguous(self, x: Tensor) -> Tensor:
        """Return (N,): whether no class, or more than one, claims the row."""
        return self._claims(self.margins(x)).sum(1) != 1


class OneVsRest(_Reduction, name="one_vs_rest"):
    """One model for each class against all others. An ambiguous row goes to the class with the largest margin.

    Args:
        base: the linear model; `Logistic()` by default.
    """

    def _problems(self, data: Dataset) -> list[Dataset]:
        is_class = torch.eye(len(data.classes), dtype=torch.int64, device=data.run.device)
        return [data.relabelled(label, ("rest", name)) for label, name in zip(is_class, data.classes, strict=True)]

    def _claims(self, margins: Tensor) -> Tensor:
        return margins > 0

    def scores(self, x: Tensor) -> Tensor:
        return nn.functional.logsigmoid(self.margins(x))


class OneVsOne(_Reduction, name="one_vs_one"):
    """One model for each pair of classes. A row is ambiguous unless a class wins all of its duels.

    The class with most wins is chosen, and the margins settle equal counts.

    Args:
        base: the linear model; `Logistic()` by default.
    """

    def _problems(self, data: Dataset) -> list[Dataset]:
        pairs = list(itertools.combinations(range(len(data.classes)), 2))
        self.duels_ = torch.tensor(pairs, device=data.run.device).T.contiguous()  # (2, pairs)
        self.breadth_ += len(pairs)
        return [data.only(pair) for pair in pairs]

    def _points(self, second_points: Tensor) -> Tensor:
        """Return each class's total points (N, C).

        Each duel shares out 1 point, of which the second class gets these.
        """
        if len(self.seen_) == 1:
            return second_points * 0
        sides = nn.functional.one_hot(self.duels_, len(self.seen_)).to(second_points.dtype)
        return (1 - second_points) @ sides[0] + second_points @ sides[1]

    def _claims(self, margins: Tensor) -> Tensor:
        return self._points((margins > 0).to(margins.dtype)) == len(self.seen_) - 1

    def scores(self, x: Tensor) -> Tensor:
        margins = self.margins(x)
        return self._points((margins > 0).to(x.dtype)) + self._points(margins.sigmoid()) / len(self.seen_)

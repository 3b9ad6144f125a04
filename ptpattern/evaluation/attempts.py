"""Candidates part of the way through their folds, and what the first fold says of their promise."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import torch

from ptpattern.estimators import Pipeline
from ptpattern.evaluation.leaderboard import is_worse
from ptpattern.evaluation.metrics import Evaluation
from ptpattern.evaluation.selection import Candidate, Trial
from ptpattern.evaluation.validation import HeldOut
from ptpattern.kernels.blending import greedy_weights

NEEDED, POSSIBLE, HOPELESS = 0, 1, 2
_BLENDED = 6000  # rows of the first fold that say which candidates help one another


@dataclass(eq=False)
class Attempt:
    """A candidate, and what it has said of the folds so far."""

    name: str
    candidate: Candidate
    held: list[HeldOut] = field(default_factory=list)  # of each stage
    pipelines: list[Pipeline] = field(default_factory=list)  # of each stage, if it was fitted by no shortcut
    seconds: float = 0.0  # of a stage, with the others of its batch
    company: int = 1  # the size of that batch
    first: Evaluation | None = None
    trial: Trial | None = None  # once it has had all stages

    @property
    def first_loss(self) -> float:
        return self.first.loss if self.first else math.inf


Batch = list[Attempt]  # orders that share work, or else one


def best_first(attempts: Iterable[Attempt]) -> list[Attempt]:
    """Return those that have had their first fold, by their loss on it."""
    return sorted((attempt for attempt in attempts if attempt.first), key=lambda attempt: attempt.first_loss)


def tiers_of(models: Iterable[Iterable[Attempt]], price: Callable[[Attempt], float] | None) -> dict[Attempt, int]:
    """Judge the best two orders of each model. The leader is needed, and what is measurably worse is hopeless.

    Given each one's `price`, as a share of the budget, an average is planned too. Its members are never hopeless,
    and they are needed if their weight in it is worth their price.
    """
    best = best_first(attempt for attempts in models for attempt in best_first(attempts)[:2])
    firsts = {attempt: attempt.first for attempt in best if attempt.first}
    leader = firsts[best[0]]
    tiers = {
        attempt: HOPELESS if is_worse(first.losses, leader.losses) else POSSIBLE for attempt, first in firsts.items()
    }
    if price:
        some = slice(None, None, 1 + len(leader.posterior) // _BLENDED)
        y, weight = leader.truth.y[some, None], torch.from_numpy(leader.truth.weight[some])
        likelihood = torch.stack([first.posterior[some].gather(1, y)[:, 0].double() for first in firsts.values()]).exp()
        shares = zip(best, greedy_weights(likelihood, weight).tolist(), strict=True)
        tiers |= {attempt: NEEDED if share >= price(attempt) else POSSIBLE for attempt, share in shares if share}
    return tiers | {best[0]: NEEDED}


def priority(batch: Batch, orders: Sequence[Attempt], tiers: Mapping[Attempt, int]) -> tuple[float, ...]:
    """Return a key that sorts the most promising batch first. An untried one goes by its model's other `orders`."""
    judges = best_first(batch if batch[0].first else orders)
    if not judges:  # its first fold took longer than its share
        return POSSIBLE, math.inf, -batch[0].candidate.classifier.chosen_model().effort
    tier, loss = min(tiers.get(attempt, HOPELESS) for attempt in judges), judges[0].first_loss
    return (tier, 0, loss) if batch[0].first else (tier + 0.5, orders.index(batch[0]), loss)

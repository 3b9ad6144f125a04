"""The one rule that names a winner, and the correction for the luck of that choice, which replays the rule.

The least loss wins, and of equals the simplest. There are two exceptions, for candidates that are not measurably
worse than that one. A blend wins, since averaging its folds gains more than its score can show. And among different
models under risk the least log loss wins, since few errors say little, above all of a rare class. So it does among the
orders of a model whose penalty flattens its probabilities, which errors do not show at all. No exception lifts a
candidate over a baseline that scores better, unless its log loss is measurably less than the baseline's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.guessing import beats_guessing
from ptpattern.metrics.statistics import LEVEL, paired_p_value

_SUMS = ("loss", "log_loss", "right", "size")  # the arrays of a `Score`


@dataclass(frozen=True)
class Score:
    """What the ranking sees of a trial. The arrays hold a weighted sum for each independent unit."""

    model: str
    simplicity: Sequence[Any]  # sorts the trials of one model
    is_risk: bool
    loss: np.ndarray
    log_loss: np.ndarray
    right: np.ndarray
    size: np.ndarray
    is_blend: bool = False
    grid_flattens: bool = False
    job: str | None = None  # of a sweep, each of whose jobs enters only its own winner
    is_baseline: bool = False

    def content(self) -> dict[str, Any]:
        """Return it in plain values and tensors, as a file holds it."""
        return vars(self) | {name: torch.tensor(getattr(self, name)) for name in _SUMS}

    @classmethod
    def restore(cls, content: dict[str, Any]) -> Self:
        return cls(**content | {name: content[name].numpy() for name in _SUMS})

    @property
    def mean(self) -> float:
        mean = self.loss.sum() / self.size.sum()
        return math.inf if math.isnan(mean) else round(mean, 12)


def ranking(scores: Sequence[Score]) -> list[int]:
    """Return the position of the best score of each job, or else of each model. The winner's comes first."""
    rivals = _rivals(scores)
    each_unit_once = np.ones((1, len(scores[rivals[0]].size)))
    keys = dict(zip(rivals, _keys([scores[at] for at in rivals], each_unit_once)[0], strict=True))
    best: dict[str, int] = {}
    for at in sorted(_simplest_first(scores), key=lambda at: (keys.get(at, math.inf), scores[at].mean)):
        best.setdefault(scores[at].job or scores[at].model, at)
    return list(best.values())


def expectation(winner: Evaluation, scores: Sequence[Score], seed: int) -> dict[str, Any]:
    """Return the winner's metrics, whether it beats guessing, and after any choice what to expect of it."""
    corrected = correction(winner, scores, seed) if len(scores) > 1 else {}
    models = {score.model for score in scores if not score.is_baseline}
    return winner.metrics | {"beats_guessing": beats_guessing(winner, len(models))} | corrected


def correction(winner: Evaluation, scores: Sequence[Score], seed: int) -> dict[str, Any]:
    """Return what to expect of the winner, without the luck of the choice (Tsamardinos et al., 2018).

    Each bootstrap sample of the units chooses a winner, and the units that it left out score that winner. Choosing
    only flatters, so an estimate that is better than the winner's own score is noise. The interval holds the winner's
    own, and reaches as far to the bad side as the samples' scores do. That side also allows for twice the variance,
    since each of two units has trained the model that scores the other, and so their luck goes together.
    """
    rivals = [scores[at] for at in _rivals(scores)]
    sign = winner.scorer.sign
    name = winner.scorer.name
    accuracy = winner.headline["accuracy"]
    loss = winner.loss
    least, most = sorted(sign * end for end in winner.headline["interval"])
    units = len(rivals[0].size) if len(rivals) > 1 else 0
    if units > 1:
        samples = int(np.clip(1_000_000 // units, 50, 1000))
        drawn = np.random.default_rng(seed).multinomial(units, np.full(units, 1 / units), samples).astype(float)
        winners = [rivals[at] for at in _keys(rivals, drawn).argmin(1)]
        left_out = drawn == 0
        sizes = left_out @ rivals[0].size
        accuracy = min(accuracy, float((np.stack([each.right for each in winners]) * left_out).sum() / sizes.sum()))
        losses = (np.stack([each.loss for each in winners]) * left_out).sum(1)
        loss = max(loss, float(losses.sum() / sizes.sum()))
        unlucky = float(np.quantile(losses[sizes > 0] / sizes[sizes > 0], 0.975))
        widened = loss + math.sqrt(2) * (most - winner.loss)
        most = min(max(widened, unlucky), max(most, winner.worst_loss))
    return {
        "selected_from": len(rivals),
        "corrected_accuracy": accuracy,
        f"corrected_{name}": sign * loss,
        "corrected_interval": sorted([sign * least, sign * most]),
    }


def _simplest_first(scores: Sequence[Score]) -> list[int]:
    models = [score.model for score in scores]
    return sorted(range(len(scores)), key=lambda at: (models.index(models[at]), scores[at].simplicity))


def _rivals(scores: Sequence[Score]) -> list[int]:
    """Return those that were judged on the same rows as the one with the least loss. A sweep may vary the rows."""
    least = min(scores, key=lambda score: score.mean)
    return [at for at in _simplest_first(scores) if scores[at].size.shape == least.size.shape]


def _keys(scores: Sequence[Score], drawn: np.ndarray) -> np.ndarray:
    """Return (samples, scores) keys, of which the first least one wins. `drawn` counts each sample's units."""
    losses = np.stack([score.loss for score in scores])
    keys = totals = (drawn @ losses.T).round(9)
    is_blend = np.array([score.is_blend for score in scores])
    by_log_loss = scores[0].is_risk and (scores[0].grid_flattens or len({score.model for score in scores}) > 1)
    if by_log_loss or is_blend.any():
        is_equal = _not_measurably_worse(losses, totals, drawn)
        log_losses = np.stack([score.log_loss for score in scores])
        log_totals = (drawn @ log_losses.T).round(9)
        for baseline in (at for at, score in enumerate(scores) if score.is_baseline):
            differs = _p_values(log_losses - log_losses[baseline], drawn) < LEVEL
            has_learnt = differs & (log_totals < log_totals[:, [baseline]])
            is_equal &= has_learnt | (totals <= totals[:, [baseline]])
        if by_log_loss:
            keys = np.where(is_equal, log_totals, np.inf)
        keys = np.where(is_equal & is_blend, -np.inf, keys)
    for job in {score.job for score in scores} - {None}:
        own = np.flatnonzero([score.job == job for score in scores])
        within = _keys([replace(score, job=None) for score in scores if score.job == job], drawn)
        is_entered = np.arange(len(own)) == within.argmin(1, keepdims=True)
        keys[:, own] = np.where(is_entered, keys[:, own], np.inf)
    return keys


def _p_values(differences: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return the (samples, scores) p-values of (scores, units) differences in loss."""
    differences = differences.round(12)
    return paired_p_value(drawn @ differences.T, drawn @ np.square(differences).T, np.abs(differences).max(1))


def _not_measurably_worse(losses: np.ndarray, totals: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return, for each bootstrap sample, which scores are not measurably worse than its best."""
    leaders = totals.argmin(1)
    is_equal = np.empty(totals.shape, bool)
    for leader in np.unique(leaders):
        samples = leaders == leader
        is_equal[samples] = _p_values(losses - losses[leader], drawn[samples]) >= LEVEL
    return is_equal

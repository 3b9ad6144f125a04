"""The one rule that names a winner, and the correction for selection bias, which replays that rule.

The trial with the least loss wins, and ties go to the simplest. There are two exceptions, both among the trials that
are not measurably worse than that one.

- A blend wins, since averaging its folds gains more than its score can show.
- If the metric is the risk, the least log loss wins among different models, since a few errors say little, above all of
  a rare class. The same holds among the settings of a model whose penalty flattens its probabilities, which errors do
  not show at all.

No exception lifts a trial over a baseline that scores better, unless its log loss is measurably less than the
baseline's. A unit is a set of rows that is independent of the others: a group, or one row with its repeats.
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
    simplicity: Sequence[Any]  # a sort key among the trials of one model; the simplest is the least
    is_risk: bool  # whether the metric is the risk
    loss: np.ndarray
    log_loss: np.ndarray
    right: np.ndarray  # the weight of the rows that were classified correctly
    size: np.ndarray  # the weight of all rows
    is_blend: bool = False
    grid_flattens: bool = False  # whether the model's settings differ more in their probabilities than in their errors
    job: str | None = None  # the job of a sweep; only each job's own winner competes with the other jobs
    is_baseline: bool = False

    def content(self) -> dict[str, Any]:
        """Return the score in plain values and tensors, as a file holds it."""
        return vars(self) | {name: torch.tensor(getattr(self, name)) for name in _SUMS}

    @classmethod
    def restore(cls, content: dict[str, Any]) -> Self:
        return cls(**content | {name: content[name].numpy() for name in _SUMS})

    @property
    def mean(self) -> float:
        """The mean loss, rounded so that equal losses tie."""
        mean = self.loss.sum() / self.size.sum()
        return math.inf if math.isnan(mean) else round(mean, 12)


def ranking(scores: Sequence[Score]) -> list[int]:
    """Return the position of the best score of each job, or else of each model. The winner's comes first."""
    rivals = _rivals(scores)
    each_unit_once = np.ones((1, len(scores[rivals[0]].size)))
    keys = dict(zip(rivals, _sort_keys([scores[at] for at in rivals], each_unit_once)[0], strict=True))
    best: dict[str, int] = {}
    for at in sorted(_simplest_first(scores), key=lambda at: (keys.get(at, math.inf), scores[at].mean)):
        best.setdefault(scores[at].job or scores[at].model, at)
    return list(best.values())


def expectation(winner: Evaluation, scores: Sequence[Score], seed: int) -> dict[str, Any]:
    """Return the winner's metrics and whether it beats guessing. After a choice, add the corrected figures."""
    corrected = correction(winner, scores, seed) if len(scores) > 1 else {}
    models = {score.model for score in scores if not score.is_baseline}
    return winner.metrics | {"beats_guessing": beats_guessing(winner, len(models))} | corrected


def correction(winner: Evaluation, scores: Sequence[Score], seed: int) -> dict[str, Any]:
    """Return the winner's figures corrected for selection bias, by the bootstrap (Tsamardinos et al., 2018).

    Each bootstrap sample of the units chooses a winner, and the units that it left out score that winner. Selection can
    only flatter, so a corrected figure is never allowed to be better than the winner's own. The corrected interval
    contains the winner's own interval, and its worse end reaches as far as the samples' scores do. That end also allows
    for twice the variance: any two units have trained the models that score each other, so their errors are correlated.
    """
    rivals = [scores[at] for at in _rivals(scores)]
    sign = winner.scorer.sign
    name = winner.scorer.name
    accuracy = winner.headline["accuracy"]
    loss = winner.loss
    best_end, worst_end = sorted(sign * end for end in winner.headline["interval"])
    n_units = len(rivals[0].size) if len(rivals) > 1 else 0
    if n_units > 1:
        n_samples = int(np.clip(1_000_000 // n_units, 50, 1000))
        drawn = np.random.default_rng(seed).multinomial(n_units, np.full(n_units, 1 / n_units), n_samples).astype(float)
        winners = [rivals[at] for at in _sort_keys(rivals, drawn).argmin(1)]
        left_out = drawn == 0
        sizes = left_out @ rivals[0].size
        accuracy = min(accuracy, float((np.stack([each.right for each in winners]) * left_out).sum() / sizes.sum()))
        losses = (np.stack([each.loss for each in winners]) * left_out).sum(1)
        loss = max(loss, float(losses.sum() / sizes.sum()))
        bootstrap_end = float(np.quantile(losses[sizes > 0] / sizes[sizes > 0], 0.975))
        widened = loss + math.sqrt(2) * (worst_end - winner.loss)
        worst_end = min(max(widened, bootstrap_end), max(worst_end, winner.worst_loss))
    return {
        "selected_from": len(rivals),
        "corrected_accuracy": accuracy,
        f"corrected_{name}": sign * loss,
        "corrected_interval": sorted([sign * best_end, sign * worst_end]),
    }


def _simplest_first(scores: Sequence[Score]) -> list[int]:
    models = [score.model for score in scores]
    return sorted(range(len(scores)), key=lambda at: (models.index(models[at]), scores[at].simplicity))


def _rivals(scores: Sequence[Score]) -> list[int]:
    """Return the positions of the scores with as many units as the best one. A sweep may vary the rows."""
    least = min(scores, key=lambda score: score.mean)
    return [at for at in _simplest_first(scores) if scores[at].size.shape == least.size.shape]


def _sort_keys(scores: Sequence[Score], drawn: np.ndarray) -> np.ndarray:
    """Return (samples, scores) sort keys: in each sample, the first least key wins.

    `drawn` (samples, units) says how often each sample has each unit.
    """
    losses = np.stack([score.loss for score in scores])
    keys = totals = (drawn @ losses.T).round(9)
    is_blend = np.array([score.is_blend for score in scores])
    by_log_loss = scores[0].is_risk and (scores[0].grid_flattens or len({score.model for score in scores}) > 1)
    if by_log_loss or is_blend.any():
        is_contender = _not_measurably_worse(losses, totals, drawn)
        log_losses = np.stack([score.log_loss for score in scores])
        log_totals = (drawn @ log_losses.T).round(9)
        for baseline in (at for at, score in enumerate(scores) if score.is_baseline):
            differs = _p_values(log_losses - log_losses[baseline], drawn) < LEVEL
            has_lower_log_loss = differs & (log_totals < log_totals[:, [baseline]])
            is_contender &= has_lower_log_loss | (totals <= totals[:, [baseline]])
        if by_log_loss:
            keys = np.where(is_contender, log_totals, np.inf)
        keys = np.where(is_contender & is_blend, -np.inf, keys)
    for job in {score.job for score in scores} - {None}:
        own = np.flatnonzero([score.job == job for score in scores])
        keys_within_job = _sort_keys([replace(score, job=None) for score in scores if score.job == job], drawn)
        is_job_winner = np.arange(len(own)) == keys_within_job.argmin(1, keepdims=True)
        keys[:, own] = np.where(is_job_winner, keys[:, own], np.inf)
    return keys


def _p_values(differences: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return the (samples, scores) p-values of (scores, units) differences in loss."""
    differences = differences.round(12)
    return paired_p_value(drawn @ differences.T, drawn @ np.square(differences).T, np.abs(differences).max(1))


def _not_measurably_worse(losses: np.ndarray, totals: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return, for each bootstrap sample, which scores are not measurably worse than its best."""
    leaders = totals.argmin(1)
    is_contender = np.empty(totals.shape, bool)
    for leader in np.unique(leaders):
        samples = leaders == leader
        is_contender[samples] = _p_values(losses - losses[leader], drawn[samples]) >= LEVEL
    return is_contender

"""Whether a model is measurably better than one that ignores the rows."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from ptpattern.data.splitter import periods
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.scorer import RISK, scorer_of
from ptpattern.metrics.statistics import LEVEL, p_value_of


def beats_guessing(winner: Evaluation, models_tried: int) -> bool:
    """Say whether the winner decides or ranks the rows better than chance, allowing for the number of models tried."""
    level = LEVEL / max(1, models_tried)
    by_auroc = replace(winner, log_posterior=_without_trend(winner), scorer=scorer_of("auroc", len(winner.labels)))
    by_risk = [] if winner.decision.point else [replace(winner, scorer=RISK)]  # guessing has no operating point
    return any(_is_better_than_guessing(each, level) for each in [by_auroc, *by_risk] if math.isfinite(each.loss))


def _is_better_than_guessing(evaluation: Evaluation, level: float) -> bool:
    """Say whether the predictions measurably beat those of a model that always predicts the class shares.

    With only a few groups, the paired test cannot be significant however large the gain. So a gain also counts if it is
    more than twice the distance from the loss to the worse end of its interval.
    """
    guessing = evaluation.guessing
    gain = guessing.loss - evaluation.loss
    half_width = max(evaluation.scorer.sign * end for end in evaluation.headline["interval"]) - evaluation.loss
    return bool(gain > 0 and (gain > 2 * half_width or p_value_of(guessing.losses - evaluation.losses) < level))


def _without_trend(evaluation: Evaluation) -> Tensor:
    """Return the log-posteriors with each class's mean probability made equal in every period.

    Otherwise a class whose share rises over time would give a good AUROC to folds that only know that trend.
    """
    log_proba = evaluation.log_posterior
    time = evaluation.held_out.time
    if time is None:
        return log_proba
    period = torch.from_numpy(periods(time.numpy(), min(32, 1 + len(time) // 20)))
    sums = log_proba.new_zeros(int(period.max()) + 1, log_proba.shape[1]).index_add_(0, period, log_proba.exp())
    return (log_proba - sums.clamp(min=1e-30).log()[period]).log_softmax(1)

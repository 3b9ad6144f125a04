"""Putting held-out scores on the scale of the saved model, where the folds' models had another.

A threshold is set on the folds' scores, and used on the saved model's. For most models the two have the same spread.
But the mean of several folds' models spreads less than each, and a model of all periods is more confident than models
of the earlier ones. So each class's scores are mapped by their quantiles to those of the saved model.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ptpattern.base import fitting
from ptpattern.data import Dataset, OutOfFold, Rows
from ptpattern.data.splitter import Splitter
from ptpattern.ensemble.model import Ensemble
from ptpattern.errors import quiet
from ptpattern.kernels.metrics import log_odds
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.runtime import Run

_STAND_INS = 3  # models that are fitted to stand in for the saved one
_MOST_SYNTHETIC = 3000  # rows
_FEWEST_SYNTHETIC = 500
_SYNTHETIC_CELLS = 2**21


def rescaled(log_proba: Tensor, before: Tensor, after: Tensor, weight: Tensor) -> Tensor:
    """Map (N, C) log-posteriors from one model's scale to another's.

    `before` and `after` are the two models' log-posteriors of the same rows, and `weight` has those rows' weights.
    """
    odds, odds_before, odds_after = (log_odds(each).numpy() for each in (log_proba, before, after))
    columns = zip(odds.T, odds_before.T, odds_after.T, strict=True)
    mapped = torch.from_numpy(np.stack([_by_quantile(*column, weight.numpy()) for column in columns], 1))
    return torch.nn.functional.logsigmoid(mapped).log_softmax(1).to(log_proba.dtype)


def _by_quantile(values: np.ndarray, before: np.ndarray, after: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return values mapped from the distribution of `before` to that of `after`.

    A value beyond the range of `before` is shifted as far as the nearest end of that range.
    """
    distinct, levels = _levels(before, weight)
    order = np.argsort(after)
    targets = after[order]
    # Ties in `after` are not merged, so that scores with few values, such as votes, keep to those values.
    target_levels = weight[order].cumsum() - weight[order] / 2
    within = values.clip(distinct[0], distinct[-1])
    return np.interp(np.interp(within, distinct, levels), target_levels, targets) + (values - within)


def _levels(values: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values, and the cumulative weight at the middle of each."""
    distinct, position = np.unique(values, return_inverse=True)
    mass = np.bincount(position, weight)
    return distinct, mass.cumsum() - mass / 2


def for_all_periods(
    held_out: OutOfFold, fit_each: Callable[[Iterable[Dataset]], Iterable[Pipeline]], encoded: EncodedTable, run: Run
) -> OutOfFold:
    """Return held-out rows, which models of earlier periods scored, on the scale of a model of all periods.

    The saved model has learnt these rows, so three other models stand in for it. Each leaves out a third of the rows,
    drawn from all periods, and scores that third.
    """
    assert held_out.positions is not None
    rows = encoded.parts[0]
    after = torch.empty_like(held_out.log_proba)
    unit = torch.arange(len(rows), device="cpu") if rows.group is None else rows.group.cpu()
    splitter = Splitter(held_out.y.numpy(), None if rows.group is None else held_out.unit.numpy())
    tests = [held_out.positions[torch.from_numpy(part)] for part in splitter.fold_masks(_STAND_INS, run.seed)]
    trains = (torch.isin(unit, unit[test], invert=True).nonzero()[:, 0] for test in tests)
    with fitting(), quiet():
        datasets = (encoded.dataset(run, train).in_fold(number) for number, train in enumerate(trains, 1))
        for test, stand_in in zip(tests, fit_each(datasets), strict=True):
            after[torch.isin(held_out.positions, test)] = stand_in(rows.inputs[test]).to(after)
    log_proba = rescaled(held_out.log_proba, held_out.log_proba, after, held_out.weight)
    return replace(held_out, log_proba=log_proba)


def for_mean_of_folds(log_proba: Tensor, ensemble: Ensemble, sample: Rows) -> Tensor:
    """Return the log-posteriors that single folds' models gave, on the scale of the mean of those models.

    Each real row was learnt by all folds but one. So the two scales are compared on synthetic rows, which take each
    column from one of two rows of the same class. Small classes are oversampled, and then get less weight.
    """
    generator = np.random.default_rng(0)
    y = sample.y.numpy()
    sizes = np.bincount(y)
    by_class = np.argsort(y, kind="stable")
    n_rows = max(_FEWEST_SYNTHETIC, min(_MOST_SYNTHETIC, _SYNTHETIC_CELLS // sample.x.shape[1]))
    classes = np.where(generator.random(n_rows) < 0.5, *_drawn_classes(y, n_rows, generator))
    starts = (sizes.cumsum() - sizes)[classes]
    first, second = (by_class[starts + generator.integers(sizes[classes])] for _ in range(2))
    is_of_first = torch.from_numpy(generator.random((n_rows, sample.x.shape[1])) < 0.5)
    x = torch.where(is_of_first, sample.x[first], sample.x[second])
    draw_rate = sizes / len(y) + (sizes > 0) / np.count_nonzero(sizes)
    weight = torch.from_numpy((sizes / draw_rate)[classes]) * sample.weights[first]
    with torch.inference_mode():
        of_folds, of_mean = (each.cpu() for each in ensemble.by_fold(x.to(ensemble.counts_.device)))
    n_folds = len(of_folds)
    return rescaled(log_proba, of_folds.flatten(0, 1), of_mean.repeat(n_folds, 1), weight.repeat(n_folds))


def _drawn_classes(y: np.ndarray, count: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` classes drawn in proportion to their sizes, and `count` drawn uniformly."""
    return generator.choice(y, count), generator.choice(np.unique(y), count)

"""Probability calibration. A calibrator maps log-posteriors (N, C) to ones that match the observed frequencies."""

import math
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from ptpattern.base import BaseModule
from ptpattern.data import OutOfFold
from ptpattern.kernels.metrics import LEAST_LOG, log_odds

Method = Literal["none", "temperature", "isotonic", "auto"]

FEWEST_ROWS = 20
_TILT = 0.01  # a slight slope, which keeps the rows' order where the isotonic curve is flat
_LEAST_GAIN = 0.005  # the share of the log loss that a calibration must save


class Temperature(BaseModule, name="temperature"):
    """P(c | x)^s, normalised, with the s of least log loss. No row's likeliest class changes."""

    def fit(self, rows: OutOfFold) -> Self:
        from scipy.optimize import minimize_scalar

        log_proba = rows.log_proba.double()
        weight = rows.weight / rows.weight.mean()

        def loss(log_sharpness: float) -> float:
            log_posterior = (log_proba * math.exp(log_sharpness)).log_softmax(1)
            # One imagined row, spread over all classes, keeps s finite if every real row is classified correctly.
            imagined = -log_posterior.clamp(min=LEAST_LOG).mean()
            return float(weight @ _log_losses(log_posterior, rows.y) + imagined)

        # A row's loss is capped, so the sum may have several local minima. A coarse search finds the deepest.
        start = min(range(-8, 4, 2), key=loss)
        self.sharpness_ = math.exp(minimize_scalar(loss, bounds=(start - 2, start + 2), options={"xatol": 3e-3}).x)
        return self

    def forward(self, log_proba: Tensor) -> Tensor:
        return (log_proba.double() * self.sharpness_).log_softmax(1).to(log_proba.dtype)


class Isotonic(BaseModule, name="isotonic"):
    """Isotonic regression of each class against the rest, from its log-odds to its frequency; then normalised.

    The curve joins the midpoints of the regression's flat blocks, so that rows keep their order. `knots_` and `levels_`
    hold the curves' x and y, with a column for each class.
    """

    def fit(self, rows: OutOfFold) -> Self:
        scores = _squashed(rows.log_proba).numpy()
        y = rows.y.numpy()
        weight = rows.weight.numpy()
        curves = [_isotonic_curve(column, y == c, weight) for c, column in enumerate(scores.T)]
        length = 2 ** max(len(knots) for knots, _ in curves).bit_length()
        # Each curve is extended flat to a common number of knots, which is a power of 2 for the binary search.
        knots = [np.append(at, at[-1] + np.arange(1, length - len(at) + 1)) for at, _ in curves]
        levels = [np.pad(level, (0, length - len(level)), "edge") for _, level in curves]
        self.knots_, self.levels_ = (torch.from_numpy(np.stack(part, 1)) for part in (knots, levels))
        return self

    def forward(self, log_proba: Tensor) -> Tensor:
        scores = _squashed(log_proba)
        knots = self.knots_.to(log_proba.device)
        levels = self.levels_.to(log_proba.device)
        odds = _interpolated(scores, knots, levels) + _TILT * scores
        # This is the log-sigmoid of the odds, normalised over the classes.
        return (-(-odds).exp().log1p()).log_softmax(1).to(log_proba.dtype)


def _squashed(log_proba: Tensor) -> Tensor:
    """Return the signed logarithm of the log-odds, on which 1000 is not far from 10.

    The input is first rounded to float32, as the held-out rows in a model file are.
    """
    odds = log_odds(log_proba.float())
    return torch.where(odds < 0, -odds.abs().log1p(), odds.abs().log1p())


def _isotonic_curve(score: np.ndarray, is_hit: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean score and the log-odds of each flat block of the isotonic regression."""
    from scipy.optimize import isotonic_regression

    score, is_hit, weight = (part[weight > 0] for part in (score, is_hit, weight))
    values, position = np.unique(score.round(5), return_inverse=True)
    mass = np.bincount(position, weight)
    hits = np.bincount(position, weight * is_hit)
    starts = isotonic_regression(hits / mass, weights=mass).blocks[:-1]
    sums = mass, hits, mass * values, np.bincount(position)
    mass, hits, moment, n_rows = (np.add.reduceat(part, starts) for part in sums)
    least_rate = 0.5 / (n_rows + 1)  # no number of rows proves a probability of 0 or 1
    rate = isotonic_regression((hits / mass).clip(least_rate, 1 - least_rate), weights=mass).x
    return moment / mass, np.log(rate / (1 - rate))


def _interpolated(x: Tensor, knots: Tensor, levels: Tensor) -> Tensor:
    """Evaluate a piecewise linear curve for each column of x (N, C). `knots` and `levels` are (2**k, C).

    The binary search is written out, as ONNX has no searchsorted.
    """
    last = knots.shape[0] - 2
    left = torch.zeros_like(x, dtype=torch.int64)
    for power in reversed(range(last.bit_length())):
        further = (left + 2**power).clamp(max=last)
        left = torch.where(knots.gather(0, further) <= x, further, left)
    start = knots.gather(0, left)
    end = knots.gather(0, left + 1)
    low = levels.gather(0, left)
    high = levels.gather(0, left + 1)
    return low + (high - low) * ((x - start) / (end - start)).clamp(0, 1)


_KINDS: dict[str, type[Temperature | Isotonic]] = {"temperature": Temperature, "isotonic": Isotonic}


def _log_losses(log_proba: Tensor, y: Tensor) -> Tensor:
    return -log_proba.gather(1, y[:, None])[:, 0].double().clamp(min=LEAST_LOG)


def _out_of_fold(method: str, rows: OutOfFold) -> Tensor:
    """Return the rows' log-posteriors, each fold calibrated on the other folds if those have enough rows."""
    result = rows.log_proba.clone()
    for others, inside in rows.cross_fits(5 if rows.log_proba.numel() < 50_000 else 2):
        if rows.weight[others].count_nonzero() >= FEWEST_ROWS / 2:
            result[inside] = _KINDS[method]().fit(rows[others])(rows.log_proba[inside])
    return result


def _helps(before: Tensor, after: Tensor, rows: OutOfFold) -> bool:
    """Say whether the rows' log losses fall by two standard errors, and by enough to matter."""
    gains = rows.unit.bincount(rows.weight * (before - after))
    standard_error = float(gains.std(correction=0)) * math.sqrt(len(gains))
    return len(gains) > 1 and float(gains.sum()) > max(2 * standard_error, _LEAST_GAIN * float(rows.weight @ before))


def cross_calibrated(method: str, rows: OutOfFold) -> tuple[str, Tensor]:
    """Return the method, with "auto" resolved, and each row's log-posteriors as calibrated on other rows."""
    if method != "auto":
        return method, _out_of_fold(method, rows) if method in _KINDS else rows.log_proba
    calibrated = {name: _out_of_fold(name, rows) for name in _KINDS}
    losses = {name: _log_losses(log_proba, rows.y) for name, log_proba in calibrated.items()}
    before = _log_losses(rows.log_proba, rows.y)
    helpful = [name for name in calibrated if _helps(before, losses[name], rows)]
    best = min(helpful, key=lambda name: float(rows.weight @ losses[name]), default="none")
    return best, calibrated.get(best, rows.log_proba)


def fitted_calibrator(method: str, rows: OutOfFold) -> nn.Module | None:
    """Return a calibrator fitted to all the rows; None for "none", or if "auto" finds that no method helps."""
    name = cross_calibrated(method, rows)[0] if method == "auto" else method
    return _KINDS[name]().fit(rows) if name in _KINDS else None

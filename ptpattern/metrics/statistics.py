"""Confidence intervals and paired tests. Rows of one unit, such as a group or a row's repeats, are not independent."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfc, gammaincinv, stdtrit

Z = 1.959963984540054  # for 95 %
LEVEL = 0.05  # of the paired test


class EffectiveSample(NamedTuple):
    """A rate that was measured on weighted or grouped rows."""

    rate: float
    size: float  # the number of independent rows that would be as informative
    z: float  # the critical value of its 95 % interval


def accuracy_interval(right: np.ndarray, weight: np.ndarray, unit: np.ndarray, grouped: bool) -> list[float]:
    """Return Wilson's 95 % interval of the weighted share of the rows that are `right`."""
    return wilson_interval(*effective_sample(right, weight, unit, grouped))


def effective_sample(right: np.ndarray, weight: np.ndarray, unit: np.ndarray, grouped: bool) -> EffectiveSample:
    """Return the weighted share of the rows that are `right`, with its effective sample size."""
    unit_weight = np.bincount(unit, weight)
    total = weight.sum()
    # A dot product would wake numpy's threads to compete with torch's, so this is a sum.
    rate = (weight * right).sum() / total
    effective_size = total**2 / np.square(unit_weight).sum()
    z = Z
    is_weighted = np.ptp(weight[weight > 0]) > 0  # the heavy rows may then be those that are often wrong
    n_units = np.count_nonzero(unit_weight)
    if (grouped or is_weighted) and n_units > 1:
        residuals = np.bincount(unit, weight * right) - rate * unit_weight
        variance = np.square(residuals).sum() / total**2 * n_units / (n_units - 1)
        if 0 < rate < 1:
            max_size = total**2 / np.square(weight).sum() if grouped else effective_size
            effective_size = min(rate * (1 - rate) / max(variance, 1e-300), max_size)
        z = stdtrit(n_units - 1, 0.975)
    return EffectiveSample(rate, effective_size, z)


def wilson_interval(accuracy: float, rows: float, z: float = Z) -> list[float]:
    """Return Wilson's interval of a rate that was measured on this number of independent `rows`."""
    middle = (accuracy + z**2 / (2 * rows)) / (1 + z**2 / rows)
    half_width = z * math.sqrt(max(accuracy * (1 - accuracy), 0) / rows + z**2 / (4 * rows**2)) / (1 + z**2 / rows)
    return [float(np.clip(middle - half_width, 0, accuracy)), float(np.clip(middle + half_width, accuracy, 1))]


def mean_interval(total: np.ndarray, size: np.ndarray) -> list[float]:
    """Return Student's 95 % interval of a mean, from the sum and the weight of each independent unit."""
    mean = total.sum() / size.sum()
    n_units = max(len(size), 2)
    scatter = np.square(total - mean * size).sum() * n_units / (n_units - 1)
    half_width = stdtrit(n_units - 1, 0.975) * math.sqrt(scatter) / size.sum()
    return [float(mean - half_width), float(mean + half_width)]


def loss_interval(total: np.ndarray, size: np.ndarray, worst: float, most: float) -> list[float]:
    """Return a 95 % interval of a mean loss from 0 to `most`, from the sum and the weight of each independent unit.

    A few costly rows make the mean skewed, and may be absent by luck. So the ends are quantiles of gamma
    distributions, and the upper one imagines one more row, which adds `worst` to the mean (Fay and Feuer, 1997).
    """
    mean = max(total.sum() / size.sum(), 0)
    n_units = max(len(size), 2)
    variance = np.square(total - mean * size).sum() * n_units / (n_units - 1) / size.sum() ** 2
    variance *= (stdtrit(n_units - 1, 0.975) / Z) ** 2  # widens the interval for few units, as Student's t does

    def quantile(mean: float, variance: float, level: float) -> float:
        return float(gammaincinv(mean**2 / variance, level) * variance / mean) if mean and variance else mean

    return [min(quantile(mean, variance, 0.025), mean), min(quantile(mean + worst, variance + worst**2, 0.975), most)]


def paired_p_value(total: np.ndarray, squares: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """Return the two-sided p-value of the units' differences in loss between two models.

    The arguments are the differences' sum, their sum of squares and their largest absolute value. This is the only test
    of whether two models differ. For errors that cost 1 it is McNemar's, corrected for continuity.
    """
    excess = (np.abs(total) - largest).clip(min=0)
    return erfc(excess / np.sqrt(2 * np.maximum(squares, 1e-300)))


def p_value_of(differences: np.ndarray) -> float:
    """Return the `paired_p_value` of an array that has each unit's difference in loss."""
    differences = differences.round(12)
    return float(paired_p_value(differences.sum(), np.square(differences).sum(), np.abs(differences).max()))


def bayes_error_bracket(error: float, classes: int) -> list[float]:
    """Return the Bayes errors that a 1-NN error allows with very many rows (Cover and Hart, 1967)."""
    error_of_guessing = (classes - 1) / classes
    return [error_of_guessing * (1 - math.sqrt(max(0, 1 - error / error_of_guessing))), min(error, error_of_guessing)]

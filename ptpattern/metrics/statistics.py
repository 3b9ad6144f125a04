"""How sure a figure is. Rows of one unit, such as a group or the repeats of a row, are not independent."""

import math

import numpy as np
from scipy.special import erfc, gammaincinv, stdtrit

Z = 1.959963984540054  # for 95 %
LEVEL = 0.05  # of the paired test


def accuracy_interval(right: np.ndarray, weight: np.ndarray, unit: np.ndarray, grouped: bool) -> list[float]:
    return wilson_interval(*effective_sample(right, weight, unit, grouped))


def effective_sample(
    right: np.ndarray, weight: np.ndarray, unit: np.ndarray, grouped: bool
) -> tuple[float, float, float]:
    """Return a rate, the number of independent rows that would be as informative, and the z of its 95 % interval."""
    size = np.bincount(unit, weight)
    total = weight.sum()
    # Sums, not dot products, which would wake numpy's threads to compete with torch's.
    accuracy = (weight * right).sum() / total
    rows = total**2 / np.square(size).sum()
    z = Z
    is_weighted = np.ptp(weight[weight > 0]) > 0  # and the heavy rows may be those that are often wrong
    units = np.count_nonzero(size)
    if (grouped or is_weighted) and units > 1:
        residuals = np.bincount(unit, weight * right) - accuracy * size
        variance = np.square(residuals).sum() / total**2 * units / (units - 1)
        if 0 < accuracy < 1:
            most = total**2 / np.square(weight).sum() if grouped else rows
            rows = min(accuracy * (1 - accuracy) / max(variance, 1e-300), most)
        z = stdtrit(units - 1, 0.975)
    return accuracy, rows, z


def wilson_interval(accuracy: float, rows: float, z: float = Z) -> list[float]:
    middle = (accuracy + z**2 / (2 * rows)) / (1 + z**2 / rows)
    reach = z * math.sqrt(max(accuracy * (1 - accuracy), 0) / rows + z**2 / (4 * rows**2)) / (1 + z**2 / rows)
    return [float(np.clip(middle - reach, 0, accuracy)), float(np.clip(middle + reach, accuracy, 1))]


def mean_interval(total: np.ndarray, size: np.ndarray) -> list[float]:
    """Return Student's 95 % interval of a mean, from the sum and the weight of each independent unit."""
    mean = total.sum() / size.sum()
    units = max(len(size), 2)
    scatter = np.square(total - mean * size).sum() * units / (units - 1)
    reach = stdtrit(units - 1, 0.975) * math.sqrt(scatter) / size.sum()
    return [float(mean - reach), float(mean + reach)]


def loss_interval(total: np.ndarray, size: np.ndarray, worst: float, most: float) -> list[float]:
    """Return a 95 % interval of a mean loss from 0 to `most`, from the sum and the weight of each independent unit.

    A few costly rows make the mean skewed, and may be absent by luck. So the ends are quantiles of gamma
    distributions, and the upper one imagines one more row, which adds `worst` to the mean (Fay and Feuer, 1997).
    """
    mean = max(total.sum() / size.sum(), 0)
    units = max(len(size), 2)
    variance = np.square(total - mean * size).sum() * units / (units - 1) / size.sum() ** 2
    variance *= (stdtrit(units - 1, 0.975) / Z) ** 2  # as Student widens it for few units

    def quantile(mean: float, variance: float, level: float) -> float:
        return float(gammaincinv(mean**2 / variance, level) * variance / mean) if mean and variance else mean

    return [min(quantile(mean, variance, 0.025), mean), min(quantile(mean + worst, variance + worst**2, 0.975), most)]


def paired_p_value(total: np.ndarray, squares: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """Return the two-sided p of the units' differences in loss, from their sum, their squares and the largest in size.

    This is the one test of whether two models differ. For errors that cost 1 it is McNemar's, corrected for continuity.
    """
    excess = (np.abs(total) - largest).clip(min=0)
    return erfc(excess / np.sqrt(2 * np.maximum(squares, 1e-300)))


def p_value_of(differences: np.ndarray) -> float:
    """Return `paired_p_value` for each unit's difference in loss."""
    differences = differences.round(12)
    return float(paired_p_value(differences.sum(), np.square(differences).sum(), np.abs(differences).max()))


def bayes_error_bracket(error: float, classes: int) -> list[float]:
    """Return the Bayes errors that a 1-NN error allows with very many rows (Cover and Hart, 1967)."""
    chance = (classes - 1) / classes
    return [chance * (1 - math.sqrt(max(0, 1 - error / chance))), min(error, chance)]

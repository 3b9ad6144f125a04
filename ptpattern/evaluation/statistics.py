"""How sure a figure is. Rows of one unit, such as a group or the repeats of a row, are not independent."""

import math

import numpy as np
from scipy.special import bdtr, gammaincinv, stdtrit

Z = 1.959963984540054  # for 95 %


def accuracy_interval(right: np.ndarray, weight: np.ndarray, unit: np.ndarray, grouped: bool) -> list[float]:
    return wilson_interval(*effective_sample(right, weight, unit, grouped))


def effective_sample(
    right: np.ndarray, weight: np.ndarray, unit: np.ndarray, grouped: bool
) -> tuple[float, float, float]:
    """Return a rate, the number of independent rows that would be as informative, and the z of its 95 % interval."""
    size, total = np.bincount(unit, weight), weight.sum()
    # Sums, not dot products, which would wake numpy's threads to compete with torch's.
    accuracy, rows, z = (weight * right).sum() / total, total**2 / np.square(size).sum(), Z
    if grouped and (units := np.count_nonzero(size)) > 1:
        residuals = np.bincount(unit, weight * right) - accuracy * size
        variance = np.square(residuals).sum() / total**2 * units / (units - 1)
        if 0 < accuracy < 1:
            rows = min(accuracy * (1 - accuracy) / max(variance, 1e-300), total**2 / np.square(weight).sum())
        z = stdtrit(units - 1, 0.975)
    return accuracy, rows, z


def wilson_interval(accuracy: float, rows: float, z: float = Z) -> list[float]:
    middle = (accuracy + z**2 / (2 * rows)) / (1 + z**2 / rows)
    reach = z * math.sqrt(max(accuracy * (1 - accuracy), 0) / rows + z**2 / (4 * rows**2)) / (1 + z**2 / rows)
    return [float(np.clip(middle - reach, 0, accuracy)), float(np.clip(middle + reach, accuracy, 1))]


def mean_interval(total: np.ndarray, size: np.ndarray) -> list[float]:
    """Return Student's 95 % interval of a mean, from the sum and the weight of each independent unit."""
    mean, units = total.sum() / size.sum(), max(len(size), 2)
    scatter = np.square(total - mean * size).sum() * units / (units - 1)
    reach = stdtrit(units - 1, 0.975) * math.sqrt(scatter) / size.sum()
    return [float(mean - reach), float(mean + reach)]


def loss_interval(total: np.ndarray, size: np.ndarray, worst: float, most: float) -> list[float]:
    """Return a 95 % interval of a mean loss from 0 to `most`, from the sum and the weight of each independent unit.

    A few costly rows make the mean skewed, and may be absent by luck. So the ends are quantiles of gamma
    distributions, and the upper one imagines one more row, which adds `worst` to the mean (Fay and Feuer, 1997).
    """
    mean, units = max(total.sum() / size.sum(), 0), max(len(size), 2)
    variance = np.square(total - mean * size).sum() * units / (units - 1) / size.sum() ** 2
    variance *= (stdtrit(units - 1, 0.975) / Z) ** 2  # as Student widens it for few units

    def quantile(mean: float, variance: float, level: float) -> float:
        return float(gammaincinv(mean**2 / variance, level) * variance / mean) if mean and variance else mean

    return [min(quantile(mean, variance, 0.025), mean), min(quantile(mean + worst, variance + worst**2, 0.975), most)]


def paired_p_value(difference: np.ndarray) -> float:
    """Return the chance of so large a total if each unit's difference were as likely to have the other sign.

    For errors that cost 1 this is McNemar's test.
    """
    difference = difference[np.abs(difference) > 1e-12]
    if len(difference) > 200:
        return math.erfc(abs(difference.sum()) / math.sqrt(2 * np.square(difference).sum()))
    if not len(difference) or np.ptp(np.abs(difference)) < 1e-12:
        fewer = min((difference > 0).sum(), (difference < 0).sum())
        return min(1.0, 2 * float(bdtr(fewer, len(difference), 0.5)))
    signs = np.random.default_rng(0).integers(0, 2, (20_000, len(difference))) * 2.0 - 1
    return float((np.abs(signs @ difference) >= abs(difference.sum()) * (1 - 1e-9)).mean())


def bayes_error_bracket(error: float, classes: int) -> list[float]:
    """Return the Bayes errors that a 1-NN error allows with very many rows (Cover and Hart, 1967)."""
    chance = (classes - 1) / classes
    return [chance * (1 - math.sqrt(max(0, 1 - error / chance))), min(error, chance)]

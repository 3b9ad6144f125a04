"""How sure a figure is. Rows of one unit, such as a group or the repeats of a row, are not independent."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr, stdtrit

_Z = 1.959963984540054  # for 95 %


def accuracy_interval(right: np.ndarray, weight: np.ndarray, unit: np.ndarray, grouped: bool) -> list[float]:
    """Return Wilson's 95 % interval, with the number of independent rows that would be as informative."""
    size, total = np.bincount(unit, weight), weight.sum()
    # Sums, not dot products, which would wake numpy's threads to compete with torch's.
    accuracy, rows, z = (weight * right).sum() / total, total**2 / np.square(size).sum(), _Z
    if grouped and len(size) > 1:
        residuals = np.bincount(unit, weight * right) - accuracy * size
        variance = np.square(residuals).sum() / total**2 * len(size) / (len(size) - 1)
        if 0 < accuracy < 1:
            rows = min(accuracy * (1 - accuracy) / max(variance, 1e-300), total**2 / np.square(weight).sum())
        z = stdtrit(len(size) - 1, 0.975)
    return wilson_interval(accuracy, rows, z)


def wilson_interval(accuracy: float, rows: float, z: float = _Z) -> list[float]:
    middle = (accuracy + z**2 / (2 * rows)) / (1 + z**2 / rows)
    reach = z * math.sqrt(max(accuracy * (1 - accuracy), 0) / rows + z**2 / (4 * rows**2)) / (1 + z**2 / rows)
    return [float(np.clip(middle - reach, 0, accuracy)), float(np.clip(middle + reach, accuracy, 1))]


def mean_interval(total: np.ndarray, size: np.ndarray, least: float, most: float) -> list[float]:
    """Return Student's 95 % interval of a mean, from the sum and the weight of each independent unit."""
    mean, units = total.sum() / size.sum(), max(len(size), 2)
    reach = (
        stdtrit(units - 1, 0.975) * math.sqrt(np.square(total - mean * size).sum() * units / (units - 1)) / size.sum()
    )
    return [float(max(mean - reach, least)), float(min(mean + reach, most))]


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


def corrected(losses: np.ndarray, scores: Sequence[np.ndarray], size: np.ndarray, seed: int) -> list[float]:
    """Return the mean scores of choosing the least loss, without the luck of the choice (Tsamardinos et al., 2018).

    Each bootstrap sample of the units chooses a candidate, and the units that it left out score that candidate.

    Args:
        losses: (candidates, units), summed over each unit's rows; the preferred of equals comes first.
        scores: some more such tables.
        size: (units,).
    """
    generator, units = np.random.default_rng(seed), len(size)
    draws = int(np.clip(1_000_000 // units, 50, 1000))
    cells = generator.integers(0, units, (draws, units)) + units * np.arange(draws)[:, None]
    drawn = np.bincount(cells.ravel(), minlength=draws * units).reshape(draws, units).astype(np.float64)
    chosen, left_out = (drawn @ losses.T).round(9).argmin(1), drawn == 0
    return [float((score[chosen] * left_out).sum() / max((left_out @ size).sum(), 1e-300)) for score in scores]


def bayes_error_bracket(error: float, classes: int) -> list[float]:
    """Return the Bayes errors that a 1-NN error allows with very many rows (Cover and Hart, 1967)."""
    chance = (classes - 1) / classes
    return [chance * (1 - math.sqrt(max(0, 1 - error / chance))), min(error, chance)]

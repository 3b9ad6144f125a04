"""How the sampling noise of an operating point's threshold moves the free rate.

An operating point fixes one rate, its aim, and leaves another free: with a recall of 0.9, the free rate is that of
false alarms. A few rows near the threshold decide where it lies. Two equally good models differ in that noise, which a
comparison of their rows' decisions alone would take for a real difference.
"""

import numpy as np

from ptpattern.decisions.guarantees import OperatingPoint
from ptpattern.kernels.metrics import Predictions

_WINDOW = 1.5  # standard errors of the aim, over which the slope of the free rate against the aim is measured


def influence_of_threshold(rows: Predictions, point: OperatingPoint) -> np.ndarray:
    """Return what each row adds to the free rate by its influence on the threshold. The weighted mean is 0."""
    is_target = rows.y == point.target
    is_called = rows.decided == point.target
    in_free_rate = ~is_target if point.aim == "recall" else is_target  # the denominator of the free rate
    if not (rows.share[in_free_rate].any() and rows.share[~in_free_rate].any()):
        return np.zeros(len(is_target))
    if point.aim == "precision":
        contribution = is_target - point.level  # what a row adds to the aim if it is called
        residual = is_called * contribution
    else:
        contribution = 1.0 * ~in_free_rate
        residual = contribution * (is_called - np.average(is_called, weights=rows.share * contribution))
    residual = residual - rows.share @ residual

    order = np.argsort(-rows.log_odds[:, point.target], kind="stable")
    # The aim and the free rate if the n rows with the highest scores were called, for each n from 0.
    aim = np.append(0, (rows.share * contribution)[order].cumsum())
    free_rate = np.append(0, (rows.share * in_free_rate)[order].cumsum()) / rows.share[in_free_rate].sum()
    n_called = int(is_called.sum())
    is_far = np.abs(aim - aim[n_called]) >= _WINDOW * np.linalg.norm(rows.share * residual)
    is_far[[0, -1]] = True
    far = np.flatnonzero(is_far)
    fewer = far[far <= max(0, n_called - 1)].max()
    more = far[far >= min(len(order), n_called + 1)].min()
    # The surplus of precision over its level first rises and then falls, so the two moves are added as absolute values.
    aim_change = abs(aim[more] - aim[n_called]) + abs(aim[n_called] - aim[fewer])
    if not aim_change:
        return np.zeros(len(is_target))
    direction = -1 if point.aim == "precision" else 1
    return -residual * direction * (free_rate[more] - free_rate[fewer]) / aim_change

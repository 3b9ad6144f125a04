"""How the luck of an operating point's threshold moves the figure that its aim leaves open.

A few rows near the threshold decide where it lies, and so how many false alarms go with a recall of 0.9. Two equal
models have different luck, which a comparison of their rows' decisions alone would take for a real difference.
"""

import numpy as np

from ptpattern.decisions.guarantees import OperatingPoint
from ptpattern.kernels.metrics import Predictions

_REACH = 1.5  # standard errors of the aim, over which the trade between the two figures is measured


def influence_of_threshold(rows: Predictions, point: OperatingPoint) -> np.ndarray:
    """Return what each row adds to the open figure by its pull on the threshold. The weighted mean of these is 0."""
    is_own = rows.y == point.target
    is_called = rows.decided == point.target
    is_open = ~is_own if point.aim == "recall" else is_own  # the rows of which the open figure is a share
    if not (rows.share[is_open].any() and rows.share[~is_open].any()):
        return np.zeros(len(is_own))
    if point.aim == "precision":
        pull = is_own - point.level  # of a row that is called
        residual = is_called * pull
    else:
        pull = 1.0 * ~is_open
        residual = pull * (is_called - np.average(is_called, weights=rows.share * pull))
    residual = residual - rows.share @ residual

    order = np.argsort(-rows.log_odds[:, point.target], kind="stable")
    aim = np.append(0, (rows.share * pull)[order].cumsum())  # for each number of rows that might be called
    figure = np.append(0, (rows.share * is_open)[order].cumsum()) / rows.share[is_open].sum()
    called = int(is_called.sum())
    is_far = np.abs(aim - aim[called]) >= _REACH * np.linalg.norm(rows.share * residual)
    is_far[[0, -1]] = True
    far = np.flatnonzero(is_far)
    fewer = far[far <= max(0, called - 1)].max()
    more = far[far >= min(len(order), called + 1)].min()
    # The surplus of precision first rises and then falls, so its two moves must not cancel.
    moved = abs(aim[more] - aim[called]) + abs(aim[called] - aim[fewer])
    if not moved:
        return np.zeros(len(is_own))
    direction = -1 if point.aim == "precision" else 1
    return -residual * direction * (figure[more] - figure[fewer]) / moved

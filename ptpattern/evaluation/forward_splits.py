"""Folds that learn from the past and are judged on the future."""

import numpy as np
import torch
from torch import Tensor

from ptpattern.data import Rows, periods
from ptpattern.errors import InputError, note, option

Pairs = list[tuple[Tensor, Tensor]]  # the positions to learn from, and those to test


def forward_folds(rows: Rows, count: int) -> Pairs:
    """Cut the rows into count + 1 periods, and test each but the first. The latest comes first, as it tells most."""
    assert rows.time is not None
    period = periods(rows.time.cpu(), count + 1)
    if len(present := period.unique()) < 2:  # nearly all rows have one time
        return forward_hold_out(rows, 1 / (count + 1))
    if len(present) <= count:
        note(f"too many rows share their time for {count} folds, so there are {len(present) - 1}.")
    return [_pair(rows, period < tested, period == tested) for tested in present[1:].flip(0)]


def forward_hold_out(rows: Rows, share: float) -> Pairs:
    """Test the latest rows, from the time that comes nearest to leaving `share` of them."""
    assert rows.time is not None
    time = rows.time.cpu()
    left = 1 - time.bincount().cumsum(0)[:-1] / len(time)
    last_learnt = (left - share).abs().argmin()
    return [_pair(rows, time <= last_learnt, time > last_learnt)]


def _pair(rows: Rows, earlier: Tensor, tested: Tensor) -> tuple[Tensor, Tensor]:
    if rows.group is not None:
        group = rows.group.cpu()
        earlier = earlier & ~torch.isin(group, group[tested])
    if not earlier.any():
        cause = "every group of the past has later rows too, so none is left to learn from"
        raise InputError(f"{cause}. Leave out {option('groups')} if the model is to meet the same groups again.")
    return earlier.nonzero()[:, 0], tested.nonzero()[:, 0]


def require_forward(time: np.ndarray, trains: tuple[np.ndarray, ...], tests: tuple[np.ndarray, ...]) -> None:
    if any(time[train].max(initial=-1) > time[test].min() for train, test in zip(trains, tests, strict=True)):
        raise InputError(
            f"these folds learn from rows after those that they test. Give a number, or no {option('time')}."
        )

"""Judging a small fit to held-out predictions, such as weights or a calibration, on rows that it has not seen."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ptpattern.data import periods

_STARTS = (1, 3, 8, 16, 24)  # of the later parts, in 32nds of the rows; the first is small, as it has no past


def cross_parts(unit: Tensor, time: Tensor | None, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield masks of the rows to fit to, which may be none, and of those to judge. Each row is judged once."""
    part = unit % count
    if time is not None:
        part = torch.bucketize(periods(time, 32), time.new_tensor(_STARTS), right=True)
    for number in part.unique():
        yield part != number if time is None else part < number, part == number

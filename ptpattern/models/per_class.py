"""Models with several members in each class: prototypes, or the components of a mixture."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ptpattern.core import Count, Dataset, find_name
from ptpattern.errors import InputError, note
from ptpattern.models.model import LARGEST

PerClass = Count | Sequence[Count] | Mapping[Any, Count]


def class_orders(wanted: PerClass, option: str, names: Sequence[str], data: Dataset) -> list[tuple[int, Dataset]]:
    """Return the order and the rows of each class of `data`. `names` also has the classes with no rows."""
    if isinstance(wanted, Mapping):
        given = {find_name(name, names, option): order for name, order in wanted.items()}
        wanted = [given.get(index, 1) for index in range(len(names))]
    orders = [int(wanted)] * len(names) if isinstance(wanted, int | np.integer) else list(map(int, wanted))
    if len(orders) != len(names):
        raise InputError(f"{option} has {len(orders)} numbers for {len(names)} classes. Give one, or one for each.")
    result = []
    for index, name in enumerate(data.classes):
        order, rows = orders[names.index(name)], data.only([index]).cached()
        x = rows.sample(1000).x
        if len(x[: 4 * order].unique(dim=0)) < order and (distinct := len(x.unique(dim=0))) < order:
            note(f"class {name!r} has too few distinct rows for {option}={order}, so it gets fewer.")
            order = distinct
        result.append((order, rows))
    return result


def class_slots(orders: Sequence[int], device: torch.device) -> Tensor:
    """Return (C, most): the positions of each class's members in the list of all, padded with the list's length."""
    members = torch.arange(sum(orders), device=device).split(list(orders))
    return nn.utils.rnn.pad_sequence(list(members), batch_first=True, padding_value=sum(orders))


def by_class(scores: Tensor, slots: Tensor) -> Tensor:
    """Arrange the (N, K) scores of all members as (N, C, most)."""
    return nn.functional.pad(scores.clamp(min=-LARGEST), (0, 1), value=-LARGEST)[:, slots]


def largest_order(wanted: PerClass) -> int:
    return max(wanted.values() if isinstance(wanted, Mapping) else wanted if isinstance(wanted, Sequence) else [wanted])

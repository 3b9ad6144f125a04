"""Models with several members in each class: prototypes, or the components of a mixture."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ptpattern.data import Dataset, find_name, positional_classes
from ptpattern.errors import InputError, listing, note
from ptpattern.models.model import LARGEST
from ptpattern.options import Count

PerClass = Count | Sequence[Count] | Mapping[Any, Count]


def class_orders(wanted: PerClass, option: str, names: Sequence[str], data: Dataset) -> list[tuple[int, Dataset]]:
    """Return the order and the rows of each class of `data`. `names` also has the classes with no rows."""
    orders = _by_name(wanted, option, names)
    result = []
    short = []
    for index, name in enumerate(data.classes):
        order = orders.get(name, 1)
        rows = data.only([index]).cached()
        x = rows.sample(1000).x
        if len(x[: 4 * order].unique(dim=0)) < order:
            distinct = len(x.unique(dim=0))
            if distinct < order:
                short.append(name)
                order = distinct
        result.append((order, rows))
    if short:
        subject = f"class {short[0]!r} has" if len(short) == 1 else f"the classes {listing(short, 5)} have"
        note(f"{subject} too few distinct rows for {option}, so fewer are used there.")
    return result


def _by_name(wanted: PerClass, option: str, names: Sequence[str]) -> dict[str, int]:
    if isinstance(wanted, Mapping):
        return {names[find_name(name, names, option)]: int(order) for name, order in wanted.items()}
    if isinstance(wanted, int | np.integer):
        return dict.fromkeys(names, int(wanted))
    if len(wanted) != len(names):
        raise InputError(f"{option} has {len(wanted)} numbers for {len(names)} classes. Give one, or one for each.")
    return dict(zip(positional_classes(names, option), map(int, wanted), strict=True))


def class_slots(orders: Sequence[int], device: torch.device) -> Tensor:
    """Return (C, most): the positions of each class's members in the list of all, padded with the list's length."""
    members = torch.arange(sum(orders), device=device).split(list(orders))
    return nn.utils.rnn.pad_sequence(list(members), batch_first=True, padding_value=sum(orders))


def by_class(scores: Tensor, slots: Tensor) -> Tensor:
    """Arrange the (N, K) scores of all members as (N, C, most)."""
    return nn.functional.pad(scores.clamp(min=-LARGEST), (0, 1), value=-LARGEST)[:, slots]


def largest_order(wanted: PerClass) -> int:
    return max(wanted.values() if isinstance(wanted, Mapping) else wanted if isinstance(wanted, Sequence) else [wanted])

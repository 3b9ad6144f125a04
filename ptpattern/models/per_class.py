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


def members_per_class(wanted: PerClass, option: str, names: Sequence[str], data: Dataset) -> list[tuple[int, Dataset]]:
    """Return the number of members and the dataset of each class of `data`.

    A class gets no more members than it has distinct rows. `names` also includes the classes with no rows, and `option`
    names the option in messages.
    """
    counts = _by_name(wanted, option, names)
    result = []
    too_small = []
    for index, name in enumerate(data.classes):
        count = counts.get(name, 1)
        class_data = data.only([index]).cached()
        x = class_data.sample(1000).x
        if len(x[: 4 * count].unique(dim=0)) < count:
            distinct = len(x.unique(dim=0))
            if distinct < count:
                too_small.append(name)
                count = distinct
        result.append((count, class_data))
    if too_small:
        subject = f"class {too_small[0]!r} has" if len(too_small) == 1 else f"the classes {listing(too_small, 5)} have"
        note(f"{subject} too few distinct rows for {option}, so fewer are used there.")
    return result


def _by_name(wanted: PerClass, option: str, names: Sequence[str]) -> dict[str, int]:
    if isinstance(wanted, Mapping):
        return {names[find_name(name, names, option)]: int(count) for name, count in wanted.items()}
    if isinstance(wanted, int | np.integer):
        return dict.fromkeys(names, int(wanted))
    if len(wanted) != len(names):
        raise InputError(f"{option} has {len(wanted)} numbers for {len(names)} classes. Give one, or one for each.")
    return dict(zip(positional_classes(names, option), map(int, wanted), strict=True))


def class_slots(counts: Sequence[int], device: torch.device) -> Tensor:
    """Return (C, most members): the positions of each class's members among all K, padded with K."""
    members = torch.arange(sum(counts), device=device).split(list(counts))
    return nn.utils.rnn.pad_sequence(list(members), batch_first=True, padding_value=sum(counts))


def by_class(scores: Tensor, slots: Tensor) -> Tensor:
    """Arrange the (N, K) scores of all members as (N, C, most members), padded with a very low score."""
    return nn.functional.pad(scores.clamp(min=-LARGEST), (0, 1), value=-LARGEST)[:, slots]


def most_members(wanted: PerClass) -> int:
    if isinstance(wanted, Mapping):
        return max(wanted.values())
    return max(wanted) if isinstance(wanted, Sequence) else wanted

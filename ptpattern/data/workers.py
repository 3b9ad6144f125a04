"""Reading batches of a torch `Dataset`, in worker processes that start once for a whole fit or validation."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils import data as torch_data

from ptpattern.data.layout import Layout, packed
from ptpattern.runtime import CPU
from ptpattern.runtime.process import seed_defaults

P = ParamSpec("P")
T = TypeVar("T")
Batch = tuple[Tensor, list[Any]]  # flat rows, and their labels


class Request(NamedTuple):
    """What a worker is asked for: the items of one batch."""

    positions: list[int]
    seed: int  # for a dataset's random transforms, which must not depend on what a worker has read before


@dataclass(frozen=True, eq=False)
class Reader(torch_data.Dataset):
    """A wrapper of the user's dataset, each of whose own items is a whole batch as flat rows."""

    dataset: Any
    layout: Layout

    def read(self, positions: list[int]) -> Batch:
        read_many = getattr(self.dataset, "__getitems__", None)
        items = read_many(positions) if read_many else [self.dataset[position] for position in positions]
        return packed(self.layout, items)

    def __getitem__(self, request: Request) -> Batch:
        """Read a batch in a worker process."""
        seed_defaults(request.seed, CPU)
        return self.read(request.positions)


class _Workers:
    """A DataLoader whose sampler is refilled for each read."""

    def __init__(self, reader: Reader, count: int) -> None:
        self.sampler: list[Request] = []
        self.serving: list[Request] | None = None
        self.loader = torch_data.DataLoader(
            reader,
            batch_size=None,
            sampler=self.sampler,
            num_workers=count,
            collate_fn=tuple,
            persistent_workers=True,
            generator=torch.Generator("cpu"),  # Otherwise the loader would draw from torch's global generator.
        )

    def answer(self, requests: list[Request], number: int) -> Batch:
        """Return the batch for `requests[number]`, which is the next one of a read.

        If another read has used the loader meanwhile, the loader starts again from that request.
        """
        if self.serving is not requests:
            self.serving = requests
            self.sampler[:] = requests[number:]
            self.batches = iter(self.loader)
        return next(self.batches)


class _Call(threading.local):
    """The state of the current thread's outermost call that is marked `@keeps_workers`."""

    workers: dict[Reader, _Workers] | None = None  # None outside such a call


_CALL = _Call()


def keeps_workers(function: Callable[P, T]) -> Callable[P, T]:
    """Let all reads within a call share their workers. The workers end with the call, even if the dataset lives on."""

    @wraps(function)
    def wrapper(*arguments: P.args, **options: P.kwargs) -> T:
        if _CALL.workers is not None:
            return function(*arguments, **options)
        _CALL.workers = {}
        try:
            return function(*arguments, **options)
        finally:
            _CALL.workers = None

    return wrapper


def read_in_workers(reader: Reader, count: int, batches: Sequence[list[int]]) -> Iterator[Batch]:
    """Yield the batches. Nothing starts before the first is asked for, as Lightning makes its iterators early."""
    seeds = np.random.SeedSequence(torch.initial_seed()).generate_state(len(batches)).tolist()
    requests = list(map(Request, batches, seeds))
    own_workers: dict[Reader, _Workers] = {}
    for number in range(len(requests)):
        # The workers are looked up for each batch, so that an unfinished read does not keep them beyond the call.
        yield _workers(own_workers if _CALL.workers is None else _CALL.workers, reader, count).answer(requests, number)


def _workers(started: dict[Reader, _Workers], reader: Reader, count: int) -> _Workers:
    if reader not in started:
        started[reader] = _Workers(reader, count)
    return started[reader]

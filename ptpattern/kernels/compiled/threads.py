"""Sharing rows among as many threads as torch uses. Numba's parallel loops would bring a third pool of their own."""

import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import torch

T = TypeVar("T")


@cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so each process has its own pool."""
    return ThreadPoolExecutor(workers, "ptpattern")


def in_threads(task: Callable[[int, int], T], count: int, size: int) -> list[T]:
    """Return `task(start, stop)` for each span of `size` among `count` items.

    The spans do not depend on the threads, and so neither does the result. Each goes to the first thread that is free.
    """
    starts = range(0, count, size)
    results: list[Any] = [None] * len(starts)
    waiting = iter(starts)

    def work() -> None:
        for start in waiting:
            results[start // size] = task(start, min(start + size, count))

    workers = torch.get_num_threads() - 1
    helpers = [_pool(os.getpid(), workers).submit(work) for _ in range(min(workers, len(starts) - 1))]
    try:
        work()
    finally:
        list(waiting)  # after Ctrl-C or an error, no thread starts another span
    for helper in itertools.filterfalse(lambda helper: helper.cancel(), helpers):
        helper.result()
    return results

"""Sharing rows among torch's own threads.

After each of its operations, torch's OpenMP threads spin for some milliseconds. Threads from another pool, such as
Numba's, would compete with them for the cores, and a short kernel would take twice as long.
"""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

T = TypeVar("T")

_LEAST_WORK = 2**21  # multiply-adds that repay handing them to a thread
_MOST_SPANS = 64
_TEAM_WORK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
# The entry to a parallel region, which the OpenMP runtimes of GCC, LLVM and Intel all export.
_PARALLEL = getattr(ctypes.CDLL(None), "GOMP_parallel", None) if os.name == "posix" else None


def in_threads(task: Callable[[int, int], T], count: int, size: int) -> list[T]:
    """Return `task(start, stop)` for each span of `size` among `count` items.

    The spans do not depend on the threads, and so neither does the result. Each goes to the first thread that is free.
    """
    starts, threads = range(0, count, size), torch.get_num_threads()
    if min(threads, len(starts)) <= 1:
        return [task(start, min(start + size, count)) for start in starts]
    waiting, results, errors = iter(starts), dict[int, T](), list[BaseException]()

    def work(_: Any) -> None:
        try:
            while not errors and (start := next(waiting, None)) is not None:
                results[start] = task(start, min(start + size, count))
        except BaseException as error:  # Ctrl-C too, which could not pass through the runtime
            errors.append(error)

    if _PARALLEL:
        _PARALLEL(_TEAM_WORK(work), None, threads, 0)
    else:
        with ThreadPoolExecutor(threads - 1) as pool:
            pool.map(work, range(threads - 1))
            work(None)
    if errors:
        raise errors[0]
    return [results[start] for start in starts]


def span_for(count: int, work: int, result: int = 0) -> int:
    """Return a span of `count` items, of `work` multiply-adds each, when each span returns `result` numbers."""
    spans = min(_MOST_SPANS, count * work // max(_LEAST_WORK, 512 * result))
    return max(1, -(-count // max(1, spans - spans % 2)))

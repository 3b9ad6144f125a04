"""Sharing a compiled loop among torch's own threads.

After each of its operations, torch's OpenMP threads spin for a while, so threads of another pool, such as
Numba's, would compete with them for the cores. And Python threads would hand the GIL to and fro for longer than a
small table's work takes. So the loop enters an OpenMP region itself.
"""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ptpattern.kernels.compiled.jit import Loop, inlined

_LEAST_WORK = 2**20  # the fewest multiply-adds that are worth handing to a thread
_MOST_SPANS = 64  # since each span has a result of its own to store and add up
_MOST_WORK_PER_CALL = 2**34  # multiply-adds of each thread, after which Python gets its chance to see Ctrl-C
# The fields of `team`, an array that all threads share: the address of OpenMP's entry function, the number of threads,
# two counters that the threads draw from, the span to stop before, and `Spans.size` and `Spans.count`.
_ENTRY, _THREADS, _NEXT_THREAD, _NEXT_SPAN, _STOP_SPAN, _SIZE, _COUNT = range(7)


def _openmp_entry() -> int:
    """Return the address of the function that starts a parallel region, or 0. GCC, LLVM and Intel all export it.

    It is looked up in the libraries that torch links to, so that the threads are torch's.
    """
    entry = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None) if os.name == "posix" else None
    return (ctypes.cast(entry, ctypes.c_void_p).value or 0) if entry else 0


_OPENMP = _openmp_entry()


class Span(NamedTuple):
    """The range of items that a thread takes at once."""

    number: int  # the index of this span's result
    thread: int  # the index of the thread's workspace
    start: int
    stop: int


class Spans:
    """A division of `count` items into spans. It does not depend on the number of threads, so no result does.

    Args:
        work: the multiply-adds that one item costs.
        result_size: how many numbers each span's result has. The spans' results must be added up afterwards.
        size: the items in each span; by default it follows from `work` and `result_size`.
    """

    def __init__(self, count: int, work: int, result_size: int = 0, size: int | None = None) -> None:
        wanted = min(_MOST_SPANS, count * work // max(_LEAST_WORK, 256 * result_size))
        self.count = count
        self.size = size or max(1, -(-count // max(1, wanted - wanted % 2)))
        self.number = -(-count // self.size)  # of spans
        self.threads = torch.get_num_threads() if self.number > 1 else 1
        self.spans_per_call = self.threads * (1 + _MOST_WORK_PER_CALL // (self.size * max(1, work)))


class SharedLoop:
    """Decorates a function of a `Span` and further arguments, to compile it and run it in threads.

    The caller passes `Spans` in the place of the `Span`, and each idle thread takes the next span.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        # Numba cannot cache a closure over a compiled function, so each copy of `_work` has a global of its own.
        work = FunctionType(_work.__code__, {**globals(), "_body": inlined(function)})
        work.__qualname__ = f"{function.__module__}.{function.__qualname__}"
        self.loop = Loop(work)

    def __call__(self, spans: Spans, *arguments: Any) -> None:
        for first in range(0, spans.number, spans.spans_per_call):
            entry = _OPENMP if spans.threads > 1 else 0
            last = min(first + spans.spans_per_call, spans.number)
            team = np.array([entry, spans.threads, 0, first, last, spans.size, spans.count], np.int64)
            if entry or spans.threads == 1:
                self.loop(team, arguments)
                continue
            with ThreadPoolExecutor(spans.threads) as pool:
                for thread in [pool.submit(self.loop, team, arguments) for _ in range(spans.threads)]:
                    thread.result()


_body: Any  # the decorated function, which `SharedLoop` sets for each copy of `_work`


def _work(team: np.ndarray, arguments: tuple[Any, ...]) -> None:
    """Run `_body` on spans until none is left.

    With OpenMP, the first call only starts the threads, which call again.
    """
    if team[_ENTRY]:
        entry = team[_ENTRY]
        team[_ENTRY] = 0
        _call_again_in_threads(entry, team[_THREADS])
        return
    thread = _fetch_and_increment(team, _NEXT_THREAD)
    number = _fetch_and_increment(team, _NEXT_SPAN)
    while number < team[_STOP_SPAN]:
        start = number * team[_SIZE]
        _body(Span(number, thread, start, min(start + team[_SIZE], team[_COUNT])), *arguments)  # noqa: F821
        number = _fetch_and_increment(team, _NEXT_SPAN)


@intrinsic
def _fetch_and_increment(typing: Any, counters: Any, place: Any) -> Any:
    """Return counters[place] and add one to it, atomically."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.gep(context.make_array(counters)(context, builder, values[0]).data, [values[1]])
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "monotonic")

    return types.int64(counters, types.intp), emit


@intrinsic
def _call_again_in_threads(typing: Any, entry: Any, threads: Any) -> Any:
    """Have each thread of an OpenMP region call the calling function, with the arguments that it was given."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        caller = builder.function
        unsigned = ir.IntType(32)
        packed = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, caller.args))
        again = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), [packed.type]), f"{caller.name}.again")
        again.linkage = "internal"
        inside = ir.IRBuilder(again.append_basic_block())
        inside.call(caller, cgutils.unpack_tuple(inside, inside.load(again.args[0]), len(caller.args)))
        inside.ret_void()
        parallel = ir.FunctionType(ir.VoidType(), [again.type, packed.type, unsigned, unsigned])
        arguments = [again, packed, builder.trunc(values[1], unsigned), unsigned(0)]
        builder.call(builder.inttoptr(values[0], parallel.as_pointer()), arguments)

    return types.void(types.int64, types.int64), emit

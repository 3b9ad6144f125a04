"""What is global to a process, and so needs care in threads and after a fork."""

import os
import random
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType

import numpy as np
import torch

ONE_AT_A_TIME = threading.RLock()  # held by work that changes global state for a while


def seed_defaults(seed: int, device: torch.device) -> None:
    """Seed the global generators of Python, NumPy and torch. Of torch's GPU generators, only `device`'s is seeded."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def seeded_defaults(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators for code that draws from them, such as dropout, and restore them afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with ONE_AT_A_TIME, torch.random.fork_rng(gpus), ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))
        seed_defaults(seed, device)
        yield


@contextmanager
def keeping_signal_errors() -> Iterator[None]:
    """Re-raise the exception of a signal handler, even if a library has turned it into another one.

    CatBoost turns the exit after SIGTERM into a KeyboardInterrupt, and Ctrl-C in a callback into an error of its own.
    """
    raised: list[BaseException] = []

    def recording(handler: Callable[..., object], number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as error:
            raised.append(error)
            raise

    is_main = threading.current_thread() is threading.main_thread()  # no other thread runs or sets handlers
    numbers = signal.valid_signals() if is_main else set()
    with ExitStack() as undo:
        for number in numbers:
            handler = signal.getsignal(number)
            if callable(handler):
                undo.callback(signal.signal, number, handler)
                signal.signal(number, partial(recording, handler))
        try:
            yield
        finally:
            if raised:
                raise raised[0] from None


def _after_a_fork() -> None:
    """Reset the threads and the lock in a forked child.

    The child has none of its parent's threads. OpenMP would wait for them for ever, and so would the lock.
    """
    torch.set_num_threads(1)
    ONE_AT_A_TIME._at_fork_reinit()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_a_fork)

"""What is global to a process, and so needs care in threads and after a fork."""

import os
import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch

ONE_AT_A_TIME = threading.RLock()  # held by work that changes global state for a while


def seed_defaults(seed: int, device: torch.device) -> None:
    """Seed the global generators of Python and NumPy, and torch's of the CPU and of this device but no other's."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def seeded_defaults(seed: int, device: torch.device) -> Iterator[None]:
    """Lend the global generators to foreign code, such as a network's dropout, and then put them back as they were."""
    with ONE_AT_A_TIME, torch.random.fork_rng([device] * (device.type == "cuda")), ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))
        seed_defaults(seed, device)
        yield


def _after_a_fork() -> None:
    """The child has none of its parent's threads. OpenMP would wait for them for ever, and so would the lock."""
    torch.set_num_threads(1)
    ONE_AT_A_TIME._at_fork_reinit()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_a_fork)

"""Keeping torch's threads from spinning while other programs want the cores.

Between two operations, an OpenMP thread spins for milliseconds. That is quickest on an idle machine. On a busy one it
uses up its turn while the thread that it waits for has no core, and a fit takes many times as long. GNU OpenMP reads
its settings only as it loads, but it stops spinning while it has more threads than there are cores. So a process that
is often preempted keeps some spare, sleeping teams of threads for a moment. They do no work, and change no result.
"""

import sys
import threading
import time

import torch

_INTERVAL, _HELD = 0.2, 1.0  # seconds between two looks, and for which a spare team stays
_CROWDED = 50  # preemptions of each thread in a second

_last_look = time.monotonic(), 0


def give_way() -> None:
    """Look whether the machine is busy. Long work calls this often."""
    global _last_look
    now, (then, before) = time.monotonic(), _last_look
    if now - then < _INTERVAL or sys.platform != "linux" or (threads := torch.get_num_threads()) == 1:
        return
    import resource

    preemptions = resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw
    _last_look = now, preemptions
    if preemptions - before > _CROWDED * min(threads, 4) * (now - then):
        is_made = threading.Event()
        threading.Thread(target=_keep_a_team, args=[is_made], daemon=True).start()
        is_made.wait()  # or Python might exit while that thread is inside torch


def _keep_a_team(is_made: threading.Event) -> None:
    try:
        torch.ones(2**17, device="cpu")  # large enough to be shared among threads
    finally:
        is_made.set()
    time.sleep(_HELD)

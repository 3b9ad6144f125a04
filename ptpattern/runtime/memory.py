"""The memory that this process may still take: the machine's, within the limits of its container and its job."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# For versions 2 and 1 of control groups: the files of the limit and of the use, and the cache that can be reclaimed.
_UNIFIED = "memory.max", "memory.current", "inactive_file"
_LEGACY = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"


def free_host_bytes() -> int:
    rooms = [psutil.virtual_memory().available, *_in_cgroups(), *_in_slurm_job(), *_in_resource_limits()]
    return max(0, min(rooms))


def _in_cgroups() -> Iterator[int]:
    """Yield the bytes that are left under each control group's limit.

    A limit may be on any group above the process's own, and a container sees its group as the root.
    """
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, (limit, use, cache) = (_CGROUPS / "memory", _LEGACY) if controllers else (_CGROUPS, _UNIFIED)
        own = Path(path.lstrip("/"))
        for group in (root / each for each in (own, *own.parents)):
            with suppress(OSError, ValueError):  # it is not mounted here, or its limit is "max"
                room = int((group / limit).read_text()) - int((group / use).read_text())
                statistics = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                yield room + int(statistics.get(cache, 0))


def _in_slurm_job() -> Iterator[int]:
    """SLURM may enforce a limit by polling, with no control group. It counts in MB, and 0 is the whole node."""

    def count(name: str) -> int:
        text = os.environ.get(f"SLURM_{name}", "")
        return int(text) if text.isdecimal() else 0

    limit = count("MEM_PER_NODE") or count("MEM_PER_CPU") * (count("CPUS_ON_NODE") or count("CPUS_PER_TASK") or 1)
    if limit:
        yield limit * 2**20 - psutil.Process().memory_info().rss


def _in_resource_limits() -> Iterator[int]:
    """Yield the bytes that are left under `ulimit -v` and `ulimit -d`."""
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit = process.rlimit(resource)[0]
            if limit != psutil.RLIM_INFINITY:
                yield limit - taken

"""The memory that this process may still take: the machine's, within the limits of its container and its job."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# For versions 2 and 1 of control groups: the file with the limit, the file with the usage, and the key in memory.stat
# of the cache that can be reclaimed.
_UNIFIED = "memory.max", "memory.current", "inactive_file"
_LEGACY = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"


def free_host_bytes() -> int:
    free = [psutil.virtual_memory().available, *_left_in_cgroups(), *_left_in_slurm_job(), *_left_in_resource_limits()]
    return max(0, min(free))


def _left_in_cgroups() -> Iterator[int]:
    """Yield the bytes that are left under each control group's limit.

    A limit may be on any group above the process's own, and a container sees its group as the root.
    """
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root = _CGROUPS / "memory" if controllers else _CGROUPS  # only version 1 names its controllers
        limit_file, usage_file, cache_key = _LEGACY if controllers else _UNIFIED
        own_group = Path(path.lstrip("/"))
        for group in (root / each for each in (own_group, *own_group.parents)):
            with suppress(OSError, ValueError):  # The group is not mounted here, or its limit is "max".
                free = int((group / limit_file).read_text()) - int((group / usage_file).read_text())
                statistics = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                yield free + int(statistics.get(cache_key, 0))


def _left_in_slurm_job() -> Iterator[int]:
    """Yield the bytes that are left under a SLURM job's limit, if there is one.

    SLURM may enforce a limit by polling, with no control group. Its variables are in MB, and 0 means the whole node.
    """

    def count(name: str) -> int:
        text = os.environ.get(f"SLURM_{name}", "")
        return int(text) if text.isdecimal() else 0

    limit = count("MEM_PER_NODE") or count("MEM_PER_CPU") * (count("CPUS_ON_NODE") or count("CPUS_PER_TASK") or 1)
    if limit:
        yield limit * 2**20 - psutil.Process().memory_info().rss


def _left_in_resource_limits() -> Iterator[int]:
    """Yield the bytes that are left under `ulimit -v` and `ulimit -d`."""
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit = process.rlimit(resource)[0]
            if limit != psutil.RLIM_INFINITY:
                yield limit - taken

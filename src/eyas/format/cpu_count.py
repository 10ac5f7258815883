"""How many threads are worth starting here."""

import functools
import math
import os

from eyas.format.abi import MAX_THREADS


def default_thread_count() -> int:
    """The CPUs that this process may use, within its container's quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(min(cpus or 1, _quota_cpus(), MAX_THREADS), 1)


@functools.cache
def _quota_cpus() -> int:
    for files in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        try:
            quota, period = map(int, " ".join(_cgroup_setting(name) for name in files).split())
        except OSError, ValueError:  # No such controller, or a quota of "max".
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return MAX_THREADS


def _cgroup_setting(name: str) -> str:
    with open(f"/sys/fs/cgroup/{name}", encoding="ascii") as file:
        return file.read()

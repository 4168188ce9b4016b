"""Measures what containers use, for the metrics API."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from covey.client.pod_usage import WINDOW_SECONDS, Usage
from covey.kubelet.resources.container import ContainerLimits
from covey.linux.cgroups.processes import container_processes, cpu_nanoseconds, proportional_memory
from covey.linux.threads import ThreadPool

_POOL = ThreadPool("usage")

#: The limits of containers, if any, by the pid of each one's first process.
Containers = Mapping[int, ContainerLimits | None]


async def measure_usage(containers: Containers) -> dict[int, Usage]:
    """Takes `WINDOW_SECONDS`. A container that ends meanwhile is left out."""
    before = await _POOL.run(_cpu_times, containers)
    await asyncio.sleep(WINDOW_SECONDS)
    after = await _POOL.run(_cpu_times, containers)
    memory = await _POOL.run(_working_sets, containers)
    usage = {}
    for pid in before.keys() & after.keys() & memory.keys():
        (start, used_before), (end, used_after) = before[pid], after[pid]
        usage[pid] = Usage(max(0, round((used_after - used_before) / (end - start))), memory[pid])
    return usage


def _cpu_times(containers: Containers) -> dict[int, tuple[float, int]]:
    return {
        pid: (time.monotonic(), cpu_nanoseconds(pids))
        for pid, pids in container_processes(containers).items()
    }


def _working_sets(containers: Containers) -> dict[int, int]:
    used = {}
    for pid, pids in container_processes(containers).items():
        with suppress(OSError):  # its cgroup is gone
            limits = containers[pid]
            used[pid] = limits.working_set(pids) if limits else proportional_memory(pids)
    return used

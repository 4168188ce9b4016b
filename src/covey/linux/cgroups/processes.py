"""Measures a container that has no cgroup, by its processes in /proc. Every call here blocks."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from covey.linux.cgroups.files import counter

_NANOSECONDS_PER_TICK = 10**9 // os.sysconf("SC_CLK_TCK")


class Resident(NamedTuple):
    #: Anonymous and shared memory, counted again for each process that maps it.
    memory: int
    #: The most that one process has mapped of files.
    files: int


def container_processes(first_pids: Iterable[int]) -> dict[int, list[int]]:
    """For each of these processes that still runs, all the processes of its mount namespace."""
    by_namespace: dict[str, list[int]] = {}
    namespaces = {}
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with suppress(OSError):
            namespaces[pid] = os.readlink(f"/proc/{pid}/ns/mnt")
            by_namespace.setdefault(namespaces[pid], []).append(pid)
    own = namespaces.get(os.getpid())
    return {pid: by_namespace[namespaces[pid]] for pid in first_pids if namespaces.get(pid, own) != own}


def resident(pids: Iterable[int]) -> Resident:
    """Cheap, and never less than `proportional_memory`."""
    texts = [_read(pid, "status") for pid in pids]
    memory = sum(counter(text, "RssAnon:") + counter(text, "RssShmem:") for text in texts)
    return Resident(1024 * memory, 1024 * max((counter(text, "RssFile:") for text in texts), default=0))


def proportional_memory(pids: Iterable[int]) -> int:
    """Anonymous and shared memory, with each page counted once. The kernel walks page tables for it."""
    texts = (_read(pid, "smaps_rollup") for pid in pids)
    return 1024 * sum(counter(text, "Pss_Anon:") + counter(text, "Pss_Shmem:") for text in texts)


def cpu_nanoseconds(pids: Iterable[int]) -> int:
    """The CPU time of these processes, and of the children that they have reaped."""
    total = 0
    for pid in pids:
        with suppress(OSError):
            children = _read(pid, "stat").rpartition(")")[2].split()[13:15]
            clock = ~pid << 3 | 2  # as clock_getcpuclockid computes it
            total += time.clock_gettime_ns(clock) + sum(map(int, children)) * _NANOSECONDS_PER_TICK
    return total


def _read(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:  # it has ended
        return ""

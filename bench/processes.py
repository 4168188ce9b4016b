"""Measures the CPU, memory and descriptors of a process tree."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_IDLE_SECONDS = 0.2
_IDLE_SHARE = 0.15  # of a core; an idle Kubernetes stays below it


@dataclass(frozen=True)
class Processes:
    roots: tuple[int, ...]

    def pids(self) -> list[int]:
        children = defaultdict(list)
        for entry in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                children[int(_stat(int(entry))[1])].append(int(entry))
        found = list(self.roots)
        for pid in found:
            found += children[pid]
        return found

    def running(self, *command: str) -> list[int]:
        wanted = "".join(f"{word}\0" for word in command)
        return [pid for pid in self.pids() if _total(lambda p: _read(p, "cmdline") == wanted, [pid])]

    def cpu_seconds(self) -> float:
        """User and system time of every thread, and of the children that have ended."""
        return _total(_cpu_seconds, self.pids())

    def memory_mib(self) -> float:
        """PSS: a page that several processes share is divided among them."""
        return _total(_pss_kib, self.pids()) / 1024

    def descriptors(self) -> float:
        return _total(lambda pid: len(os.listdir(f"/proc/{pid}/fd")), self.pids())

    async def cpu_seconds_when_idle(self) -> float:
        """Wait until the processes are idle and return their CPU time, so that trailing work is counted."""
        before = self.cpu_seconds()
        for _ in range(600):
            await asyncio.sleep(_IDLE_SECONDS)
            if (after := self.cpu_seconds()) - before < _IDLE_SECONDS * _IDLE_SHARE:
                return after
            before = after
        raise TimeoutError("the cluster stays busy")


def _total(measure: Callable[[int], float], pids: Iterable[int]) -> float:
    total = 0.0
    for pid in pids:
        with suppress(OSError):  # it has just ended
            total += measure(pid)
    return total


def _read(pid: int, name: str) -> str:
    return Path(f"/proc/{pid}/{name}").read_text(errors="replace")


def _stat(pid: int) -> list[str]:
    """Return the fields of /proc/PID/stat from the third on."""
    return _read(pid, "stat").rpartition(")")[2].split()


def _cpu_seconds(pid: int) -> float:
    clock = ~pid << 3 | 2  # what clock_getcpuclockid returns; /proc counts in steps of 10 ms
    return time.clock_gettime(clock) + sum(map(int, _stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")


def _pss_kib(pid: int) -> float:
    lines = _read(pid, "smaps_rollup").splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))

"""Stops the supervisor and every container for a moment. Runs as the supervisor's child."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

#: A process in uninterruptible sleep stops when it wakes, which may be never if it waits for a stopped one.
_TIMEOUT_SECONDS = 2
_POLL_SECONDS = 0.001
_STILL = ("T", "t", "Z", "X")


@contextmanager
def frozen_cluster(*, with_containers: bool) -> Iterator[None]:
    """Processes that were stopped before, as by a `pause` fault, stay stopped afterwards."""
    stopped: list[int] = []
    seen: set[int] = set()
    try:
        pending = {os.getppid()}  # first, so that it starts no container meanwhile
        while pending:
            seen |= pending
            running = [pid for pid in pending if not _is_still(pid)]
            stopped += running
            _signal(running, signal.SIGSTOP)
            deadline = time.monotonic() + _TIMEOUT_SECONDS
            while not all(map(_is_still, running)) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            pending = set(_container_processes()) - seen if with_containers else set()
        yield
    finally:
        _signal(stopped[::-1], signal.SIGCONT)


def _signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _is_still(pid: int) -> bool:
    try:
        stats = [(task / "stat").read_bytes() for task in Path(f"/proc/{pid}/task").iterdir()]
    except (FileNotFoundError, ProcessLookupError):  # it has ended, or one of its threads has
        return not os.path.exists(f"/proc/{pid}")
    return all(chr(stat.rpartition(b") ")[2][0]) in _STILL for stat in stats)


def _container_processes() -> Iterator[int]:
    """Those in a PID namespace below the cluster's. Relays and filesystems are not, and must go on."""
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError):
            lines = Path("/proc", name, "status").read_bytes().splitlines()
            if any(line.startswith(b"NSpid:") and len(line.split()) > 2 for line in lines):
                yield int(name)

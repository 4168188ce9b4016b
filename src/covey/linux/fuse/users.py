"""Tells whose process made a request."""

import os
import re
import signal
import time
from pathlib import Path

from covey.linux.fuse.filesystem import NOBODY

#: Short enough that no process id is used twice meanwhile.
_CACHE_SECONDS = 1


class Users:
    def __init__(self) -> None:
        #: For each user, a text that is in the mountinfo of its processes and of no others.
        self._markers: dict[str, bytes] = {}
        self._by_pid: dict[int, str] = {}
        self._expiry = 0.0

    def add(self, user: str, marker: str) -> None:
        self._markers[user], self._expiry = marker.encode(), 0

    def remove(self, user: str) -> None:
        self._markers.pop(user, None)
        self._expiry = 0

    def of(self, pid: int) -> str:
        if (now := time.monotonic()) > self._expiry:
            self._by_pid, self._expiry = {}, now + _CACHE_SECONDS
        if pid not in self._by_pid:
            self._by_pid[pid] = self._identify(pid)
        return self._by_pid[pid]

    def _identify(self, pid: int) -> str:
        if os.path.exists(f"/proc/{os.getppid()}/task/{pid}"):
            return NOBODY
        if len(self._markers) == 1:
            return next(iter(self._markers))
        mounts = _read(f"/proc/{pid}/mountinfo")
        return next((user for user, marker in self._markers.items() if marker in mounts), NOBODY)


def is_being_killed(pid: int) -> bool:
    masks = re.findall(rb"^(?:Sig|Shd)Pnd:\s*(\w+)", _read(f"/proc/{pid}/status"), re.MULTILINE)
    return any(int(mask, 16) >> (signal.SIGKILL - 1) & 1 for mask in masks)


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:  # the process has ended
        return b""

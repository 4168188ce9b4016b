"""Identifies a process by its pid and start time, so that a reused pid is not mistaken for it."""

import os
import select
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from covey.linux.syscalls import pidfd_open, pidfd_send_signal

_EXITING = 0x4
_FLAGS, _START_TIME, _PENDING_SIGNALS = 6, 19, 28  # in /proc/PID/stat, after the command


def _stat(pid: int) -> list[str] | None:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def _birth(stat: list[str]) -> str:
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{stat[_START_TIME]}"


@dataclass(frozen=True, slots=True)
class ProcessIdentity:
    pid: int
    birth: str

    @classmethod
    def of_child(cls, pid: int) -> "ProcessIdentity":
        stat = _stat(pid)
        return cls(pid, _birth(stat) if stat else "")

    def encode(self) -> str:
        return f"{self.pid} {self.birth}\n"

    @classmethod
    def decode(cls, text: str) -> "ProcessIdentity | None":
        pid, _, birth = text.strip().partition(" ")
        return cls(int(pid), birth) if pid.isdigit() else None

    def is_dying(self) -> bool:
        stat = self._own_stat()
        killed = 1 << (signal.SIGKILL - 1)
        return stat is not None and bool(int(stat[_FLAGS]) & _EXITING or int(stat[_PENDING_SIGNALS]) & killed)

    def open(self) -> int | None:
        """Returns a pidfd, which turns readable when the process ends, or None if the process is gone."""
        try:
            pidfd = pidfd_open(self.pid)
        except OSError:  # gone, or the pid is now some thread's
            return None
        if self._own_stat() is None:
            os.close(pidfd)
            return None
        return pidfd

    def wait(self, timeout: float, after_sending: int = 0) -> bool:
        """Sends a signal, if one is given, and returns whether the process ended within the timeout.

        The first process of a PID namespace ends only after all the others.
        """
        if (pidfd := self.open()) is None:
            return True
        try:
            with suppress(ProcessLookupError):
                pidfd_send_signal(pidfd, after_sending)
            ended = select.poll()
            ended.register(pidfd, select.POLLIN)
            return bool(ended.poll(timeout * 1000))
        finally:
            os.close(pidfd)

    def _own_stat(self) -> list[str] | None:
        stat = _stat(self.pid)
        return stat if stat and _birth(stat) == self.birth else None

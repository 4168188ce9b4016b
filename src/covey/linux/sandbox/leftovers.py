"""Ends what a container's command leaves behind, in a PID namespace that goes on without it."""

import os
import select
import signal
import time
from contextlib import ExitStack, suppress

from covey.linux.syscalls import pidfd_open

#: A killed process that waits for a stalled disk can take any time to end, but it runs no more code.
_EXIT_WAIT_SECONDS = 5


class Leftovers:
    """Knows a container's processes by their root directory and, since one may chroot, by their mount
    namespace. The namespace alone would not do: a quick command has ended before it can be opened."""

    def __init__(self, root: str, owner: ExitStack) -> None:
        self._owner = owner
        #: By the name of a link in /proc/PID.
        self._marks = {"root": self._pin(root, os.O_PATH)}

    def started(self, pid: int) -> None:
        with suppress(OSError):
            self._marks["ns/mnt"] = self._pin(f"/proc/{pid}/ns/mnt", os.O_RDONLY)

    def kill(self) -> None:
        """Blocks until they have ended."""
        killed, deadline = set[str](), time.monotonic() + _EXIT_WAIT_SECONDS
        # Repeat until no new process appears, since one may fork meanwhile.
        while found := set(filter(self._is_ours, set(filter(str.isdecimal, os.listdir("/proc"))) - killed)):
            killed |= found
            for pid in found:
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
        for pid in killed:
            with suppress(ProcessLookupError), ExitStack() as stack:
                stack.callback(os.close, pidfd := pidfd_open(int(pid)))
                poller = select.poll()
                poller.register(pidfd, select.POLLIN)
                poller.poll(max(0, deadline - time.monotonic()) * 1000)

    def _pin(self, path: str, flags: int) -> os.stat_result:
        """Holds the file open, so that no other container is given its inode number."""
        self._owner.callback(os.close, descriptor := os.open(path, flags | os.O_CLOEXEC))
        return os.fstat(descriptor)

    def _is_ours(self, pid: str) -> bool:
        for link, mark in self._marks.items():
            with suppress(OSError):
                if os.path.samestat(os.stat(f"/proc/{pid}/{link}"), mark):
                    return True
        return False

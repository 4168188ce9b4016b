"""A child process that an event loop can wait for, whichever thread started it."""

import asyncio
import os
import subprocess
from contextlib import suppress

from covey.linux.syscalls import pidfd_open, pidfd_send_signal


class Process:
    def __init__(self, popen: "subprocess.Popen[bytes]") -> None:
        self.popen = popen
        self.pid = popen.pid
        #: Once it has ended: the most bytes that it, or a descendant that was waited for, had resident.
        self.peak_rss = 0
        self._loop = asyncio.get_running_loop()
        self._ended = asyncio.Event()
        self._pidfd = pidfd_open(popen.pid)
        self._loop.add_reader(self._pidfd, self._reap)

    @property
    def returncode(self) -> int | None:
        return self.popen.returncode

    async def wait(self) -> int:
        """Waits for the process to exit. Returns its exit code, or minus the signal that ended it."""
        await self._ended.wait()
        return self.popen.returncode

    def signal(self, number: int) -> None:
        if not self._ended.is_set():
            with suppress(ProcessLookupError):
                pidfd_send_signal(self._pidfd, number)

    def _reap(self) -> None:
        self._loop.remove_reader(self._pidfd)
        os.close(self._pidfd)
        _, status, usage = os.wait4(self.pid, 0)
        self.popen.returncode, self.peak_rss = os.waitstatus_to_exitcode(status), 1024 * usage.ru_maxrss
        self._ended.set()

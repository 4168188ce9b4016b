"""Starts a filesystem's process, and gives it commands."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Self

from covey.linux.fuse.conditions import Conditions
from covey.linux.process import Process
from covey.linux.threads import ThreadPool

_STARTS = ThreadPool("fuse", 2)


class FuseMount:
    """The filesystem over one directory. A command to a process that has died does nothing: see `wait`."""

    def __init__(self, process: Process, control: socket.socket) -> None:
        self.process = process
        self._socket = control
        self._lock = asyncio.Lock()

    @classmethod
    async def start(cls, directory: Path, below: int, undo: Path, conditions: Conditions) -> Self:
        """`below` is a descriptor of the directory from before anything was mounted on it. Raises OSError."""
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with theirs:
            popen = await _STARTS.run(_spawn, directory, undo, below, theirs.fileno())
        mount = cls(Process(popen), ours)
        if not await mount.set_conditions(conditions):
            await mount.close()
            raise OSError(await mount.wait())
        return mount

    async def attach(self, user: str, marker: str) -> None:
        """Adds a user, whose processes have `marker` in their mountinfo."""
        await self._ask("attach", user, marker)

    async def detach(self, user: str) -> None:
        """Removes a user, and keeps what it has written."""
        await self._ask("detach", user)

    async def set_conditions(self, conditions: Conditions) -> bool:
        return await self._ask("conditions", asdict(conditions))

    async def cut_power(self, user: str) -> None:
        """Refuses the user's changes and syncs, until `lose`."""
        await self._ask("cut", user)

    async def lose(self, user: str) -> None:
        """Undoes what the user has not synced. Its processes must have ended."""
        await self._ask("lose", user)

    async def close(self) -> None:
        async with self._lock:
            self._socket.close()
        await self.process.wait()

    async def wait(self) -> str:
        """Waits for the process to end, and says why it did."""
        code, stderr = await self.process.wait(), self.process.popen.stderr
        assert stderr is not None
        with stderr:
            os.set_blocking(stderr.fileno(), False)
            lines = (stderr.read() or b"").decode(errors="replace").splitlines()
        return lines[-1] if lines else f"signal {-code}" if code < 0 else f"exit code {code}"

    async def _ask(self, *command: object) -> bool:
        # Shielded, since an answer that nobody read would be taken for the next command's.
        return await asyncio.shield(self._exchange(json.dumps(command).encode() + b"\n"))

    async def _exchange(self, line: bytes) -> bool:
        loop = asyncio.get_running_loop()
        async with self._lock:
            try:
                self._socket.sendall(line)
                return bool(await loop.sock_recv(self._socket, 1))
            except OSError:
                return False


def _spawn(directory: Path, undo: Path, *fds: int) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-m", "covey.linux.fuse.server", *map(str, (directory, undo, *fds))]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE, pass_fds=fds)

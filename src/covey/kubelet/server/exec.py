"""Runs a command inside a container, for `kubectl exec`, exec probes and lifecycle hooks."""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack

from covey.client.pod_streams import Channel
from covey.kubelet.notifier import Notifier
from covey.linux.process import Process
from covey.linux.sandbox.sandbox import Sandbox, shell_exit_code, signal_exec_process
from covey.linux.sandbox.stdio import StdinWriter, open_pipe, open_terminal, resize_terminal

#: How long to wait for more output after the command exits, if a background process holds its pipes.
_OUTPUT_LINGER_SECONDS = 0.2


class ExecProcess:
    """Implements ExecSession, like containerd's exec process."""

    _process: Process
    _exit_watcher: asyncio.Task[None]

    def __init__(self, *, tty: bool) -> None:
        self._tty = tty
        self._loop = asyncio.get_running_loop()
        self._notifier = Notifier()
        self._stdin = StdinWriter()
        self._outputs: dict[int, Channel] = {}
        self._exited_at: float | None = None

    @classmethod
    async def start(
        cls, sandbox: Sandbox, command: Sequence[str], *, stdin: bool = False, tty: bool = False
    ) -> "ExecProcess":
        session = cls(tty=tty)
        with ExitStack() as child_fds, ExitStack() as parent_fds:
            stdio = (
                session._open_terminal(sandbox, parent_fds, child_fds)
                if tty
                else session._open_pipes(stdin, parent_fds, child_fds)
            )
            session._process = await sandbox.exec(command, stdio, tty=tty)
            parent_fds.pop_all()
        for descriptor in session._outputs:
            os.set_blocking(descriptor, False)
        session._exit_watcher = asyncio.create_task(session._record_exit())
        return session

    async def write(self, data: bytes) -> None:
        await self._stdin.write(data)

    async def close_stdin(self) -> None:
        self._stdin.close()

    async def resize(self, width: int, height: int) -> None:
        if self._tty:
            for terminal in self._outputs:
                resize_terminal(terminal, width, height)

    async def read(self) -> tuple[Channel, bytes] | None:
        while True:
            for descriptor, channel in list(self._outputs.items()):
                data = self._read_or_close(descriptor)
                if data is not None:
                    del self._outputs[descriptor]
                if data:
                    self._outputs[descriptor] = channel  # to the back, so that neither starves the other
                    return channel, data
            left = (
                None
                if self._exited_at is None
                else self._exited_at + _OUTPUT_LINGER_SECONDS - time.monotonic()
            )
            if not self._outputs or (left is not None and left <= 0):
                return None
            for descriptor in self._outputs:
                self._loop.add_reader(descriptor, self._on_readable, descriptor)
            await self._notifier.wait(left)

    async def wait(self) -> int:
        return shell_exit_code(await self._process.wait())

    def kill(self) -> None:
        signal_exec_process(self._process, signal.SIGKILL)

    async def close(self) -> None:
        """Sends SIGHUP. Processes left in the background keep running, and their output is discarded."""
        signal_exec_process(self._process, signal.SIGHUP)
        await self.close_stdin()
        outputs, self._outputs = self._outputs, {}
        for descriptor in outputs:
            if self._tty:
                self._close(descriptor)
            else:
                self._loop.add_reader(descriptor, self._read_or_close, descriptor)
        self._notifier.notify()

    def _open_pipes(self, stdin: bool, parent_fds: ExitStack, child_fds: ExitStack) -> list[int]:
        stdio = [subprocess.DEVNULL]
        if stdin:
            stdio[0], writer = open_pipe(child_fds, parent_fds)
            self._stdin = StdinWriter(writer)
        for channel in Channel:
            reader, writer = open_pipe(parent_fds, child_fds)
            self._outputs[reader] = channel
            stdio.append(writer)
        return stdio

    def _open_terminal(self, sandbox: Sandbox, parent_fds: ExitStack, child_fds: ExitStack) -> list[int]:
        """Opens a terminal from the container's own /dev/pts, so that it has a name there."""
        master, peer = open_terminal(sandbox.path("/dev/pts/ptmx"), parent_fds, child_fds)
        self._outputs[master], self._stdin = Channel.STDOUT, StdinWriter(os.dup(master))
        parent_fds.callback(self._stdin.close)
        return [peer] * 3

    async def _record_exit(self) -> None:
        await self._process.wait()
        self._exited_at = time.monotonic()
        self._stdin.stop()  # a background process may hold the pipe open without ever reading it
        self._notifier.notify()

    def _read_or_close(self, descriptor: int) -> bytes | None:
        """Returns None if there is nothing to read yet. At end of file, closes it and returns no bytes."""
        try:
            data = os.read(descriptor, 65536)
        except BlockingIOError:
            return None
        except OSError:  # a terminal reports its end as EIO
            data = b""
        if not data:
            self._close(descriptor)
        return data

    def _close(self, descriptor: int) -> None:
        self._loop.remove_reader(descriptor)
        os.close(descriptor)

    def _on_readable(self, descriptor: int) -> None:
        self._loop.remove_reader(descriptor)
        self._notifier.notify()

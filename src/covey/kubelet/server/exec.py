"""Runs a command inside a container, for `kubectl exec`, exec probes and lifecycle hooks."""

import asyncio
import os
import signal
import time
from collections.abc import Sequence

from covey.client.pod_streams import Channel
from covey.kubelet.notifier import Notifier
from covey.linux.sandbox.sandbox import Command, Sandbox
from covey.linux.sandbox.stdio import STDERR, StdinWriter, resize_terminal

#: How long to wait for more output after the command exits, if a background process holds its pipes.
_OUTPUT_LINGER_SECONDS = 0.2


class ExecProcess:
    """Implements ExecSession, like containerd's exec process."""

    def __init__(self, command: Command) -> None:
        self._command = command
        self._tty = command.streams.is_terminal
        self._loop = asyncio.get_running_loop()
        self._notifier = Notifier()
        self._stdin = StdinWriter(command.streams.stdin)
        self._outputs = {
            descriptor: Channel.STDERR if stream == STDERR else Channel.STDOUT
            for descriptor, stream in command.streams.outputs.items()
        }
        for descriptor in self._outputs:
            os.set_blocking(descriptor, False)
        self._exited_at: float | None = None
        self._exit_code = asyncio.create_task(self._wait_for_exit())

    @classmethod
    async def start(
        cls, sandbox: Sandbox, command: Sequence[str], *, stdin: bool = False, tty: bool = False
    ) -> "ExecProcess":
        return cls(await sandbox.exec(command, stdin=stdin, tty=tty))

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
        return await asyncio.shield(self._exit_code)

    def kill(self) -> None:
        self._command.signal_group(signal.SIGKILL)

    async def close(self) -> None:
        """Sends SIGHUP. Processes left in the background keep running, and their output is discarded."""
        self._command.signal_group(signal.SIGHUP)
        await self.close_stdin()
        outputs, self._outputs = self._outputs, {}
        for descriptor in outputs:
            if self._tty:
                self._close(descriptor)
            else:
                self._loop.add_reader(descriptor, self._read_or_close, descriptor)
        self._notifier.notify()

    async def _wait_for_exit(self) -> int:
        code = await self._command.wait()
        self._exited_at = time.monotonic()
        self._stdin.stop()  # a background process may hold the pipe open without ever reading it
        self._notifier.notify()
        return code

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

"""A command run inside a container, for `kubectl exec`, probes and hooks."""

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
from covey.linux.sandbox.stdio import open_pipe, open_terminal, resize_terminal

#: How long output may trail the command's end, when something that it left running holds its pipes.
_OUTPUT_LINGER_SECONDS = 0.2


class ExecProcess:
    """Implements ExecSession."""

    _process: Process
    _ending: asyncio.Task[None]

    def __init__(self, *, tty: bool) -> None:
        self._tty = tty
        self._loop = asyncio.get_running_loop()
        self._notifier = Notifier()
        self._input: int | None = None
        self._outputs: dict[int, Channel] = {}
        self._ended_at: float | None = None

    @classmethod
    async def start(
        cls, sandbox: Sandbox, command: Sequence[str], *, stdin: bool = False, tty: bool = False
    ) -> "ExecProcess":
        session = cls(tty=tty)
        with ExitStack() as theirs, ExitStack() as ours:
            stdio = session._terminal(sandbox, ours, theirs) if tty else session._pipes(stdin, ours, theirs)
            session._process = await sandbox.exec(command, stdio, tty=tty)
            ours.pop_all()
        for descriptor in (*session._outputs, session._input):
            if descriptor is not None:
                os.set_blocking(descriptor, False)
        session._ending = asyncio.create_task(session._record_exit())
        return session

    async def write(self, data: bytes) -> None:
        while data and self._input is not None and self._ended_at is None:
            try:
                data = data[os.write(self._input, data) :]
            except BlockingIOError:
                self._loop.add_writer(self._input, self._on_writable, self._input)
                await self._notifier.wait()
            except OSError:  # the command has stopped reading
                return

    async def close_stdin(self) -> None:
        if self._input is not None:
            self._loop.remove_writer(self._input)
            os.close(self._input)
            self._input = None
            self._notifier.notify()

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
                None if self._ended_at is None else self._ended_at + _OUTPUT_LINGER_SECONDS - time.monotonic()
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
        """Hang up. What the command left in the background lives on, and its output is dropped."""
        signal_exec_process(self._process, signal.SIGHUP)
        await self.close_stdin()
        outputs, self._outputs = self._outputs, {}
        for descriptor in outputs:
            if self._tty:
                self._close(descriptor)
            else:
                self._loop.add_reader(descriptor, self._read_or_close, descriptor)
        self._notifier.notify()

    def _pipes(self, stdin: bool, ours: ExitStack, theirs: ExitStack) -> list[int]:
        stdio = [subprocess.DEVNULL]
        if stdin:
            stdio[0], self._input = open_pipe(theirs, ours)
        for channel in Channel:
            reader, writer = open_pipe(ours, theirs)
            self._outputs[reader] = channel
            stdio.append(writer)
        return stdio

    def _terminal(self, sandbox: Sandbox, ours: ExitStack, theirs: ExitStack) -> list[int]:
        """From the container's own /dev/pts, so that it has a name there."""
        master, peer = open_terminal(sandbox.path("/dev/pts/ptmx"), ours, theirs)
        self._outputs[master], self._input = Channel.STDOUT, os.dup(master)
        ours.callback(os.close, self._input)
        return [peer] * 3

    async def _record_exit(self) -> None:
        await self._process.wait()
        self._ended_at = time.monotonic()
        self._notifier.notify()

    def _read_or_close(self, descriptor: int) -> bytes | None:
        """None if there is nothing yet; empty at the end."""
        try:
            data = os.read(descriptor, 65536)
        except BlockingIOError:
            return None
        except OSError:  # how a terminal ends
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

    def _on_writable(self, descriptor: int) -> None:
        self._loop.remove_writer(descriptor)
        self._notifier.notify()

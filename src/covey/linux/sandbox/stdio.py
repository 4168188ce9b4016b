"""The runtime's end of a container's standard input and output, over pipes or a terminal."""

import asyncio
import fcntl
import os
import struct
import subprocess
import termios
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

STDOUT, STDERR = 1, 2

#: Is called with STDOUT or STDERR and each chunk of that output, and with an empty chunk at the end of both.
Listener = Callable[[int, bytes], None]
#: Stores a chunk of STDOUT or STDERR. No more is read until the result is done.
LogWriter = Callable[[bytes, int], asyncio.Future[None]]


class Streams(NamedTuple):
    """The runtime's descriptors for a process's input and output. A terminal has no separate stderr."""

    stdin: int | None
    stdout: int
    stderr: int | None

    @property
    def is_terminal(self) -> bool:
        return self.stderr is None

    @property
    def outputs(self) -> dict[int, int]:
        """Maps each output's descriptor to STDOUT or STDERR."""
        return {self.stdout: STDOUT} if self.stderr is None else {self.stdout: STDOUT, self.stderr: STDERR}

    def close(self) -> None:
        for descriptor in self:
            if descriptor is not None:
                os.close(descriptor)


class StdinWriter:
    """Writes to a process's standard input without blocking the event loop.

    It owns `descriptor`. Without one, or once it is stopped or closed, it discards what it is given.
    """

    def __init__(self, descriptor: int | None = None) -> None:
        self._descriptor = descriptor
        self._loop = asyncio.get_running_loop()
        self._writable = asyncio.Event()
        self._stopped = False
        if descriptor is not None:
            os.set_blocking(descriptor, False)

    async def write(self, data: bytes) -> None:
        while data and self._descriptor is not None and not self._stopped:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                self._writable.clear()
                self._loop.add_writer(self._descriptor, self._wake_writers)
                await self._writable.wait()
            except OSError:  # the command has stopped reading
                return

    def stop(self) -> None:
        """Ends pending and later writes, but leaves the descriptor open, so readers see no end of file."""
        self._stopped = True
        self._wake_writers()

    def close(self) -> None:
        self._wake_writers()
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _wake_writers(self) -> None:
        if self._descriptor is not None:
            self._loop.remove_writer(self._descriptor)
        self._writable.set()


class Stdio:
    """Passes the output of a container's main process to its log and to attached clients."""

    def __init__(self, streams: Streams, log: LogWriter) -> None:
        self._log = log
        self.listeners: set[Listener] = {self._write_to_log}
        self.closed = False
        self.is_terminal = streams.is_terminal
        self.stdin = StdinWriter(streams.stdin)
        self._loop = asyncio.get_running_loop()
        self._outputs = streams.outputs
        self._holders: set[Listener] = set()
        for descriptor in self._outputs:
            os.set_blocking(descriptor, False)
        self._resume()

    def close(self) -> None:
        """Delivers the remaining output, then tells the listeners that it has ended."""
        self.stdin.close()
        for descriptor in self._outputs:
            while self._pump(descriptor):
                pass
            self._loop.remove_reader(descriptor)
            os.close(descriptor)
        self._outputs = {}
        self.closed = True
        self._deliver(STDOUT, b"")

    def resize(self, width: int, height: int) -> None:
        if self.is_terminal:
            for terminal in self._outputs:
                resize_terminal(terminal, width, height)

    def hold(self, listener: Listener) -> None:
        """Leave the output unread until `release`, so that the command waits for a slow listener."""
        self._holders.add(listener)
        for descriptor in self._outputs:
            self._loop.remove_reader(descriptor)

    def release(self, listener: Listener) -> None:
        if self._holders == {listener}:
            self._resume()
        self._holders.discard(listener)

    def _write_to_log(self, stream: int, data: bytes) -> None:
        self.hold(self._write_to_log)
        self._log(data, stream).add_done_callback(lambda _: self.release(self._write_to_log))

    def _resume(self) -> None:
        for descriptor in self._outputs:
            self._loop.add_reader(descriptor, self._pump, descriptor)

    def _pump(self, descriptor: int) -> bool:
        try:
            data = os.read(descriptor, 65536)
        except BlockingIOError:
            return False
        except OSError:  # a terminal reports its end as EIO
            data = b""
        if not data:
            self._loop.remove_reader(descriptor)
            return False
        self._deliver(self._outputs[descriptor], data)
        return True

    def _deliver(self, stream: int, data: bytes) -> None:
        for listener in tuple(self.listeners):
            listener(stream, data)


def open_pipe(reader_owner: ExitStack, writer_owner: ExitStack) -> tuple[int, int]:
    reader, writer = os.pipe()
    reader_owner.callback(os.close, reader)
    writer_owner.callback(os.close, writer)
    os.fchmod(reader, 0o666)  # so that any uid can open /dev/stdout
    return reader, writer


def open_pipes(parent_fds: ExitStack, child_fds: ExitStack, *, stdin: bool) -> tuple[Streams, list[int]]:
    """Returns the runtime's ends, and the process's stdin, stdout and stderr."""
    child_stdin, writer = open_pipe(child_fds, parent_fds) if stdin else (subprocess.DEVNULL, None)
    stdout, child_stdout = open_pipe(parent_fds, child_fds)
    stderr, child_stderr = open_pipe(parent_fds, child_fds)
    return Streams(writer, stdout, stderr), [child_stdin, child_stdout, child_stderr]


def terminal_streams(master: int, *, stdin: bool) -> Streams:
    return Streams(os.dup(master) if stdin else None, master, None)


def resize_terminal(master: int, width: int, height: int) -> None:
    if 0 <= width <= 0xFFFF and 0 <= height <= 0xFFFF:
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

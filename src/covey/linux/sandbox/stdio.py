"""The runtime's end of a container's standard input and output, over pipes or a terminal."""

import asyncio
import fcntl
import os
import struct
import subprocess
import termios
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

_UNLOCK_TERMINAL, _OPEN_TERMINAL_PEER = 0x40045431, 0x5441  # TIOCSPTLCK, TIOCGPTPEER

#: Is called with each chunk of output, and with an empty chunk at the end.
Listener = Callable[[bytes], None]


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
    """Passes the output of a container's main process to its listeners: the log and attached clients."""

    def __init__(self, on_output: Listener, *, stdin: bool, terminals: Path | None) -> None:
        """Without `stdin` the input is empty. `terminals` is a devpts mount to take a terminal from."""
        self.listeners = {on_output}
        self.first_output = b""
        self.closed = False
        self.is_terminal = terminals is not None
        self.stdin = StdinWriter()
        self._has_stdin = stdin
        self._terminals = terminals
        self._loop = asyncio.get_running_loop()
        self._output: int | None = None
        self._holders: set[Listener] = set()

    def open(self, child_fds: ExitStack) -> tuple[int, int, int]:
        """Returns the process's stdin, stdout and stderr, which `child_fds` closes."""
        with ExitStack() as parent_fds:
            if self._terminals:
                reader, output = open_terminal(self._terminals / "ptmx", parent_fds, child_fds)
                stdin, writer = output, os.dup(reader) if self._has_stdin else None
            else:
                reader, output = open_pipe(parent_fds, child_fds)
                stdin, writer = (
                    open_pipe(child_fds, parent_fds) if self._has_stdin else (subprocess.DEVNULL, None)
                )
            parent_fds.pop_all()
        self.stdin, self._output = StdinWriter(writer), reader
        os.set_blocking(reader, False)
        self._loop.add_reader(reader, self._pump)
        return stdin, output, output

    def close(self) -> None:
        """Delivers the remaining output, then tells the listeners that it has ended."""
        self.stdin.close()
        if self._output is not None:
            while self._pump():
                pass
            self._loop.remove_reader(self._output)
            os.close(self._output)
            self._output = None
        self.closed = True
        self._deliver(b"")

    def resize(self, width: int, height: int) -> None:
        if self.is_terminal and self._output is not None:
            resize_terminal(self._output, width, height)

    def hold(self, listener: Listener) -> None:
        """Leave the output unread until `release`, so that the command waits for a slow listener."""
        self._holders.add(listener)
        if self._output is not None:
            self._loop.remove_reader(self._output)

    def release(self, listener: Listener) -> None:
        if self._holders == {listener} and self._output is not None:
            self._loop.add_reader(self._output, self._pump)
        self._holders.discard(listener)

    def _pump(self) -> bool:
        assert self._output is not None
        try:
            data = os.read(self._output, 65536)
        except BlockingIOError:
            return False
        except OSError:  # a terminal reports its end as EIO
            data = b""
        if not data:
            self._loop.remove_reader(self._output)
            return False
        self.first_output = self.first_output or data[:512]
        self._deliver(data)
        return True

    def _deliver(self, data: bytes) -> None:
        for listener in tuple(self.listeners):
            listener(data)


def open_pipe(reader_owner: ExitStack, writer_owner: ExitStack) -> tuple[int, int]:
    reader, writer = os.pipe()
    reader_owner.callback(os.close, reader)
    writer_owner.callback(os.close, writer)
    os.fchmod(reader, 0o666)  # so that any uid can open /dev/stdout
    return reader, writer


def open_terminal(multiplexer: str | Path, parent_fds: ExitStack, child_fds: ExitStack) -> tuple[int, int]:
    """Returns a terminal's master and peer. Any uid may open the peer, so never pass the host's /dev/ptmx."""
    flags = os.O_RDWR | os.O_NOCTTY | os.O_CLOEXEC
    master = os.open(multiplexer, flags)
    parent_fds.callback(os.close, master)
    fcntl.ioctl(master, _UNLOCK_TERMINAL, struct.pack("i", 0))
    peer = fcntl.ioctl(master, _OPEN_TERMINAL_PEER, flags)
    child_fds.callback(os.close, peer)
    os.fchmod(peer, 0o666)
    return master, peer


def resize_terminal(master: int, width: int, height: int) -> None:
    if 0 <= width <= 0xFFFF and 0 <= height <= 0xFFFF:
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

"""Our end of a sandboxed command's input and output: pipes, or a terminal."""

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

#: Takes each piece of output, and last an empty one.
Listener = Callable[[bytes], None]


class Stdio:
    def __init__(self, on_output: Listener, *, stdin: bool, terminals: Path | None) -> None:
        """Without `stdin` the input is empty. `terminals` is a devpts mount to take a terminal from."""
        self.listeners = {on_output}
        self.first_output = b""
        self.closed = False
        self.is_terminal = terminals is not None
        self._stdin = stdin
        self._terminals = terminals
        self._loop = asyncio.get_running_loop()
        self._input: int | None = None
        self._output: int | None = None
        self._holders: set[Listener] = set()
        self._writable = asyncio.Event()

    def open(self, theirs: ExitStack) -> tuple[int, int, int]:
        """The command's three descriptors, which `theirs` closes."""
        with ExitStack() as ours:
            if self._terminals:
                reader, output = open_terminal(self._terminals / "ptmx", ours, theirs)
                stdin, writer = output, os.dup(reader) if self._stdin else None
            else:
                reader, output = open_pipe(ours, theirs)
                stdin, writer = open_pipe(theirs, ours) if self._stdin else (subprocess.DEVNULL, None)
            ours.pop_all()
        self._input, self._output = writer, reader
        for descriptor in (reader, writer):
            if descriptor is not None:
                os.set_blocking(descriptor, False)
        self._loop.add_reader(reader, self._pump)
        return stdin, output, output

    def close(self) -> None:
        """Deliver the output that is left, and its end."""
        self.close_input()
        if self._output is not None:
            while self._pump():
                pass
            self._loop.remove_reader(self._output)
            os.close(self._output)
            self._output = None
        self.closed = True
        self._deliver(b"")

    async def write(self, data: bytes) -> None:
        while data and self._input is not None:
            try:
                data = data[os.write(self._input, data) :]
            except BlockingIOError:
                self._writable.clear()
                self._loop.add_writer(self._input, self._wake_writers)
                await self._writable.wait()
            except OSError:  # the command has stopped reading
                return

    def close_input(self) -> None:
        if self._input is not None:
            self._wake_writers()
            os.close(self._input)
            self._input = None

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

    def _wake_writers(self) -> None:
        assert self._input is not None
        self._loop.remove_writer(self._input)
        self._writable.set()

    def _pump(self) -> bool:
        assert self._output is not None
        try:
            data = os.read(self._output, 65536)
        except BlockingIOError:
            return False
        except OSError:  # how a terminal ends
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


def open_terminal(multiplexer: str | Path, ours: ExitStack, theirs: ExitStack) -> tuple[int, int]:
    """Our end and the command's. Any uid may open the latter, so never pass the host's /dev/ptmx."""
    flags = os.O_RDWR | os.O_NOCTTY | os.O_CLOEXEC
    master = os.open(multiplexer, flags)
    ours.callback(os.close, master)
    fcntl.ioctl(master, _UNLOCK_TERMINAL, struct.pack("i", 0))
    peer = fcntl.ioctl(master, _OPEN_TERMINAL_PEER, flags)
    theirs.callback(os.close, peer)
    os.fchmod(peer, 0o666)
    return master, peer


def resize_terminal(master: int, width: int, height: int) -> None:
    if 0 <= width <= 0xFFFF and 0 <= height <= 0xFFFF:
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

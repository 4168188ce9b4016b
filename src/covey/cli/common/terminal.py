"""Connects this process's standard streams and terminal to an exec session, as `kubectl exec -it` does."""

import asyncio
import os
import signal
import sys
import termios
import tty as terminal_modes
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager, suppress

from covey.client.pod_streams import Channel, ExecSession
from covey.ops.pod_exec import relay_streams

_STDIN = 0


async def attach_terminal(session: ExecSession, *, stdin: bool, tty: bool) -> int:
    with ExitStack() as stack:
        if tty and os.isatty(_STDIN):
            stack.enter_context(_forward_resizes(session))
            if stdin:
                stack.enter_context(_raw_terminal())
        return await relay_streams(session, _read_stdin() if stdin else None, _write)


def _write(channel: Channel, data: bytes) -> None:
    stream = (sys.stdout if channel is Channel.STDOUT else sys.stderr).buffer
    stream.write(data)
    stream.flush()


async def _read_stdin() -> AsyncIterator[bytes]:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    while True:
        with suppress(PermissionError):  # a plain file cannot be polled, and never blocks
            loop.add_reader(_STDIN, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(_STDIN)
                readable.clear()
        if not (chunk := os.read(_STDIN, 65536)):
            return
        yield chunk


@contextmanager
def _raw_terminal() -> Iterator[None]:
    before = termios.tcgetattr(_STDIN)
    terminal_modes.setraw(_STDIN, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(_STDIN, termios.TCSADRAIN, before)


@contextmanager
def _forward_resizes(session: ExecSession) -> Iterator[None]:
    loop, tasks = asyncio.get_running_loop(), []

    def send_size() -> None:
        tasks.append(loop.create_task(session.resize(*os.get_terminal_size(_STDIN))))

    send_size()
    loop.add_signal_handler(signal.SIGWINCH, send_size)
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)

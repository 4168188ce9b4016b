"""A long-lived thread in one network namespace. Sockets and processes made on it belong there."""

import asyncio
import socket
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from covey.linux.process import Process
from covey.linux.syscalls import Namespace, unshare
from covey.linux.threads import ThreadPool

_P = ParamSpec("_P")
_T = TypeVar("_T")
_PROGRAMS = ThreadPool("network-programs", 4)


class NetworkThread:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="network")

    @classmethod
    def here(cls) -> "NetworkThread":
        """The thread starts at the first call, in that caller's network namespace."""
        return cls()

    @classmethod
    def isolated(cls) -> "NetworkThread":
        """Starts a thread in a new, empty namespace. Without root, it can never return to the host's."""
        thread = cls()
        thread._executor.submit(unshare, Namespace.NET).result()
        return thread

    async def call(self, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await asyncio.wrap_future(self.submit(function, *args, **kwargs))

    def submit(self, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        """Queues a call at once. Calls run in the order in which they were queued."""
        return self._executor.submit(function, *args, **kwargs)

    async def socket(self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM) -> socket.socket:
        return await self.call(socket.socket, family, kind)

    async def start(self, popen: Callable[[], "subprocess.Popen[bytes]"]) -> Process:
        starting = asyncio.ensure_future(self.call(popen))
        try:
            return Process(await asyncio.shield(starting))
        except asyncio.CancelledError:
            # The process may start despite the cancellation, and nothing else would end it.
            await asyncio.wait([starting])
            if starting.exception() is None:
                starting.result().kill()
                starting.result().wait()
            raise

    async def run(self, argv: Sequence[str], input: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        """Run a program to its end, without holding up the thread meanwhile."""
        pipe = subprocess.PIPE
        child = await self.call(lambda: subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe))
        output, errors = await _PROGRAMS.run(child.communicate, input)
        return subprocess.CompletedProcess(argv, child.returncode, output, errors)

    def close(self) -> None:
        self._executor.shutdown()

"""Starts the relay in the router's namespace, and talks to it."""

import asyncio
import signal
import socket
import subprocess
import sys
from typing import Self

import orjson

from covey.api.errors import CoveyError
from covey.api.objects import Obj
from covey.faults.link.nft_script import FAR_END
from covey.linux.net.network_thread import NetworkThread
from covey.linux.process import Process

_ANSWER_SECONDS = 20


class RelayProcess:
    def __init__(self, process: Process, control: socket.socket) -> None:
        """Use `start`."""
        self._process = process
        self._control = control
        #: One message at a time, since pods lose power side by side.
        self._lock = asyncio.Lock()
        self.ended = asyncio.ensure_future(process.wait())

    @classmethod
    async def start(cls, thread: NetworkThread) -> Self:
        argv = [sys.executable, "-P", "-m", "covey.faults.link.relay", FAR_END]
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                process = await thread.start(lambda: subprocess.Popen(argv, stdin=theirs.fileno()))
            except BaseException:
                ours.close()
                raise
        ours.setblocking(False)
        return cls(process, ours)

    async def tell(self, message: Obj) -> None:
        """Returns once the relay has acted on the message. One that does not answer is killed."""
        loop = asyncio.get_running_loop()
        try:
            async with self._lock, asyncio.timeout(_ANSWER_SECONDS):
                await loop.sock_sendall(self._control, orjson.dumps(message) + b"\n")
                if await loop.sock_recv(self._control, 1):
                    return
        except OSError:
            pass
        self._process.signal(signal.SIGKILL)
        await self.ended
        raise CoveyError("the links' relay process does not answer; the cluster's log may say why")

    async def stop(self) -> int:
        """Lets it pass on what it holds. Returns its exit code."""
        async with self._lock:
            self._control.close()
        await asyncio.wait([self.ended], timeout=_ANSWER_SECONDS)
        self._process.signal(signal.SIGKILL)
        return await self.ended

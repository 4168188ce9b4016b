"""The interface for logs, exec, attach and port forwarding. The kubelet and `HttpClient` implement it."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from covey.api.objects import Key


@dataclass(frozen=True, slots=True)
class LogOptions:
    """The counterpart of `PodLogOptions`."""

    follow: bool = False
    previous: bool = False
    timestamps: bool = False
    tail_lines: int | None = None
    since: float | None = None  # Unix time
    limit_bytes: int | None = None


class Channel(IntEnum):
    """An output stream, numbered as in Kubernetes' remote command protocol."""

    STDOUT = 1
    STDERR = 2


class ExecSession(Protocol):
    """The input and output of a command that was started by exec, or attached to."""

    async def write(self, data: bytes) -> None: ...

    async def close_stdin(self) -> None: ...

    async def resize(self, width: int, height: int) -> None: ...

    async def read(self) -> tuple[Channel, bytes] | None:
        """The next output, or None at its end."""

    async def wait(self) -> int:
        """The exit code. Call it after the output has ended."""

    async def close(self) -> None:
        """Release the session, whether or not the command has ended."""


class PodStreams(Protocol):
    """Failures are `ApiError`s, raised before any output."""

    async def logs(self, pod: Key, container: str, options: LogOptions) -> AsyncGenerator[bytes, None]: ...

    async def exec(
        self, pod: Key, container: str, command: Sequence[str], *, stdin: bool = False, tty: bool = False
    ) -> ExecSession: ...

    async def attach(
        self, pod: Key, container: str, *, stdin: bool = False, tty: bool = False
    ) -> ExecSession:
        """Attach to the container's main process. Earlier output is not replayed."""

    async def connect(self, pod: Key, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Open a TCP connection to a port on the pod's loopback, as port forwarding does."""

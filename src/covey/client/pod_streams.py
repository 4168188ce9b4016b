"""Logs, exec and port forwarding. The node agent serves these, and the HTTP client consumes them."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from covey.api.objects import Key


@dataclass(frozen=True, slots=True)
class LogOptions:
    follow: bool = False
    previous: bool = False
    timestamps: bool = False
    tail_lines: int | None = None
    since: float | None = None  # Unix time
    limit_bytes: int | None = None


class Channel(IntEnum):
    """Numbered as in Kubernetes' exec protocol."""

    STDOUT = 1
    STDERR = 2


class ExecSession(Protocol):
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
        """The container's own command, from now on."""

    async def connect(self, pod: Key, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """A TCP connection to the pod's own loopback."""

"""What the HTTP/1.1 and HTTP/2 clients of probes and hooks have in common."""

from typing import Protocol

Headers = list[tuple[str, str]]

#: Like the kubelet, a probe reads this much of a body and ignores the rest.
MAX_BODY_BYTES = 10 << 10


class HandlerError(Exception):
    """A probe or a hook failed. The message is shown in an event."""


class Response(Protocol):
    status: int
    #: By lower-case name.
    headers: dict[str, str]

    async def read_body(self) -> bytes:
        """Returns up to about MAX_BODY_BYTES. Raises EOFError or HandlerError if the body is cut short."""

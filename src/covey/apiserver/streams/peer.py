"""The client's end of an exec, attach or port-forward, whether a WebSocket or raw SPDY carries it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from aiohttp import web

from covey.api.errors import Forbidden

CHUNK_BYTES = 32 << 10
_PROTOCOL = "X-Stream-Protocol-Version"
_LINGER_SECONDS = 5


class Peer(NamedTuple):
    send: Callable[[bytes], Awaitable[None]]
    #: Ends when the client leaves.
    received: AsyncIterator[bytes]


def wants_spdy(request: web.Request) -> bool:
    return request.headers.get("Upgrade", "").upper() == "SPDY/3.1"


def spdy_response(request: web.Request, *protocols: str) -> web.StreamResponse:
    """The response that upgrades the connection, with the first of the client's protocols that is served."""
    offered = [name.strip() for name in ",".join(request.headers.getall(_PROTOCOL, ())).split(",")]
    if (chosen := next((name for name in offered if name in protocols), None)) is None:
        raise Forbidden(f"unable to upgrade: unable to negotiate protocol: server accepts {list(protocols)}")
    response = web.StreamResponse(
        status=101, headers={"Connection": "Upgrade", "Upgrade": "SPDY/3.1", _PROTOCOL: chosen}
    )
    response.force_close()
    return response


@asynccontextmanager
async def open_spdy(response: web.StreamResponse, request: web.Request) -> AsyncIterator[Peer]:
    """Upgrade for the length of the block, and yield its raw bytes. A client that leaves ends it quietly."""

    async def received() -> AsyncIterator[bytes]:
        while data := await reader.read(CHUNK_BYTES):
            yield data

    reader = asyncio.StreamReader()
    if request.transport is not None:
        reader.set_transport(request.transport)
    request.protocol.upgraded = reader  # type: ignore[attr-defined]
    with suppress(ConnectionError, TimeoutError):
        await response.prepare(request)
        yield Peer(request.writer.write, received())
        # To close with unread input would reset the connection, and lose the last output.
        async with asyncio.timeout(_LINGER_SECONDS):
            async for _ in received():
                pass

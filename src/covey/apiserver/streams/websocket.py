"""The WebSocket that exec, attach and port forwarding run over."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import WSMsgType, web

from covey.api.errors import BadRequest

V4, V5 = "v4.channel.k8s.io", "v5.channel.k8s.io"
CHUNK_BYTES = 32 << 10
_PROBE_SECONDS = 1


def negotiate(request: web.Request, *protocols: str) -> tuple[web.WebSocketResponse, str]:
    """A WebSocket that is not yet open, and its subprotocol. "" suits a client that names none."""
    offered = [name.strip() for name in request.headers.get("Sec-WebSocket-Protocol", "").split(",")]
    chosen = next((name for name in offered if name in protocols), None)
    socket = web.WebSocketResponse(protocols=[chosen] if chosen else [], compress=False)
    if chosen is None or not socket.can_prepare(request).ok:
        named = ", ".join(filter(None, protocols))
        raise BadRequest(f"Upgrade request required: a WebSocket with one of the subprotocols {named}")
    return socket, chosen


@asynccontextmanager
async def opened(socket: web.WebSocketResponse, request: web.Request) -> AsyncIterator[None]:
    """Open the WebSocket for the length of the block. A client that leaves ends the block quietly."""
    with suppress(ConnectionError):
        await socket.prepare(request)
        probe = asyncio.create_task(_probe(socket))
        try:
            yield
        finally:
            probe.cancel()
        await socket.close()


async def _probe(socket: web.WebSocketResponse) -> None:
    """While a pod holds up our reading, only a write can show that the client has died."""
    with suppress(ConnectionError):
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            await socket.pong()  # Unlike a ping, it asks nothing of the client.


async def messages(socket: web.WebSocketResponse) -> AsyncIterator[bytes]:
    """Until the socket closes. The Python client sends text where it was given a str."""
    async for message in socket:
        if message.type in (WSMsgType.BINARY, WSMsgType.TEXT) and message.data:
            yield message.data.encode() if message.type is WSMsgType.TEXT else message.data

"""The WebSocket that exec, attach and port forwarding run over."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import WSMsgType, web

from covey.api.errors import BadRequest
from covey.apiserver.streams.peer import Peer

V4, V5 = "v4.channel.k8s.io", "v5.channel.k8s.io"
_KEEP_ALIVE_SECONDS = 1


def negotiate_subprotocol(request: web.Request, *protocols: str) -> tuple[web.WebSocketResponse, str]:
    """A WebSocket that is not yet open, and its subprotocol. Pass "" to accept a client that names none."""
    offered = [name.strip() for name in request.headers.get("Sec-WebSocket-Protocol", "").split(",")]
    chosen = next((name for name in offered if name in protocols), None)
    socket = web.WebSocketResponse(protocols=[chosen] if chosen else [], compress=False)
    if chosen is None or not socket.can_prepare(request).ok:
        named = ", ".join(filter(None, protocols))
        raise BadRequest(f"Upgrade request required: a WebSocket with one of the subprotocols {named}")
    return socket, chosen


@asynccontextmanager
async def open_websocket(socket: web.WebSocketResponse, request: web.Request) -> AsyncIterator[Peer]:
    """Open the WebSocket for the length of the block. A client that leaves ends the block quietly."""
    with suppress(ConnectionError):
        await socket.prepare(request)
        keep_alive = asyncio.create_task(_keep_alive(socket))
        try:
            yield Peer(socket.send_bytes, _messages(socket))
        finally:
            keep_alive.cancel()
        await socket.close()


async def _keep_alive(socket: web.WebSocketResponse) -> None:
    """Write regularly. While a slow pod stops us from reading, only a write shows that the client died."""
    with suppress(ConnectionError):
        while True:
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)
            await socket.pong()  # Unlike a ping, a pong needs no reply.


async def _messages(socket: web.WebSocketResponse) -> AsyncIterator[bytes]:
    """Yield each message until the socket closes. The Python client sends text where it was given a str."""
    async for message in socket:
        if message.type in (WSMsgType.BINARY, WSMsgType.TEXT) and message.data:
            yield message.data.encode() if message.type is WSMsgType.TEXT else message.data

"""The HTTPS listener, which passes each request to `ApiHandler`."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from covey.api.errors import BadRequest, TooManyRequests
from covey.apiserver.http import codec
from covey.apiserver.http.connections import Connection, Connections
from covey.apiserver.http.detached_response import DetachedResponse
from covey.apiserver.http.handler import ApiHandler, PostRoutes, WaitForNetwork
from covey.apiserver.local_client import LocalClient
from covey.apiserver.outbound import load_key
from covey.client.pod_streams import PodStreams

MAX_LINE_BYTES = 128 * 1024  # the URL, and each header


class _HttpConnection(web.RequestHandler):
    __slots__ = ("accepted", "upgraded")
    accepted: Connection
    #: Once set, it gets the connection's bytes, which are then no longer HTTP.
    upgraded: asyncio.StreamReader | None

    def data_received(self, data: bytes) -> None:
        if self.upgraded is None:
            super().data_received(data)
        else:
            self.upgraded.feed_data(data)

    def hand_over(self, protocol: asyncio.Protocol) -> None:
        """Gives the connection to another protocol. To aiohttp it looks as if the client had left."""
        transport, self.transport = self.accepted.transport, None
        transport.set_protocol(protocol)
        transport.resume_reading()
        self.connection_lost(None)

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """Answer malformed HTTP with a Status, and log no traceback for a client that disconnected."""
        if isinstance(exc, ConnectionError):
            raise exc
        if status != 400:
            return super().handle_error(request, status, exc, message)
        cause = (message or "").partition("\n")[0][:200].encode(errors="replace").decode()
        response = codec.respond(BadRequest(f"malformed HTTP request: {cause}").status(), status)
        response.force_close()
        return response


@asynccontextmanager
async def serve(
    client: LocalClient,
    sockets: Sequence[socket.socket],
    streams: PodStreams | None,
    network_settled: WaitForNetwork | None = None,
    post_routes: PostRoutes | None = None,
) -> AsyncIterator[None]:
    """Serve the API over TLS on bound sockets, which are closed afterwards."""
    loop = asyncio.get_running_loop()

    def new_request(*parts: Any) -> web.Request:
        message, payload, protocol, writer, task = parts
        return web.Request(
            message, payload, protocol, writer, task, loop, client_max_size=codec.MAX_BODY_BYTES
        )

    def new_connection(accepted: Connection) -> _HttpConnection:
        protocol = _HttpConnection(
            server,
            loop=loop,
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            max_line_size=MAX_LINE_BYTES,
            max_field_size=MAX_LINE_BYTES,
        )
        protocol.accepted, protocol.upgraded = accepted, None
        return protocol

    async def handle(request: Any) -> web.StreamResponse:
        accepted = request.protocol.accepted
        try:
            connections.begin_request(accepted, request)
        except TooManyRequests as error:
            response = codec.respond(error.status(), error.code)
            response.force_close()
            return response
        try:
            answer = await handler.handle(request)
        except BaseException:
            connections.end_request(accepted)
            raise
        if isinstance(answer, DetachedResponse):
            request.protocol.hand_over(answer.protocol)
        else:
            connections.end_request(accepted)
        return answer

    handler = ApiHandler(client, streams, network_settled, post_routes or {})
    server: web.Server = web.Server(handle, request_factory=new_request, handler_cancellation=True)
    connections = Connections(new_connection, _tls_context(client.credentials.server_pem))
    aggregating = asyncio.create_task(handler.run_aggregator())
    try:
        for bound in sockets:
            connections.listen(bound)
        yield
    finally:
        aggregating.cancel()
        await connections.close()
        await server.shutdown(timeout=1)


def _tls_context(pem: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.num_tickets = 0
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_alpn_protocols(["http/1.1"])
    load_key(context, pem)
    return context

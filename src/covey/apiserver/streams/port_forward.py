"""Serves `pods/portforward`: SPDY streams, raw or in a WebSocket, or a WebSocket's numbered channels."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from aiohttp import WSCloseCode, web

from covey.api.errors import ApiError, BadRequest
from covey.api.objects import Key
from covey.apiserver.http.connections import hold_descriptors
from covey.apiserver.request_info import parse_port
from covey.apiserver.streams import spdy
from covey.apiserver.streams.peer import CHUNK_BYTES, Peer, open_spdy, spdy_response, wants_spdy
from covey.apiserver.streams.websocket import (
    V4,
    V5,
    negotiate_subprotocol,
    open_websocket,
)
from covey.client.pod_streams import PodStreams

SPDY = "SPDY/3.1+portforward.k8s.io"
MAX_CONNECTIONS = 1000
_MAX_PORTS = 127  # Two channels each, numbered by one byte.
_Send = Callable[[bytes], Awaitable[None]]


async def serve_port_forward(request: web.Request, streams: PodStreams, pod: Key) -> web.StreamResponse:
    forwarder = _Forwarder(request, streams, pod)
    if wants_spdy(request):
        async with open_spdy(response := spdy_response(request, "portforward.k8s.io"), request) as peer:
            try:
                with suppress(spdy.ProtocolError):
                    await _SpdySession(peer, forwarder).serve()
            finally:
                await forwarder.close()
        return response
    socket, protocol = negotiate_subprotocol(request, SPDY, V5, V4, "")
    ports = [] if protocol == SPDY else _requested_ports(request)
    async with open_websocket(socket, request) as peer:
        try:
            if protocol == SPDY:
                await _SpdySession(peer, forwarder).serve()
            else:
                await _serve_channels(peer, forwarder, ports)
        except spdy.ProtocolError as error:
            await socket.close(code=WSCloseCode.PROTOCOL_ERROR, message=str(error).encode())
        finally:
            await forwarder.close()
    return socket


def _requested_ports(request: web.Request) -> list[int]:
    words = ",".join(request.query.getall("ports", [])).split(",")
    ports = list(filter(None, map(parse_port, words)))
    if len(ports) != len(words) or len(ports) > _MAX_PORTS:
        raise BadRequest(f'query parameter "ports" must list 1 to {_MAX_PORTS} ports, each from 1 to 65535')
    return ports


class _PodConnection:
    """One TCP connection to the pod. Neither framing has flow control, so `feed` waits for a slow pod."""

    def __init__(self) -> None:
        self._from_client: asyncio.Queue[bytes] = asyncio.Queue(maxsize=4)
        self._ended = False

    async def feed(self, data: bytes) -> None:
        """Queue data for the pod. Empty data closes the client's half of the connection."""
        if not self._ended:
            await self._from_client.put(data)

    async def relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, send: _Send) -> None:
        upload = asyncio.create_task(self._upload(writer))
        try:
            while data := await reader.read(CHUNK_BYTES):
                await send(data)
        except BaseException:
            writer.transport.abort()  # `close` would wait for a pod that may never read again.
            raise
        finally:
            upload.cancel()
            writer.close()

    async def _upload(self, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, RuntimeError):  # uvloop raises RuntimeError on a closed transport.
            while data := await self._from_client.get():
                writer.write(data)
                await writer.drain()
            writer.write_eof()
        self.discard_input()

    def discard_input(self) -> None:
        self._ended = True
        while not self._from_client.empty():  # Wakes a blocked `feed`.
            self._from_client.get_nowait()


class _Forwarder:
    """The pod connections of one request."""

    def __init__(self, request: web.Request, streams: PodStreams, pod: Key) -> None:
        self._request, self._streams, self._pod = request, streams, pod
        self.tasks: dict[_PodConnection, asyncio.Task[None]] = {}

    def open(self, port: int, send: _Send, finish: _Send) -> _PodConnection:
        """Connect to a port. `finish` is called once the pod's side has ended, with the error if there was
        one."""
        connection = _PodConnection()
        task = self.tasks[connection] = asyncio.create_task(self._run(connection, port, send, finish))
        task.add_done_callback(lambda _: self._forget(connection))
        return connection

    def _forget(self, connection: _PodConnection) -> None:
        connection.discard_input()
        del self.tasks[connection]

    async def _run(self, connection: _PodConnection, port: int, send: _Send, finish: _Send) -> None:
        problem = ""
        try:
            with hold_descriptors(self._request, 1):
                reader, writer = await self._streams.connect(self._pod, port)
                with suppress(OSError):
                    await connection.relay(reader, writer, send)
        except (ApiError, OSError) as error:
            problem = f"error forwarding port {port} to pod {self._pod}: {error}"
        with suppress(ConnectionError):
            await finish(problem.encode())

    def abort(self, connection: _PodConnection) -> None:
        if task := self.tasks.get(connection):
            task.cancel()

    async def close(self) -> None:
        for task in self.tasks.values():
            task.cancel()
        await asyncio.gather(*self.tasks.values(), return_exceptions=True)


async def _serve_channels(peer: Peer, forwarder: _Forwarder, ports: list[int]) -> None:
    """The nth port has data on channel 2n and errors on 2n + 1. Each channel starts with its port."""

    async def send(channel: int, data: bytes) -> None:
        if data:
            await peer.send(bytes([channel]) + data)

    async def upload() -> None:
        async for message in peer.received:
            if message[0] == 255 and (closed := connections.get(message[-1])):
                await closed.feed(b"")
            elif message[1:] and (connection := connections.get(message[0])):
                await connection.feed(message[1:])

    for channel in range(2 * len(ports)):
        await send(channel, ports[channel // 2].to_bytes(2, "little"))
    connections = {
        2 * n: forwarder.open(port, partial(send, 2 * n), partial(send, 2 * n + 1))
        for n, port in enumerate(ports)
    }
    tasks = [asyncio.create_task(upload()), asyncio.create_task(asyncio.wait(list(forwarder.tasks.values())))]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _SpdySession:
    """kubectl opens an error stream and a data stream, under one request id, for each connection."""

    def __init__(self, peer: Peer, forwarder: _Forwarder) -> None:
        self._peer, self._forwarder = peer, forwarder
        self._framer = spdy.Framer()
        self._unpaired: dict[str, dict[str, int]] = {}  # request id -> stream type -> stream
        self._by_data_stream: dict[int, _PodConnection] = {}

    async def serve(self) -> None:
        async for message in self._peer.received:
            for frame in self._framer.receive(message):
                match frame:
                    case spdy.SynStream():
                        await self._open(frame)
                    case spdy.Data():
                        await self._feed(frame)
                    case spdy.RstStream(stream) if stream in self._by_data_stream:
                        self._forwarder.abort(self._by_data_stream.pop(stream))
                    case spdy.Ping():
                        await self._peer.send(spdy.ping_frame(frame))
                    case spdy.GoAway():
                        return

    async def _open(self, frame: spdy.SynStream) -> None:
        kind, request, port = (frame.headers.get(name, "") for name in ("streamtype", "requestid", "port"))
        number = parse_port(port)
        full = len(self._unpaired) + len(self._forwarder.tasks) >= MAX_CONNECTIONS
        if kind not in ("data", "error") or number is None or (full and request not in self._unpaired):
            await self._peer.send(spdy.refused_stream_frame(frame.stream))
            return
        await self._peer.send(self._framer.reply(frame.stream))
        pair = self._unpaired.setdefault(request, {})
        pair[kind] = frame.stream
        if len(pair) == 2:
            del self._unpaired[request]
            send = partial(self._send, pair["data"])
            finish = partial(self._finish, pair["data"], pair["error"])
            self._by_data_stream[pair["data"]] = self._forwarder.open(number, send, finish)

    async def _feed(self, frame: spdy.Data) -> None:
        if connection := self._by_data_stream.get(frame.stream):
            if frame.data:
                await connection.feed(frame.data)
            if frame.last:
                await connection.feed(b"")

    async def _send(self, stream: int, data: bytes) -> None:
        await self._peer.send(spdy.data_frame(stream, data))

    async def _finish(self, data_stream: int, error_stream: int, problem: bytes) -> None:
        self._by_data_stream.pop(data_stream, None)
        report = spdy.data_frame(error_stream, problem) if problem else b""
        ends = (spdy.data_frame(stream, b"", last=True) for stream in (data_stream, error_stream))
        await self._peer.send(report + b"".join(ends))

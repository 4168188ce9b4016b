"""The client's side of exec, attach and port forwarding over WebSocket, like client-go's `remotecommand` and
`portforward`. A message's first byte is its channel."""

import asyncio
from contextlib import suppress
from typing import Any

import aiohttp
import orjson

from covey.api.errors import ApiError, Unavailable
from covey.api.objects import dig
from covey.client.pod_streams import Channel

#: In order of preference. Only v5 can close one direction and keep the other open.
PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")
_STDIN, _STATUS, _RESIZE, _CLOSE = 0, 3, 4, 255
_DATA, _ERROR = 0, 1
_CHUNK = 64 * 1024


async def _receive(socket: aiohttp.ClientWebSocketResponse) -> tuple[int, bytes] | None:
    while (message := await socket.receive()).type is aiohttp.WSMsgType.BINARY:
        if len(message.data) > 1:
            return message.data[0], message.data[1:]
    return None


async def _send(socket: aiohttp.ClientWebSocketResponse, channel: int, data: bytes) -> None:
    for start in range(0, len(data), _CHUNK):
        await socket.send_bytes(bytes([channel]) + data[start : start + _CHUNK])


class WebSocketExecSession:
    """An `ExecSession` with a command in a remote pod."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self._status = b""

    async def write(self, data: bytes) -> None:
        await self._send_unless_closed(_STDIN, data)

    async def close_stdin(self) -> None:
        if self._socket.protocol == PROTOCOLS[0]:
            await self._send_unless_closed(_CLOSE, bytes([_STDIN]))

    async def resize(self, width: int, height: int) -> None:
        await self._send_unless_closed(_RESIZE, orjson.dumps({"Width": width, "Height": height}))

    async def read(self) -> tuple[Channel, bytes] | None:
        while message := await _receive(self._socket):
            channel, data = message
            if channel == _STATUS:
                self._status += data
            elif channel in (Channel.STDOUT, Channel.STDERR):
                return Channel(channel), data
        return None

    async def wait(self) -> int:
        while await self.read():
            pass
        try:
            status = orjson.loads(self._status)
        except orjson.JSONDecodeError:
            raise Unavailable("the connection ended before the command did") from None
        if status.get("status") == "Success":
            return 0
        for cause in dig(status, "details", "causes", default=()):
            if cause.get("reason") == "ExitCode":
                return int(cause["message"])
        raise ApiError.from_status(status)

    async def close(self) -> None:
        await self._socket.close()

    async def _send_unless_closed(self, channel: int, data: bytes) -> None:
        with suppress(ConnectionError):  # a command may end without reading its input
            await _send(self._socket, channel, data)


class _PortForwardTransport(asyncio.Transport):
    """One forwarded port, with back-pressure both ways."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse, protocol: asyncio.Protocol) -> None:
        super().__init__()
        self._socket, self._protocol = socket, protocol
        self._outgoing = bytearray()
        self._must_send, self._may_read = asyncio.Event(), asyncio.Event()
        self._may_read.set()
        self._paused = self._eof = self._closing = False
        protocol.connection_made(self)
        self._task = asyncio.create_task(self._run())

    def write(self, data: "bytes | bytearray | memoryview[Any]") -> None:
        if self._closing:
            return
        self._outgoing += data
        self._must_send.set()
        if len(self._outgoing) > _CHUNK and not self._paused:
            self._paused = True
            self._protocol.pause_writing()

    def can_write_eof(self) -> bool:
        return self._socket.protocol == PROTOCOLS[0]

    def write_eof(self) -> None:
        self._eof = self.can_write_eof()
        self._must_send.set()

    def close(self) -> None:
        self._closing = True
        self._must_send.set()

    def abort(self) -> None:
        self._outgoing.clear()
        self.close()

    def is_closing(self) -> bool:
        return self._closing

    def pause_reading(self) -> None:
        self._may_read.clear()

    def resume_reading(self) -> None:
        self._may_read.set()

    async def _run(self) -> None:
        receiving, failure = asyncio.create_task(self._receive()), None
        try:
            with suppress(ConnectionError):
                await self._send()
                if not receiving.done():
                    return
            failure = await receiving  # the peer is gone, but what it sent is still to be read
        finally:
            self._closing = True
            receiving.cancel()
            self._protocol.connection_lost(failure)
            await self._socket.close()

    async def _send(self) -> None:
        while self._outgoing or not self._closing:
            if self._outgoing:
                data, self._outgoing = bytes(self._outgoing), bytearray()
                await _send(self._socket, _DATA, data)
            elif self._paused:
                self._paused = False
                self._protocol.resume_writing()
            elif self._eof:
                self._eof = False
                await _send(self._socket, _CLOSE, bytes([_DATA]))
            else:
                self._must_send.clear()
                await self._must_send.wait()

    async def _receive(self) -> ConnectionError | None:
        unopened, error_text = {_DATA, _ERROR}, b""
        while message := await _receive(self._socket):
            channel, data = message
            if channel in unopened:  # each channel begins with the port's number
                unopened.remove(channel)
                data = data[2:]
            if channel == _DATA and data:
                self._protocol.data_received(data)
                await self._may_read.wait()
            elif channel == _ERROR:
                error_text += data
            elif (channel, data) == (_CLOSE, bytes([_DATA])):
                self._protocol.eof_received()
        self.abort()
        return ConnectionResetError(error_text.decode(errors="replace")) if error_text else None


def open_port_forward(
    socket: aiohttp.ClientWebSocketResponse,
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Streams for one forwarded port. The protocol does not confirm a connection, so a refused one fails at
    the first read."""
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    return reader, asyncio.StreamWriter(
        _PortForwardTransport(socket, protocol), protocol, reader, asyncio.get_running_loop()
    )

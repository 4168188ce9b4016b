"""Copies bytes between TCP connections, for node ports, egress and `covey forward`."""

import asyncio
import logging
import socket
import struct
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress

from covey.api.errors import ApiError
from covey.linux.descriptors import BUDGET

log = logging.getLogger(__name__)

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]
#: Opens the upstream connection for a client that has just been accepted.
Dial = Callable[[asyncio.StreamWriter], Awaitable[Connection]]

_CHUNK = 256 * 1024
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


async def serve(listener: socket.socket, dial: Dial, source: Hashable = None) -> None:
    """Relay each connection to a bound socket. Cancelling closes the socket and the connections.

    Descriptors count against `source`, or else the pod that connects. Past its share, it is reset.
    """
    relays: set[asyncio.Task[None]] = set()

    def on_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = writer.get_extra_info("peername")
        if not client or not BUDGET.take(holder := source or ("pod", client[0]), 2):
            _reset(writer)
            return
        task = asyncio.create_task(_relay((reader, writer), dial))
        relays.add(task)
        task.add_done_callback(relays.discard)
        task.add_done_callback(lambda _: BUDGET.give_back(holder, 2))

    server = await asyncio.start_server(on_connection, sock=listener, limit=_CHUNK, backlog=1024)
    try:
        await asyncio.Future()
    finally:
        server.close()
        for task in relays:
            task.cancel()
        await asyncio.gather(*relays, return_exceptions=True)


async def connect(unconnected: socket.socket, address: tuple[str, int]) -> Connection:
    """Connects a socket, from the network namespace in which it was made."""
    try:
        unconnected.setblocking(False)
        await asyncio.get_running_loop().sock_connect(unconnected, address)
    except BaseException:
        unconnected.close()
        raise
    return await asyncio.open_connection(sock=unconnected, limit=_CHUNK)


async def _relay(client: Connection, dial: Dial) -> None:
    writers, end = [client[1]], _reset
    try:
        upstream = await dial(client[1])
        writers.append(upstream[1])
        async with asyncio.TaskGroup() as group:
            group.create_task(_copy(client[0], upstream[1]))
            group.create_task(_copy(upstream[0], client[1]))
        end = _close
    except* (OSError, ApiError) as failures:
        log.debug("relaying a connection: %s", failures.exceptions[0])
    finally:
        for writer in writers:
            end(writer)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while True:
        data = await reader.read(_CHUNK)
        if writer.is_closing():
            raise ConnectionResetError("the other side has gone")
        if not data:
            return writer.write_eof() if writer.can_write_eof() else writer.close()
        writer.write(data)
        await writer.drain()


def _close(writer: asyncio.StreamWriter) -> None:
    writer.close()


def _reset(writer: asyncio.StreamWriter) -> None:
    """Closes with an RST, so that a failure does not look like a clean end of data."""
    with suppress(OSError):
        if not writer.is_closing() and (raw := writer.get_extra_info("socket")):
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
    writer.transport.abort()

"""Accepts the API server's connections, and holds each client to its share of the descriptors.

A client is an address, a token and a User-Agent, since all of the host's programs come from one address.
Until its first request, a connection is known only by its address. A client that has had its share loses its
longest idle connection to make room for a new one. If it has none idle, it is refused.
"""

import asyncio
import logging
import socket
import ssl
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial

from aiohttp import web

from covey.api.errors import TooManyRequests
from covey.apiserver.http.tls_transport import TlsTransport
from covey.linux.descriptors import BUDGET

log = logging.getLogger(__name__)

_BACKLOG = 4096
#: Each TLS handshake takes about a millisecond of the event loop.
_ACCEPTS_PER_TURN = 8
_RETRY_SECONDS = 0.1
_TOO_MANY = (
    "this client holds too many connections and streams: close some, or start covey with a higher `ulimit -n`"
)


class Connection:
    """One accepted socket."""

    __slots__ = ("is_known", "source", "transport")
    transport: TlsTransport

    def __init__(self) -> None:
        #: Whom its descriptor is counted against, if anyone.
        self.source: Hashable | None = None
        self.is_known = False


class Connections:
    def __init__(self, new_protocol: Callable[[Connection], asyncio.Protocol], tls: ssl.SSLContext) -> None:
        self._new_protocol, self._tls = new_protocol, tls
        self._loop = asyncio.get_running_loop()
        self._listeners: list[socket.socket] = []
        self._open: set[Connection] = set()
        #: By source, the longest idle first.
        self._idle: dict[Hashable, dict[Connection, None]] = {}

    def listen(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        listener.listen(_BACKLOG)
        self._listeners.append(listener)
        self._resume(listener)

    async def close(self) -> None:
        """Closes the listeners and every connection."""
        while self._listeners:
            self._loop.remove_reader(listener := self._listeners.pop())
            listener.close()
        for connection in self._open:
            connection.transport.abort()
        await asyncio.sleep(0)  # their protocols are told in the next turn

    def begin_request(self, connection: Connection, request: web.BaseRequest) -> None:
        """Raises TooManyRequests if the connection is one too many for its client."""
        if not connection.is_known and connection.source is not None:
            anonymous = connection.source
            self._release(connection)
            if not self._admit(connection, _client_of(request)):
                self._admit_or_drop(connection, anonymous)  # it stays open until it has been told why
                raise TooManyRequests(_TOO_MANY)
            connection.is_known = True
        self._mark_busy(connection)

    def end_request(self, connection: Connection) -> None:
        if connection.source is not None:
            self._idle.setdefault(connection.source, {})[connection] = None

    def _on_closed(self, connection: Connection) -> None:
        self._open.remove(connection)
        self._release(connection)
        del connection.transport  # the two refer to each other

    def _release(self, connection: Connection) -> None:
        if connection.source is not None:
            self._mark_busy(connection)
            BUDGET.give_back(connection.source)
            connection.source = None

    def _resume(self, listener: socket.socket) -> None:
        if listener in self._listeners:
            self._loop.add_reader(listener, self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        for _ in range(_ACCEPTS_PER_TURN):
            try:
                accepted, peer = listener.accept()
            except (BlockingIOError, ConnectionError):
                return
            except OSError as error:  # out of descriptors or memory, so the listener stays readable
                log.warning("the API server cannot accept a connection: %s", error)
                self._loop.remove_reader(listener)
                self._loop.call_later(_RETRY_SECONDS, self._resume, listener)
                return
            with accepted:  # the transport takes over its descriptor
                self._open_connection(accepted, ("api", peer[0]))

    def _open_connection(self, accepted: socket.socket, source: Hashable) -> None:
        connection = Connection()
        if not self._admit(connection, source):
            return
        new_protocol, on_closed = (
            partial(self._new_protocol, connection),
            partial(self._on_closed, connection),
        )
        try:
            connection.transport = TlsTransport(accepted, self._tls, new_protocol, on_closed)
        except OSError:
            self._release(connection)
            return
        self._open.add(connection)
        self.end_request(connection)

    def _admit(self, connection: Connection, source: Hashable) -> bool:
        if not BUDGET.take(source):
            if source not in self._idle:
                return False
            # The descriptor passes from the old connection to the new, so the count stays the same.
            oldest = next(iter(self._idle[source]))
            self._mark_busy(oldest)
            oldest.source = None
            oldest.transport.abort()
        connection.source = source
        return True

    def _admit_or_drop(self, connection: Connection, source: Hashable) -> None:
        if self._admit(connection, source):
            self.end_request(connection)
        else:
            connection.transport.abort()

    def _mark_busy(self, connection: Connection) -> None:
        if (idle := self._idle.get(connection.source)) is not None:
            idle.pop(connection, None)
            if not idle:
                del self._idle[connection.source]


@contextmanager
def hold_descriptors(request: web.BaseRequest, count: int) -> Iterator[None]:
    """Counts what a stream opens against the request's client. Raises TooManyRequests past its share."""
    source = _client_of(request)
    if not BUDGET.take(source, count):
        raise TooManyRequests(_TOO_MANY)
    try:
        yield
    finally:
        BUDGET.give_back(source, count)


def _client_of(request: web.BaseRequest) -> Hashable:
    return "api", request.remote, request.headers.get("Authorization"), request.headers.get("User-Agent")

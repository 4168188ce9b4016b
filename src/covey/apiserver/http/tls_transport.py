"""The server's end of a TLS connection, with OpenSSL reading and writing the socket itself.

The event loop's own TLS transport keeps buffers for each connection, which add 9 KiB to every idle watcher.
"""

import asyncio
import logging
import os
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

log = logging.getLogger(__name__)

_RECORD_BYTES = 16 * 1024  # the most that one read returns
_READS_PER_TURN = 16
#: The protocol is asked to stop writing above the first, and to go on below the second.
_HIGH_WATER, _LOW_WATER = 256 * 1024, 64 * 1024
HANDSHAKE_SECONDS = 60.0
#: After `close`: the time to send what is unsent, and then the time for the client to close.
FLUSH_SECONDS, LINGER_SECONDS = 3600.0, 30.0
_WOULD_BLOCK = (ssl.SSLWantReadError, ssl.SSLWantWriteError, BlockingIOError)


class TlsTransport(asyncio.Transport):
    __slots__ = (
        "_closing", "_deadline", "_fd", "_loop", "_on_closed", "_protocol", "_reading", "_socket", "_unsent",
        "_writing_paused",
    )  # fmt: skip

    def __init__(
        self,
        accepted: socket.socket,
        tls: ssl.SSLContext,
        new_protocol: Callable[[], asyncio.Protocol],
        on_closed: Callable[[], None],
    ) -> None:
        """Makes the protocol once the handshake is done. Raises OSError if the client has already left."""
        accepted.setblocking(False)
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = tls.wrap_socket(accepted, server_side=True, do_handshake_on_connect=False)
        if self.get_extra_info("peername") is None:  # such a socket is given no TLS
            self._socket.close()
            raise ConnectionResetError
        self._fd = self._socket.fileno()  # -1 once it is closed
        self._loop = asyncio.get_running_loop()
        self._on_closed = on_closed
        self._protocol: Any = None
        self._unsent = bytearray()
        self._closing = self._reading = self._writing_paused = False
        self._deadline: asyncio.TimerHandle | None = self._loop.call_later(HANDSHAKE_SECONDS, self.abort)
        self._loop.add_reader(self._fd, self._shake_hands, new_protocol)

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        with suppress(OSError):
            match name:
                case "socket":
                    return self._socket
                case "sslcontext":
                    return self._socket.context
                case "peername":
                    return self._socket.getpeername()
                case "sockname":
                    return self._socket.getsockname()
        return default

    def get_protocol(self) -> asyncio.BaseProtocol:
        return self._protocol  # type: ignore[no-any-return]

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        self._protocol, self._writing_paused = protocol, False

    def is_closing(self) -> bool:
        return self._closing

    def is_reading(self) -> bool:
        return self._reading

    def get_write_buffer_size(self) -> int:
        return len(self._unsent)

    def pause_reading(self) -> None:
        if self._reading:
            self._reading = False
            self._loop.remove_reader(self._fd)

    def resume_reading(self) -> None:
        if not self._reading and not self._closing:
            self._reading = True
            self._loop.add_reader(self._fd, self._read)

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self._closing:
            return
        if not self._unsent:
            if (sent := self._send(data)) == len(data) or self._closing:
                return
            data = memoryview(data)[sent:]
            self._loop.add_writer(self._fd, self._write_unsent)
        self._unsent += data
        if len(self._unsent) > _HIGH_WATER and not self._writing_paused:
            self._writing_paused = True
            self._protocol.pause_writing()

    def close(self) -> None:
        """Sends what is unsent, and then waits for the client to close. To close first, with unread input,
        would reset the connection and lose the last output."""
        if not self._closing:
            self.pause_reading()
            self._closing = True
            self._set_deadline(FLUSH_SECONDS)
            self._loop.add_reader(self._fd, self._discard_input)
            if not self._unsent:
                self._end_output()

    def abort(self, error: Exception | None = None) -> None:
        if self._fd < 0:
            return
        self._loop.remove_reader(self._fd)
        self._loop.remove_writer(self._fd)
        self._set_deadline(None)
        self._socket.close()
        self._fd, self._closing, self._reading, self._unsent = -1, True, False, bytearray()
        self._loop.call_soon(self._report_closed, error)

    def _set_deadline(self, seconds: float | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None if seconds is None else self._loop.call_later(seconds, self.abort)

    def _report_closed(self, error: Exception | None) -> None:
        self._on_closed()
        protocol, self._protocol = self._protocol, None
        if protocol:
            protocol.connection_lost(error)

    def _shake_hands(self, new_protocol: Callable[[], asyncio.Protocol]) -> None:
        self._loop.remove_writer(self._fd)
        try:
            self._socket.do_handshake()
        except ssl.SSLWantReadError:
            return
        except ssl.SSLWantWriteError:
            self._loop.add_writer(self._fd, self._shake_hands, new_protocol)
            return
        except OSError:  # the client left, or does not speak TLS
            self._discard_input()  # or it would get a reset in place of OpenSSL's alert
            self.abort()
            return
        self._set_deadline(None)
        self._protocol = new_protocol()
        self.resume_reading()
        self._protocol.connection_made(self)
        self._abort_if_reset()

    def _read(self) -> None:
        """Each read takes a whole record, so nothing is left inside OpenSSL, where the loop cannot see it."""
        for _ in range(_READS_PER_TURN):
            try:
                data = self._socket.read(_RECORD_BYTES)
            except _WOULD_BLOCK:
                return
            except OSError as error:
                self.abort(ConnectionResetError(str(error)))
                return
            if not data:
                self.close()
                if not self._unsent:
                    self.abort()  # the client has closed, so there is nothing to wait for
                return
            try:
                self._protocol.data_received(data)
            except Exception as error:
                log.exception("reading from an API client")
                self.abort(error)
            if len(data) < _RECORD_BYTES or not self._reading:
                break
        self._abort_if_reset()

    def _abort_if_reset(self) -> None:
        """uvloop calls a reader only once for a socket that has an error, even if data came before it."""
        if self._fd >= 0 and (code := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
            self.abort(ConnectionResetError(code, os.strerror(code)))

    def _send(self, data: bytes | bytearray | memoryview) -> int:
        """Returns how much the socket took. OpenSSL must be offered the rest again, unchanged."""
        sent = 0
        try:
            with memoryview(data) as view:
                while sent < len(view):
                    with view[sent:] as rest:
                        sent += self._socket.write(rest)
        except _WOULD_BLOCK:
            pass
        except OSError as error:
            self.abort(ConnectionResetError(str(error)))
        return sent

    def _write_unsent(self) -> None:
        unsent = self._unsent
        del unsent[: self._send(unsent)]
        if self._fd < 0:
            return
        if not unsent:
            self._loop.remove_writer(self._fd)
            if self._closing:
                self._end_output()
        if self._writing_paused and len(unsent) <= _LOW_WATER:
            self._writing_paused = False
            self._protocol.resume_writing()

    def _end_output(self) -> None:
        self._set_deadline(LINGER_SECONDS)
        with suppress(OSError):
            self._socket.unwrap()  # it sends close_notify, and raises since the client's has yet to come
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        self._loop.add_reader(self._fd, self._discard_input)

    def _discard_input(self) -> None:
        try:
            if socket.socket.recv(self._socket, 4 * _RECORD_BYTES):  # not worth decrypting
                self._abort_if_reset()
                return
        except BlockingIOError:
            return
        except OSError:
            self._unsent.clear()
        if self._unsent:  # the client has only stopped writing
            self._loop.remove_reader(self._fd)
        else:
            self.abort()

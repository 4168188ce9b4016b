"""The host's name servers: which to ask first, and the exchange with one."""

import asyncio
import math
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from time import monotonic

from covey.dns import codec
from covey.dns.codec import Rcode
from covey.linux.threads import ThreadPool

_RESOLV_CONF = Path("/etc/resolv.conf")
_SECONDS_PER_SERVER = 2
_RELOAD_SECONDS = 1  # a laptop changes networks
_HEALTH_CHECK_SECONDS = 5
_MAX_SERVERS = 3
_TRY_THE_NEXT = (Rcode.SERVFAIL, Rcode.NOTIMP, Rcode.REFUSED)  # as glibc does


def nameservers(resolv_conf: str) -> list[str]:
    lines = (line.split() for line in resolv_conf.splitlines())
    servers = [words[1] for words in lines if len(words) > 1 and words[0] == "nameserver"]
    return servers[:_MAX_SERVERS] or ["127.0.0.1"]


def _read_nameservers() -> list[str]:
    try:
        return nameservers(_RESOLV_CONF.read_text(errors="replace"))
    except OSError:
        return nameservers("")


class Upstreams:
    def __init__(self) -> None:
        #: For reading files. It starts with the first forwarded query.
        self.thread = ThreadPool("dns")
        self._servers: asyncio.Future[list[str]] | None = None
        self._read_at = -math.inf
        #: When each server that gave no answer, by UDP or by TCP, was last asked.
        self._dead: dict[tuple[str, bool], float] = {}
        self._health_checks: set[asyncio.Task[bytes | None]] = set()

    async def query(self, packet: bytes, *, stream: bool) -> bytes | None:
        """Asks each server in turn, dead ones last. If all fail, it returns the last error."""
        servers = sorted(await self._current_servers(), key=lambda server: (server, stream) in self._dead)
        with_random_id = secrets.token_bytes(2) + packet[2:]
        for server in servers[1:]:
            self._check_health(server, with_random_id, stream)
        response = None
        for server in servers:
            if response and (server, stream) in self._dead:
                break
            response = await self._ask(server, with_random_id, stream) or response
            if response and response[3] & 0xF not in _TRY_THE_NEXT:
                break
        return response and packet[:2] + response[2:]

    async def _current_servers(self) -> list[str]:
        if self._servers is None or (self._servers.done() and monotonic() - self._read_at > _RELOAD_SECONDS):
            self._servers = asyncio.wrap_future(self.thread.submit(_read_nameservers))
            self._read_at = monotonic()
        return await asyncio.shield(self._servers)

    def _check_health(self, server: str, packet: bytes, stream: bool) -> None:
        """Now and then a dead server gets a copy of a query, for which no client waits."""
        if monotonic() - self._dead.get((server, stream), math.inf) > _HEALTH_CHECK_SECONDS:
            self._dead[server, stream] = monotonic()
            task = asyncio.create_task(self._ask(server, packet, stream))
            self._health_checks.add(task)
            task.add_done_callback(self._health_checks.discard)

    async def _ask(self, server: str, packet: bytes, stream: bool) -> bytes | None:
        with suppress(OSError, EOFError):
            async with asyncio.timeout(_SECONDS_PER_SERVER):
                response = await (_over_tcp if stream else _over_udp)(server, packet)
            if _is_response_to(response, packet):
                self._dead.pop((server, stream), None)
                return response
        self._dead[server, stream] = monotonic()
        return None


def _is_response_to(response: bytes, packet: bytes) -> bool:
    return len(response) >= codec.HEADER.size and response[:2] == packet[:2] and not codec.is_query(response)


async def _over_udp(server: str, packet: bytes) -> bytes:
    family, kind, _, _, address = socket.getaddrinfo(
        server, 53, 0, socket.SOCK_DGRAM, 0, socket.AI_NUMERICHOST
    )[0]
    with socket.socket(family, kind | socket.SOCK_NONBLOCK) as udp:
        udp.connect(address)
        udp.send(packet)
        return await asyncio.get_running_loop().sock_recv(udp, codec.MAX_MESSAGE)


async def _over_tcp(server: str, packet: bytes) -> bytes:
    reader, writer = await asyncio.open_connection(server, 53, flags=socket.AI_NUMERICHOST)
    try:
        writer.write(len(packet).to_bytes(2) + packet)
        return await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
    finally:
        writer.close()

"""Asks the host's resolver about names outside the cluster, like CoreDNS's `forward` plugin."""

import asyncio
import secrets
import socket
from contextlib import suppress
from pathlib import Path

from covey.dns import codec
from covey.dns.codec import Name, Query, Rcode, Reply

_RESOLV_CONF = Path("/etc/resolv.conf")
_SECONDS_PER_SERVER = 2
_MAX_SERVERS = 3


def nameservers(resolv_conf: str) -> list[str]:
    lines = (line.split() for line in resolv_conf.splitlines())
    servers = [words[1] for words in lines if len(words) > 1 and words[0] == "nameserver"]
    return servers[:_MAX_SERVERS] or ["127.0.0.1"]


async def forward(query: Query, packet: bytes, *, stream: bool) -> bytes:
    """Returns the resolver's own answer, fetched over the transport that the client chose."""
    response = await _query_upstream(packet, stream=stream)
    if response is None:
        return codec.render(query, Reply(Rcode.SERVFAIL), query.udp_size)
    if not stream and len(response) > query.udp_size:
        header = codec.HEADER.pack(query.id, int.from_bytes(response[2:4]) | 0x200, 1, 0, 0, 0)
        return header + query.question
    return response


async def follow_cname(cnames: Reply, target: Name, type_: int) -> Reply:
    """Appends to `cnames` the records of the outside name that they lead to."""
    # Moving records between messages means undoing name compression in every type of record.
    import dns.exception
    import dns.message

    question = codec.encode_name(target) + type_.to_bytes(2) + codec.INTERNET.to_bytes(2)
    packet = codec.HEADER.pack(0, 0x100, 1, 0, 0, 0) + question
    response = await _query_upstream(packet, stream=False)
    if response and codec.is_truncated(response):
        response = await _query_upstream(packet, stream=True)
    try:
        message = dns.message.from_wire(response or b"")
    except dns.exception.DNSException:
        return Reply(Rcode.SERVFAIL)
    found = [
        codec.record(
            tuple(x.decode("latin-1") for x in rrset.name.labels[:-1]), rrset.rdtype, data.to_wire() or b""
        )
        for rrset in message.answer
        for data in rrset
    ]
    return Reply(message.rcode(), [*cnames.answers, *found], () if found else cnames.authority)


async def _query_upstream(packet: bytes, *, stream: bool) -> bytes | None:
    try:  # read each time: a laptop changes networks
        servers = nameservers(_RESOLV_CONF.read_text(errors="replace"))
    except OSError:
        servers = nameservers("")
    with_random_id = secrets.token_bytes(2) + packet[2:]
    for server in servers:
        with suppress(OSError, EOFError):
            async with asyncio.timeout(_SECONDS_PER_SERVER):
                response = await (_over_tcp if stream else _over_udp)(server, with_random_id)
            if _is_response_to(response, with_random_id):
                return packet[:2] + response[2:]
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

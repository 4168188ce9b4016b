"""The transport against asyncio's own TLS client."""

import asyncio
import random
import socket
import ssl
import struct
from contextlib import AsyncExitStack

import pytest
import uvloop

from covey.apiserver.auth.certificates import issue_certificates
from covey.apiserver.http import tls_transport
from covey.apiserver.http.tls_transport import TlsTransport
from covey.apiserver.outbound import load_key
from tests.support.waiting import eventually

AUTHORITY, KEY = issue_certificates()
BULK = random.Random(1).randbytes(8 << 20)  # more than the sockets' buffers hold


class Recorder(asyncio.Protocol):
    def __init__(self):
        self.received, self.events = bytearray(), []

    def connection_made(self, transport):
        self.events.append("made")

    def data_received(self, data):
        self.received += data

    def pause_writing(self):
        self.events.append("pause")

    def resume_writing(self):
        self.events.append("resume")

    def connection_lost(self, error):
        self.events.append("lost")


def server_context():
    load_key(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), KEY)
    context.num_tickets = 0
    return context


def socket_pair():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return socket.create_connection(listener.getsockname()), listener.accept()[0]


def reset(client):
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()


@pytest.fixture
async def connect():
    """Returns the server's transport and protocol, and the client's streams."""
    server = server_context()

    async def connect(version=ssl.TLSVersion.TLSv1_3):
        ours, accepted = socket_pair()
        protocol = Recorder()
        transport = TlsTransport(accepted, server, lambda: protocol, lambda: protocol.events.append("closed"))
        stack.callback(transport.abort)
        secure = {}
        if version:
            secure = {"ssl": ssl.create_default_context(cadata=AUTHORITY), "server_hostname": "localhost"}
            secure["ssl"].maximum_version = version
        reader, writer = await asyncio.open_connection(sock=ours, **secure)
        stack.callback(writer.transport.abort)
        if version:
            await eventually(lambda: protocol.events == ["made"])
        return transport, protocol, reader, writer

    async with AsyncExitStack() as stack:
        yield connect


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
async def test_bytes_arrive_whole_and_in_order_both_ways(connect, version):
    transport, protocol, reader, writer = await connect(version)
    sizes, start = random.Random(2), 0
    while start < len(BULK):
        piece = BULK[start : (start := start + sizes.choice([0, 1, 16_383, 16_384, 16_385, 300_000]))]
        transport.write(piece)
        writer.write(piece)
    assert protocol.events == ["made", "pause"]
    assert await reader.readexactly(len(BULK)) == BULK
    await eventually(lambda: len(protocol.received) == len(BULK))
    assert protocol.received == BULK
    assert (protocol.events, transport.get_write_buffer_size()) == (["made", "pause", "resume"], 0)


async def test_what_came_while_reading_was_paused_is_read_afterwards(connect):
    transport, protocol, reader, writer = await connect()
    transport.pause_reading()
    writer.write(BULK[:40_000])
    transport.write(b"!")
    assert (await reader.readexactly(1), protocol.received) == (b"!", b"")
    transport.resume_reading()
    await eventually(lambda: protocol.received == BULK[:40_000])


async def test_closing_with_unread_input_loses_no_output(connect):
    transport, protocol, reader, writer = await connect()
    transport.pause_reading()
    writer.write(BULK)
    transport.write(BULK)
    transport.close()
    transport.write(b"too late")
    assert await reader.read() == BULK
    await eventually(lambda: protocol.events[-2:] == ["closed", "lost"])


@pytest.mark.parametrize("unsent", [b"", BULK], ids=["idle", "writing"])
@pytest.mark.parametrize("leave", ["close", "abort"])
async def test_a_client_that_leaves_is_reported_once(connect, leave, unsent):
    transport, protocol, _, writer = await connect()
    transport.write(unsent)
    getattr(writer.transport, leave)()
    await eventually(lambda: "lost" in protocol.events)
    transport.close()
    transport.abort()
    await asyncio.sleep(0)
    assert [event for event in protocol.events if event in ("closed", "lost")] == ["closed", "lost"]


async def test_a_client_that_never_shakes_hands_is_dropped(connect, monkeypatch):
    monkeypatch.setattr(tls_transport, "HANDSHAKE_SECONDS", 0.01)
    _, protocol, reader, _ = await connect(None)
    assert await reader.read() == b""
    assert protocol.events == ["closed"]


async def test_a_client_that_never_reads_the_last_output_is_dropped(connect, monkeypatch):
    monkeypatch.setattr(tls_transport, "FLUSH_SECONDS", 0.01)
    transport, protocol, _, _ = await connect()
    transport.write(BULK)
    transport.close()
    await eventually(lambda: protocol.events == ["made", "pause", "closed", "lost"])


async def test_the_wait_for_the_client_to_close_begins_once_the_output_is_sent(connect, monkeypatch):
    monkeypatch.setattr(tls_transport, "LINGER_SECONDS", 0)
    transport, _, reader, _ = await connect()
    transport.write(BULK)
    transport.close()
    assert await reader.read() == BULK


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("closing", [False, True])
def test_a_reset_that_comes_with_the_last_data_is_seen(run, closing, monkeypatch):
    monkeypatch.setattr(tls_transport, "LINGER_SECONDS", 3600)

    async def scenario():
        ours, accepted = socket_pair()
        protocol = Recorder()
        transport = TlsTransport(accepted, server_context(), lambda: protocol, lambda: None)
        context = ssl.create_default_context(cadata=AUTHORITY)
        client = await asyncio.to_thread(context.wrap_socket, ours, server_hostname="localhost")
        await eventually(lambda: protocol.events == ["made"])
        if closing:
            transport.close()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.sendall(b"half a request")
        reset(client)
        await eventually(lambda: protocol.events == ["made", "lost"])

    run(scenario())


async def test_a_client_that_left_before_it_was_accepted_is_refused():
    ours, accepted = socket_pair()
    ours.shutdown(socket.SHUT_WR)
    reset(ours)
    with accepted, pytest.raises(ConnectionError):
        TlsTransport(accepted, server_context(), Recorder, lambda: None)

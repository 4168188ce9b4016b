import asyncio
import ssl
from contextlib import AsyncExitStack

import pytest

from covey.apiserver.http import connections
from covey.linux.descriptors import DescriptorBudget
from tests.support.waiting import eventually

BUDGET, SHARE = 16, 12
WATCH = "/api/v1/pods?watch=1"


@pytest.fixture
def budget(monkeypatch):
    monkeypatch.setattr(connections, "BUDGET", budget := DescriptorBudget(BUDGET))
    return budget


@pytest.fixture
async def connect(budget, served):
    """Opens a connection, and makes one request on it if given a path. Returns the status and the streams."""
    context = ssl.create_default_context(cadata=served.client.credentials.ca_pem)
    port, token = int(served.url.rpartition(":")[2]), served.client.credentials.admin_token

    async def connect(path=None, agent="leaker"):
        reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=context if path else None)
        stack.callback(writer.transport.abort)
        if not path:
            return None, reader, writer
        headers = f"Host: a\r\nUser-Agent: {agent}\r\nAuthorization: Bearer {token}\r\n"
        writer.write(f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode())
        return int((await reader.readuntil(b"\r\n\r\n")).split()[1]), reader, writer

    async with AsyncExitStack() as stack:
        yield connect


async def test_a_client_with_too_many_watches_is_refused_alone_until_it_closes_one(connect):
    opened = [await connect(WATCH) for _ in range(SHARE + 20)]
    assert [status for status, _, _ in opened] == [200] * SHARE + [429] * 20
    assert b"too many connections" in await opened[-1][1].read()
    assert (await connect(WATCH, "other"))[0] == 200
    for _, _, writer in opened[:SHARE]:
        writer.transport.abort()

    async def is_served():
        return (await connect(WATCH))[0] == 200

    await eventually(is_served)


@pytest.mark.parametrize("path", [None, "/version"], ids=["silent", "kept alive"])
async def test_leaked_idle_connections_make_room_oldest_first(connect, path):
    _, other, _ = await connect("/version", "other")
    leaked = [await connect(path) for _ in range(3 * BUDGET)]
    for _, reader, _ in leaked[:-SHARE]:
        await reader.read()  # to the end, which the server made
    assert (await connect(WATCH, "newcomer"))[0] == 200
    assert not leaked[-1][1].at_eof()
    await other.read(65536)
    assert not other.at_eof()


async def test_every_way_of_leaving_gives_the_descriptor_back(connect, budget):
    _, garbled, writer = await connect()
    writer.write(b"not TLS\r\n\r\n")
    await garbled.read()
    for path in (None, "/version", WATCH) * 20:
        (await connect(path))[2].transport.abort()
    await eventually(lambda: budget.take("all", SHARE))

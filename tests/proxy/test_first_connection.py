"""On a real node, a client of `covey/affinity` waits until the proxy knows it, for a bounded time."""

import asyncio
import re
import socket
import time
from contextlib import asynccontextmanager

from covey.api.resources import PODS
from tests.proxy.network_fixture import exchange, exchange_datagram, open_network
from tests.proxy.test_proxier import LABELLED, WEB
from tests.support.isolation import isolated
from tests.support.network_objects import add_node, add_pod, key
from tests.support.waiting import eventually

NEW = "10.244.0.9"
PORTS = ({"name": "tcp", "port": 80}, {"name": "udp", "port": 80, "protocol": "UDP"})


@asynccontextmanager
async def racks(directory, monkeypatch, wait=3600):
    """The node is in rack `a`, and each rack has an endpoint of its name. No proxy is left running."""
    monkeypatch.setattr("covey.proxy.table_layout.WAIT_SECONDS", wait)
    async with open_network(directory) as network:
        await add_node(network.client, "node-0", {"rack": "a"})
        async with network.running(node="node-0"):
            for number, rack in enumerate("abc", 1):
                await network.pod(rack, number, {**WEB, "rack": rack})
            network.plain = await network.service("plain", WEB, labels=LABELLED)
            ip = await network.service("web", WEB, PORTS, {"covey/affinity": "rack"}, LABELLED)
        yield network, ip


async def start_sandbox(network, name):
    """Gives a pod its address, of which the API knows nothing yet."""
    network.networks[name] = await network.router.attach(NEW)


async def report(network, name, rack):
    await add_pod(network.client, name, NEW, {"rack": rack})
    await network.settled()


async def held_connection(network, name, ip):
    """Starts a connection, and returns its socket once the kernel has dropped its first packet."""

    async def waiting():
        return (await network.nft("list set ip covey waiting")).count(NEW)

    before, sock = await waiting(), await network.networks[name].socket()
    sock.setblocking(False)
    sock.connect_ex((ip, 80))

    async def is_held():
        return await waiting() > before

    await eventually(is_held)
    assert not is_connected(sock)
    return sock


def is_connected(sock):
    established = 1
    return sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == established


async def answer_on(sock):
    await eventually(lambda: is_connected(sock))
    return (await exchange(await asyncio.open_connection(sock=sock)))[0]


@isolated
async def test_first_packets_wait_for_the_pods_labels_through_a_restart(tmp_path, monkeypatch):
    async with racks(tmp_path, monkeypatch) as (network, ip):
        await start_sandbox(network, "new")
        async with network.running(node="node-0"):
            first, flow = await held_connection(network, "new", ip), await network.udp("new")
            flow.connect((ip, 80))
            flow.send(b"\n")
            assert (await network.ask("new", network.plain))[1] == NEW
            assert await network.count_backends(None, ip, 3) == {"a": 3}
        await add_pod(network.client, "new", NEW, {"rack": "b"})
        async with network.running(node="node-0"):
            assert await exchange_datagram(flow) == "b"
            assert await answer_on(first) == "b"


@isolated
async def test_a_client_that_stays_unknown_waits_once_even_with_no_proxy(tmp_path, monkeypatch):
    async with racks(tmp_path, monkeypatch, wait=1) as (network, ip):
        await start_sandbox(network, "stranger")
        sock = await network.networks["stranger"].socket()
        sock.setblocking(False)
        began = time.monotonic()
        sock.connect_ex((ip, 80))
        assert await answer_on(sock) == "a"
        assert time.monotonic() - began > 0.9
        assert NEW in await network.nft("list set ip covey seen")
        assert await network.count_backends("stranger", ip, 3) == {"a": 3}
        assert NEW not in await network.nft("list set ip covey waiting")


@isolated
async def test_a_reused_address_never_lends_the_last_pods_labels(tmp_path, monkeypatch):
    async with racks(tmp_path, monkeypatch) as (network, ip), network.running(node="node-0"):
        await start_sandbox(network, "old")
        await report(network, "old", "b")
        connection = await network.connect("old", ip)
        assert NEW not in await network.nft("list set ip covey waiting")

        # Deleted by force, it still runs: what is established goes on.
        await network.client.delete(PODS, key("old"), grace=0)
        await network.settled()
        assert (await exchange(connection))[0] == "b"
        (await held_connection(network, "old", ip)).close()
        network.networks.pop("old").close()

        for name, rack in (("after-a-deletion", "c"), ("before-a-deletion", "b")):
            await start_sandbox(network, name)
            first = await held_connection(network, name, ip)
            if name == "before-a-deletion":
                await network.client.delete(PODS, key("after-a-deletion"), grace=0)
            await report(network, name, rack)
            assert await answer_on(first) == rack
            network.networks.pop(name).close()


@isolated
async def test_the_embedded_cluster_has_no_wait(tmp_path):
    async with open_network(tmp_path) as network, network.running():
        await network.pod("a", 1, WEB)
        ip = await network.service("web", WEB, annotations={"covey/affinity": "rack"})
        await start_sandbox(network, "stranger")
        assert await network.ask("stranger", ip) == ["a", NEW]
        assert not re.search("wait|claimed|affinity", await network.nft("list ruleset"))

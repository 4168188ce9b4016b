"""Egress. The "host" is an empty namespace, and every server in it a mock."""

import asyncio
import os
import socket

import pytest

from covey.api.resources import ENDPOINTS
from covey.api.well_known import ROUTER_IP
from covey.proxy.egress import Egress
from tests.proxy.network_fixture import exchange_datagram, open_network, serve_name, wrap_nft
from tests.support.isolation import add_host_address, isolated
from tests.support.network_objects import endpoints

OUTSIDE = "192.0.2.1"
WEB = {"app": "web"}


async def mock_host(*addresses):
    """One server on port 80 of all the mock host's addresses."""
    for address in addresses:
        add_host_address(address)
    return await serve_name("host", socket.socket(), socket.socket(type=socket.SOCK_DGRAM))


async def reaches(network, ip, port=80):
    try:
        return bool(await network.ask("client", ip, port))
    except TimeoutError:
        raise AssertionError(f"{ip} must refuse at once") from None
    except OSError:
        return False


@pytest.mark.parametrize("tproxy", [True, False])
@isolated
async def test_egress_reaches_the_outside_and_nothing_closed(tmp_path, tproxy):
    if not tproxy:
        wrap_nft(tmp_path, 'echo "$script" | grep -q tproxy')
    closed = ["169.254.7.7", "10.244.9.9", "10.96.9.9", "240.0.0.1", ROUTER_IP]
    _servers = await mock_host(OUTSIDE, *closed)
    async with open_network(tmp_path) as network, network.running(lambda _: Egress(network.router.thread)):
        await network.pod("client", 1, {})
        assert (await network.ask("client", OUTSIDE))[0] == "host"
        assert not await reaches(network, OUTSIDE, 81)
        assert [ip for ip in closed if await reaches(network, ip)] == []
        assert (await network.ask("client", "127.0.0.1"))[0] == "client"
        relay_port = int(
            (await network.nft("list table ip covey_egress")).split(f"{ROUTER_IP}:")[1].split()[0]
        )
        assert not await reaches(network, ROUTER_IP, relay_port)
        udp = await network.udp("client")
        udp.connect((OUTSIDE, 80))
        with pytest.raises(OSError, match="No route to host"):
            await exchange_datagram(udp)


@isolated
async def test_offline_there_is_no_way_out(tmp_path):
    _servers = await mock_host(OUTSIDE)
    async with open_network(tmp_path) as network, network.running():
        await network.pod("client", 1, {})
        await network.client.create(ENDPOINTS, endpoints("database", [OUTSIDE]))
        assert not await reaches(network, OUTSIDE)
        assert not await reaches(network, await network.service("database"))


@isolated
async def test_a_service_with_an_outside_endpoint(tmp_path):
    _servers = await mock_host(OUTSIDE)
    async with open_network(tmp_path) as network, network.running(lambda _: Egress(network.router.thread)):
        await network.pod("client", 1, {})
        await network.pod("a", 2, WEB)
        await network.client.create(ENDPOINTS, endpoints("mixed", [OUTSIDE, "10.244.0.2"]))
        ip = await network.service("mixed", None, [{"port": 5432}])
        for source in ("client", None):
            assert {(await network.ask(source, ip, 5432))[0] for _ in range(2)} == {"host", "a"}


@isolated
async def test_egress_carries_a_large_stream_past_a_half_close(tmp_path):
    async def echo_at_the_end(reader, writer):
        writer.write(await reader.read())
        writer.close()

    add_host_address(OUTSIDE)
    _server = await asyncio.start_server(echo_at_the_end, OUTSIDE, 80)
    async with open_network(tmp_path) as network, network.running(lambda _: Egress(network.router.thread)):
        await network.pod("client", 1, {})
        (reader, writer), payload = await network.connect("client", OUTSIDE), os.urandom(8 << 20)
        writer.write(payload)
        writer.write_eof()
        assert await reader.read() == payload

"""Egress. The "host" is an empty namespace, and every server in it a mock."""

import asyncio
import os
import socket

import pytest

from covey.api.errors import ApiError
from covey.api.resources import ENDPOINTS
from covey.api.well_known import ROUTER_IP
from covey.linux.descriptors import BUDGET
from covey.proxy.egress import Egress
from covey.reconcile.context import Context
from tests.proxy.network_fixture import exchange, exchange_datagram, open_network, serve_name, wrap_nft
from tests.support.isolation import add_host_address, isolated
from tests.support.network_objects import endpoints
from tests.support.waiting import eventually, running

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
        if not tproxy:
            with pytest.raises(OSError, match="No route to host"):
                await ask_by_udp(network, "client", OUTSIDE)


@isolated
async def test_offline_there_is_no_way_out(tmp_path):
    _servers = await mock_host(OUTSIDE)
    async with open_network(tmp_path) as network, network.running():
        await network.pod("client", 1, {})
        await network.client.create(ENDPOINTS, endpoints("database", [OUTSIDE]))
        assert not await reaches(network, OUTSIDE)
        assert not await reaches(network, await network.service("database"))
        with socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as outside:
            outside.bind((OUTSIDE, 81))
            (await network.udp("client")).sendto(b"\n", (OUTSIDE, 81))
            assert not await reaches(network, OUTSIDE)
            with pytest.raises(BlockingIOError):
                outside.recv(1)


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


async def ask_by_udp(network, source, ip, port=80):
    with await network.udp(source) as udp:
        udp.connect((ip, port))  # so only a reply from that address counts
        return [await exchange_datagram(udp) for _ in range(2)]


@isolated
async def test_udp_reaches_the_outside_and_nothing_closed(tmp_path):
    closed = ["169.254.7.7", "240.0.0.1"]
    _servers = await mock_host(OUTSIDE, *closed)
    async with open_network(tmp_path) as network, network.running(lambda _: Egress(network.router.thread)):
        await network.pod("client", 1, {})
        await network.pod("other", 2, {})
        udp = [{"port": 80, "protocol": "UDP"}]
        await network.client.create(ENDPOINTS, endpoints("outside", [OUTSIDE], udp))
        service = await network.service("outside", None, [{**udp[0], "port": 53}])
        for source in ("client", "other"):
            assert await ask_by_udp(network, source, OUTSIDE) == ["host", "host"]
            assert await ask_by_udp(network, source, service, 53) == ["host", "host"]
        for ip in closed:
            with pytest.raises(OSError, match="No route to host"):
                await ask_by_udp(network, "client", ip)


def open_descriptors():
    return len(os.listdir("/proc/self/fd"))


@isolated
async def test_a_pod_that_leaks_connections_and_flows_hurts_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(BUDGET, "_size", 128)  # one pod gets 96
    monkeypatch.setattr("covey.proxy.udp_relay._MAX_FLOWS_PER_ADDRESS", 16)
    _servers = await mock_host(OUTSIDE)
    async with open_network(tmp_path) as network, network.running(lambda _: Egress(network.router.thread)):
        await network.pod("client", 1, {})
        await network.pod("other", 2, {})
        kept = await network.udp("other")
        kept.connect((OUTSIDE, 80))
        assert await exchange_datagram(kept) == "host"
        before = open_descriptors()
        for _ in range(100):
            assert await ask_by_udp(network, "client", OUTSIDE) == ["host", "host"]
        assert open_descriptors() - before == 2 * 16
        assert await exchange_datagram(kept) == "host"

        leaked = [await network.connect("client", OUTSIDE) for _ in range(31)]
        assert not await reaches(network, OUTSIDE)
        assert (await network.ask("other", OUTSIDE))[0] == (await exchange(leaked[-1]))[0] == "host"
        leaked.pop()[1].close()
        await eventually(lambda: reaches(network, OUTSIDE))


@isolated
async def test_an_idle_udp_flow_is_closed(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.proxy.udp_relay._IDLE_SECONDS", 0.2)
    _servers = await mock_host(OUTSIDE)
    async with open_network(tmp_path) as network, network.running(lambda _: Egress(network.router.thread)):
        await network.pod("client", 1, {})
        before = open_descriptors()
        assert await ask_by_udp(network, "client", OUTSIDE) == ["host", "host"]
        await eventually(lambda: open_descriptors() == before)


@isolated
async def test_egress_says_why_it_has_no_rules_until_it_has_them(tmp_path):
    wrap_nft(tmp_path, f"test -e {tmp_path}/broken")
    _servers = await mock_host(OUTSIDE)
    async with open_network(tmp_path) as network, network.running():
        await network.pod("client", 1, {})
        (tmp_path / "broken").touch()
        async with running(Context(network.client), egress := Egress(network.router.thread)):
            with pytest.raises(ApiError, match=r"rules for egress.*out of order"):
                await egress.settled()
            (tmp_path / "broken").unlink()
            await egress.settled()
            assert await reaches(network, OUTSIDE)

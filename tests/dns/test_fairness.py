"""One pod's flood hurts only that pod. The "host" is an empty namespace, and its resolver a mock."""

import asyncio
import socket
from contextlib import asynccontextmanager, suppress

import dns.message
import pytest

from covey.api.well_known import DNS_IP
from covey.dns.server import DnsServer
from tests.dns.test_server import OUTSIDE, MockResolver, data, resolve
from tests.proxy.network_fixture import open_network
from tests.support.isolation import isolated
from tests.support.waiting import eventually

API = "kubernetes.default.svc.cluster.local"


@asynccontextmanager
async def two_pods(directory):
    async with (
        open_network(directory) as network,
        network.running(lambda context: DnsServer(context, network.router.thread, True)),
    ):
        await network.pod("client", 1, {})
        await network.pod("flooder", 2, {})
        yield network


def count_received(udp):
    received = 0
    with suppress(BlockingIOError):
        while udp.recv(512):
            received += 1
    return received


@isolated
async def test_a_query_neither_waits_behind_a_flood_nor_is_lost_in_it(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.dns.udp_queues._MAX_TURN", 16)  # sending the flood holds up this loop
    monkeypatch.setattr("covey.dns.udp_queues._REST_SECONDS", 0)  # turns are counted here, not timed
    query = dns.message.make_query(API, "A").to_wire()
    async with two_pods(tmp_path) as network:
        client, flooders = await network.udp("client"), [await network.udp("flooder") for _ in range(2)]

        async def overtakes(flooder):
            for _ in range(4000):  # more than a socket holds
                flooder.sendto(query, (DNS_IP, 53))
            client.sendto(query, (DNS_IP, 53))
            for _ in range(3):
                await asyncio.sleep(0)
            overtook = count_received(client) == 1 and 0 < count_received(flooder) <= 64
            for _ in range(4000 // 16):  # the rest of the flood
                await asyncio.sleep(0)
            count_received(client), count_received(flooder)
            return overtook

        await eventually(lambda: overtakes(flooders[0]), 10)
        assert await overtakes(flooders[1])


@isolated
async def test_only_a_queue_that_overflows_rests(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.dns.udp_queues._MAX_TURN", 16)
    monkeypatch.setattr("covey.dns.udp_queues._REST_SECONDS", 3600)
    query = dns.message.make_query(API, "A").to_wire()
    async with two_pods(tmp_path) as network:
        client, flooder = await network.udp("client"), await network.udp("flooder")

        async def answers(sender, queries):
            for _ in range(queries):
                sender.sendto(query, (DNS_IP, 53))
            received = 0
            for _ in range(queries):  # a turn for each, which is more than enough
                await asyncio.sleep(0)
                received += count_received(sender)
            return received

        async def flooder_rests():
            return await answers(flooder, 4000) == 0

        await eventually(flooder_rests, 10)
        assert [await answers(client, 100) for _ in range(20)] == [100] * 20


@isolated
async def test_a_pod_that_stops_flooding_is_answered_again(tmp_path):
    query = dns.message.make_query(API, "A").to_wire()
    async with two_pods(tmp_path) as network:
        flooder, later = await network.udp("flooder"), await network.udp("flooder")
        for _ in range(10):
            for _ in range(4000):
                flooder.sendto(query, (DNS_IP, 53))
            await resolve(network, API)

        def is_answered():
            later.sendto(query, (DNS_IP, 53))
            return count_received(later)

        await eventually(is_answered, 10)


@isolated
async def test_queries_that_the_resolver_never_answers_hold_up_only_their_sender(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.dns.server._MAX_FORWARDED", 64)
    resolver = await MockResolver().start(tmp_path)
    async with two_pods(tmp_path) as network:
        flooder = await network.udp("flooder")
        for _ in range(6):
            for _ in range(100):
                flooder.sendto(dns.message.make_query("silent.example", "A").to_wire(), (DNS_IP, 53))
            assert data(await resolve(network, "db.example")) == [OUTSIDE]
        assert resolver.asked.count("silent.example.") == 48


@isolated
async def test_leaked_connections_hold_up_only_their_owner(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.dns.server._MAX_CONNECTIONS", 32)
    async with two_pods(tmp_path) as network:
        leaked = [await network.connect("flooder", DNS_IP, 53) for _ in range(40)]
        await eventually(lambda: sum(reader.at_eof() for reader, _ in leaked) == 40 - 24, 5)
        assert data(await resolve(network, API, stream=True)) == ["10.96.0.1"]


@pytest.mark.parametrize("code", ["REFUSED", "SERVFAIL"])
@isolated
async def test_the_next_server_is_asked_after_an_error(tmp_path, code):
    second = await MockResolver().start(tmp_path)
    first = await MockResolver(code).listen("127.0.0.54")
    async with two_pods(tmp_path) as network:
        for stream in (False, True):
            assert data(await resolve(network, "db.example", stream=stream)) == [OUTSIDE]
        assert first.asked == second.asked == ["db.example."] * 2
        second.error = code
        assert (await resolve(network, "db.example")).rcode().name == code


@isolated
async def test_a_dead_server_is_asked_last_until_it_answers_again(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.dns.upstreams._SECONDS_PER_SERVER", 0.3)
    second = await MockResolver().start(tmp_path)
    async with two_pods(tmp_path) as network:
        with socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as dead:
            dead.bind(("127.0.0.54", 53))
            for _ in range(5):
                assert data(await resolve(network, "db.example")) == [OUTSIDE]
            assert count_received(dead) == 1
        _first = await MockResolver().listen("127.0.0.54")
        monkeypatch.setattr("covey.dns.upstreams._HEALTH_CHECK_SECONDS", 0)

        async def only_the_first_is_asked():
            second.asked.clear()
            return data(await resolve(network, "db.example")) and not second.asked

        await eventually(only_the_first_is_asked, 5)

"""What the proxy does about invalid packets, the host's connections, draining and a damaged table."""

import asyncio
import socket
import struct
from itertools import count

import pytest

from covey.api.resources import PODS
from tests.proxy.network_fixture import exchange, exchange_datagram, running_network
from tests.proxy.test_proxier import LABELLED, UDP, WEB
from tests.support.isolation import add_host_address, isolated
from tests.support.network_objects import add_pod, key
from tests.support.waiting import eventually


@pytest.mark.parametrize("node", [None, "node-0"])
@isolated
async def test_an_invalid_packet_earns_no_reset(tmp_path, node):
    async with running_network(tmp_path, node=node) as network:
        await network.pod("client", 1, {})
        await network.pod("a", 2, WEB)
        ip = await network.service("web", WEB, labels=LABELLED)
        connection = await network.connect("client", ip)
        raw = await network.networks["client"].call(
            lambda: socket.socket(type=socket.SOCK_RAW | socket.SOCK_NONBLOCK, proto=socket.IPPROTO_TCP)
        )
        port = connection[1].get_extra_info("sockname")[1]
        segment = struct.pack("!HHIIBBH", port, 80, 1, 1, 5 << 4, 0x13, 1000)  # SYN, FIN and ACK
        summed = socket.inet_aton("10.244.0.1") + socket.inet_aton(ip) + struct.pack("!HH", 6, 20) + segment
        checksum = -sum(struct.unpack("!14H", summed)) % 0xFFFF
        raw.sendto(segment + struct.pack("!HH", checksum, 0), (ip, 0))
        assert (await exchange(connection))[0] == "a"
        reset = 0x04
        while not (packet := raw.recv(1000)).endswith(b"a 10.244.0.1\n"):
            assert not packet[33] & reset


@isolated
async def test_on_a_node_the_host_is_masqueraded_and_pods_are_not(tmp_path):
    async with running_network(tmp_path, node="node-0") as network:
        await network.pod("client", 1, {})
        await network.pod("far", 2, WEB, node="node-1")
        ip = await network.service("web", WEB, labels=LABELLED)
        await network.router.thread.call(add_host_address, "192.0.2.9")
        host = await network.router.thread.socket()
        host.bind(("192.0.2.9", 0))
        host.setblocking(False)
        await asyncio.get_running_loop().sock_connect(host, (ip, 80))
        name, seen = await exchange(await asyncio.open_connection(sock=host))
        assert name == "far"
        assert seen != "192.0.2.9"
        assert await network.ask("client", ip) == ["far", "10.244.0.1"]


@isolated
async def test_a_udp_flow_stays_while_its_terminating_endpoint_serves(tmp_path):
    async with running_network(tmp_path) as network:
        ip = await network.service("web", WEB, UDP)
        await network.pod("client", 1, {})
        await network.pod("old", 2, WEB)
        flow, later = await network.udp("client"), await network.udp("client")
        for udp in (flow, later):
            udp.connect((ip, 80))
        assert await exchange_datagram(flow) == "old"
        await network.pod("new", 3, WEB)
        await network.client.delete(PODS, key("old"), grace=30)
        await network.settled()
        assert (await exchange_datagram(flow), await exchange_datagram(later)) == ("old", "new")
        await network.set_ready("old", False)
        assert await exchange_datagram(flow) == "new"


@isolated
async def test_a_damaged_table_is_restored_while_pods_keep_changing(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("covey.proxy.proxier._CHECK_SECONDS", 0.05)
    async with running_network(tmp_path, node="node-0") as network:
        await network.pod("a", 1, WEB)
        await network.service("web", WEB, labels=LABELLED)
        await add_pod(network.client, "elsewhere", "10.244.1.1", {}, node="node-1")
        numbers, whole = count(), await network.nft("list ruleset")

        async def restored():
            labels = {"n": str(next(numbers))}
            await network.client.patch(PODS, key("elsewhere"), {"metadata": {"labels": labels}})
            listed = await network.nft("list ruleset")
            return sorted(listed.replace(",", " ").split()) == sorted(whole.replace(",", " ").split())

        damages = ["ruleset", "table ip covey", "chain ip covey nat_output", "map ip covey services"]
        for damage in damages:
            await network.nft(f"flush {damage}")
            await eventually(restored, 5)
            await network.settled()
        assert caplog.text.count("writing it again") == len(damages)

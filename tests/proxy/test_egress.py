"""Egress, DNS forwarding and node ports. The "host" is an empty namespace, and every server in it a mock."""

import asyncio
import os
import socket

import dns.flags
import dns.message
import dns.rcode
import dns.rrset
import pytest

from covey.api.names import DNS_IP, ROUTER_IP
from covey.api.resources import ENDPOINTS, SERVICES
from covey.dns.server import DnsServer
from covey.linux.syscalls import Mount, mount
from covey.proxy.egress import Egress
from covey.proxy.node_ports import NodePorts
from tests.proxy.network_fixture import exchange, exchange_datagram, open_lab, serve_name, wrap_nft
from tests.support.isolation import add_host_address, isolated
from tests.support.network_objects import endpoints, key
from tests.support.waiting import eventually

OUTSIDE = "192.0.2.1"
OWN_ADDRESS = "127.7.7.7"
WEB = {"app": "web"}


async def mock_host(*addresses):
    """One server on port 80 of all the mock host's addresses."""
    for address in addresses:
        add_host_address(address)
    return await serve_name("host", socket.socket(), socket.socket(type=socket.SOCK_DGRAM))


async def reaches(lab, ip, port=80):
    try:
        return bool(await lab.ask("client", ip, port))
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
    async with open_lab(tmp_path) as lab, lab.running(lambda _: Egress(lab.router.thread)):
        await lab.pod("client", 1, {})
        assert (await lab.ask("client", OUTSIDE))[0] == "host"
        assert not await reaches(lab, OUTSIDE, 81)
        assert [ip for ip in closed if await reaches(lab, ip)] == []
        assert (await lab.ask("client", "127.0.0.1"))[0] == "client"
        relay_port = int((await lab.nft("list table ip covey_egress")).split(f"{ROUTER_IP}:")[1].split()[0])
        assert not await reaches(lab, ROUTER_IP, relay_port)
        udp = await lab.udp("client")
        udp.connect((OUTSIDE, 80))
        with pytest.raises(OSError, match="No route to host"):
            await exchange_datagram(udp)


@isolated
async def test_offline_there_is_no_way_out(tmp_path):
    _servers = await mock_host(OUTSIDE)
    async with open_lab(tmp_path) as lab, lab.running():
        await lab.pod("client", 1, {})
        await lab.client.create(ENDPOINTS, endpoints("database", [OUTSIDE]))
        assert not await reaches(lab, OUTSIDE)
        assert not await reaches(lab, await lab.service("database"))


@isolated
async def test_a_service_with_an_outside_endpoint(tmp_path):
    _servers = await mock_host(OUTSIDE)
    async with open_lab(tmp_path) as lab, lab.running(lambda _: Egress(lab.router.thread)):
        await lab.pod("client", 1, {})
        await lab.pod("a", 2, WEB)
        await lab.client.create(ENDPOINTS, endpoints("mixed", [OUTSIDE, "10.244.0.2"]))
        ip = await lab.service("mixed", None, [{"port": 5432}])
        for source in ("client", None):
            assert {(await lab.ask(source, ip, 5432))[0] for _ in range(2)} == {"host", "a"}


@isolated
async def test_egress_carries_a_large_stream_past_a_half_close(tmp_path):
    async def echo_at_the_end(reader, writer):
        writer.write(await reader.read())
        writer.close()

    add_host_address(OUTSIDE)
    _server = await asyncio.start_server(echo_at_the_end, OUTSIDE, 80)
    async with open_lab(tmp_path) as lab, lab.running(lambda _: Egress(lab.router.thread)):
        await lab.pod("client", 1, {})
        (reader, writer), payload = await lab.connect("client", OUTSIDE), os.urandom(8 << 20)
        writer.write(payload)
        writer.write_eof()
        assert await reader.read() == payload


class MockResolver(asyncio.DatagramProtocol):
    """Knows db.example, and big.example, which needs TCP."""

    def __init__(self):
        self.asked = []

    async def start(self, directory):
        (directory / "resolv.conf").write_text(
            "nameserver 127.0.0.54\nnameserver 127.0.0.53\n"
        )  # one is dead
        mount(str(directory / "resolv.conf"), "/etc/resolv.conf", flags=Mount.BIND)
        loop = asyncio.get_running_loop()
        self.udp, _ = await loop.create_datagram_endpoint(lambda: self, ("127.0.0.53", 53))
        self.tcp = await asyncio.start_server(self.converse, "127.0.0.53", 53)
        return self

    def answer(self, packet, limit):
        query = dns.message.from_wire(packet)
        response, name = dns.message.make_response(query), query.question[0].name.to_text()
        self.asked.append(name)
        if count := {"db.example.": 1, "big.example.": 100}.get(name):
            response.answer = [
                dns.rrset.from_text(name, 60, "IN", "A", *(f"192.0.2.{n + 1}" for n in range(count)))
            ]
        else:
            response.set_rcode(dns.rcode.NXDOMAIN)
        return response.to_wire(max_size=limit, prefer_truncation=True)

    def datagram_received(self, packet, peer):
        self.udp.sendto(self.answer(packet, 512), peer)

    async def converse(self, reader, writer):
        response = self.answer(await reader.readexactly(int.from_bytes(await reader.readexactly(2))), 65535)
        writer.write(len(response).to_bytes(2) + response)
        writer.close()


async def resolve(lab, name, kind="A", *, stream=False):
    query = dns.message.make_query(name, kind)
    if stream:
        reader, writer = await lab.connect("client", DNS_IP, 53)
        writer.write(query.to_wire(prepend_length=True))
        packet = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
        writer.close()
    else:
        with await lab.udp("client") as udp:
            udp.sendto(query.to_wire(), (DNS_IP, 53))
            packet = await asyncio.get_running_loop().sock_recv(udp, 65535)
    response = dns.message.from_wire(packet)
    assert query.is_response(response)
    return response


def data(response):
    return [rdata.to_text() for rrset in response.answer for rdata in rrset]


@isolated
async def test_other_names_go_to_the_hosts_resolver(tmp_path):
    resolver = await MockResolver().start(tmp_path)
    async with (
        open_lab(tmp_path) as lab,
        lab.running(lambda context: DnsServer(context, lab.router.thread, True)),
    ):
        await lab.pod("client", 1, {})
        for name in ("db", "big"):
            await lab.service(name, None, (), type="ExternalName", externalName=f"{name}.example")
        assert data(await resolve(lab, "db.example")) == [OUTSIDE]
        assert (await resolve(lab, "none.example")).rcode() == dns.rcode.NXDOMAIN
        assert data(await resolve(lab, "db.default.svc.cluster.local")) == ["db.example.", OUTSIDE]
        for name, records in (("big.example", 100), ("big.default.svc.cluster.local", 101)):
            assert (await resolve(lab, name)).flags & dns.flags.TC
            assert len(data(await resolve(lab, name, stream=True))) == records

        resolver.asked.clear()
        for name in ("none.default.svc.cluster.local", "9.9.244.10.in-addr.arpa", "9.9.96.10.in-addr.arpa"):
            assert (await resolve(lab, name, "PTR")).rcode() == dns.rcode.NXDOMAIN
        assert resolver.asked == []

        resolver.udp.close()
        assert (await resolve(lab, "db.example")).rcode() == dns.rcode.SERVFAIL


@isolated
async def test_offline_dns_forwards_nothing_and_survives_rubbish(tmp_path):
    resolver = await MockResolver().start(tmp_path)
    async with (
        open_lab(tmp_path) as lab,
        lab.running(lambda context: DnsServer(context, lab.router.thread, False)),
    ):
        await lab.pod("client", 1, {})
        for rubbish in (
            b"",
            b"\x00",
            b"\x00\x05abc",
            b"\x00" * 14,
            b"\x00\x20" + b"\xff" * 32,
            b"\x01" * 9000,
        ):
            with await lab.udp("client") as udp:
                udp.sendto(rubbish, (DNS_IP, 53))
            _, writer = await lab.connect("client", DNS_IP, 53)
            writer.write(rubbish)
            writer.close()
        for stream in (False, False, True):  # the second comes from the rendered bytes
            assert data(await resolve(lab, "kubernetes.default.svc.cluster.local", stream=stream)) == [
                "10.96.0.1"
            ]
            assert (await resolve(lab, "db.example", stream=stream)).rcode() == dns.rcode.NXDOMAIN
        assert resolver.asked == []


async def from_the_host(port, address=OWN_ADDRESS):
    try:
        return (await exchange(await asyncio.open_connection(address, port)))[0]
    except (OSError, IndexError):
        return None


@isolated
async def test_node_ports_and_load_balancers_listen_on_the_clusters_address(tmp_path):
    async def refuses(port):
        return await from_the_host(port) is None

    async with open_lab(tmp_path) as lab, lab.running(lambda c: NodePorts(c, lab.router.thread, OWN_ADDRESS)):
        await lab.pod("a", 1, WEB)
        await lab.pod("b", 2, {"app": "other"})
        ports = [
            {"name": p.lower(), "protocol": p, "port": 8080, "targetPort": 80, "nodePort": 30080}
            for p in ("TCP", "UDP")
        ]
        await lab.service("first", WEB, ports, type="LoadBalancer")
        assert await eventually(lambda: from_the_host(30080)) == await from_the_host(8080) == "a"
        assert await from_the_host(30080, "127.0.0.1") is None
        with socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as udp:
            udp.connect((OWN_ADDRESS, 30080))
            assert [await exchange_datagram(udp) for _ in range(2)] == ["a", "a"]

        await lab.service("second", {"app": "other"}, [{"port": 8080, "targetPort": 80}], type="LoadBalancer")
        assert f"{OWN_ADDRESS}:8080/TCP" in (await eventually(lambda: lab.warnings("PortUnavailable")))[0]
        assert await from_the_host(8080) == "a"
        await lab.client.delete(SERVICES, key("first"))
        await eventually(lambda: refuses(30080))
        assert await eventually(lambda: from_the_host(8080)) == "b"

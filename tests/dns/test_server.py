"""The DNS server and its forwarding. The "host" is an empty namespace, and its resolver a mock."""

import asyncio

import dns.flags
import dns.message
import dns.rcode
import dns.rrset

from covey.api.well_known import DNS_IP
from covey.dns.server import DnsServer
from covey.linux.syscalls import Mount, mount
from tests.proxy.network_fixture import open_network
from tests.support.isolation import isolated

OUTSIDE = "192.0.2.1"


class MockResolver(asyncio.DatagramProtocol):
    """Knows db.example, and big.example, which needs TCP. It never answers about silent.example."""

    def __init__(self, error=None):
        self.asked, self.error = [], error

    async def start(self, directory):
        # Nothing listens at the first, unless a test starts it.
        (directory / "resolv.conf").write_text("nameserver 127.0.0.54\nnameserver 127.0.0.53\n")
        mount(str(directory / "resolv.conf"), "/etc/resolv.conf", flags=Mount.BIND)
        return await self.listen("127.0.0.53")

    async def listen(self, ip):
        loop = asyncio.get_running_loop()
        self.udp, _ = await loop.create_datagram_endpoint(lambda: self, (ip, 53))
        self.tcp = await asyncio.start_server(self.serve_tcp, ip, 53)
        return self

    def answer(self, packet, limit):
        query = dns.message.from_wire(packet)
        response, name = dns.message.make_response(query), query.question[0].name.to_text()
        self.asked.append(name)
        if self.error:
            response.set_rcode(dns.rcode.from_text(self.error))
        elif count := {"db.example.": 1, "big.example.": 100}.get(name):
            response.answer = [
                dns.rrset.from_text(name, 60, "IN", "A", *(f"192.0.2.{n + 1}" for n in range(count)))
            ]
        else:
            response.set_rcode(dns.rcode.NXDOMAIN)
        return response.to_wire(max_size=limit, prefer_truncation=True)

    def datagram_received(self, packet, peer):
        response = self.answer(packet, 512)
        if b"silent" not in packet:
            self.udp.sendto(response, peer)

    async def serve_tcp(self, reader, writer):
        response = self.answer(await reader.readexactly(int.from_bytes(await reader.readexactly(2))), 65535)
        writer.write(len(response).to_bytes(2) + response)
        writer.close()


async def resolve(network, name, kind="A", *, stream=False):
    query = dns.message.make_query(name, kind)
    if stream:
        reader, writer = await network.connect("client", DNS_IP, 53)
        writer.write(query.to_wire(prepend_length=True))
        packet = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
        writer.close()
    else:
        with await network.udp("client") as udp:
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
        open_network(tmp_path) as network,
        network.running(lambda context: DnsServer(context, network.router.thread, True)),
    ):
        await network.pod("client", 1, {})
        for name in ("db", "big"):
            await network.service(name, None, (), type="ExternalName", externalName=f"{name}.example")
        assert data(await resolve(network, "db.example")) == [OUTSIDE]
        assert (await resolve(network, "none.example")).rcode() == dns.rcode.NXDOMAIN
        assert data(await resolve(network, "db.default.svc.cluster.local")) == ["db.example.", OUTSIDE]
        for name, records in (("big.example", 100), ("big.default.svc.cluster.local", 101)):
            assert (await resolve(network, name)).flags & dns.flags.TC
            assert len(data(await resolve(network, name, stream=True))) == records

        resolver.asked.clear()
        for name in ("none.default.svc.cluster.local", "9.9.244.10.in-addr.arpa", "9.9.96.10.in-addr.arpa"):
            assert (await resolve(network, name, "PTR")).rcode() == dns.rcode.NXDOMAIN
        assert resolver.asked == []

        resolver.udp.close()
        assert (await resolve(network, "db.example")).rcode() == dns.rcode.SERVFAIL


@isolated
async def test_offline_dns_forwards_nothing_and_survives_rubbish(tmp_path):
    resolver = await MockResolver().start(tmp_path)
    async with (
        open_network(tmp_path) as network,
        network.running(lambda context: DnsServer(context, network.router.thread, False)),
    ):
        await network.pod("client", 1, {})
        for rubbish in (
            b"",
            b"\x00",
            b"\x00\x05abc",
            b"\x00" * 14,
            b"\x00\x20" + b"\xff" * 32,
            b"\x01" * 9000,
        ):
            with await network.udp("client") as udp:
                udp.sendto(rubbish, (DNS_IP, 53))
            _, writer = await network.connect("client", DNS_IP, 53)
            writer.write(rubbish)
            writer.close()
        for stream in (False, False, True):  # the second comes from the rendered bytes
            assert data(await resolve(network, "kubernetes.default.svc.cluster.local", stream=stream)) == [
                "10.96.0.1"
            ]
            assert (await resolve(network, "db.example", stream=stream)).rcode() == dns.rcode.NXDOMAIN
        assert resolver.asked == []

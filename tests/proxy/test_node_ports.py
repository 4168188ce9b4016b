"""Node ports and load balancers. The "host" is an empty namespace."""

import asyncio
import socket

from covey.api.resources import SERVICES
from covey.linux.descriptors import BUDGET
from covey.proxy.node_ports import NodePorts
from tests.proxy.network_fixture import exchange, exchange_datagram, open_network
from tests.support.isolation import isolated
from tests.support.network_objects import key
from tests.support.waiting import eventually

WEB = {"app": "web"}
OWN_ADDRESS = "127.7.7.7"


async def from_the_host(port, address=OWN_ADDRESS):
    try:
        return (await exchange(await asyncio.open_connection(address, port)))[0]
    except (OSError, IndexError):
        return None


@isolated
async def test_node_ports_and_load_balancers_listen_on_the_clusters_address(tmp_path):
    async def refuses(port):
        return await from_the_host(port) is None

    async with (
        open_network(tmp_path) as network,
        network.running(lambda c: NodePorts(c, network.router.thread, OWN_ADDRESS)),
    ):
        await network.pod("a", 1, WEB)
        await network.pod("b", 2, {"app": "other"})
        ports = [
            {"name": p.lower(), "protocol": p, "port": 8080, "targetPort": 80, "nodePort": 30080}
            for p in ("TCP", "UDP")
        ]
        await network.service("first", WEB, ports, type="LoadBalancer")
        assert await eventually(lambda: from_the_host(30080)) == await from_the_host(8080) == "a"
        assert await from_the_host(30080, "127.0.0.1") is None
        with socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as udp:
            udp.connect((OWN_ADDRESS, 30080))
            assert [await exchange_datagram(udp) for _ in range(2)] == ["a", "a"]

        await network.service(
            "second", {"app": "other"}, [{"port": 8080, "targetPort": 80}], type="LoadBalancer"
        )
        assert f"{OWN_ADDRESS}:8080/TCP" in (await eventually(lambda: network.warnings("PortUnavailable")))[0]
        assert await from_the_host(8080) == "a"
        await network.client.delete(SERVICES, key("first"))
        await eventually(lambda: refuses(30080))
        assert await eventually(lambda: from_the_host(8080)) == "b"


@isolated
async def test_connections_leaked_at_one_node_port_leave_room_at_another(tmp_path, monkeypatch):
    monkeypatch.setattr(BUDGET, "_size", 64)
    async with (
        open_network(tmp_path) as network,
        network.running(lambda c: NodePorts(c, network.router.thread, OWN_ADDRESS)),
    ):
        await network.pod("a", 1, WEB)
        for port in (30080, 30081):
            await network.service(f"s{port}", WEB, [{"port": 80, "nodePort": port}], type="NodePort")
        await eventually(lambda: from_the_host(30081))
        _leaked = [await asyncio.open_connection(OWN_ADDRESS, 30080) for _ in range(32)]
        assert (await from_the_host(30080), await from_the_host(30081)) == (None, "a")

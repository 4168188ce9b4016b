"""The proxy against the real kernel, in situations that are hard to arrange with real pods."""

import asyncio
from collections import Counter

import pytest

from covey.api.endpointslices import service_of
from covey.api.errors import ApiError, BadRequest
from covey.api.objects import name_of
from covey.api.resources import ENDPOINT_SLICES, ENDPOINTS, PODS, SERVICES
from covey.api.well_known import AFFINITY, PROXY_NAME, ZONE
from covey.kubelet.config import KubeletConfig
from covey.kubelet.dependencies import KubeletDependencies
from covey.linux.net.conntrack import Conntrack
from covey.proxy.node_ports import NodePorts
from covey.proxy.proxier import Proxier, remove_rules
from covey.proxy.service_ports import COVEY_PROXY_NAME
from covey.reconcile.context import Context
from tests.proxy.network_fixture import exchange, exchange_datagram, open_network, running_network, wrap_nft
from tests.support.isolation import isolated
from tests.support.network_objects import add_node, add_pod, add_service, endpoints, key
from tests.support.waiting import eventually, running

WEB = {"app": "web"}
LABELLED = {PROXY_NAME: COVEY_PROXY_NAME}
UDP = [{"port": 80, "protocol": "UDP"}]


@isolated
async def test_round_robin_is_strict_at_every_size_and_for_each_service(tmp_path):
    async with running_network(tmp_path) as network:
        await network.pod("client", 1, {})
        first, second = await network.service("first", WEB), await network.service("second", WEB)
        for size in range(1, 12):  # past 8, the tier moves to a larger round-robin chain
            await network.pod(f"web-{size}", 10 + size, WEB)
            order = [(await network.ask("client", ip))[0] for _ in range(3 * size) for ip in (first, second)]
            for seen in (order[::2], order[1::2]):
                assert len(set(seen[:size])) == size
                assert seen == seen[:size] * 3


@isolated
async def test_an_endpoint_change_runs_no_program(tmp_path):
    wrap_nft(tmp_path, f"test -e {tmp_path}/broken")
    async with running_network(tmp_path) as network:
        ip = await network.service("web", WEB)
        await network.pod("a", 1, WEB)
        (tmp_path / "broken").touch()
        await network.pod("b", 2, WEB)
        await network.set_ready("a", False)
        assert await network.count_backends("a", ip, 4) == {"b": 4}


@isolated
async def test_when_nft_fails_the_old_rules_serve_until_it_works_again(tmp_path):
    wrap_nft(tmp_path, f"test -e {tmp_path}/broken")
    async with running_network(tmp_path) as network:
        await network.pod("client", 1, {})
        await network.pod("a", 2, WEB)
        old = await network.service("old", WEB)
        (tmp_path / "broken").touch()
        new = await add_service(network.client, "new", WEB, sessionAffinity="ClientIP")  # needs a new chain
        assert "out of order" in (await eventually(lambda: network.warnings("ProxyFailed")))[0]
        assert await network.count_backends("client", old, 2) == {"a": 2}
        with pytest.raises(ApiError, match=r"proxy's rules.*out of order"):
            await network.settled()
        (tmp_path / "broken").unlink()
        await network.settled()
        assert (
            await network.count_backends("client", new, 2)
            == await network.count_backends("client", old, 2)
            == {"a": 2}
        )


@isolated
async def test_a_flushed_ruleset_is_written_again(tmp_path):
    async with running_network(tmp_path) as network:
        ip = await network.service("web", WEB)
        await network.pod("a", 1, WEB)
        await network.nft("flush ruleset")
        await network.pod("client", 2, {})
        assert await network.count_backends("client", ip, 2) == {"a": 2}


@isolated
async def test_nothing_passes_to_a_pod_that_reuses_an_address(tmp_path):
    async with running_network(tmp_path) as network:
        sticky = await network.service("sticky", WEB, sessionAffinity="ClientIP")
        datagrams = await network.service("datagrams", WEB, UDP)
        await network.pod("client", 1, {})
        await network.pod("old", 2, WEB)
        connection, udp = await network.connect("client", sticky), await network.udp("client")
        udp.connect((datagrams, 80))
        assert (await exchange(connection))[0] == await exchange_datagram(udp) == "old"
        await network.pod("other", 3, WEB)

        await network.remove_pod("old")
        await network.pod("outsider", 2, {})
        assert await network.count_backends("client", sticky, 3) == {"other": 3}
        assert await exchange_datagram(udp) == "other"
        flows = []
        (await network.router.thread.call(Conntrack)).clear_entries(["10.244.0.1"], flows.append)
        assert {flow.reply_source for flow in flows} == {("10.244.0.3", 80)}
        with pytest.raises(ConnectionResetError):
            await exchange(connection)


@isolated
async def test_under_strict_a_connection_stays_bound_to_a_pod_that_has_gone(tmp_path):
    async with open_network(tmp_path) as network, network.running(keep_stale_tcp=True):
        ip = await network.service("web", WEB)
        await network.pod("client", 1, {})
        await network.pod("gone", 2, WEB)
        assert (await network.ask("client", ip))[0] == "gone"
        await network.client.delete(PODS, key("gone"), grace=0)
        await network.settled()
        flows = []
        (await network.router.thread.call(Conntrack)).clear_entries(["10.244.0.1"], flows.append)
        assert [flow.reply_source[0] for flow in flows] == ["10.244.0.2"]


@isolated
async def test_a_new_client_does_not_inherit_stickiness(tmp_path):
    async with running_network(tmp_path) as network:
        ip = await network.service("web", WEB, sessionAffinity="ClientIP")
        for number, name in enumerate("ab", 2):
            await network.pod(name, number, WEB)
        await network.pod("first", 1, {})
        (before,) = await network.count_backends("first", ip, 3)
        await network.remove_pod("first")
        await network.pod("second", 1, {})
        (after,) = await network.count_backends("second", ip, 3)
        assert {before, after} == {"a", "b"}


@isolated
async def test_stickiness_ends_with_its_timeout(tmp_path):
    async with running_network(tmp_path) as network:
        config = {"clientIP": {"timeoutSeconds": 1}}
        ip = await network.service("web", WEB, sessionAffinity="ClientIP", sessionAffinityConfig=config)
        for number, name in enumerate(("client", "a", "b"), 1):
            await network.pod(name, number, WEB if number > 1 else {})
        before, _ = await network.ask("client", ip)

        async def forgotten():
            return "10.244.0.1" not in await network.nft("list map ip covey sticky")

        await eventually(forgotten)
        assert (await network.ask("client", ip))[0] != before


@isolated
async def test_a_udp_flow_ends_with_readiness_but_not_with_a_label(tmp_path):
    async with running_network(tmp_path) as network:
        ip = await network.service("web", WEB, UDP, {AFFINITY: "v"})
        await network.pod("client", 1, {"v": "1"})
        await network.pod("one", 2, {**WEB, "v": "1"})
        await network.pod("two", 3, {**WEB, "v": "2"})
        udp = await network.udp("client")
        udp.connect((ip, 80))
        assert await exchange_datagram(udp) == "one"
        await network.client.patch(PODS, key("client"), {"metadata": {"labels": {"v": "2"}}})
        await network.settled()
        assert await exchange_datagram(udp) == "one"
        await network.set_ready("one", False)
        assert await exchange_datagram(udp) == "two"
        await network.client.delete(SERVICES, key("web"))
        await network.settled()
        assert await exchange_datagram(udp) is None


@isolated
async def test_more_rules_than_one_rootless_batch_holds(tmp_path):
    async with open_network(tmp_path) as network:
        await network.pod("client", 1, {})
        await network.pod("a", 2, WEB)
        ports = [{"name": f"p{port}", "port": port, "targetPort": 80} for port in range(1, 601)]
        ip = await network.service("wide", WEB, ports)
        picky = await network.service("picky", WEB, annotations={AFFINITY: "n"})
        await asyncio.gather(
            *(add_pod(network.client, f"p{n}", f"10.244.1.{n}", {"n": str(n)}) for n in range(1, 131))
        )
        async with network.running():
            assert await network.count_backends("client", picky, 2) == {"a": 2}
            assert {(await network.ask("client", ip, port))[0] for port in (1, 300, 600)} == {"a"}


@isolated
async def test_on_a_node_it_serves_labelled_services_to_pods_and_the_host(tmp_path):
    async with running_network(tmp_path, node="node-0") as network:
        await add_node(network.client, "node-0", {ZONE: "a"})
        await add_node(network.client, "node-1", {ZONE: "b"})
        ip = await network.service("web", WEB, annotations={AFFINITY: f"v,{ZONE}"}, labels=LABELLED)
        other = await network.service("other", WEB)
        await network.pod("near", 1, WEB)
        await network.pod("far", 2, {**WEB, "v": "2"}, node="node-1")
        await network.pod("client", 3, {"v": "2", ZONE: "b"})
        assert await network.count_backends(None, ip, 4) == {"near": 4}  # the host has its node's labels
        assert await network.count_backends("client", ip, 4) == {"far": 4}
        assert await network.count_backends("near", ip, 2) == {"near": 2}
        rules = await network.nft("list ruleset")
        assert other not in rules
        assert "mark" not in rules

        for name in ("near", "far"):
            await network.set_ready(name, False)
        for source in (None, "client"):
            with pytest.raises(ConnectionRefusedError):
                await network.connect(source, ip)


@isolated
async def test_on_a_node_rules_and_stickiness_survive_a_restart_until_cleanup(tmp_path):
    async with open_network(tmp_path) as network:
        await network.nft("add table ip kube-proxy")
        async with network.running(node="node-0"):
            ip = await network.service("web", WEB, labels=LABELLED, sessionAffinity="ClientIP")
            gone = await network.service("gone", WEB, labels=LABELLED)
            for number, name in enumerate(("client", "a", "b", "c"), 1):
                await network.pod(name, number, WEB if number > 1 else {})
            stuck = await network.count_backends("client", ip, 3)
        await network.client.delete(SERVICES, key("gone"))
        assert await network.count_backends("client", ip, 3) == stuck
        assert await network.count_backends("client", gone, 3) == Counter("abc")
        async with network.running(node="node-0"):
            assert await network.count_backends("client", ip, 3) == stuck
            assert gone not in await network.nft("list ruleset")
        for _ in range(2):
            await remove_rules(network.router.thread)
        assert await network.nft("list tables") == "table ip kube-proxy\n"


class Server:
    """Notes the Services and slices that it hands out. An old one cannot select them by field."""

    def __init__(self, client, *, old):
        self._client, self._old = client, old
        self.handed_out, self.slices_handed_out = set(), set()

    def __getattr__(self, name):
        return getattr(self._client, name)

    async def list(self, resource, scope, transform=None):
        if resource == SERVICES and scope.fields and self._old:
            raise BadRequest('"spec.clusterIP" is not a known field selector')
        listing = await self._client.list(resource, scope, transform)
        self.handed_out.update(name_of(obj) for obj in listing.items if resource == SERVICES)
        if resource == ENDPOINT_SLICES:
            self.slices_handed_out.update(service_of(obj).name for obj in listing.items)
        return listing


@pytest.mark.parametrize(("old", "received"), [(False, {"web"}), (True, {"web", "headless"})])
@isolated
async def test_headless_services_are_skipped_by_the_server_if_it_can(tmp_path, old, received):
    async with open_network(tmp_path) as network:
        await network.pod("a", 1, WEB)
        await network.service("headless", labels=LABELLED, clusterIP="None")
        ip = await network.service("web", labels=LABELLED)
        await network.client.create(ENDPOINTS, endpoints("web", ["10.244.0.1"]))
        async with network.running():  # for the mirrored slice
            await remove_rules(network.router.thread)
        context = Context(server := Server(network.client, old=old))
        async with running(context, proxy := Proxier(context, network.router.thread, node="node-0")):
            await proxy.settled()
            assert await network.count_backends(None, ip, 2) == {"a": 2}
        assert server.handed_out == received


@isolated
async def test_no_embedded_agent_receives_a_headless_service(tmp_path):
    async with running_network(tmp_path) as network:
        await network.pod("a", 1, WEB)
        await network.service("headless", WEB, clusterIP="None")
        await network.service("web", WEB)
        context, thread = Context(server := Server(network.client, old=False)), network.router.thread
        Proxier(context, thread, node=None)
        NodePorts(context, thread, "127.0.0.1")
        KubeletDependencies(
            context, KubeletConfig(tmp_path, "", tmp_path), network.router, images=None, network_settled=None
        )
        async with running(context):
            assert server.handed_out - {"kubernetes"} == {"web"}
            assert server.slices_handed_out - {"kubernetes"} == {"web"}


@isolated
async def test_on_a_node_a_flushed_table_comes_back_with_no_change_to_prompt_it(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.proxy.proxier._CHECK_SECONDS", 0.02)
    async with running_network(tmp_path, node="node-0") as network:
        await network.pod("a", 1, WEB)
        ip = await network.service("web", WEB, labels=LABELLED, type="NodePort")
        await network.nft("flush ruleset")
        await eventually(lambda: network.nft("list tables"))
        await network.settled()
        assert await network.count_backends(None, ip, 2) == {"a": 2}
        assert await eventually(lambda: network.warnings("ClusterIPOnly"))


@isolated
async def test_what_cannot_be_routed_is_left_out(tmp_path):
    async with running_network(tmp_path) as network:
        await network.pod("client", 1, {})
        await network.pod("a", 2, WEB)
        ip = await network.service("manual")
        foreign = await network.service("foreign", WEB, labels={PROXY_NAME: "another"})
        for number, (family, address) in enumerate(
            [("IPv6", "fd00::1"), ("FQDN", "db.example"), ("IPv4", "10.244.0.2")]
        ):
            metadata = {
                "name": f"s{number}",
                "namespace": "default",
                "labels": {"kubernetes.io/service-name": "manual"},
            }
            content = {
                "addressType": family,
                "ports": [{"port": 80}],
                "endpoints": [{"addresses": [address]}],
            }
            await network.client.create(ENDPOINT_SLICES, {"metadata": metadata, **content})
        await network.settled()
        assert await network.count_backends("client", ip, 3) == {"a": 3}
        for address in ((foreign, 80), (ip, 81), ("10.96.200.200", 80)):
            with pytest.raises(ConnectionRefusedError):
                await network.connect("client", *address)

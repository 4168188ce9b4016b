"""Faults of covey's own pods and of the control plane, while connections flow through every node."""

import time
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio

from covey.api.objects import Key, name_of, uid_of
from covey.api.pods import node_of
from covey.api.resources import LEASES, PODS, SERVICES
from covey.api.selectors import Scope
from covey.api.well_known import AFFINITY
from covey.operator.lease import holder_of
from tests.support.set_manifests import lws
from tests.upstream.node.pod_namespace import eventually_equals, open_pod_namespace, service
from tests.upstream.nodes.connections import (
    ONE_TO_A_NODE,
    OUTSIDE_TIER,
    PORTS,
    cluster_ip,
    flowing,
    pod_on,
    server,
    wait_for_tier,
)
from tests.upstream.nodes.machines import HOSTNAME, ZONE, ZONES

pytestmark = [pytest.mark.timeout(400), pytest.mark.asyncio(loop_scope="module")]
GROUP = {"x-0", "x-0-1", "x-0-2"}
#: Each client pod claims the zone that its node is not in, so a proxy that forgets it sends it astray.
CLAIMED = {"node-0": "zone-b", "node-1": "zone-a", "node-2": "zone-b"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def web(machines):
    """The servers are a group, so an operator that restarts it by mistake breaks their connections."""
    async with open_pod_namespace(machines.kubeconfig) as site:
        await site.apply(
            lws(replicas=1, size=3, workerTemplate=server({"app": "web"}, affinity=ONE_TO_A_NODE)),
            *(pod_on(node, f"client-{node}", {ZONE: zone}) for node, zone in CLAIMED.items()),
            service("web", {AFFINITY: ZONE}, ports=PORTS),
            service("spare", {AFFINITY: HOSTNAME}),
            export=True,
        )
        await eventually_equals(site.ready, GROUP | {f"client-{node}" for node in ZONES})
        yield site


@pytest.fixture
def traffic(web, machines, request, capsys):
    """Connections flow during the block, and afterwards until the operator and every proxy have acted."""

    @asynccontextmanager
    async def flow():
        address, before = await cluster_ip(web, "web"), await web.uids(PODS)
        tiers = {
            machines.pod_network(web.pods()[f"client-{node}"]): servers_in(web, zone)
            for node, zone in CLAIMED.items()
        }
        tiers[machines.node_network("node-0")] = servers_in(web, ZONES["node-0"])
        for network, tier in tiers.items():
            await wait_for_tier(network, address, *tier)
        began = time.monotonic()
        async with flowing(address, tiers) as counts:
            yield counts
            await the_operator_acts(web)
            for key in (ZONE, HOSTNAME):
                await every_proxy_follows(web, machines, key)
        with capsys.disabled():
            print(f"\n{request.node.name}: {time.monotonic() - began:.0f} s, {counts}")
        for network, tier in tiers.items():
            await wait_for_tier(network, address, *tier)
        assert await web.uids(PODS) == before
        assert counts.new["served"]
        assert counts.long_lived.total() == 2 * len(tiers)

    return flow


def servers_in(site, zone):
    return {name for name in GROUP if ZONES[node_of(site.pods()[name])] == zone}


async def the_operator_acts(site):
    old = uid_of(await site.client.get(SERVICES, site.key("x")))
    await site.client.delete(SERVICES, site.key("x"))

    async def is_replaced():
        return uid_of(await site.client.get(SERVICES, site.key("x"))) != old

    await eventually_equals(is_replaced, True)


async def every_proxy_follows(site, machines, key):
    await site.client.patch(SERVICES, site.key("spare"), {"metadata": {"annotations": {AFFINITY: key}}})
    await every_proxy_routes_by(site, machines, key)


async def every_proxy_routes_by(site, machines, key):
    address = await cluster_ip(site, "spare")
    for node, zone in CLAIMED.items():
        local = {name for name in GROUP if node_of(site.pods()[name]) == node}
        tier = servers_in(site, zone) if key == ZONE else local
        await wait_for_tier(machines.pod_network(site.pods()[f"client-{node}"]), address, *tier)


async def covey_pods(site, name):
    return (
        await site.client.list(PODS, Scope.parse("covey-system", f"app.kubernetes.io/name={name}", ""))
    ).items


async def roll(site, kind, name):
    async def survivors():
        return old & set(map(uid_of, await covey_pods(site, name)))

    old = set(map(uid_of, await covey_pods(site, name)))
    await site.served.kubectl("-n=covey-system", "rollout", "restart", f"{kind}/{name}")
    await site.served.kubectl("-n=covey-system", "rollout", "status", f"{kind}/{name}", "--timeout=180s")
    await eventually_equals(survivors, set())


async def test_rolling_the_proxy_costs_no_connection(web, traffic):
    async with traffic() as counts:
        await roll(web, "daemonset", "covey-proxy")
    assert not counts.failures()


async def test_rolling_the_operator_costs_no_connection(web, traffic):
    async with traffic() as counts:
        await roll(web, "deployment", "covey-operator")
    assert not counts.failures()


async def test_killing_the_operator_costs_no_connection(web, machines, traffic):
    async def leader():
        return holder_of(await web.client.get(LEASES, Key("kube-system", "covey-operator")))

    await the_operator_acts(web)
    killed = await leader()
    (pod,) = (pod for pod in await covey_pods(web, "covey-operator") if killed.startswith(name_of(pod)))
    async with traffic() as counts:
        await machines.kill_container(pod)
    assert await leader() != killed
    assert not counts.failures()


async def test_a_flushed_table_is_written_again(machines, traffic):
    async with traffic() as counts:
        for node, verb in zip(ZONES, ("flush", "delete", "flush"), strict=True):
            await machines.run(node, "nft", verb, "table", "ip", "covey")
    assert counts.long_lived.keys() == {"served"}
    assert not counts.new[OUTSIDE_TIER]


async def test_the_api_server_restarts(machines, traffic):
    async with traffic() as counts:
        await machines.script("restart")
    assert counts.long_lived.keys() == {"served"}
    assert not counts.new[OUTSIDE_TIER]


async def test_etcd_is_restored_from_a_snapshot(web, machines, traffic):
    async with traffic() as counts:
        await machines.script("snapshot")
        await every_proxy_follows(web, machines, ZONE)
        await machines.script("restore")
        await every_proxy_routes_by(web, machines, HOSTNAME)  # older than what the proxies had cached
    assert counts.long_lived.keys() == {"served"}
    assert not counts.new[OUTSIDE_TIER]

"""Affinity across nodes, beside kube-proxy in each of its two modes."""

import asyncio

import pytest
import pytest_asyncio

from covey.api.objects import Key
from covey.api.resources import NODES, PODS
from covey.api.well_known import AFFINITY
from covey.proxy.table_layout import WAIT_SECONDS
from tests.upstream.node.install import check_logs
from tests.upstream.node.pod_namespace import eventually_equals, open_pod_namespace, service
from tests.upstream.nodes.connections import REFUSED, cluster_ip, get, pod_on, responders, wait_for_tier
from tests.upstream.nodes.machines import HOSTNAME, ZONE, ZONES

pytestmark = [pytest.mark.timeout(400), pytest.mark.asyncio(loop_scope="module")]
VERSIONS = {"web-0": "a", "web-1": "a", "web-2": "b"}  # web-N is on node-N


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def web(machines):
    async with open_pod_namespace(machines.kubeconfig) as site:
        await site.apply(
            *(pod_on(f"node-{name[-1]}", name, {"app": "web", "version": v}) for name, v in VERSIONS.items()),
            pod_on("node-0", "client", {"version": "b"}),
            pod_on("node-1", "host", {"version": "b"}, hostNetwork=True),
            service("version", {AFFINITY: "version"}),
            service("zone", {AFFINITY: ZONE}),
            service("rack", {AFFINITY: "rack"}),
            service("nearest", {AFFINITY: f"{HOSTNAME},{ZONE}"}),
            service("empty", {AFFINITY: ZONE}, selector={"app": "absent"}),
            service("plain"),
            export=True,
        )
        await eventually_equals(site.ready, {*VERSIONS, "client", "host"})
        yield site
        await check_logs(site)


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["nftables", "iptables"], autouse=True)
async def kube_proxy_mode(request, machines, web):
    async def switch(mode):
        for node in ZONES:
            await machines.script("restart", f"{node}.kube-proxy", f"--proxy-mode={mode}")
        await asyncio.gather(*(eventually_equals(lambda n=node: modes(n), {mode}) for node in ZONES))

    async def modes(node):
        rules = {
            "nftables": await machines.run(node, "nft", "list", "tables"),
            "iptables": await machines.run(node, "iptables-save"),
        }
        signs = {"nftables": "table ip kube-proxy", "iptables": await cluster_ip(web, "plain")}
        return {mode for mode in rules if signs[mode] in rules[mode]}

    if request.param == "iptables":
        await switch("iptables")
    yield request.param
    if request.param == "iptables":
        await switch("nftables")


@pytest.fixture
def reaches(machines, web):
    async def wait(client, name, *tier):
        await wait_for_tier(machines.pod_network(web.pods()[client]), await cluster_ip(web, name), *tier)

    return wait


async def label(site, resource, name, **labels):
    key = site.key(name) if resource.namespaced else Key("", name)
    await site.client.patch(resource, key, {"metadata": {"labels": labels}})


async def test_by_pod_labels(web, reaches):
    await reaches("client", "version", "web-2")
    await reaches("web-1", "version", "web-0", "web-1")
    assert await web.sh("client", "wget -qO- version:8000/cgi-bin/client") == f"{web.addresses()['client']}\n"
    try:
        await label(web, PODS, "web-1", version="b")  # node-0's proxy hears of another node's pod
        await reaches("client", "version", "web-1", "web-2")
    finally:
        await label(web, PODS, "web-1", version="a")


async def test_by_zone(reaches):
    await reaches("client", "zone", "web-0", "web-2")
    await reaches("web-2", "zone", "web-0", "web-2")
    await reaches("web-1", "zone", "web-1")


async def test_by_node_labels(web, reaches):
    await reaches("client", "rack", *VERSIONS)
    try:
        for node, rack in (("node-0", "left"), ("node-1", "left"), ("node-2", "right")):
            await label(web, NODES, node, rack=rack)
        await reaches("client", "rack", "web-0", "web-1")
        await reaches("web-2", "rack", "web-2")
        await label(web, NODES, "node-0", rack="right")
        await reaches("client", "rack", "web-0", "web-2")
    finally:
        for node in ZONES:
            await label(web, NODES, node, rack=None)


async def test_the_same_node_then_the_same_zone_then_anywhere(web, reaches):
    try:
        for nearest in ("web-0", "web-2"):
            await reaches("client", "nearest", nearest)
            await label(web, PODS, nearest, app=None)
        await reaches("client", "nearest", "web-1")
    finally:
        for name in VERSIONS:
            await label(web, PODS, name, app="web")


@pytest.mark.parametrize("node", ["node-0", "node-2"], ids=["bridge", "ptp"])
async def test_a_pods_first_connections_honour_its_labels(web, machines, kube_proxy_mode, node):
    name, address = f"eager-{kube_proxy_mode}-{node}", await cluster_ip(web, "version")
    await wait_for_tier(machines.node_network(node), address, *VERSIONS)
    eager = pod_on(node, name, {"version": "b"})
    command = eager["spec"]["containers"][0]["command"]
    now = "$(cut -d' ' -f1 /proc/uptime)"
    call = f'echo "$(timeout 60 wget -qO- {address}:8000)" $began {now} >>/tmp/calls'
    command[-1] = f"began={now}; for n in 1 2 3 4 5 6; do {call} & done; {command[-1]}"
    await web.apply(eager)
    await eventually_equals(lambda: web.sh(name, "wc -l </tmp/calls"), "6\n")
    for answer, began, ended in map(str.split, (await web.sh(name, "cat /tmp/calls")).splitlines()):
        print(answer, began, ended)
        # On a machine so busy that the pod stays unknown for the whole wait, any endpoint may answer.
        assert answer in ({"web-2"} if float(ended) - float(began) < WAIT_SECONDS else VERSIONS)


async def test_a_host_network_client_has_its_nodes_labels(web, machines):
    node, address = machines.node_network("node-1"), await cluster_ip(web, "version")
    await wait_for_tier(node, address, *VERSIONS)  # the pod `host` has a version, but no address of its own
    await wait_for_tier(node, await cluster_ip(web, "zone"), "web-1")
    called = await web.sh("host", f"for n in 1 2 3; do wget -qO- {address}:8000; done")
    assert sorted(called.split()) == sorted(VERSIONS)


async def test_a_node_reaches_another_nodes_pod_from_an_address_with_no_route_back(web, machines):
    node, address = machines.node_network("node-1"), await cluster_ip(web, "version")
    await machines.run("node-1", "ip", "address", "add", "192.0.2.1/32", "dev", "lo")
    try:
        await machines.run("node-1", "ip", "route", "add", address, "dev", "cni0", "src", "192.0.2.1")
        await wait_for_tier(node, address, *VERSIONS)
        seen = {await get(node, address, "/cgi-bin/client") for _ in VERSIONS}
        assert seen == {"10.240.0.11", "10.244.1.1"}  # the node's addresses on eth0 and cni0
    finally:
        await machines.run("node-1", "ip", "address", "delete", "192.0.2.1/32", "dev", "lo")  # and the route


async def test_each_proxy_serves_its_own_services(web, machines):
    client, plain, empty = (
        machines.pod_network(web.pods()["client"]),
        await cluster_ip(web, "plain"),
        await cluster_ip(web, "empty"),
    )

    async def reached():
        return set(await responders(client, plain, 30))  # kube-proxy chooses at random

    await eventually_equals(reached, set(VERSIONS))
    await eventually_equals(lambda: get(client, empty), REFUSED)
    assert (
        plain
        not in (await machines.run("node-0", "nft", "list", "table", "ip", "covey")).replace(",", " ").split()
    )
    assert f"{empty}/32" not in await machines.run("node-0", "iptables-save")

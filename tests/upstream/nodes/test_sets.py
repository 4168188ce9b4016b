"""Groups and burst across nodes, and what a drain and a lost node do to them."""

import pytest

from covey.api.objects import is_terminating, uid_of
from covey.api.pods import node_of
from covey.api.well_known import AFFINITY, TOLERATE_UNREADY
from covey.controllers.common.sets.members import is_gated
from tests.support.set_manifests import lws, statefulset
from tests.upstream.node.pod_namespace import eventually_equals, service, template
from tests.upstream.nodes.connections import ONE_TO_A_NODE, cluster_ip, pod_on, server, wait_for_tier
from tests.upstream.nodes.machines import HOSTNAME, ZONE, ZONES

pytestmark = pytest.mark.timeout(400)
WEB = {"app": "web"}
QUICK_TO_GIVE_UP = ("--node-monitor-grace-period=12s", "--node-monitor-period=1s")


def pods_by_node(site):
    return {node_of(pod): name for name, pod in site.pods().items()}


def uids(site):
    return set(map(uid_of, site.pods().values()))


async def wait_for_a_new_group(site, old, names):
    await eventually_equals(lambda: (uids(site) & old, site.ready()), (set(), names))


async def test_burst_across_nodes(site):
    held = template(WEB, held=True)
    held["spec"]["affinity"] = ONE_TO_A_NODE
    web = statefulset(replicas=3, burst="majority", serviceName="web", template=held)
    await site.apply(web, service("web", {TOLERATE_UNREADY: "true"}, clusterIP="None"), export=True)
    await eventually_equals(lambda: site.sh("web-0", "wget -qO- web-1.web:8000"), "web-1\n")
    assert {name for name, pod in site.pods().items() if not is_gated(pod)} == {"web-0", "web-1"}
    assert not site.ready()
    await site.set_ready("web-1")
    await eventually_equals(lambda: site.sh("web-0", "wget -qO- web-2.web:8000"), "web-2\n")
    assert pods_by_node(site).keys() == ZONES.keys()


async def test_a_group_spans_nodes_and_a_drain_moves_all_of_it(site, machines):
    group = {"x-0", "x-0-1"}
    pods = server(WEB, affinity=ONE_TO_A_NODE)
    await site.apply(
        lws(replicas=1, size=2, policy="LeadersSharedWorkersDedicated", workerTemplate=pods),
        service("all", {AFFINITY: "absent"}),
        export=True,
    )

    async def members_find_each_other():
        await eventually_equals(
            lambda: site.sh("x-0-1", "timeout 5 wget -qO- $LWS_LEADER_ADDRESS:8000"), "x-0\n"
        )
        await eventually_equals(lambda: site.sh("x-0", "timeout 5 wget -qO- x-0-1.x-0:8000"), "x-0-1\n")

    await eventually_equals(site.ready, group)
    await members_find_each_other()
    drained, old = node_of(site.pods()["x-0-1"]), uids(site)
    try:
        await site.kubectl("drain", drained, "--ignore-daemonsets", "--force", "--timeout=120s")
        await wait_for_a_new_group(site, old, group)
        assert pods_by_node(site).keys() == ZONES.keys() - {drained}
        await members_find_each_other()
        await wait_for_tier(machines.node_network(drained), await cluster_ip(site, "all"), *group)
    finally:
        await site.kubectl("uncordon", drained)


def group_on(name, leader, worker):
    """A group of two, whose pods are evicted a second after their node is found unreachable."""
    brief = {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "tolerationSeconds": 1}
    leader, worker = (
        server(WEB, nodeSelector={HOSTNAME: node}, tolerations=[{**brief, "operator": "Exists"}])
        for node in (leader, worker)
    )
    return lws(name, replicas=1, size=2, leaderTemplate=leader, workerTemplate=worker)


async def test_a_lost_node(site, machines):
    """node-2 takes with it one group's worker, another's leader, and half of a tier."""
    members, db = {"x-0", "x-0-1", "y-0", "y-0-1"}, {"app": "db"}
    await site.apply(
        group_on("x", leader="node-0", worker="node-2"),
        group_on("y", leader="node-2", worker="node-1"),
        *(pod_on(f"node-{n}", f"db-{n}", db) for n in (0, 2)),
        service("zone", {AFFINITY: ZONE}, selector=db),
        export=True,
    )
    everything = {*members, "db-0", "db-2"}
    await eventually_equals(site.ready, everything)
    client, address = machines.node_network("node-0"), await cluster_ip(site, "zone")
    await wait_for_tier(client, address, "db-0", "db-2")
    old = {name: uid_of(site.pods()[name]) for name in members}

    def stopping():
        return {name for name, pod in site.pods().items() if is_terminating(pod) and uid_of(pod) == old[name]}

    try:
        await machines.set_link("node-2", "down")
        await machines.script("restart", "kube-controller-manager", *QUICK_TO_GIVE_UP)
        await wait_for_tier(client, address, "db-0")
        # A pod that may still run keeps its name, and its group waits for it.
        await eventually_equals(lambda: stopping() >= {"x-0", "x-0-1", "y-0"}, True)
        await site.apply(service("later", {AFFINITY: HOSTNAME}, selector=db), export=True)
        assert all(site.events.count(f"{name} created") == 1 for name in members)
    finally:
        await machines.set_link("node-2", "up")
        await machines.script("restart", "kube-controller-manager")
    await wait_for_a_new_group(site, set(old.values()), everything)
    await wait_for_tier(client, address, "db-0", "db-2")
    await wait_for_tier(machines.node_network("node-2"), await cluster_ip(site, "later"), "db-2")

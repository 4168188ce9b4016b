"""Groups and burst across nodes, and what a drain and a lost node do to them."""

import pytest

from covey.api.objects import is_terminating, name_of, uid_of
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
        await eventually_equals(lambda: site.sh("x-0-1", "wget -T5 -qO- $LWS_LEADER_ADDRESS:8000"), "x-0\n")
        await eventually_equals(lambda: site.sh("x-0", "wget -T5 -qO- x-0-1.x-0:8000"), "x-0-1\n")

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


async def test_a_lost_node(site, machines):
    group = {"x-0", "x-0-1", "x-0-2"}
    patience = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
    impatient = server(WEB, affinity=ONE_TO_A_NODE, tolerations=[{**patience, "tolerationSeconds": 1}])
    others = [pod_on(node, f"db-{node[-1]}", {"app": "db"}) for node in ("node-0", "node-2")]
    zone = service("zone", {AFFINITY: ZONE}, selector={"app": "db"})
    await site.apply(lws(replicas=1, size=3, workerTemplate=impatient), *others, zone, export=True)
    await eventually_equals(site.ready, {*group, "db-0", "db-2"})
    address = await cluster_ip(site, "zone")
    await wait_for_tier(machines.node_network("node-0"), address, "db-0", "db-2")
    old = {uid_of(site.pods()[name]) for name in group}
    (stranded,) = (site.pods()[name] for name in group if node_of(site.pods()[name]) == "node-2")

    def members():
        return {uid_of(pod): is_terminating(pod) for name, pod in site.pods().items() if name in group}

    try:
        await machines.set_link("node-2", "down")
        await machines.script("restart", "kube-controller-manager", *QUICK_TO_GIVE_UP)
        await wait_for_tier(machines.node_network("node-0"), address, "db-0")
        # The group stops, but its name stays taken while the stranded pod may still run.
        await eventually_equals(lambda: all(members().values()), True)
        assert uid_of(site.pods()[name_of(stranded)]) == uid_of(stranded)
        await site.apply(service("later", {AFFINITY: HOSTNAME}, selector={"app": "db"}), export=True)
    finally:
        await machines.set_link("node-2", "up")
        await machines.script("restart", "kube-controller-manager")
    await wait_for_a_new_group(site, old, {*group, "db-0", "db-2"})
    await wait_for_tier(machines.node_network("node-0"), address, "db-0", "db-2")
    await wait_for_tier(machines.node_network("node-2"), await cluster_ip(site, "later"), "db-2")

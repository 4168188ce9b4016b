import pytest

from covey.api.objects import is_terminating, labels_of, name_of, uid_of
from covey.api.pods import is_ready, node_of
from covey.api.resources import CONTROLLER_REVISIONS, DAEMON_SETS, NODES, PODS
from covey.api.verbs import Propagation
from covey.controllers.daemonset.controller import DaemonSetController
from covey.controllers.daemonset.nodes import target_node
from covey.reconcile.context import Context
from tests.support.objects import node, template
from tests.support.waiting import running


@pytest.fixture
async def context(control_plane):
    context = Context(control_plane.client)
    async with running(context, DaemonSetController(context)):
        yield context


def agent(**fields):
    return {"selector": {"matchLabels": {"app": "agent"}}, "template": template("agent"), **fields}


def version(label):
    return {"template": {"metadata": {"labels": {"version": label}}}}


async def runs_on(plane, *numbers, label=None):
    def settled(pods):
        placed = sorted(map(node_of, pods)) == [f"node-{number}" for number in numbers]
        return placed and all(is_ready(pod) and labels_of(pod).get("version") == label for pod in pods)

    return await plane.until_all(PODS, settled)


async def test_pods_follow_nodes_their_labels_and_their_taints(control_plane, context):
    plane = control_plane
    await plane.patch(NODES, "node-0", spec={"unschedulable": True})
    await plane.patch(NODES, "node-1", spec={"taints": [{"key": "busy", "effect": "NoSchedule"}]})
    await plane.make(DAEMON_SETS, "agent", spec=agent())
    await runs_on(plane, 0, 2)
    await plane.patch(NODES, "node-1", spec={"taints": None})
    await plane.patch(NODES, "node-2", spec={"taints": [{"key": "busy", "effect": "NoSchedule"}]})
    await plane.client.create(NODES, node("node-3", "a", {"disk": "ssd"}))
    await plane.patch(NODES, "node-3", spec={"taints": None})
    await runs_on(plane, 0, 1, 2, 3)
    counts = {"desiredNumberScheduled": 3, "numberAvailable": 3, "numberMisscheduled": 1}
    await plane.until(DAEMON_SETS, "agent", lambda s: counts.items() <= s["status"].items())
    await plane.patch(DAEMON_SETS, "agent", spec={"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}})
    await plane.until_all(
        PODS, lambda pods: [p["spec"].get("nodeSelector") for p in pods] == [{"disk": "ssd"}]
    )
    [pod] = await runs_on(plane, 3)
    await plane.patch(PODS, name_of(pod), "status", status={"phase": "Failed"})
    await plane.gone(PODS, name_of(pod))
    await runs_on(plane, 3)


@pytest.mark.parametrize(("surge", "fewest_ready", "most_pods"), [(0, 2, 3), (1, 3, 4)])
async def test_a_rollout_keeps_within_its_limits(control_plane, context, surge, fewest_ready, most_pods):
    strategy = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": 1 - surge}}
    await control_plane.make(
        DAEMON_SETS, "agent", spec=agent(updateStrategy=strategy, revisionHistoryLimit=1)
    )
    await runs_on(control_plane, 0, 1, 2)
    await control_plane.until(DAEMON_SETS, "agent", lambda s: s["status"].get("numberAvailable") == 3)
    pods, ready_nodes, totals = context.informers.of(PODS), [], []

    def count(*_):
        ours = [p for p in pods.all() if p["metadata"]["namespace"] == control_plane.namespace]
        live = [pod for pod in ours if not is_terminating(pod)]
        ready_nodes.append(len({target_node(pod) for pod in live if is_ready(pod)}))
        totals.append(len(live))

    pods.on_change(count)
    for label in "23":
        await control_plane.patch(DAEMON_SETS, "agent", spec=version(label))
        await runs_on(control_plane, 0, 1, 2, label=label)
    assert (min(ready_nodes), max(totals)) == (fewest_ready, most_pods)
    await control_plane.until_all(
        CONTROLLER_REVISIONS, lambda found: sorted(r["revision"] for r in found) == [2, 3]
    )


async def test_on_delete_waits_for_the_user_and_a_successor_adopts(control_plane, context):
    spec = agent(updateStrategy={"type": "OnDelete"})
    await control_plane.make(DAEMON_SETS, "agent", spec=spec)
    before = await runs_on(control_plane, 0, 1, 2)
    await control_plane.delete(DAEMON_SETS, "agent", propagation=Propagation.ORPHAN)
    await control_plane.gone(DAEMON_SETS, "agent")
    await control_plane.make(DAEMON_SETS, "agent", spec=spec)
    await control_plane.until(DAEMON_SETS, "agent", lambda s: s["status"].get("updatedNumberScheduled") == 3)
    await control_plane.patch(DAEMON_SETS, "agent", spec=version("2"))
    await control_plane.until(DAEMON_SETS, "agent", lambda s: s["status"]["observedGeneration"] == 2)
    await control_plane.delete(PODS, name_of(before[0]))
    await control_plane.until(DAEMON_SETS, "agent", lambda s: s["status"].get("updatedNumberScheduled") == 1)
    assert {uid_of(pod) for pod in before[1:]} < set(map(uid_of, await control_plane.list(PODS)))

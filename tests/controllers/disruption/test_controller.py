import pytest

from covey.api.errors import TooManyRequests
from covey.api.objects import condition_of, dig, format_time, name_of, owner_reference
from covey.api.resources import CONFIG_MAPS, DEPLOYMENTS, NODES, PDBS, PODS
from covey.controllers.disruption.planner import plan_budget
from tests.support.objects import template

WEB = {"matchLabels": {"app": "web"}}
FIELDS = ("expectedPods", "desiredHealthy", "currentHealthy", "disruptionsAllowed")


async def counts(control_plane, *expected):
    await control_plane.until(PDBS, "b", lambda budget: tuple(map(budget["status"].get, FIELDS)) == expected)


async def evict(control_plane, pod):
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
    await control_plane.client.post(PODS, control_plane.key(PODS, name_of(pod)), "eviction", body)


@pytest.mark.parametrize("rule", [{"minAvailable": 2}, {"minAvailable": "50%"}, {"maxUnavailable": "10%"}])
async def test_a_budget_lets_one_pod_go_at_a_time(control_plane, rule):
    await control_plane.make(
        DEPLOYMENTS, "web", spec={"replicas": 3, "selector": WEB, "template": template("web")}
    )
    await control_plane.make(PDBS, "b", spec={"selector": WEB, **rule})
    first, second, _ = await control_plane.running_pods(3)
    await counts(control_plane, 3, 2, 3, 1)
    for number in range(3):
        await control_plane.patch(NODES, f"node-{number}", spec={"unschedulable": True})
    await evict(control_plane, first)
    await counts(control_plane, 3, 2, 2, 0)
    with pytest.raises(TooManyRequests):
        await evict(control_plane, second)
    await control_plane.patch(NODES, "node-0", spec={"unschedulable": False})
    await counts(control_plane, 3, 2, 3, 1)


async def test_workers_are_expected_by_their_groups_size(control_plane):
    leader = await control_plane.make_pod("leader")
    metadata = {
        "ownerReferences": [owner_reference(leader)],
        "annotations": {"leaderworkerset.sigs.k8s.io/size": "4"},
    }
    await control_plane.make_pod("worker", {"app": "web"}, metadata=metadata)
    await control_plane.make(PDBS, "b", spec={"selector": WEB, "maxUnavailable": 1})
    await counts(control_plane, 3, 2, 1, 0)


async def test_an_owner_that_has_no_scale_allows_nothing(control_plane):
    owner = await control_plane.make(CONFIG_MAPS, "owner")
    await control_plane.make_pod("p", {"app": "web"}, metadata={"ownerReferences": [owner_reference(owner)]})
    await control_plane.make(PDBS, "b", spec={"selector": WEB, "maxUnavailable": 1})
    budget = await control_plane.until(
        PDBS, "b", lambda b: dig(condition_of(b, "DisruptionAllowed"), "reason") == "SyncFailed"
    )
    assert budget["status"]["disruptionsAllowed"] == 0


@pytest.mark.parametrize(("now", "allowed", "wake_at"), [(119, 0, 120), (120, 1, None)])
def test_a_granted_eviction_counts_for_two_minutes(now, allowed, wake_at):
    ready = {"metadata": {"name": "p"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    budget = {"metadata": {}, "spec": {"minAvailable": 0}, "status": {"disruptedPods": {"p": format_time(0)}}}
    plan = plan_budget(budget, [ready], {}, now)
    assert (plan.actions[0].obj["status"]["disruptionsAllowed"], plan.wake_at) == (allowed, wake_at)

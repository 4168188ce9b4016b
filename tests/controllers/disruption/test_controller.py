import pytest

from covey.api.errors import TooManyRequests
from covey.api.objects import condition_of, dig, format_time, name_of, owner_reference
from covey.api.resources import CONFIG_MAPS, DEPLOYMENTS, NODES, PDBS, PODS
from covey.controllers.disruption.planner import plan_budget
from tests.support.objects import template

WEB = {"matchLabels": {"app": "web"}}
FIELDS = ("expectedPods", "desiredHealthy", "currentHealthy", "disruptionsAllowed")


async def counts(plane, *expected):
    await plane.until(PDBS, "b", lambda budget: tuple(map(budget["status"].get, FIELDS)) == expected)


async def evict(plane, pod):
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
    await plane.client.post(PODS, plane.key(PODS, name_of(pod)), "eviction", body)


@pytest.mark.parametrize("rule", [{"minAvailable": 2}, {"minAvailable": "50%"}, {"maxUnavailable": "10%"}])
async def test_a_budget_lets_one_pod_go_at_a_time(plane, rule):
    await plane.make(DEPLOYMENTS, "web", spec={"replicas": 3, "selector": WEB, "template": template("web")})
    await plane.make(PDBS, "b", spec={"selector": WEB, **rule})
    first, second, _ = await plane.running_pods(3)
    await counts(plane, 3, 2, 3, 1)
    for number in range(3):
        await plane.patch(NODES, f"node-{number}", spec={"unschedulable": True})
    await evict(plane, first)
    await counts(plane, 3, 2, 2, 0)
    with pytest.raises(TooManyRequests):
        await evict(plane, second)
    await plane.patch(NODES, "node-0", spec={"unschedulable": False})
    await counts(plane, 3, 2, 3, 1)


async def test_workers_are_expected_by_their_groups_size(plane):
    leader = await plane.make_pod("leader")
    metadata = {
        "ownerReferences": [owner_reference(leader)],
        "annotations": {"leaderworkerset.sigs.k8s.io/size": "4"},
    }
    await plane.make_pod("worker", {"app": "web"}, metadata=metadata)
    await plane.make(PDBS, "b", spec={"selector": WEB, "maxUnavailable": 1})
    await counts(plane, 3, 2, 1, 0)


async def test_an_owner_that_has_no_scale_allows_nothing(plane):
    owner = await plane.make(CONFIG_MAPS, "owner")
    await plane.make_pod("p", {"app": "web"}, metadata={"ownerReferences": [owner_reference(owner)]})
    await plane.make(PDBS, "b", spec={"selector": WEB, "maxUnavailable": 1})
    budget = await plane.until(
        PDBS, "b", lambda b: dig(condition_of(b, "DisruptionAllowed"), "reason") == "SyncFailed"
    )
    assert budget["status"]["disruptionsAllowed"] == 0


@pytest.mark.parametrize(("now", "allowed", "wake_at"), [(119, 0, 120), (120, 1, None)])
def test_a_granted_eviction_counts_for_two_minutes(now, allowed, wake_at):
    ready = {"metadata": {"name": "p"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    budget = {"metadata": {}, "spec": {"minAvailable": 0}, "status": {"disruptedPods": {"p": format_time(0)}}}
    plan = plan_budget(budget, [ready], {}, now)
    assert (plan.actions[0].obj["status"]["disruptionsAllowed"], plan.wake_at) == (allowed, wake_at)

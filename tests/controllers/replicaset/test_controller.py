from covey.api.objects import condition_of, controller_of, name_of
from covey.api.resources import PODS, REPLICA_SETS
from tests.support.objects import replicated, template


async def test_a_replica_set_adopts_releases_replaces_and_shrinks(plane):
    await plane.make_pod("stray", {"app": "web"})
    await plane.make(REPLICA_SETS, "web", spec=replicated())
    await plane.until(PODS, "stray", controller_of)
    await plane.running_pods(3)
    await plane.patch(PODS, "stray", metadata={"labels": {"app": "other"}})
    await plane.until(PODS, "stray", lambda pod: not controller_of(pod))
    victim = next(filter(controller_of, await plane.running_pods(4)))
    await plane.patch(PODS, name_of(victim), "status", status={"phase": "Failed"})
    await plane.running_pods(4)
    await plane.patch(REPLICA_SETS, "web", spec={"replicas": 1})
    await plane.running_pods(2)
    await plane.until(
        REPLICA_SETS, "web", lambda s: s["status"].get("availableReplicas") == s["status"]["replicas"] == 1
    )


async def test_a_refused_template_is_reported_by_an_event(plane):
    await plane.make(
        REPLICA_SETS, "web", spec=replicated(template=template("web", serviceAccountName="missing"))
    )
    assert 'serviceaccount "missing" not found' in (await plane.told("FailedCreate"))[0]["message"]
    assert not condition_of(await plane.get(REPLICA_SETS, "web"), "ReplicaFailure")

from covey.api.objects import condition_of, controller_of, name_of
from covey.api.resources import PODS, REPLICA_SETS
from tests.support.objects import replicated, template


async def test_a_replica_set_adopts_releases_replaces_and_shrinks(control_plane):
    await control_plane.make_pod("orphan", {"app": "web"})
    await control_plane.make(REPLICA_SETS, "web", spec=replicated())
    await control_plane.until(PODS, "orphan", controller_of)
    await control_plane.running_pods(3)
    await control_plane.patch(PODS, "orphan", metadata={"labels": {"app": "other"}})
    await control_plane.until(PODS, "orphan", lambda pod: not controller_of(pod))
    victim = next(filter(controller_of, await control_plane.running_pods(4)))
    await control_plane.patch(PODS, name_of(victim), "status", status={"phase": "Failed"})
    await control_plane.running_pods(4)
    await control_plane.patch(REPLICA_SETS, "web", spec={"replicas": 1})
    await control_plane.running_pods(2)
    await control_plane.until(
        REPLICA_SETS, "web", lambda s: s["status"].get("availableReplicas") == s["status"]["replicas"] == 1
    )


async def test_a_refused_template_is_reported_by_an_event(control_plane):
    await control_plane.make(
        REPLICA_SETS, "web", spec=replicated(template=template("web", serviceAccountName="missing"))
    )
    assert 'serviceaccount "missing" not found' in (await control_plane.events("FailedCreate"))[0]["message"]
    assert not condition_of(await control_plane.get(REPLICA_SETS, "web"), "ReplicaFailure")

from covey.api.objects import annotations_of, condition_of, dig, is_terminating, name_of, uid_of
from covey.api.resources import DEPLOYMENTS, PODS, REPLICA_SETS
from covey.api.verbs import Propagation
from covey.controllers.deployment.revisions import REVISION, revision_of
from tests.support.objects import replicated

NOWHERE = {"no": "node"}


async def change(control_plane, version, nodes=None):
    changed = {"metadata": {"annotations": {"version": version}}, "spec": {"nodeSelector": nodes}}
    await control_plane.patch(DEPLOYMENTS, "web", spec={"template": changed})


async def progressing(control_plane, reason):
    def holds(deployment):
        seen = dig(deployment, "status", "observedGeneration") == deployment["metadata"]["generation"]
        return seen and dig(condition_of(deployment, "Progressing"), "reason") == reason

    return await control_plane.until(DEPLOYMENTS, "web", holds)


async def rolled_out(control_plane):
    return await progressing(control_plane, "NewReplicaSetAvailable")


async def sizes(control_plane, expected):
    """Replicas by revision."""
    await control_plane.until_all(
        REPLICA_SETS, lambda sets: {revision_of(s): s["spec"]["replicas"] for s in sets} == expected
    )


async def test_revisions_are_numbered_reused_and_pruned(control_plane):
    await control_plane.make(DEPLOYMENTS, "web", spec=replicated(revisionHistoryLimit=1))
    first = await rolled_out(control_plane)
    assert (first["metadata"]["generation"], annotations_of(first)[REVISION]) == (1, "1")
    assert {pod["spec"]["nodeName"] for pod in await control_plane.running_pods(3)} == {
        "node-0",
        "node-1",
        "node-2",
    }
    for version in "aba":
        await change(control_plane, version)
        done = await rolled_out(control_plane)
    await sizes(control_plane, {3: 0, 4: 3})
    assert annotations_of(done)[REVISION] == "4"
    assert {annotations_of(pod)["version"] for pod in await control_plane.running_pods(3)} == {"a"}


async def test_a_stuck_rollout_keeps_old_pods_scales_in_proportion_and_times_out(control_plane):
    strategy = {"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}}
    await control_plane.make(DEPLOYMENTS, "web", spec=replicated(10, strategy=strategy))
    await rolled_out(control_plane)
    await change(control_plane, "broken", NOWHERE)
    await sizes(control_plane, {1: 8, 2: 5})
    await control_plane.patch(DEPLOYMENTS, "web", spec={"replicas": 15})
    await sizes(control_plane, {1: 11, 2: 7})
    await control_plane.until(
        DEPLOYMENTS, "web", lambda d: (d["status"]["replicas"], d["status"]["availableReplicas"]) == (18, 11)
    )
    control_plane.seconds_ahead = 602
    await control_plane.patch(DEPLOYMENTS, "web", metadata={"labels": {"look": "again"}})
    await progressing(control_plane, "ProgressDeadlineExceeded")
    await change(control_plane, "fixed")
    await rolled_out(control_plane)
    await sizes(control_plane, {1: 0, 2: 0, 3: 15})


async def test_recreate_waits_until_the_old_pods_are_gone(control_plane):
    await control_plane.make(DEPLOYMENTS, "web", spec=replicated(1, strategy={"type": "Recreate"}))
    (old,) = await control_plane.running_pods(1)
    await control_plane.patch(PODS, name_of(old), metadata={"finalizers": ["example.com/hold"]})
    await change(control_plane, "2")
    await control_plane.until(
        DEPLOYMENTS,
        "web",
        lambda d: d["status"]["observedGeneration"] == 2 and not d["status"].get("replicas"),
    )
    await control_plane.until(PODS, name_of(old), is_terminating)
    await sizes(control_plane, {1: 0})
    await control_plane.patch(PODS, name_of(old), metadata={"finalizers": None})
    await rolled_out(control_plane)
    await sizes(control_plane, {1: 0, 2: 1})


async def test_a_paused_deployment_scales_but_does_not_roll(control_plane):
    await control_plane.make(DEPLOYMENTS, "web", spec=replicated())
    await rolled_out(control_plane)
    await control_plane.patch(DEPLOYMENTS, "web", spec={"paused": True})
    await change(control_plane, "2")
    await control_plane.patch(DEPLOYMENTS, "web", spec={"replicas": 2})
    await progressing(control_plane, "DeploymentPaused")
    await sizes(control_plane, {1: 2})
    await control_plane.patch(DEPLOYMENTS, "web", spec={"paused": False})
    await rolled_out(control_plane)
    await sizes(control_plane, {1: 0, 2: 2})


async def test_a_new_deployment_takes_over_what_the_last_one_orphaned(control_plane):
    await control_plane.make(DEPLOYMENTS, "web", spec=replicated())
    before = await control_plane.running_pods(3)
    await control_plane.delete(DEPLOYMENTS, "web", propagation=Propagation.ORPHAN)
    await control_plane.gone(DEPLOYMENTS, "web")
    await control_plane.make(DEPLOYMENTS, "web", spec=replicated())
    await rolled_out(control_plane)
    assert list(map(uid_of, await control_plane.running_pods(3))) == list(map(uid_of, before))
    await control_plane.delete(DEPLOYMENTS, "web", propagation=Propagation.FOREGROUND)
    await control_plane.gone(DEPLOYMENTS, "web")
    assert await control_plane.list(PODS) == []

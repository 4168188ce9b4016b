from covey.api.objects import labels_of
from covey.api.resources import LEADER_WORKER_SETS, NODES, PDBS, PODS
from covey.api.well_known import LWS_GROUP_INDEX, ZONE
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.reconcile.context import Context
from tests.support.objects import node, template
from tests.support.waiting import running


async def test_each_group_has_a_zone_to_itself_and_the_next_waits_for_one(control_plane):
    context = Context(control_plane.client)
    async with running(context, LeaderWorkerSetController(context)):
        exclusive = {"annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": ZONE}}
        spec = {"replicas": 4, "leaderWorkerTemplate": {"size": 3, "workerTemplate": template("x")}}
        await control_plane.make(LEADER_WORKER_SETS, "x", exclusive, spec=spec)
        await control_plane.running_pods(9)
        await control_plane.refused("x-3", "3 node(s) didn't match pod anti-affinity rules")
        await control_plane.client.create(NODES, node("node-3", "d"))
        await control_plane.running_pods(12)
        homes = {
            (labels_of(pod)[LWS_GROUP_INDEX], pod["spec"]["nodeName"])
            for pod in await control_plane.list(PODS)
        }
        assert homes == {(str(group), f"node-{group}") for group in range(4)}
        await control_plane.make(PDBS, "b", spec={"selector": {}, "maxUnavailable": 1})
        await control_plane.until(PDBS, "b", lambda budget: budget["status"]["expectedPods"] == 12)

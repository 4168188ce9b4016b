"""The operator's controllers on trimmed caches. The simulation of LeaderWorkerSets runs on them too."""

from contextlib import asynccontextmanager

import orjson

from covey.api import lws_labels
from covey.api.resources import CONTROLLER_REVISIONS, LEADER_WORKER_SETS, PODS, SERVICES
from covey.api.well_known import BURST
from covey.controllers.common.sets.members import is_gated
from covey.controllers.leaderworkerset.template import size_of
from covey.operator.cached_fields import TRANSFORMS
from covey.operator.health import Health
from covey.operator.manager import run_operator
from tests.controllers.statefulset.burstless_controller import burstless_statefulset_controller
from tests.operator.background import in_background
from tests.support.set_cluster import run_set_cluster
from tests.support.set_manifests import CLAIM, disaggregated_set, role, statefulset, template
from tests.support.waiting import eventually


@asynccontextmanager
async def operated(client, caplog):
    async with (
        run_set_cluster(client, burstless_statefulset_controller) as cluster,
        in_background(run_operator(client, health := Health(), only_burst=False)),
    ):
        yield cluster
        for resource in TRANSFORMS:
            cached = orjson.dumps(list(health.context.informers.of(resource).all()))
            assert b"managedFields" not in cached
            assert b'"containers"' not in cached or resource in (CONTROLLER_REVISIONS, PODS)
        pods = health.context.informers.of(PODS).all()
        assert pods
        for pod in pods:
            size = {"env": [{"name": "LWS_GROUP_SIZE", "value": str(size_of(pod))}]}
            assert pod["spec"]["containers"] in ([], [size])
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


async def test_gates_lift_in_turn_and_do_not_block_a_repair(client, caplog):
    def gated_template(version):
        return template(version, schedulingGates=[{"name": BURST}])

    manifest = statefulset(
        replicas=4, burst="2", podManagementPolicy="Parallel", volumeClaimTemplates=[CLAIM]
    )
    manifest["spec"]["template"] = gated_template("broken")
    async with operated(client, caplog) as cluster:
        web = await cluster.create(manifest)
        await cluster.status(web, replicas=4)
        await eventually(
            lambda: sorted(n for n, p in cluster.pods().items() if is_gated(p)) == ["web-2", "web-3"]
        )
        await cluster.patch(web, spec={"template": gated_template("2")})
        await cluster.rolled_out(web)
        assert cluster.versions() == "2222"


async def test_a_disaggregated_set_rolls_out_and_drops_its_old_services(client, caplog):
    def roles(version):
        return [role(name, replicas=1, size=2, version=version) for name in ("prefill", "decode")]

    async def has_only(version):
        sets, services = await cluster.all(LEADER_WORKER_SETS), await cluster.all(SERVICES)
        return (cluster.versions(), len(sets), len(services)) == (version * 4, 2, 4)

    async with operated(client, caplog) as cluster:
        d = await cluster.create(disaggregated_set(*roles("1")))
        await eventually(lambda: has_only("1"))
        await cluster.patch(d, spec={"roles": roles("2")})
        await eventually(lambda: has_only("2"))


def test_a_cached_leader_tells_its_groups_size_whatever_its_annotation_says():
    variables = [{"name": "OTHER", "value": "1"}, {"name": "LWS_GROUP_SIZE", "value": "2"}]
    metadata = {"name": "x-0", "annotations": {lws_labels.SIZE: "7"}}
    leader = {"metadata": metadata, "spec": {"containers": [{"name": "main", "env": variables}]}}
    assert size_of(TRANSFORMS[PODS](leader)) == 2

"""The scenarios of StatefulSets, LeaderWorkerSets and DisaggregatedSets again, on kube-apiserver.

StatefulSets run under Kubernetes' own controller, so covey's must predict it. The other sets and
burst gates run under covey's, which write with the operator's roles from deploy/.
"""

import re
from copy import copy
from functools import partial

import pytest

from covey.api.crds import disaggregated_set_crds, leader_worker_set_crd
from covey.api.errors import Invalid
from covey.api.objects import condition_of, key_of
from covey.api.resources import (
    CRDS,
    DISAGGREGATED_SETS,
    LEADER_WORKER_SETS,
    LWS_KINDS,
    PVCS,
)
from covey.api.well_known import BURST
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.controllers.common.sets.members import is_gated
from covey.controllers.disaggregatedset.controller import DisaggregatedSetController
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.statefulset.burst_gate_controller import BurstGateController
from tests.api.kinds.test_disaggregated_set import REFUSED as REFUSED_SETS
from tests.controllers.disaggregatedset.test_controller import *  # noqa: F403
from tests.controllers.leaderworkerset.test_controller import *  # noqa: F403
from tests.controllers.statefulset.test_controller import *  # noqa: F403
from tests.support.api import ApiServer
from tests.support.set_cluster import run_set_cluster
from tests.support.set_manifests import CLAIM, statefulset, template
from tests.support.waiting import eventually
from tests.upstream.control_plane import kubeconfig_of, sweep, with_statefulsets

for _only_covey in (
    "test_a_held_pod_names_the_one_it_waits_for",
    "test_a_terminating_pod_is_not_counted_as_ready",
    "test_burst_by_its_older_annotation",
    "test_a_rollout_stuck_on_a_bad_template_names_the_pod_to_delete",
    "test_a_longer_name_is_refused_with_the_limit",
    "test_a_pod_that_leaves_the_selector_is_released_and_keeps_its_name",
    "test_why_names_only_the_first_few_slices_that_wait",  # `why` reads kinds that Kubernetes lacks
):
    del globals()[_only_covey]


@pytest.fixture(scope="module")
def own_kubeconfig(tmp_path_factory):
    with with_statefulsets(tmp_path_factory.mktemp("workloads")) as kubeconfig:
        yield kubeconfig


@pytest.fixture(scope="module")
def operator_kubeconfig(own_kubeconfig):
    return kubeconfig_of("covey-operator", own_kubeconfig)


@pytest.fixture
async def client(own_kubeconfig):
    async with HttpClient(load_kubeconfig(own_kubeconfig)) as client:
        if LEADER_WORKER_SETS not in await client.resources():
            for crd in (leader_worker_set_crd(), *disaggregated_set_crds()):
                await client.create(CRDS, crd)
            for resource in LWS_KINDS:
                await eventually(partial(client.list, resource))
        yield client


@pytest.fixture
def served(client, own_kubeconfig):
    return ApiServer(client, "", own_kubeconfig)


@pytest.fixture
async def set_cluster(client, operator_kubeconfig, caplog):
    def as_operator(controller):
        def build(context):
            restricted = copy(context)
            restricted.client = operator
            return controller(restricted)

        return build

    controllers = map(
        as_operator, (LeaderWorkerSetController, DisaggregatedSetController, BurstGateController)
    )
    async with (
        HttpClient(load_kubeconfig(operator_kubeconfig)) as operator,
        run_set_cluster(client, *controllers) as set_cluster,
    ):
        yield set_cluster
        await sweep(client)
    for record in caplog.get_records("call"):
        assert record.levelname != "ERROR"
        assert not re.search("forbidden: (User|cannot set)", record.getMessage())


async def test_gates_lift_in_turn_and_do_not_block_a_repair(set_cluster):
    def gated_template(version):
        return template(version, schedulingGates=[{"name": BURST}])

    def gated():
        return sorted(name for name, pod in set_cluster.pods().items() if is_gated(pod))

    manifest = statefulset(replicas=4, burst="2", podManagementPolicy="Parallel")
    manifest["spec"]["template"] = gated_template("broken")
    web = await set_cluster.create(manifest)
    await set_cluster.status(web, replicas=4)
    await eventually(lambda: gated() == ["web-2", "web-3"])
    await set_cluster.patch(web, spec={"template": gated_template("2")})
    await set_cluster.rolled_out(web)
    assert set_cluster.versions() == "2222"


async def test_a_late_change_to_retain_loses_the_claim_of_a_pod_that_was_scaled_away(set_cluster):
    """covey keeps it: see docs/differences.md."""

    def policy(when_deleted):
        return {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted}}

    async def is_released():
        return not (await set_cluster.all(PVCS))["data-web-0"]["metadata"].get("ownerReferences")

    web = await set_cluster.create(statefulset(replicas=2, volumeClaimTemplates=[CLAIM], **policy("Delete")))
    for spec in ({}, {"replicas": 1}, policy("Retain")):
        await set_cluster.patch(web, spec=spec)
        await set_cluster.rolled_out(web)
    await eventually(is_released)
    await set_cluster.delete(web)
    await set_cluster.has(PVCS, "data-web-0")


async def test_a_disaggregated_set_that_upstream_refuses_is_refused_or_gets_a_condition(set_cluster):
    refused = 0
    for obj, message in REFUSED_SETS:
        try:
            stored = await set_cluster.create(obj)
        except Invalid as refusal:
            told, refused = str(refusal), refused + 1
        else:
            told = condition_of({"status": await set_cluster.status(stored, "InvalidSpec")}, "InvalidSpec")[
                "message"
            ]
            await set_cluster.client.delete(DISAGGREGATED_SETS, key_of(stored))
        assert message.rpartition("Forbidden: ")[2] in told
    assert refused == 11
    assert not await set_cluster.all(LEADER_WORKER_SETS)

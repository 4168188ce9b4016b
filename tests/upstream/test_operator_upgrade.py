"""Upgrading from the operator of the first release, which is taken from git's history, restarts no pod."""

import asyncio
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from covey.api.lws_labels import EXCLUSIVE
from covey.api.objects import Key, condition_of, with_metadata
from covey.api.resources import CONTROLLER_REVISIONS, CRDS, LEADER_WORKER_SETS, PODS, PVCS, SERVICES
from covey.api.well_known import BURST, ZONE
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from tests.support.api import ApiServer
from tests.support.kubernetes import kubernetes
from tests.support.programs import ROOT, program
from tests.support.set_cluster import run_set_cluster
from tests.support.set_manifests import CLAIM, lws, statefulset, template
from tests.support.waiting import eventually
from tests.upstream.control_plane import kubeconfig_of

pytestmark = pytest.mark.timeout(400)
RELEASE = "0b619be"
PATIENCE = 120
#: Runs the covey in the folder given first, and not the one that is installed.
RUN = """
import sys
source = sys.argv.pop(1)
sys.path.insert(0, source)
from covey.cli import main
assert main.__file__.startswith(source), main.__file__
main.main()
"""


@pytest.fixture
def released(tmp_path):
    archive = subprocess.run(
        [program("git"), "archive", RELEASE, "src", "deploy"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks {RELEASE}")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path, check=True)
    return tmp_path


@pytest.fixture
def admin(released):
    with kubernetes(released / "kubernetes", "--controllers=statefulset") as kubeconfig:
        yield kubeconfig


@asynccontextmanager
async def operator_of(checkout, server):
    """Applies the checkout's roles, and runs its operator under them."""
    await server.kubectl("apply", "-f", checkout / "deploy/rbac.yaml")
    account = kubeconfig_of("covey-operator", server.kubeconfig)
    argv = [sys.executable, "-c", RUN, checkout / "src", "operator", f"--kubeconfig={account}"]
    log = account.with_suffix(".log")
    with log.open("w") as output, subprocess.Popen(argv, stderr=output) as process:
        try:
            await eventually(lambda: "leading" in log.read_text() or process.poll() is not None, PATIENCE)
            assert process.poll() is None
            yield
            process.send_signal(signal.SIGTERM)
            assert await asyncio.to_thread(process.wait, PATIENCE) == 0
        finally:
            process.kill()
            print(log.read_text())
    assert "Traceback" not in log.read_text()
    assert "forbidden" not in log.read_text()


async def reaches(stage, obj, replicas, updated):
    async def check():
        live = await stage.get(obj)
        fields = ("observedGeneration", "replicas", "readyReplicas", "updatedReplicas")
        found = [live.get("status", {}).get(field) for field in fields]
        assert found == [live["metadata"]["generation"], replicas, replicas, updated], live["metadata"][
            "name"
        ]
        return True

    await eventually(check, PATIENCE)


async def uids(stage):
    listed = [await stage.all(resource) for resource in (PODS, SERVICES, PVCS, CONTROLLER_REVISIONS)]
    return {obj["metadata"]["uid"]: name for objects in listed for name, obj in objects.items()}


async def test_an_upgrade_restarts_no_pod(released, admin):
    gated = template(schedulingGates=[{"name": BURST}])
    sets = [
        lws("half", size=2),
        lws("dedicated", size=2, policy="LeadersSharedWorkersDedicated", burst="1"),
        lws("unique", size=2, policy="UniquePerReplica", leaderTemplate=template("leader")),
        lws("split", size=4, subGroupPolicy={"subGroupSize": 2}, spec={"startupPolicy": "LeaderReady"}),
        lws("stored", size=2, volumeClaimTemplates=[CLAIM], restartPolicy="Default"),
        # Apart, or the other sets' groups would leave it no zone.
        with_metadata(lws("placed", 1, size=2, annotations={EXCLUSIVE: ZONE}), namespace="kube-public"),
        statefulset(replicas=2, burst="1", podManagementPolicy="Parallel", template=gated),
    ]
    half, definition = sets[0], Key("", LEADER_WORKER_SETS.id)
    async with HttpClient(load_kubeconfig(admin)) as client, run_set_cluster(client) as stage:
        server = ApiServer(client, "", admin)
        async with operator_of(released, server):
            for obj in sets:
                await stage.create(obj)
            for obj in sets:
                await reaches(stage, obj, obj["spec"]["replicas"], obj["spec"]["replicas"])
            rollout = {"rollingUpdateConfiguration": {"partition": 1}}
            group = {"workerTemplate": template("2")}
            await stage.patch(half, spec={"rolloutStrategy": rollout, "leaderWorkerTemplate": group})
            await reaches(stage, half, 2, updated=1)
        before, old_definition = await uids(stage), (await client.get(CRDS, definition))["spec"]

        async with operator_of(ROOT, server):
            for obj in sets:  # one more of each proves that the new operator has been through the set
                await stage.patch(obj, spec={"replicas": obj["spec"]["replicas"] + 1})
            for obj in sets:
                replicas = obj["spec"]["replicas"] + 1
                await reaches(stage, obj, replicas, updated=replicas - (obj is half))
            assert before.items() <= (await uids(stage)).items()
            assert not [
                pod for pod in (await stage.all(PODS)).values() if "deletionTimestamp" in pod["metadata"]
            ]

            # The old definition stays, so what only today's rules refuse shows as a condition.
            assert (await client.get(CRDS, definition))["spec"] == old_definition
            invalid = await stage.create(lws("stuck", rollout={"maxSurge": 0, "maxUnavailable": 0}))

            async def complaint():
                return condition_of(await stage.get(invalid), "InvalidSpec")

            assert "maxUnavailable" in (await eventually(complaint, PATIENCE))["message"]

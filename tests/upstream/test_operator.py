"""`covey operator` on kube-apiserver, with the roles in deploy/, through every fault that it must outlast."""

import asyncio
import json
import re
import signal
import subprocess
from collections import Counter
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from covey.api.errors import NotFound
from covey.api.objects import Key, controller_of, dig, key_of, name_of, uid_of
from covey.api.resources import (
    CONTROLLER_REVISIONS,
    CRDS,
    EVENTS,
    LEASES,
    LWS_KINDS,
    MUTATING_WEBHOOKS,
    PODS,
    SERVICES,
)
from covey.api.well_known import BURST
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.controllers.common.sets.members import is_gated
from covey.operator.health import Health
from covey.operator.lease import holder_of
from covey.operator.manager import LEASE, run_operator
from covey.operator.upstream_lws import UPSTREAM_WEBHOOKS
from tests.support.api import ApiServer
from tests.support.command import COVEY
from tests.support.kubernetes import SCRIPT
from tests.support.set_cluster import run_set_cluster
from tests.support.set_manifests import disaggregated_set, lws, role, statefulset, template
from tests.support.waiting import eventually
from tests.upstream.control_plane import kubeconfig_of, sweep, with_statefulsets

pytestmark = pytest.mark.timeout(400)
PATIENCE = 120


class Operator:
    def __init__(self, kubeconfig, log, *flags):
        self._log = log
        argv = [COVEY, "operator", f"--kubeconfig={kubeconfig}", "--listen=127.0.0.1:0", *flags]
        with log.open("w") as output:
            self.process = subprocess.Popen(argv, stdout=output, stderr=output)

    def log(self):
        return self._log.read_text()

    async def says(self, pattern):
        return await eventually(lambda: re.search(pattern, self.log()), PATIENCE)

    async def exit_code(self):
        return await asyncio.to_thread(self.process.wait, PATIENCE)

    async def page(self, path):
        port = (await self.says(r"on port (\d+)"))[1]
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode()

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    with with_statefulsets(tmp_path_factory.mktemp("operator")) as kubeconfig:
        yield kubeconfig


@pytest.fixture(scope="module")
def restricted(admin):
    return kubeconfig_of("covey-operator", admin)


@pytest.fixture
async def client(admin):
    async with HttpClient(load_kubeconfig(admin)) as client:
        await forget_lease(client)
        yield client


@pytest.fixture
def started():
    operators = []
    yield operators
    for operator in operators:
        operator.kill()
        print(operator.log())
    assert not [operator for operator in operators if "Traceback" in operator.log()]


@pytest.fixture
def start(started, restricted, tmp_path):
    def start(*flags, kubeconfig=restricted):
        started.append(Operator(kubeconfig, tmp_path / f"{len(started)}.log", *flags))
        return started[-1]

    return start


@pytest.fixture
async def stage(client, start, started):
    """With the definition installed, and no operator running."""
    if await has_no_definition(client):
        await (first := start()).says("leading")
        first.kill()
        await forget_lease(client)
    async with run_set_cluster(client) as stage:
        yield stage
        for operator in started:
            operator.kill()
        await sweep(client)


async def has_no_definition(client):
    return not (await client.list(CRDS)).items


async def forget_lease(client):
    """So that the next operator need not wait 15 s for a dead one."""
    with suppress(NotFound):
        await client.delete(LEASES, LEASE)


def gated(version):
    return template(version, schedulingGates=[{"name": BURST}])


def gated_set():
    return statefulset(replicas=4, burst="2", podManagementPolicy="Parallel", template=gated("1"))


async def reaches(stage, obj, replicas):
    async def check():
        live = await stage.get(obj)
        counts = [dig(live, "status", field) for field in ("replicas", "readyReplicas", "updatedReplicas")]
        assert (counts, dig(live, "status", "observedGeneration")) == (
            [replicas] * 3,
            live["metadata"]["generation"],
        )
        return True

    await eventually(check, PATIENCE)


async def life_of_two_sets(stage, midway=None):
    """Start, roll and shrink. Whatever happens to the operator, each pod is made once for each template."""
    groups = await stage.create(lws(replicas=3, size=2, policy="LeadersSharedWorkersDedicated", burst="2"))
    web = await stage.create(gated_set())
    await reaches(stage, groups, 3)
    await reaches(stage, web, 4)
    await stage.patch(groups, spec={"leaderWorkerTemplate": {"workerTemplate": template("2")}})
    await stage.patch(web, spec={"template": gated("2")})
    if midway:
        await eventually(lambda: "-x-2" in stage.history, PATIENCE)
        await midway()
    await reaches(stage, groups, 3)
    await reaches(stage, web, 4)
    await stage.patch(groups, spec={"replicas": 2})
    await reaches(stage, groups, 2)

    kept = ["web-0", "web-1", "web-2", "web-3", "x-0", "x-0-1", "x-1", "x-1-1"]
    await eventually(lambda: sorted(stage.pods()) == kept, PATIENCE)
    pods, services = await stage.all(PODS), await stage.has(SERVICES, "x", "x-0", "x-1")
    assert stage.versions() == "2" * len(kept)
    assert not any(map(is_gated, pods.values()))
    made = Counter(event[1:] for event in stage.history if event.startswith("+"))
    assert made == dict.fromkeys([*kept, "x-2", "x-2-1"], 2)
    for leader in ("x-0", "x-1"):
        assert controller_of(pods[leader])["uid"] == uid_of(groups)
        assert controller_of(pods[f"{leader}-1"])["uid"] == uid_of(pods[leader])
        assert controller_of(services[leader])["uid"] == uid_of(pods[leader])
    assert len([name for name in await stage.all(CONTROLLER_REVISIONS) if name.startswith("x-")]) <= 2


async def test_two_replicas_install_the_definitions_and_one_leads(client, start):
    for resource in LWS_KINDS:
        with suppress(NotFound):
            await client.delete(CRDS, Key("", resource.id))
    await eventually(lambda: has_no_definition(client))
    replicas = [start(), start()]
    await eventually(lambda: any("standing by" in replica.log() for replica in replicas), PATIENCE)
    leader, standby = sorted(replicas, key=lambda replica: "standing by" in replica.log())
    await leader.says("leading")
    assert sum(replica.log().count("installed the CustomResourceDefinition") for replica in replicas) == 3
    assert "covey_leader 1.0" in await leader.page("/metrics")
    assert "covey_leader 0.0" in await standby.page("/metrics")
    assert await standby.page("/readyz") == "ok\n"

    standby.process.send_signal(signal.SIGTERM)
    assert await standby.exit_code() == 0
    assert holder_of(await client.get(LEASES, LEASE))
    leader.process.send_signal(signal.SIGTERM)
    assert await leader.exit_code() == 0
    assert not holder_of(await client.get(LEASES, LEASE))


async def test_a_standby_finishes_the_work_of_a_leader_that_is_killed(stage, start):
    await (leader := start()).says("leading")
    await (standby := start()).says("standing by")

    async def kill_the_leader():
        assert "leading" not in standby.log()
        leader.kill()

    await life_of_two_sets(stage, kill_the_leader)
    metrics = await standby.page("/metrics")
    assert "covey_leader 1.0" in metrics
    assert 'covey_reconcile_total{controller="leaderworkerset-controller",result="done"}' in metrics
    assert "forbidden" not in leader.log() + standby.log()


class CrashingClient:
    """A client that crashes after its first change is stored, before the response arrives."""

    def __init__(self, client):
        self._client, self._turn, self.dead = client, asyncio.Lock(), asyncio.Event()

    def __getattr__(self, verb):
        method = getattr(self._client, verb)

        async def write(resource, *args, **options):
            if resource in (LEASES, EVENTS):
                return await method(resource, *args, **options)
            async with self._turn:
                await method(resource, *args, **options)
                self.dead.set()
                return await asyncio.Future()

        return write if verb in ("create", "update", "patch", "delete") else method


async def test_an_operator_that_dies_after_every_write_still_gets_there(stage, restricted):
    lives = 0

    async def live_and_die(client):
        nonlocal lives
        for lives in range(1, 1000):  # noqa: B007
            async with asyncio.TaskGroup() as group:
                life = group.create_task(
                    run_operator(mortal := CrashingClient(client), Health(), only_burst=False)
                )
                await mortal.dead.wait()
                life.cancel()

    async with HttpClient(load_kubeconfig(restricted)) as client, asyncio.TaskGroup() as group:
        living = group.create_task(live_and_die(client))
        await life_of_two_sets(stage)
        living.cancel()
    assert lives > 30


async def test_it_rolls_out_a_disaggregated_set(stage, start):
    operator, d = start(), await stage.create(disaggregated_set())
    await eventually(lambda: len(stage.pods()) == 4, PATIENCE)
    await stage.patch(d, spec={"roles": [role(name, version="2") for name in ("prefill", "decode")]})
    await eventually(lambda: stage.versions() == "2222", PATIENCE)
    await stage.status(d, "Available")
    assert "forbidden" not in operator.log()


async def test_with_the_roles_of_an_earlier_release_it_runs_all_but_disaggregated_sets(stage, start, admin):
    kubectl = ApiServer(stage.client, "", admin).kubectl
    await kubectl("-n=covey-system", "create", "serviceaccount", "earlier")
    account = "--serviceaccount=covey-system:earlier"
    for name in ("covey-burst", "covey-leaderworkerset"):
        await kubectl("create", "clusterrolebinding", f"earlier-{name}", f"--clusterrole={name}", account)
    await kubectl("-n=kube-system", "create", "rolebinding", "earlier", "--role=covey-election", account)
    await start(kubeconfig=kubeconfig_of("earlier", admin)).says("DisaggregatedSets will not run")
    await reaches(stage, await stage.create(lws()), 2)


async def test_a_restart_of_the_api_server_in_mid_rollout(stage, start, admin):
    operator = start()

    async def restart():
        await asyncio.to_thread(subprocess.run, [SCRIPT, "restart", admin.parent], check=True)

    await life_of_two_sets(stage, restart)
    assert operator.process.poll() is None
    assert 'covey_problems_total{level="warning"} 0.0' not in await operator.page("/metrics")


async def test_beside_upstreams_controller_it_runs_only_burst(stage, start, admin):
    await (running := start()).says("leading")
    webhooks = await stage.client.create(MUTATING_WEBHOOKS, {"metadata": {"name": UPSTREAM_WEBHOOKS}})
    try:
        for operator in (running, start()):
            assert await operator.exit_code() == 1
            assert "keep it and pass --only burst" in operator.log()

        kubectl = ApiServer(stage.client, "", admin).kubectl
        await kubectl("-n=covey-system", "create", "serviceaccount", "burst")
        account = "--serviceaccount=covey-system:burst"
        await kubectl("create", "clusterrolebinding", "burst", "--clusterrole=covey-burst", account)
        await kubectl("-n=kube-system", "create", "rolebinding", "burst", "--role=covey-election", account)
        burst = start("--only=burst", kubeconfig=kubeconfig_of("burst", admin))
        await stage.create(lws())
        stage.unready.add("1")
        web = await stage.create(gated_set())
        await eventually(
            lambda: (
                {name: is_gated(pod) for name, pod in stage.pods().items()}
                == {"web-0": False, "web-1": False, "web-2": True, "web-3": True}
            ),
            PATIENCE,
        )
        stage.release("1")
        await reaches(stage, web, 4)
        assert [name for name in await stage.all(PODS) if not name.startswith(name_of(web))] == []
        assert "forbidden" not in burst.log()
    finally:
        await stage.client.delete(MUTATING_WEBHOOKS, key_of(webhooks))


async def test_a_wrong_token_is_refused_at_the_start(start, restricted):
    config = json.loads(restricted.read_text())
    config["users"][0]["user"] = {"token": "wrong"}
    (kubeconfig := restricted.with_name("wrong")).write_text(json.dumps(config))
    operator = start(kubeconfig=kubeconfig)
    assert await operator.exit_code() == 1
    assert re.search(r"error: cannot log in to https://127\S+: Unauthorized", operator.log())


async def test_an_account_without_the_roles_is_refused_at_the_start(start, admin):
    operator = start(kubeconfig=kubeconfig_of("covey-proxy", admin))
    assert await operator.exit_code() == 1
    assert re.search(r"error: .*covey-proxy.* cannot get resource \"leases\"", operator.log())

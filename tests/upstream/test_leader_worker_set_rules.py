"""The rules in the LeaderWorkerSet definition, on kube-apiserver, against covey's own validation."""

from itertools import product

import pytest

from covey.api.crds import leader_worker_set_crd
from covey.api.errors import Invalid
from covey.api.objects import has_condition, key_of
from covey.api.resources import CRDS, LEADER_WORKER_SETS
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from tests.api.validation.cases import DRY
from tests.api.validation.objects import make
from tests.support.kubernetes import kubernetes
from tests.support.set_manifests import CLAIM, lws, template
from tests.support.waiting import eventually

LWS = LEADER_WORKER_SETS
MODES, SIZE = "accessModes: [ReadWriteOnce]", "resources: {requests: {storage: 1}}"


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    with kubernetes(tmp_path_factory.mktemp("rules")) as kubeconfig:
        yield kubeconfig


@pytest.fixture
async def upstream(admin):
    async with HttpClient(load_kubeconfig(admin)) as client:

        async def established():
            return all(has_condition(crd, "Established") for crd in (await client.list(CRDS)).items)

        if not (await client.list(CRDS)).items:
            await client.create(CRDS, leader_worker_set_crd())
            await eventually(established)
            await eventually(lambda: client.list(LWS))
        yield client


async def refusal(server, obj):
    try:
        await server.create(LWS, obj, DRY)
    except Invalid as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ("name: 1a", "DNS-1035 label"),
        ("name: a.b", "DNS-1035 label"),
        (f"name: {'a' * 62}", "would exceed 63"),
        ("rolling.maxUnavailable: 0", "must not be 0 when `maxSurge` is 0"),
        ("spec.replicas: 3, rolling.maxUnavailable: 30%", "must not be 0 when `maxSurge` is 0"),
        ("spec.replicas: 1000000, group.size: 2148", "the product of replicas and worker replicas"),
        ("group.size: 10001", "at most 10000 pods"),
        ("group.leaderTemplate: {}", "spec.containers"),
        ("worker.containers: []", "spec.containers"),
        ("worker.containers.0.image: null", "containers[0].image: Required value"),
        ("worker.containers.0.image: ''", "containers[0].image"),
        ("worker.containers.0.name: Main", "containers[0].name"),
        ("worker.initContainers: [{image: i}]", "initContainers[0].name: Required value"),
        ("worker.restartPolicy: Never", "restartPolicy"),
        ("group.volumeClaimTemplates: [{metadata: {name: d}}]", "volumeClaimTemplates[0]"),
        (f"group.volumeClaimTemplates: [{{spec: {{{MODES}, {SIZE}}}}}]", "volumeClaimTemplates[0].metadata"),
        (f"group.volumeClaimTemplates: [{{metadata: {{name: d}}, spec: {{{SIZE}}}}}]", "accessModes"),
        (f"group.volumeClaimTemplates: [{{metadata: {{name: d}}, spec: {{{MODES}}}}}]", "resources"),
    ],
)
async def test_both_refuse(client, upstream, changes, said):
    for server in (client, upstream):
        assert said in (await refusal(server, make("LeaderWorkerSet", changes)) or "accepted")


async def test_both_draw_the_limits_in_the_same_place(client, upstream):
    names = product((58, 59, 60, 61), (0, 5, 10, 11), (1, 10, 11), (0, 1, 9, "1%"))
    limits = product((0, 1, 3, 4), (0, "0%", "1%"), (0, 1, "0%", "25%", "100%"))
    sets = [
        *(lws("a" * n, replicas, size, rollout={"maxSurge": surge}) for n, replicas, size, surge in names),
        *(lws(replicas=n, rollout={"maxSurge": surge, "maxUnavailable": down}) for n, surge, down in limits),
    ]
    refused = 0
    for obj in sets:
        ours, theirs = await refusal(client, obj), await refusal(upstream, obj)
        assert bool(ours) == bool(theirs), (obj, ours, theirs)
        refused += bool(ours)
    assert 50 < refused < len(sets) - 50
    assert await refusal(upstream, lws(replicas=1_000_000, size=2147)) is None  # past covey's own limit


@pytest.mark.parametrize(
    ("obj", "replicas", "edit"),
    [
        (lws("rounds", 4, rollout={"maxUnavailable": "25%"}), 3, {"maxUnavailable": "30%"}),
        (lws("zero", 0, rollout={"maxUnavailable": 0}), 1, {"maxSurge": "0%"}),
        (lws("a" * 61, 10, size=1), 11, {"maxSurge": 1}),
        (lws("product", 1, size=10_000), 1_000_000, None),
    ],
)
async def test_scaling_is_never_refused_and_blocks_no_other_write(upstream, obj, replicas, edit):
    key = key_of(await upstream.create(LWS, obj))
    await upstream.patch(LWS, key, {"spec": {"replicas": replicas}}, subresource="scale")
    await upstream.patch(LWS, key, {"status": {"replicas": 1}}, subresource="status")
    await upstream.patch(LWS, key, {"metadata": {"labels": {"a": "b"}}})
    change = {"rolloutStrategy": {"rollingUpdateConfiguration": edit}}
    with pytest.raises(Invalid):
        await upstream.patch(LWS, key, {"spec": change if edit else {"leaderWorkerTemplate": {"size": 9999}}})


async def test_templates_are_stored_as_they_are_given(upstream):
    """So that no revision's hash depends on the definition."""
    container = {"name": "main", "image": "web", "env": None, "ports": [{"containerPort": 80}]}
    worker = template(containers=[container], initContainers=None, restartPolicy=None, later={"field": 1})
    worker["metadata"]["creationTimestamp"] = None
    claim = {
        "metadata": {"name": "data", "labels": {"a": "b"}},
        "spec": {**CLAIM["spec"], "resources": {"requests": {"storage": 1.5}, "limits": {"storage": "1Gi"}}},
        "status": {},
    }
    given = {
        "workerTemplate": worker,
        "leaderTemplate": template(restartPolicy=""),
        "volumeClaimTemplates": [claim],
    }
    stored = await upstream.create(LWS, lws(**given), DRY)
    assert {field: stored["spec"]["leaderWorkerTemplate"][field] for field in given} == given

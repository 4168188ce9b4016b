import asyncio
from dataclasses import replace

import pytest

from covey.api import resources as r
from covey.api.errors import (
    ApiError,
    Conflict,
    Forbidden,
    Invalid,
    MethodNotAllowed,
    NotFound,
    TooManyRequests,
)
from covey.api.objects import Key, condition_of, has_condition, key_of, name_of, parse_time, uid_of
from covey.api.selectors import EVERYTHING, Scope
from covey.api.verbs import PatchType, Propagation, WriteOptions
from covey.apiserver.admission import pod_limit
from covey.apiserver.registry.conversion import EVENTS_V1
from tests.apiserver.objects import config_map, definition, named, pod, service, stateful_set
from tests.support.set_manifests import lws

A = Key("default", "a")
WIDGETS = r.Resource("example.com", "v1", "Widget", "widgets")
NO_FINALIZERS = {"metadata": {"finalizers": None}}


async def test_of_two_concurrent_updates_from_one_revision_one_wins(client):
    made = await client.create(r.CONFIG_MAPS, config_map("a"))
    updates = (client.update(r.CONFIG_MAPS, {**made, "data": {"by": who}}) for who in "xy")
    won, lost = await asyncio.gather(*updates, return_exceptions=True)
    assert isinstance(lost, Conflict)
    assert await client.get(r.CONFIG_MAPS, A) == won


@pytest.mark.parametrize("manager", ["", "kubectl"])
async def test_a_write_that_changes_nothing_writes_nothing(client, manager):
    options = WriteOptions(field_manager=manager)
    made = await client.create(r.SERVICES, service("a", type="NodePort"), options)
    assert await client.update(r.SERVICES, service("a", type="NodePort"), options=options) == made
    assert await client.update(r.SERVICES, made, "status", options) == made


@pytest.mark.parametrize("manager", ["", "kubectl"])
async def test_a_number_that_becomes_a_boolean_is_a_change(client, manager):
    options = WriteOptions(field_manager=manager)
    await client.create(r.CRDS, definition())
    await client.create(WIDGETS, {**named("a"), "spec": {"on": [0]}}, options)
    await client.patch(WIDGETS, A, {"spec": {"on": [False]}}, options=options)
    widget = await client.get(WIDGETS, A)
    assert widget["spec"]["on"][0] is False
    assert widget["metadata"]["generation"] == 2


async def test_true_is_not_1_to_an_owner_an_enum_or_an_immutable_field(client):
    async def apply(manager, **fields):
        body = {"apiVersion": WIDGETS.api_version, "kind": WIDGETS.kind, **named("a"), **fields}
        await client.patch(WIDGETS, A, body, PatchType.APPLY, options=WriteOptions(field_manager=manager))

    crd = definition()
    level = {"x-kubernetes-preserve-unknown-fields": True, "enum": [1]}
    crd["spec"]["versions"][1]["schema"]["openAPIV3Schema"]["properties"] = {"level": level}
    await client.create(r.CRDS, crd)
    await apply("x", on=1)
    await apply("y", on=1.0)
    with pytest.raises(Conflict):
        await apply("y", on=True)
    with pytest.raises(Invalid, match="Unsupported value: true"):
        await apply("y", level=True)
    await client.create(r.CONTROLLER_REVISIONS, {**named("a"), "data": {"on": 1}})
    with pytest.raises(Invalid, match="immutable"):
        await client.patch(r.CONTROLLER_REVISIONS, A, {"data": {"on": True}})


async def test_spec_and_status_are_written_apart_and_only_spec_moves_the_generation(client):
    await client.create(r.STATEFUL_SETS, {**stateful_set("a"), "status": {"replicas": 9}})
    both = {"spec": {"replicas": 2}, "status": {"replicas": 3}}
    seen = []
    for patch, subresource in ((both, "status"), ({"metadata": {"labels": {"x": "y"}}}, ""), (both, "")):
        obj = await client.patch(r.STATEFUL_SETS, A, patch, subresource=subresource)
        seen.append((obj["metadata"]["generation"], obj["spec"]["replicas"], obj["status"]["replicas"]))
    assert seen == [(1, 1, 3), (1, 1, 3), (2, 2, 3)]


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ({}, "BestEffort"),
        ({"requests": {"cpu": "1"}}, "Burstable"),
        ({"limits": {"cpu": "1", "memory": "1Gi"}}, "Guaranteed"),
    ],
)
async def test_qos_class(client, resources, expected):
    made = await client.create(
        r.PODS, pod("a", containers=[{"name": "c", "image": "i", "resources": resources}])
    )
    assert made["status"] == {"phase": "Pending", "qosClass": expected}


async def test_only_the_default_account_may_be_missing(client):
    await client.create(r.PODS, pod("a"))
    with pytest.raises(Forbidden, match='serviceaccount "other" not found'):
        await client.create(r.PODS, pod("b", serviceAccountName="other"))


async def test_a_bound_pod_lingers_for_a_grace_period_that_only_shrinks(client):
    await client.create(r.PODS, pod("a"))
    await client.post(r.PODS, A, "binding", {"target": {"name": "node-0"}})
    with pytest.raises(Conflict, match='already assigned to node "node-0"'):
        await client.post(r.PODS, A, "binding", {"target": {"name": "node-1"}})
    metas = [(await client.delete(r.PODS, A, grace=grace))["metadata"] for grace in (None, 60, 10)]
    assert [meta["deletionGracePeriodSeconds"] for meta in metas] == [30, 30, 10]
    assert parse_time(metas[0]["deletionTimestamp"]) - parse_time(metas[2]["deletionTimestamp"]) == 20
    assert await client.delete(r.PODS, A, grace=0) is None


@pytest.mark.parametrize(
    ("propagation", "finalizer"),
    [(Propagation.FOREGROUND, "foregroundDeletion"), (Propagation.ORPHAN, "orphan")],
)
async def test_an_object_goes_with_its_last_finalizer(client, propagation, finalizer):
    await client.create(r.CONFIG_MAPS, config_map("a"))
    assert (await client.delete(r.CONFIG_MAPS, A, propagation=propagation))["metadata"]["finalizers"] == [
        finalizer
    ]
    await client.patch(r.CONFIG_MAPS, A, NO_FINALIZERS)
    assert (await client.list(r.CONFIG_MAPS)).items == []


async def test_a_job_selects_its_own_pods_and_orphans_them_by_default(client):
    job = await client.create(
        r.JOBS, {**named("a"), "spec": {"template": {"spec": pod("", restartPolicy="Never")["spec"]}}}
    )
    selector = job["spec"]["selector"]["matchLabels"]
    assert selector == {"batch.kubernetes.io/controller-uid": uid_of(job)}
    assert selector.items() <= job["spec"]["template"]["metadata"]["labels"].items()
    assert job["metadata"]["labels"] == job["spec"]["template"]["metadata"]["labels"]
    own = {"labels": {"a": "b"}}
    template = {"metadata": own, "spec": job["spec"]["template"]["spec"]}
    labelled = await client.create(r.JOBS, {**named("b", **own), "spec": {"template": template}})
    assert labelled["metadata"]["labels"] == {"a": "b"}
    assert (await client.delete(r.JOBS, A))["metadata"]["finalizers"] == ["orphan"]


async def test_namespace_lifecycle(client):
    with pytest.raises(NotFound, match='namespaces "n" not found'):
        await client.create(r.CONFIG_MAPS, config_map("a", "n"))
    await client.create(r.NAMESPACES, named("n"))
    ending = await client.delete(r.NAMESPACES, Key("", "n"))
    assert ending["status"]["phase"] == "Terminating"
    with pytest.raises(Forbidden, match="because it is being terminated"):
        await client.create(r.CONFIG_MAPS, config_map("a", "n"))
    await client.update(r.NAMESPACES, {**ending, "spec": {}}, "finalize")
    assert "n" not in map(name_of, (await client.list(r.NAMESPACES)).items)


@pytest.mark.parametrize(("resource", "name"), [(r.NAMESPACES, "default"), (r.CRDS, r.LEADER_WORKER_SETS.id)])
async def test_what_covey_rests_on_cannot_be_deleted(client, resource, name):
    with pytest.raises(Forbidden):
        await client.delete(resource, Key("", name))


async def test_evictions_spend_a_disruption_budget(client):
    for name in "ab":
        await client.create(r.PODS, pod(name, {"app": "x"}, nodeName="node-0"))
        running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        await client.patch(r.PODS, Key("default", name), {"status": running}, subresource="status")
    await client.create(
        r.PDBS, {**named("a"), "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "x"}}}}
    )
    with pytest.raises(TooManyRequests):  # its status is not worked out yet
        await client.post(r.PODS, A, "eviction", {})
    allowance = {"observedGeneration": 1, "disruptionsAllowed": 1}
    await client.patch(r.PDBS, A, {"status": allowance}, subresource="status")
    evictions = (client.post(r.PODS, Key("default", name), "eviction", {}) for name in "ab")
    _, refused = await asyncio.gather(*evictions, return_exceptions=True)
    assert isinstance(refused, TooManyRequests)
    assert [has_condition(p, "DisruptionTarget") for p in (await client.list(r.PODS)).items] == [True, False]
    assert list((await client.get(r.PDBS, A))["status"]["disruptedPods"]) == ["a"]


async def test_scale_of_a_leader_worker_set(client):
    template = {"workerTemplate": {"spec": pod("")["spec"]}}
    await client.create(r.LEADER_WORKER_SETS, {**named("a"), "spec": {"leaderWorkerTemplate": template}})
    stale = await client.get(r.LEADER_WORKER_SETS, A, "scale")
    await client.update(r.LEADER_WORKER_SETS, {**stale, "spec": {"replicas": 0}}, "scale")
    assert (await client.get(r.LEADER_WORKER_SETS, A))["spec"]["replicas"] == 0
    with pytest.raises(Conflict):
        await client.update(r.LEADER_WORKER_SETS, stale, "scale")
    with pytest.raises(Invalid, match=r"spec\.replicas"):
        await client.patch(r.LEADER_WORKER_SETS, A, {"spec": {"replicas": -1}}, subresource="scale")


async def test_both_event_apis_show_the_same_objects(client):
    about = {"kind": "Pod", "name": "p", "namespace": "default"}
    await client.create(r.EVENTS, {**named("a"), "involvedObject": about, "message": "hello", "count": 2})
    (newer,) = (await client.list(EVENTS_V1, Scope.parse(fields="regarding.name=p"))).items
    assert (newer["apiVersion"], newer["note"], newer["deprecatedCount"]) == ("events.k8s.io/v1", "hello", 2)
    await client.patch(EVENTS_V1, A, {"metadata": {"labels": {"x": "y"}}})
    core = await client.get(r.EVENTS, A)
    assert (core["message"], core["involvedObject"], core["metadata"]["labels"]) == (
        "hello",
        about,
        {"x": "y"},
    )


async def test_a_definition_is_served_at_once_in_each_version(client):
    assert has_condition(await client.create(r.CRDS, definition()), "Established")
    assert WIDGETS in await client.resources()
    await client.create(replace(WIDGETS, version="v1beta1"), {**named("a"), "spec": {"n": 1}})
    widget = await client.get(WIDGETS, A)
    assert widget["apiVersion"] == "example.com/v1"
    assert await client.update(WIDGETS, widget) == widget


async def test_a_definition_goes_after_its_objects_and_ends_their_watches(client):
    crd = await client.create(r.CRDS, definition())
    await client.create(WIDGETS, named("a", finalizers=["example.com/hold"]))
    await client.create(WIDGETS, named("b"))
    seen, since = [], (await client.list(WIDGETS)).revision
    watch = asyncio.create_task(
        client.watch(WIDGETS, EVERYTHING, since, lambda k, o: seen.append((k, name_of(o))))
    )
    assert await client.delete(r.CRDS, key_of(crd))
    with pytest.raises(MethodNotAllowed):
        await client.create(WIDGETS, named("c"))
    await client.patch(WIDGETS, A, NO_FINALIZERS)
    await watch
    assert seen == [("MODIFIED", "a"), ("DELETED", "b"), ("DELETED", "a")]
    assert WIDGETS not in await client.resources()
    await client.create(r.CRDS, definition())
    assert (await client.list(WIDGETS)).items == []


async def test_a_definition_with_many_objects_goes_in_steps_even_if_its_deleter_leaves(client):
    crd = await client.create(r.CRDS, definition())
    await asyncio.gather(*(client.create(WIDGETS, named(f"w{n}")) for n in range(250)))
    since, commits = (await client.list(WIDGETS)).revision, []
    deleter = asyncio.create_task(client.delete(r.CRDS, key_of(crd)))

    def on_event(*_):
        deleter.cancel()
        commits.append(client.store.commits)

    await client.watch(WIDGETS, EVERYTHING, since, on_event)
    assert (len(commits), len(set(commits))) == (250, 3)
    assert WIDGETS not in await client.resources()


async def test_an_autoscaler_keeps_what_its_older_version_cannot_say(client):
    newer = replace(r.HPAS_V1, version="v2")
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "d"}, "maxReplicas": 3}
    made = await client.create(r.HPAS_V1, {**named("a"), "spec": spec})
    assert made["spec"] == {**spec, "minReplicas": 1, "targetCPUUtilizationPercentage": 80}
    assert await client.update(r.HPAS_V1, made) == made
    target = {"type": "Utilization", "averageUtilization": 50}
    memory, cpu = ({"type": "Resource", "resource": {"name": n, "target": target}} for n in ("memory", "cpu"))
    await client.patch(newer, A, {"spec": {"metrics": [memory]}})
    await client.patch(r.HPAS_V1, A, {"spec": {"targetCPUUtilizationPercentage": 50}})
    assert (await client.get(newer, A))["spec"]["metrics"] == [memory, cpu]


@pytest.mark.parametrize("resource", [each for each in r.BUILT_IN if not each.acted_on], ids=lambda r: r.kind)
async def test_a_kind_that_is_only_stored_earns_a_warning(client, resource):
    template = {"metadata": {"labels": {"a": "b"}}, "spec": pod("")["spec"]}
    once = {"spec": {"template": {"spec": pod("", restartPolicy="Never")["spec"]}}}
    specs = {
        "DaemonSet": {"spec": {"selector": {"matchLabels": {"a": "b"}}, "template": template}},
        "CronJob": {"spec": {"schedule": "@daily", "jobTemplate": once}},
    }
    warnings = []
    body = named("a") | specs.get(resource.kind, {})
    await client.create(resource, body, WriteOptions(on_warning=warnings.append))
    assert warnings == [f"covey stores {resource.kind} objects but does not act on them"]


async def test_the_api_is_its_own_services_endpoint_and_stays_so(client):
    key = Key("default", "kubernetes")
    for resource in (r.ENDPOINTS, r.ENDPOINT_SLICES):
        await client.delete(resource, key)
    assert (await client.get(r.ENDPOINTS, key))["subsets"][0]["addresses"] == [{"ip": "10.96.0.1"}]
    assert (await client.get(r.ENDPOINT_SLICES, key))["endpoints"][0]["addresses"] == ["10.96.0.1"]


async def test_selectors_whose_names_are_not_the_fields(client):
    template = {"spec": pod("", restartPolicy="Never")["spec"]}
    for name in "ab":
        await client.create(r.JOBS, {**named(name), "spec": {"template": template}})
        await client.create(r.EVENTS, {**named(name), "source": {"component": name}})
    await client.patch(r.JOBS, A, {"status": {"succeeded": 1}}, subresource="status")
    for resource, fields, found in [
        (r.JOBS, "status.successful=1", "a"),
        (r.JOBS, "status.successful=0", "b"),
        (r.EVENTS, "source=b", "b"),
    ]:
        assert list(map(name_of, (await client.list(resource, Scope.parse(fields=fields))).items)) == [found]


async def test_a_new_schema_applies_to_what_a_write_changes(client):
    async def define(**properties):
        schema = {"openAPIV3Schema": {"type": "object", "properties": properties}}
        versions = [{**version, "schema": schema} for version in crd["spec"]["versions"]]
        await client.patch(r.CRDS, key_of(crd), {"spec": {"versions": versions}})

    crd, relabel = await client.create(r.CRDS, definition()), {"metadata": {"labels": {"a": "b"}}}
    await client.create(WIDGETS, {**named("a"), "size": 1})
    await define(size={"type": "integer", "minimum": 2}, color={"type": "string", "default": "red"})
    assert (await client.patch(WIDGETS, A, relabel))["size"] == 1
    with pytest.raises(Invalid, match="size"):
        await client.patch(WIDGETS, A, {"size": 0})
    assert (await client.patch(WIDGETS, A, {"size": 2}))["color"] == "red"


async def test_a_definition_cannot_take_a_name_in_use(client):
    with pytest.raises(Invalid):  # deleting it would delete every Lease
        await client.create(r.CRDS, definition("leases", "Other", r.LEASES.group))
    await client.create(r.CRDS, definition())
    second = await client.create(r.CRDS, definition("others", "Widget"))
    assert condition_of(second, "NamesAccepted")["reason"] == "KindConflict"
    assert "others" not in [resource.plural for resource in await client.resources()]
    await client.delete(r.CRDS, Key("", WIDGETS.id))
    assert not has_condition(await client.get(r.CRDS, key_of(second)), "Established")
    assert has_condition(await client.patch(r.CRDS, key_of(second), {}), "Established")


async def test_an_object_too_large_to_store_is_refused(client):
    await client.create(r.CRDS, definition())
    await client.create(WIDGETS, {**named("a"), "one": "x" * 2_000_000})
    with pytest.raises(ApiError) as refused:
        await client.patch(WIDGETS, A, {"two": "x" * 2_000_000})
    assert refused.value.code == 413


async def test_a_workload_that_could_never_fit_is_refused(client):
    with pytest.raises(Forbidden, match="asks for 200000 pods, and covey's limit is 100000"):
        await client.create(r.LEADER_WORKER_SETS, lws(replicas=20, size=10_000))
    with pytest.raises(Invalid, match="groups of at most 10000 pods"):
        await client.create(r.LEADER_WORKER_SETS, lws(size=100_000))
    await client.create(r.STATEFUL_SETS, stateful_set("a"))
    for subresource in ("", "scale"):
        with pytest.raises(Forbidden, match="asks for 2147483647 pods"):
            await client.patch(r.STATEFUL_SETS, A, {"spec": {"replicas": 2**31 - 1}}, subresource=subresource)


async def test_at_the_limit_on_pods_only_growth_is_refused(client, monkeypatch):
    await client.create(r.STATEFUL_SETS, stateful_set("a"))
    await client.patch(r.STATEFUL_SETS, A, {"spec": {"replicas": 9}})
    await client.create(r.PODS, pod("a"))
    monkeypatch.setattr(pod_limit, "MAX_PODS", 1)
    with pytest.raises(Forbidden, match="already has 1 pods"):
        await client.create(r.PODS, pod("b"))
    await client.patch(r.PODS, A, {"metadata": {"labels": {"still": "works"}}})
    await client.patch(r.STATEFUL_SETS, A, {"spec": {"replicas": 8}})

"""What every `Client` promises. Subclasses give a `client`, on a server that runs no controllers."""

import asyncio
import secrets
from contextlib import asynccontextmanager, suppress

import pytest

from covey.api import errors
from covey.api import resources as r
from covey.api.objects import Key, has_condition, key_of, name_of, resource_version_of, uid_of, with_metadata
from covey.api.selectors import Scope
from covey.api.verbs import EventType, FieldValidation, PatchType, Propagation, WriteOptions
from tests.support.waiting import eventually

CONTAINER = {"name": "main", "image": "app:1"}
TEMPLATE = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [CONTAINER]}}
SET = {"selector": {"matchLabels": {"app": "a"}}, "template": TEMPLATE}
PORTS = [{"port": 80}]


def manifest(resource, namespace, name, metadata=(), **fields):
    place = {"name": name, **({"namespace": namespace} if resource.namespaced else {}), **dict(metadata)}
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": place, **fields}


@asynccontextmanager
async def watching(client, resource, scope, since):
    """Yields `take(n)`, which returns the next n changes."""
    queue = asyncio.Queue()

    def on_event(kind, obj):
        if kind is not EventType.BOOKMARK:
            queue.put_nowait((kind, obj))

    async def take(count):
        await eventually(lambda: task.done() or queue.qsize() >= count)
        assert not task.done(), task.exception()
        return [queue.get_nowait() for _ in range(count)]

    task = asyncio.create_task(client.watch(resource, scope, since, on_event))
    try:
        yield take
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def summary(changes):
    return [f"{kind} {name_of(obj)}" for kind, obj in changes]


class ClientContract:
    @pytest.fixture
    async def ns(self, client):
        name = f"contract-{secrets.token_hex(4)}"
        await client.create(r.NAMESPACES, manifest(r.NAMESPACES, "", name))
        return name

    @pytest.fixture
    def make(self, client, ns):
        async def make(resource, name, metadata=(), **fields):
            return await client.create(resource, manifest(resource, ns, name, metadata, **fields))

        return make

    async def test_what_is_created_reads_back(self, client, ns, make):
        made = await make(r.CONFIG_MAPS, "a", data={"k": "v\n\u00e9"})
        assert {"uid", "resourceVersion", "creationTimestamp"} <= made["metadata"].keys()
        assert (made["apiVersion"], made["kind"], made["data"]) == ("v1", "ConfigMap", {"k": "v\n\u00e9"})
        assert await client.get(r.CONFIG_MAPS, key_of(made)) == made
        listed = await client.list(r.CONFIG_MAPS, Scope(ns))
        assert listed.items == [made]
        assert listed.revision >= resource_version_of(made)

    async def test_errors_are_worded_alike(self, client, ns, make):
        made = await make(r.STATEFUL_SETS, "a", spec=SET)
        with pytest.raises(errors.AlreadyExists) as taken:
            await make(r.STATEFUL_SETS, "a", spec=SET)
        assert taken.value.status() == errors.already_exists("statefulsets.apps", "a").status()
        for attempt in (
            client.get(r.STATEFUL_SETS, Key(ns, "b")),
            client.delete(r.STATEFUL_SETS, Key(ns, "b")),
            client.patch(r.STATEFUL_SETS, Key(ns, "b"), {}),
            client.update(r.STATEFUL_SETS, manifest(r.STATEFUL_SETS, ns, "b", spec=made["spec"])),
        ):
            with pytest.raises(errors.NotFound) as missing:
                await attempt
            assert missing.value.status() == errors.not_found("statefulsets.apps", "b").status()
        with pytest.raises(errors.NotFound, match='namespaces "nowhere" not found'):
            await client.create(r.CONFIG_MAPS, manifest(r.CONFIG_MAPS, "nowhere", "a"))

    async def test_invalid_names_the_field(self, make):
        with pytest.raises(errors.Invalid) as caught:
            await make(r.STATEFUL_SETS, "a", spec={**SET, "replicas": -1})
        cause = "Invalid value: -1: must be greater than or equal to 0"
        assert str(caught.value) == f'StatefulSet.apps "a" is invalid: spec.replicas: {cause}'
        assert [c["field"] for c in caught.value.details["causes"]] == ["spec.replicas"]
        with pytest.raises(errors.BadRequest, match="replicas"):
            await make(r.STATEFUL_SETS, "a", spec={**SET, "replicas": "two"})

    @pytest.mark.parametrize("name", ["", ".", "..", "a/status", "a?x", "a#x"])
    async def test_an_odd_name_addresses_nothing_else(self, client, ns, make, name):
        made = await make(r.CONFIG_MAPS, "a")
        with pytest.raises(errors.NotFound):
            await client.delete(r.CONFIG_MAPS, Key(ns, name))
        assert await client.get(r.CONFIG_MAPS, Key(ns, "a")) == made

    async def test_names_are_generated(self, make):
        names = {name_of(await make(r.CONFIG_MAPS, "", {"generateName": "a-"})) for _ in range(2)}
        assert [(name[:2], len(name)) for name in names] == [("a-", 7)] * 2

    async def test_writes_are_optimistic(self, client, make):
        first = await make(r.CONFIG_MAPS, "a")
        second = await client.update(r.CONFIG_MAPS, {**first, "data": {"k": "2"}})
        assert resource_version_of(second) > resource_version_of(first)
        assert await client.update(r.CONFIG_MAPS, second) == second
        key, stale = key_of(first), {"metadata": {"resourceVersion": str(resource_version_of(first))}}
        with pytest.raises(errors.Conflict, match="the object has been modified; please apply your changes"):
            await client.update(r.CONFIG_MAPS, {**first, "data": {"k": "3"}})
        for attempt in (
            client.patch(r.CONFIG_MAPS, key, stale | {"data": {"k": "3"}}),
            client.update(r.CONFIG_MAPS, with_metadata(second, uid="other")),
            client.delete(r.CONFIG_MAPS, key, if_uid="other"),
            client.delete(r.CONFIG_MAPS, key, if_resource_version=resource_version_of(first)),
        ):
            with pytest.raises(errors.Conflict):
                await attempt
        await client.delete(
            r.CONFIG_MAPS, key, if_uid=uid_of(first), if_resource_version=resource_version_of(second)
        )
        with pytest.raises(errors.NotFound):
            await client.get(r.CONFIG_MAPS, key)

    async def test_of_racing_updates_one_wins_and_racing_patches_all_land(self, client, make):
        made = await make(r.CONFIG_MAPS, "a")
        updates = (client.update(r.CONFIG_MAPS, {**made, "data": {"k": str(n)}}) for n in range(5))
        results = await asyncio.gather(*updates, return_exceptions=True)
        assert sum(isinstance(result, errors.Conflict) for result in results) == 4
        await asyncio.gather(*(client.patch(r.CONFIG_MAPS, key_of(made), {"data": {c: c}}) for c in "abcde"))
        assert sorted((await client.get(r.CONFIG_MAPS, key_of(made)))["data"]) == list("abcdek")

    async def test_spec_status_and_scale_are_written_apart(self, client, make):
        made = await make(r.STATEFUL_SETS, "a", spec=SET, status={"replicas": 9})
        assert (made["metadata"]["generation"], made["spec"]["replicas"], made["status"]["replicas"]) == (
            1,
            1,
            0,
        )
        both = {"spec": {**made["spec"], "replicas": 5}, "status": {"replicas": 2}}
        after = await client.update(r.STATEFUL_SETS, made | both, "status")
        assert (after["metadata"]["generation"], after["spec"]["replicas"], after["status"]["replicas"]) == (
            1,
            1,
            2,
        )
        after = await client.update(r.STATEFUL_SETS, after | both | {"status": {"replicas": 7}})
        assert (after["metadata"]["generation"], after["spec"]["replicas"], after["status"]["replicas"]) == (
            2,
            5,
            2,
        )
        scale = await client.patch(
            r.STATEFUL_SETS, key_of(made), {"spec": {"replicas": 3}}, subresource="scale"
        )
        assert (scale["kind"], scale["spec"]) == ("Scale", {"replicas": 3})
        assert scale["status"] == {"replicas": 2, "selector": "app=a"}
        assert await client.get(r.STATEFUL_SETS, key_of(made), "scale") == scale
        assert (await client.get(r.STATEFUL_SETS, key_of(made)))["metadata"]["generation"] == 3

    async def test_each_kind_of_patch(self, client, make):
        key = key_of(await make(r.STATEFUL_SETS, "a", spec=SET))

        async def names_after(patch, kind):
            patched = await client.patch(r.STATEFUL_SETS, key, patch, kind)
            return [container["name"] for container in patched["spec"]["template"]["spec"]["containers"]]

        add = {"spec": {"template": {"spec": {"containers": [{**CONTAINER, "name": "side"}]}}}}
        assert await names_after(add, PatchType.STRATEGIC) == ["side", "main"]
        assert await names_after(add, PatchType.MERGE) == ["side"]
        path = "/spec/template/spec/containers/0/name"
        assert await names_after([{"op": "replace", "path": path, "value": "x"}], PatchType.JSON) == ["x"]
        with pytest.raises(errors.Invalid):
            await names_after([{"op": "test", "path": path, "value": "y"}], PatchType.JSON)

    async def test_apply_tracks_who_owns_a_field(self, client, ns):
        async def apply(manager, force=False, **data):
            options = WriteOptions(field_manager=manager, force=force)
            applied = manifest(r.CONFIG_MAPS, ns, "a", data=data)
            result = await client.patch(
                r.CONFIG_MAPS, Key(ns, "a"), applied, PatchType.APPLY, options=options
            )
            return result["data"]

        assert await apply("one", a="1", b="1") == {"a": "1", "b": "1"}
        with pytest.raises(
            errors.Conflict, match=r'Apply failed with 1 conflict: conflict with "one": \.data\.a'
        ):
            await apply("two", a="2")
        assert await apply("two", force=True, a="2") == {"a": "2", "b": "1"}
        assert await apply("one", c="1") == {"a": "2", "c": "1"}

    async def test_dry_runs_and_unknown_fields(self, client, ns):
        odd, warnings = manifest(r.CONFIG_MAPS, ns, "a", colour="red"), []
        result = await client.create(
            r.CONFIG_MAPS, odd, WriteOptions(dry_run=True, on_warning=warnings.append)
        )
        assert ("colour" in result, warnings) == (False, ['unknown field "colour"'])
        with pytest.raises(errors.BadRequest, match='strict decoding error: unknown field "colour"'):
            await client.create(r.CONFIG_MAPS, odd, WriteOptions(validation=FieldValidation.STRICT))
        assert (await client.list(r.CONFIG_MAPS, Scope(ns))).items == []

    async def test_finalizers_hold_a_deletion(self, client, make):
        key = key_of(await make(r.CONFIG_MAPS, "a", {"finalizers": ["example.com/hold"]}))
        assert "deletionTimestamp" in (await client.delete(r.CONFIG_MAPS, key))["metadata"]
        with pytest.raises(errors.Invalid, match="no new finalizers can be added"):
            await client.patch(r.CONFIG_MAPS, key, {"metadata": {"finalizers": ["example.com/more"]}})
        await client.patch(r.CONFIG_MAPS, key, {"metadata": {"finalizers": None}})
        with pytest.raises(errors.NotFound):
            await client.get(r.CONFIG_MAPS, key)

    async def test_propagation_is_recorded_as_a_finalizer(self, client, make):
        for policy, finalizer in (
            (Propagation.FOREGROUND, "foregroundDeletion"),
            (Propagation.ORPHAN, "orphan"),
        ):
            key = key_of(await make(r.STATEFUL_SETS, policy.lower(), spec=SET))
            held = await client.delete(r.STATEFUL_SETS, key, propagation=policy)
            assert held["metadata"]["finalizers"] == [finalizer]

    async def test_a_terminating_namespace_takes_nothing_new(self, client, ns, make):
        assert (await client.delete(r.NAMESPACES, Key("", ns)))["status"]["phase"] == "Terminating"

        async def refused():
            try:
                await make(r.CONFIG_MAPS, secrets.token_hex(4))
            except errors.Forbidden as error:
                return error

        assert "because it is being terminated" in str(await eventually(refused))

    async def test_a_pod_is_bound_once_and_deleted_gracefully(self, client, ns, make):
        pod = await make(r.PODS, "a", spec=TEMPLATE["spec"])
        key, binding = key_of(pod), manifest(r.PODS, ns, "a", kind="Binding", target={"name": "n"})
        assert pod["status"] == {"phase": "Pending", "qosClass": "BestEffort"}
        await client.post(r.PODS, key, "binding", binding)
        with pytest.raises(errors.Conflict, match='pod a is already assigned to node "n"'):
            await client.post(r.PODS, key, "binding", binding)
        (bound,) = (await client.list(r.PODS, Scope.parse(ns, fields="spec.nodeName=n"))).items
        assert has_condition(bound, "PodScheduled")
        for asked, granted in ((None, 30), (60, 30), (20, 20)):
            assert (await client.delete(r.PODS, key, grace=asked))["metadata"][
                "deletionGracePeriodSeconds"
            ] == granted
        await client.delete(r.PODS, key, grace=0)
        await client.delete(r.PODS, key_of(await make(r.PODS, "unbound", spec=TEMPLATE["spec"])))
        assert (await client.list(r.PODS, Scope(ns))).items == []

    async def test_an_eviction_heeds_the_budget(self, client, ns, make):
        key = key_of(
            await make(r.PODS, "a", TEMPLATE["metadata"], spec={**TEMPLATE["spec"], "nodeName": "n"})
        )
        running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        await client.patch(r.PODS, key, {"status": running}, subresource="status")
        await make(r.PDBS, "a", spec={"minAvailable": 1, "selector": SET["selector"]})
        status = {"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1}
        await client.patch(r.PDBS, key, {"status": status}, subresource="status")
        eviction = manifest(r.PDBS, ns, "a", kind="Eviction")
        with pytest.raises(errors.TooManyRequests, match="would violate the pod's disruption budget"):
            await client.post(r.PODS, key, "eviction", eviction)
        await client.delete(r.PDBS, key)
        await client.post(r.PODS, key, "eviction", eviction)
        evicted = await client.get(r.PODS, key)
        assert "deletionTimestamp" in evicted["metadata"]
        assert has_condition(evicted, "DisruptionTarget")

    async def test_a_service_account_gets_a_token(self, client, make):
        key = key_of(await make(r.SERVICE_ACCOUNTS, "a"))
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
        status = (await client.post(r.SERVICE_ACCOUNTS, key, "token", request))["status"]
        assert (status["token"].count("."), "expirationTimestamp" in status) == (2, True)

    async def test_a_cluster_ip_is_given_once_and_kept(self, client, ns, make):
        address = (await make(r.SERVICES, "a", spec={"ports": PORTS}))["spec"]["clusterIP"]
        with pytest.raises(errors.Invalid, match="already allocated"):
            await make(r.SERVICES, "b", spec={"ports": PORTS, "clusterIP": address})
        replaced = await client.update(
            r.SERVICES, manifest(r.SERVICES, ns, "a", spec={"ports": [{"port": 81}]})
        )
        assert replaced["spec"]["clusterIPs"] == [address]

    async def test_lists_select_sort_and_span_pages(self, client, ns, make):
        for number in (4, 2, 0, 3, 1):
            await make(r.CONFIG_MAPS, f"m{number}", {"labels": {"n": str(number)} if number else {}})
        for labels, fields, expected in (
            ("", "", "01234"),
            ("n in (1,3,4),n!=3", "", "14"),
            ("!n", "", "0"),
            ("n", "metadata.name!=m2", "134"),
        ):
            items, _ = await client.list(r.CONFIG_MAPS, Scope.parse(ns, labels, fields))
            assert "".join(name_of(item)[1] for item in items) == expected
        with pytest.raises(errors.BadRequest, match=r"data\.k"):
            await client.list(r.CONFIG_MAPS, Scope.parse(ns, fields="data.k=v"))

    async def test_a_watch_replays_and_follows_what_enters_and_leaves(self, client, ns, make):
        scope = Scope.parse(ns, "on=yes")
        since = (await client.list(r.CONFIG_MAPS, scope)).revision
        made = await make(r.CONFIG_MAPS, "a", {"labels": {"on": "yes"}})
        await make(r.CONFIG_MAPS, "unselected")
        async with watching(client, r.CONFIG_MAPS, scope, since) as take:
            assert await take(1) == [(EventType.ADDED, made)]
            patches = [{"data": {"k": "v"}}] * 2 + [
                {"metadata": {"labels": {"on": on}}} for on in ("no", "yes")
            ]
            written = [await client.patch(r.CONFIG_MAPS, key_of(made), patch) for patch in patches]
            await client.delete(r.CONFIG_MAPS, key_of(made))
            changes = await take(4)
        assert summary(changes) == ["MODIFIED a", "DELETED a", "ADDED a", "DELETED a"]
        assert [resource_version_of(obj) for _, obj in changes[:3]] == list(
            map(resource_version_of, written[1:])
        )
        assert changes[1][1]["metadata"]["labels"] == {"on": "yes"}
        assert resource_version_of(changes[3][1]) > resource_version_of(written[-1])

    async def test_a_watch_can_skip_headless_services(self, client, ns, make):
        scope = Scope.parse(ns, fields="spec.clusterIP!=None")
        async with watching(
            client, r.SERVICES, scope, (await client.list(r.SERVICES, scope)).revision
        ) as take:
            await make(r.SERVICES, "headless", spec={"clusterIP": "None"})
            await make(r.SERVICES, "balanced", spec={"ports": PORTS})
            assert summary(await take(1)) == ["ADDED balanced"]
        assert list(map(name_of, (await client.list(r.SERVICES, scope)).items)) == ["balanced"]

    async def test_every_built_in_resource_is_discovered(self, client):
        found = {resource: resource for resource in await client.resources()}
        for known in r.BUILT_IN:
            served = found[known]
            assert (served.kind, served.namespaced) == (known.kind, known.namespaced)
            assert set(served.short_names) == set(known.short_names)
            assert set(served.subresources) >= set(known.subresources)

    async def test_a_custom_resource_is_served_by_its_schema(self, client, ns, make):
        group = f"{ns}.example.com"
        things = r.Resource(group, "v1", "Thing", "things")
        spec = {"type": "object", "properties": {"size": {"type": "integer", "default": 3, "minimum": 1}}}
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
        version = {"name": "v1", "served": True, "storage": True, "schema": schema}
        names = {"plural": "things", "kind": "Thing"}
        await make(
            r.CRDS,
            things.id,
            spec={"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
        )

        async def discovered():
            return things in await client.resources() and await client.list(things)

        await eventually(discovered)
        assert (await make(things, "a", spec={"unknown": 1}))["spec"] == {"size": 3}
        with pytest.raises(errors.Invalid, match=r"spec\.size in body should be greater than or equal to 1"):
            await make(things, "b", spec={"size": 0})
        with pytest.raises(errors.UnsupportedMediaType):
            await client.patch(things, Key(ns, "a"), {}, PatchType.STRATEGIC)

"""v1 has `spec.size`, and v2 has `spec.count` in its place."""

import asyncio

import pytest

from covey.api.errors import ApiError
from covey.api.objects import labels_of, name_of
from covey.api.resources import MUTATING_WEBHOOKS
from covey.api.selectors import Scope
from covey.api.verbs import PatchType
from tests.support.waiting import eventually
from tests.support.webhooks import DRY, add, rule

FIELDS = {"v1": "size", "v2": "count"}


def version(name):
    spec = {"type": "object", "properties": {FIELDS[name]: {"type": "integer"}}}
    scale = {"specReplicasPath": f".spec.{FIELDS[name]}", "statusReplicasPath": ".status.n"}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return {"name": name, "schema": schema, "subresources": {"scale": scale}}


def convert(request):
    wanted = request["desiredAPIVersion"]
    converted = [
        {
            **obj,
            "apiVersion": wanted,
            "spec": dict.fromkeys(
                [FIELDS[wanted[-2:]], "extra"], obj["spec"][FIELDS[obj["apiVersion"][-2:]]]
            ),
        }
        for obj in request["objects"]
    ]
    return {"result": {"status": "Success"}, "convertedObjects": converted}


async def define(sandbox, handler=convert):
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": sandbox.client_config("convert", handler)}
    return await sandbox.define(*map(version, FIELDS), conversion={"strategy": "Webhook", "webhook": webhook})


async def test_reads_and_writes_through_another_version(sandbox):
    v1, v2 = await define(sandbox)
    assert (await sandbox.create(v2, spec={"count": 1}))["spec"] == {"count": 1}
    assert (await sandbox.client.get(v1, sandbox.key()))["spec"] == {"size": 1}
    labelled = await sandbox.patch(v2, {"metadata": {"labels": {"a": "b"}}})
    assert (labelled["spec"], labels_of(labelled), labelled["metadata"]["generation"]) == (
        {"count": 1},
        {"a": "b"},
        1,
    )
    await sandbox.client.update(v2, labelled | {"spec": {"count": 2}})
    assert [each["spec"] for each in (await sandbox.client.list(v2)).items] == [{"count": 2}]
    assert (await sandbox.patch(v2, {"spec": {"replicas": 3}}, subresource="scale"))["spec"] == {
        "replicas": 3
    }
    applied = {
        "apiVersion": v2.api_version,
        "kind": "Widget",
        "metadata": {"name": "a", "labels": {"c": "d"}},
    }
    assert (await sandbox.patch(v2, applied, PatchType.APPLY))["spec"] == {"count": 3}
    assert (await sandbox.client.get(v1, sandbox.key()))["spec"] == {"size": 3}


async def test_a_watch_keeps_its_order_however_long_each_conversion_takes(sandbox):
    async def uneven(request):
        await asyncio.sleep(0.05 * (request["objects"][0]["spec"]["size"] % 2))
        return convert(request)

    v1, v2 = await define(sandbox, uneven)
    since, seen = (await sandbox.client.list(v2)).revision, []
    await sandbox.create(v1, "w0", spec={"size": 0})
    watch = sandbox.client.watch(v2, Scope(), since, lambda _, obj: seen.append(obj.get("spec")))
    watching = asyncio.create_task(watch)
    for size in range(1, 6):
        await sandbox.create(v1, f"w{size}", spec={"size": size})
    await eventually(lambda: list(filter(None, seen)) == [{"count": count} for count in range(6)])
    watching.cancel()


@pytest.mark.parametrize(
    "handler",
    [
        lambda _: {"result": {"status": "Failure", "message": "no"}},
        lambda request: convert(request) | {"convertedObjects": []},
        lambda request: convert(request) | {"convertedObjects": request["objects"]},
        lambda request: convert(request | {"objects": [request["objects"][0] | {"metadata": {"name": "b"}}]}),
    ],
)
async def test_when_conversion_fails_so_does_the_write(sandbox, handler):
    v1, v2 = await define(sandbox, handler)
    await sandbox.create(v1, spec={"size": 1})
    with pytest.raises(ApiError, match=f"conversion webhook for {v1.api_version}, Kind=Widget"):
        await sandbox.patch(v2, {"metadata": {"labels": {"a": "b"}}})
    stored = await sandbox.client.get(v1, sandbox.key())
    assert (name_of(stored), stored["spec"], labels_of(stored)) == ("a", {"size": 1}, {})


async def test_an_admission_hook_sees_the_version_that_it_asked_for(sandbox):
    v1, v2 = await define(sandbox)
    only_v1 = rule("widgets", group=v1.group, version="v1")
    double = sandbox.hook(
        "double", lambda request: add("/spec/size", 2 * request["object"]["spec"]["size"]), only_v1
    )
    await sandbox.install(
        MUTATING_WEBHOOKS, double, sandbox.hook("exact", lambda _: {}, only_v1, matchPolicy="Exact")
    )
    assert (await sandbox.create(v2, spec={"count": 2}))["spec"] == {"count": 4}
    (review,) = [request for name, request in sandbox.reviews if name != "convert"]
    assert (review["kind"]["version"], review["requestKind"]["version"]) == ("v1", "v2")


async def test_a_dry_run(sandbox):
    for resource in await define(sandbox):
        spec = {FIELDS[resource.version]: 1}
        assert (await sandbox.create(resource, options=DRY, spec=spec))["spec"] == spec

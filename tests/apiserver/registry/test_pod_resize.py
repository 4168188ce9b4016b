import pytest

from covey.api.errors import Invalid
from covey.api.objects import Key
from covey.api.resources import PODS
from covey.api.verbs import PatchType

A = Key("default", "a")
SIZE = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"cpu": "2", "memory": "1Gi"}}
RESTART = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]


@pytest.fixture
async def pod(client):
    main, init, sidecar = (
        {"name": name, "image": "x", "resources": SIZE} for name in ("main", "init", "side")
    )
    spec = {"containers": [main], "initContainers": [init, {**sidecar, "restartPolicy": "Always"}]}
    metadata = {"name": "a", "namespace": "default"}
    return await client.create(PODS, {"metadata": metadata, "spec": {**spec, "restartPolicy": "Never"}})


def change(name, **fields):
    field = "initContainers" if name in ("init", "side") else "containers"
    return {"spec": {field: [{"name": name, **fields}]}}


async def test_a_resize_changes_resources_and_nothing_else(client, pod):
    patch = change("main", image="y", resources={"limits": {"cpu": "3"}}) | {
        "metadata": {"labels": {"a": "b"}}
    }
    resized = await client.patch(PODS, A, patch, PatchType.STRATEGIC, "resize")
    main = resized["spec"]["containers"][0]
    assert (main["image"], main["resources"]["limits"]) == ("x", {"cpu": "3", "memory": "1Gi"})
    assert (resized["metadata"]["generation"], "labels" in resized["metadata"]) == (2, False)
    patch = change("side", resources={"limits": {"cpu": "3"}})
    await client.patch(PODS, A, patch, PatchType.STRATEGIC, "resize")
    with pytest.raises(Invalid, match="may not change fields"):
        await client.patch(PODS, A, change("main", resources=SIZE), PatchType.STRATEGIC)


async def test_a_resize_that_kubernetes_refuses_is_refused(client, pod):
    for patch, message in [
        (change("main", resources={"limits": {"cpu": None}}), "limits cannot be removed"),
        (change("main", resources={"limits": {"cpu": "500m"}}), "less than or equal to cpu limit"),
        (change("main", resources={"limits": {"ephemeral-storage": "1Gi"}}), "only cpu and memory"),
        (change("init", resources={"limits": {"cpu": "3"}}), "non-sidecar init containers are immutable"),
        (change("other", image="x"), "may not be added or removed"),
        (change("main", resizePolicy=RESTART), "must be 'NotRequired'"),
    ]:
        with pytest.raises(Invalid, match=message):
            await client.patch(PODS, A, patch, PatchType.STRATEGIC, "resize")
    equal = {"resources": {"limits": {"cpu": "1"}}}
    spec = {"containers": [{"name": "main", **equal}]}
    spec["initContainers"] = [{"name": name, **equal} for name in ("init", "side")]
    with pytest.raises(Invalid, match="QOS Class may not change"):
        await client.patch(PODS, A, {"spec": spec}, PatchType.STRATEGIC, "resize")
    assert await client.get(PODS, A) == pod

"""Provisioning, binding and expansion, with the scheduler."""

import asyncio

import pytest

from covey.api.errors import Forbidden
from covey.api.objects import name_of, with_metadata
from covey.api.resources import BUILT_IN, PODS, PVCS, PVS
from covey.api.well_known import ZONE
from tests.e2e.storage import claim, ephemeral, host_path, only_on, pod, storage_class, volume

_DELAYED = {"volumeBindingMode": "WaitForFirstConsumer"}
_KINDS = {resource.kind: resource for resource in BUILT_IN}


async def create(plane, *objects):
    for obj in objects:
        await plane.client.create(_KINDS[obj["kind"]], with_metadata(obj, namespace=plane.namespace))


async def reaches(plane, resource, name, phase):
    return await plane.until(resource, name, lambda obj: obj["status"]["phase"] == phase)


async def resize(plane, name, size):
    await plane.patch(PVCS, name, spec={"resources": {"requests": {"storage": size}}})


@pytest.mark.parametrize("allowed", [True, False, None], ids=["allowed", "refused", "unknown class"])
async def test_expansion_follows_the_class(control_plane, allowed):
    if allowed is not None:
        await create(control_plane, storage_class("c", "a.test/b", allowVolumeExpansion=allowed))
    await create(control_plane, claim("data", storageClassName="c"), pod("p", "host", "data"))
    bound = await reaches(control_plane, PVCS, "data", "Bound")
    if allowed is False:
        with pytest.raises(Forbidden, match="the storageclass that provisions the pvc must support resize"):
            await resize(control_plane, "data", "2Gi")
        return
    await resize(control_plane, "data", "2Gi")
    await control_plane.until(PVCS, "data", lambda each: each["status"]["capacity"] == {"storage": "2Gi"})
    assert (await control_plane.get(PVS, bound["spec"]["volumeName"]))["spec"]["capacity"]["storage"] == "2Gi"


async def test_an_unknown_class_waits_for_a_consumer_or_a_static_volume(control_plane):
    await create(control_plane, claim("early", storageClassName="manual"), claim("unset"))
    await control_plane.until_all(PVCS, lambda claims: all(c["metadata"].get("finalizers") for c in claims))
    assert await control_plane.list(PVS) == []
    await create(control_plane, volume("static", host_path("/a"), storageClassName="manual"))
    assert (await reaches(control_plane, PVCS, "early", "Bound"))["spec"]["volumeName"] == "static"
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    await create(control_plane, storage_class("usual", "a.test/b", default))
    assert (await reaches(control_plane, PVCS, "unset", "Bound"))["spec"]["storageClassName"] == "usual"


async def test_pods_that_start_together_get_whole_sets_of_local_volumes(control_plane):
    await create(control_plane, storage_class("local", **_DELAYED))
    for n in range(6):
        fields = {"storageClassName": "local", "nodeAffinity": only_on(f"node-{n % 3}")}
        await create(control_plane, volume(f"v{n}", host_path(f"/{n}"), **fields))
    pods = [pod(f"p{n}", "host", ephemeral(storageClassName="local")) for n in range(4)]
    for each in pods:
        each["spec"]["volumes"].append({"name": "log", **ephemeral(storageClassName="local")})
    await asyncio.gather(*(create(control_plane, each) for each in pods))
    running = await control_plane.running_pods(3)
    for each in running:
        for suffix in ("data", "log"):
            name = (await control_plane.get(PVCS, f"{name_of(each)}-{suffix}"))["spec"]["volumeName"]
            assert f"node-{int(name[1]) % 3}" == each["spec"]["nodeName"]
    (left,) = set(map(name_of, pods)) - set(map(name_of, running))
    await control_plane.refused(left, "3 node(s) didn't find available persistent volumes to bind")


async def test_claims_that_outnumber_static_volumes_get_new_ones(control_plane):
    await create(control_plane, *(volume(f"v{n}", host_path(f"/{n}")) for n in range(5)))
    await asyncio.gather(*(create(control_plane, pod(f"p{n}", "host", ephemeral())) for n in range(12)))
    await control_plane.running_pods(12)
    names = {each["spec"]["volumeName"] for each in await control_plane.list(PVCS)}
    assert names == set(map(name_of, await control_plane.list(PVS)))
    assert len(names) == 12


async def test_allowed_topologies_place_the_pod_and_pin_the_volume(control_plane):
    zone = (await control_plane.list(_KINDS["Node"]))[2]["metadata"]["labels"][ZONE]
    topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]}]
    await create(control_plane, storage_class("c", "a.test/b", allowedTopologies=topologies, **_DELAYED))
    await create(control_plane, claim("data", storageClassName="c"), pod("p", "host", "data"))
    assert await control_plane.node_of("p") == "node-2"
    await create(control_plane, pod("q", "host", "data", nodeSelector={"kubernetes.io/hostname": "node-0"}))
    await control_plane.refused("q", "1 node(s) didn't match PersistentVolume's node affinity")


async def test_pods_spread_over_a_claim_for_many_nodes(control_plane):
    await create(control_plane, claim("data", accessModes=["ReadWriteMany"]))
    for name in "abc":
        await create(control_plane, pod(name, "host", "data"))
        await control_plane.node_of(name)
    assert len({each["spec"]["nodeName"] for each in await control_plane.list(PODS)}) == 3


async def test_a_reserved_volume_goes_only_to_its_claim_and_a_lost_one_is_reported(control_plane):
    reference = {"namespace": control_plane.namespace, "name": "owner"}
    await create(control_plane, volume("v", host_path("/a"), claimRef=reference))
    await create(control_plane, claim("other", volumeName="v"), pod("p", "host", "other"))
    assert "already bound to a different claim" in (await control_plane.events("FailedBinding"))[0]["message"]
    await control_plane.refused("p", "pod has unbound immediate PersistentVolumeClaims")
    await create(control_plane, claim("owner"))
    await reaches(control_plane, PVCS, "owner", "Bound")
    await control_plane.until(PVS, "v", lambda each: each["metadata"].get("finalizers"))
    await control_plane.delete(PVS, "v")
    await control_plane.patch(PVS, "v", metadata={"finalizers": None})
    await reaches(control_plane, PVCS, "owner", "Lost")


async def test_an_ephemeral_volume_never_takes_anothers_claim(control_plane):
    await create(control_plane, claim("p-data"), pod("p", "host", ephemeral()))
    await control_plane.refused("p", "(pod is not owner)")
    assert await control_plane.list(PVS) == []

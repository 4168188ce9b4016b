"""Claims as an earlier release stored them, with the real controller and the reclaimer."""

from contextlib import asynccontextmanager

import pytest

from covey.api.objects import Key, key_of, with_metadata
from covey.api.resources import PVCS, PVS
from covey.api.volumes import BIND_COMPLETED, directory_identity, volume_name_of
from covey.apiserver.local_client import open_local_client
from covey.controllers.persistentvolumeclaim.controller import PersistentVolumeClaimController
from covey.embedded.directory import ClusterDirectory
from covey.kubelet.directories import KubeletDirectories
from covey.reconcile.context import Context
from tests.e2e.storage import claim, host_path, volume
from tests.embedded.test_data_reclaimer import started
from tests.support.data import fill, is_whole
from tests.support.waiting import eventually, running


@asynccontextmanager
async def controlled(path):
    async with started(path) as client:
        await client.store.committed()
        context = Context(client)
        async with running(context, PersistentVolumeClaimController(context)):
            yield client


@pytest.mark.parametrize("phase", ["Bound", "Pending"])
@pytest.mark.parametrize("named", [None, "static", "absent"])
@pytest.mark.parametrize("annotations", [{}, {BIND_COMPLETED: "yes"}], ids=["plain", "copied"])
async def test_each_claim_gets_a_volume_for_its_own_directory(tmp_path, phase, named, annotations):
    dirs, data = KubeletDirectories(tmp_path), {}
    async with open_local_client(tmp_path) as client:
        await client.create(PVS, volume("static", host_path("/unused")))
        for name in ("one", "two", "x" * 200):
            body = with_metadata(claim(name, volumeName=named), namespace="default", annotations=annotations)
            made = await client.create(PVCS, body)
            await client.update(PVCS, {**made, "status": {"phase": phase}}, "status")
            data[key_of(made)] = fill(dirs.pvc_dir(made))

    for _ in range(2):
        async with controlled(tmp_path) as client:
            for key, directory in data.items():

                async def bound(key=key):
                    found = await client.get(PVCS, key)
                    return found["status"].get("capacity") and found

                now = await eventually(bound)
                own = await client.get(PVS, Key("", volume_name_of(now)))
                assert dirs.pvc_dir(directory_identity(own)) == directory
                assert now["spec"]["volumeName"] == (named or own["metadata"]["name"])
                await client.update(PVS, with_metadata(own, labels={"is": "valid"}))
            assert len((await client.list(PVS)).items) == 4
            assert ClusterDirectory(tmp_path).unowned_data_warning() is None

    async with controlled(tmp_path) as client:
        key, doomed = data.popitem()
        await client.delete(PVCS, key)
        await eventually(lambda: not doomed.exists())
        assert "claimRef" not in (await client.get(PVS, Key("", "static")))["spec"]
    assert all(map(is_whole, data.values()))

import asyncio
import shutil
from contextlib import asynccontextmanager

import pytest

from covey.api.objects import key_of, uid_of, with_metadata
from covey.api.resources import PODS, PVCS, PVS
from covey.api.volume_binding import class_of, provisioned_volume
from covey.apiserver.local_client import open_local_client
from covey.embedded.data_reclaimer import _RECORDS, DataReclaimer
from covey.embedded.directory import ClusterDirectory
from covey.kubelet.directories import KubeletDirectories
from tests.support.data import claim, fill, is_whole
from tests.support.manifests import pod
from tests.support.waiting import eventually


class Busy:
    def __init__(self):
        self.asked = asyncio.Event()

    async def wait_until_unused(self, resource, deleted):
        self.asked.set()
        await asyncio.Future()


@asynccontextmanager
async def started(path, *users, simulate=False):
    async with open_local_client(path) as client:
        reclaimer = DataReclaimer(client.store, ClusterDirectory(path), simulate=simulate)
        reclaimer.report_unowned()
        running = asyncio.create_task(reclaimer.run(users))
        yield client
        running.cancel()


async def create(client, path, resource, name, phase="Released", policy="Delete"):
    """A pod, or a provisioned volume whose claim has gone."""
    dirs = KubeletDirectories(path)
    if resource == PODS:
        made = await client.create(PODS, with_metadata(pod(name), namespace="default"))
        return key_of(made), fill(dirs.pod_dir(uid_of(made)))
    owner = await client.create(PVCS, claim(name))
    body = with_metadata(provisioned_volume(owner, class_of(owner, ()), []), finalizers=None)
    body["spec"]["persistentVolumeReclaimPolicy"] = policy
    made = await client.update(PVS, {**await client.create(PVS, body), "status": {"phase": phase}}, "status")
    await client.delete(PVCS, key_of(owner))
    return key_of(made), fill(dirs.pvc_dir(owner))


@pytest.mark.parametrize(
    ("phase", "policy"), [("Released", "Retain"), ("Bound", "Delete"), ("Available", "Delete")]
)
async def test_a_volume_that_goes_without_being_reclaimed_leaves_its_data(tmp_path, phase, policy):
    async with started(tmp_path) as client:
        key, data = await create(client, tmp_path, PVS, "kept", phase, policy)
        await client.delete(PVS, key)
        assert not client.store.caches[_RECORDS].objects
    async with started(tmp_path):
        assert data.name in ClusterDirectory(tmp_path).unowned_data_warning()
    assert is_whole(data)


@pytest.mark.parametrize("resource", [PVS, PODS], ids=["volume", "pod"])
async def test_a_deletion_waits_for_users_and_finishes_after_a_restart(tmp_path, resource):
    async with started(tmp_path, busy := Busy()) as client:
        key, data = await create(client, tmp_path, resource, "doomed")
        commits = client.store.commits
        await client.delete(resource, key)
        assert (client.store.commits, len(client.store.caches[_RECORDS].objects)) == (commits + 1, 1)
        await busy.asked.wait()
    assert is_whole(data)
    async with started(tmp_path) as client:
        assert ClusterDirectory(tmp_path).unowned_data_warning() is None
        await eventually(lambda: not client.store.caches[_RECORDS].objects)
    assert not data.exists()


@pytest.mark.parametrize("resource", [PVS, PODS], ids=["volume", "pod"])
async def test_what_an_older_store_does_not_name_is_kept_and_reported(tmp_path, resource):
    async with started(tmp_path) as client:
        key, older = await create(client, tmp_path, resource, "older")
    shutil.copy(tmp_path / "store.db", tmp_path / "copy")
    async with started(tmp_path) as client:
        _, newer = await create(client, tmp_path, resource, "newer")
    shutil.copy(tmp_path / "copy", tmp_path / "store.db")
    async with started(tmp_path, simulate=True) as client:
        await client.delete(resource, key)
        await eventually(lambda: not older.exists())
    assert is_whole(newer)
    assert ClusterDirectory(tmp_path).unowned_data_warning().endswith(f"it: {newer.relative_to(tmp_path)}")
    shutil.rmtree(newer)
    assert ClusterDirectory(tmp_path).unowned_data_warning() is None

"""The commands that the harness cuts."""

import asyncio
import hashlib
import json
import os
import shutil
from subprocess import CompletedProcess

from covey.api.errors import CoveyError, NotFound
from covey.api.objects import Key, name_of
from covey.api.resources import CONFIG_MAPS, PODS, PVCS
from covey.api.well_known import SELECTED_NODE
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.embedded.directory import ClusterDirectory
from covey.embedded.snapshot.restore import read_snapshot
from covey.images.cache import ImageCache
from covey.kubelet.directories import KubeletDirectories
from tests.e2e.interruption.harness import FULL_DISK, Scenario
from tests.support import images
from tests.support.data import claim, fill, is_whole
from tests.support.manifests import config_map, pod
from tests.support.waiting import until

_CLUSTER_WAYS = (("SIGTERM", "cluster"), ("SIGKILL", "cluster"), (FULL_DISK, "cluster"))


class WithCluster(Scenario):
    """A cluster with a running pod, whose claim holds data."""

    def __init__(self, machine):
        super().__init__(machine)
        self.directory = ClusterDirectory(machine.cluster)
        script = f"trap exit TERM; sleep 600 & wait # {machine.mark}"
        keeper = pod(
            "keeper",
            ["sh", "-c", script],
            spec={"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "kept"}}]},
            volumeMounts=[{"name": "data", "mountPath": "/data"}],
        )
        self.app = self.write("app", claim("kept"), keeper)
        self.start()

    def start(self):
        if not self.directory.is_running():  # scenarios may share a machine
            self.machine.covey("up", "--offline", "--wait", "-f", self.app)
        self.kept = fill(self.claim_dir("kept"))

    def write(self, name, *objects):
        path = self.machine.scratch / f"{name}.yaml"
        path.write_text("\n---\n".join(map(json.dumps, objects)))
        return path

    def api(self, work):
        async def call():
            async with HttpClient(load_kubeconfig(self.directory.kubeconfig)) as client:
                return await work(client)

        return asyncio.run(call())

    def claim_dir(self, name):
        found = self.api(lambda client: client.get(PVCS, Key("default", name)))
        return (
            self.machine.cluster / "claims/v1" / KubeletDirectories(self.machine.scratch).pvc_dir(found).name
        )

    def resume_after(self, cut):
        if cut.process == "cluster" and cut.how != FULL_DISK:
            until(lambda: not self.directory.is_running())
            assert "Warning" not in self.machine.covey("up", "--detach").stderr

    def check(self):
        assert self.claim_dir("kept") == self.kept
        assert is_whole(self.kept)
        assert self.directory.unowned_data_warning() is None


class Up(WithCluster):
    ways = Scenario.ways + _CLUSTER_WAYS

    def prepare(self):
        self.machine.covey("down")
        self.machine.assert_nothing_is_left()
        self.unowned = fill(self.machine.cluster / "claims/v1/default_unowned_1")

    def run(self):
        return self.machine.covey("up", "--offline", "--detach", "-f", self.app, code=None)

    def check_cut(self, cut, done):
        if done.returncode == 0 or "The cluster is up" in done.stderr:  # it may have detached
            self.machine.covey("down")

    def check(self):
        assert is_whole(self.unowned)
        assert self.directory.unowned_list.read_text() == "claims/v1/default_unowned_1\n"
        shutil.rmtree(self.unowned)
        super().check()
        assert self.api(lambda client: client.get(PODS, Key("default", "keeper")))


class FirstUp(Up):
    ways = (("SIGKILL", "cluster"), (FULL_DISK, "cluster"))

    def prepare(self):
        self.machine.covey("down", "--purge")
        self.machine.assert_nothing_is_left()

    def check(self):
        assert self.api(lambda client: client.get(PODS, Key("default", "keeper")))


class Apply(WithCluster):
    """Each round changes 40 objects and adds 5."""

    ways = Scenario.ways + _CLUSTER_WAYS[:2]
    round = 0

    def prepare(self):
        self.round += 1
        self.before = self.stored()
        self.wanted = {f"c{n}": {"round": str(self.round)} for n in range(35 + 5 * self.round)}
        self.file = self.write("maps", *(config_map(name, **data) for name, data in self.wanted.items()))

    def stored(self):
        listed = self.api(lambda client: client.list(CONFIG_MAPS)).items
        return {name_of(each): each["data"] for each in listed if "round" in each["data"]}

    def run(self):
        return self.machine.covey("apply", "-f", self.file, code=None)

    def check_cut(self, cut, done):
        self.resume_after(cut)
        stored = self.stored()
        if stored == self.wanted or (cut.how, cut.process) == ("SIGKILL", "command"):
            return
        if cut.process == "command" and cut.how != FULL_DISK:
            assert stored == self.before
        for name, data in stored.items():
            assert data == self.before.get(name) or f"  configmap/{name} " in done.stderr

    def check(self):
        super().check()
        assert self.stored() == self.wanted


class Delete(WithCluster):
    """Deletes a claim through the API, as kubectl does. The cluster does the work, so it is what is cut."""

    ways = _CLUSTER_WAYS

    def prepare(self):
        wanted = claim("doomed")
        wanted["metadata"]["annotations"] = {SELECTED_NODE: "node-0"}  # so it needs no pod to get a volume
        self.api(lambda client: client.create(PVCS, wanted))
        until(
            lambda: self.api(lambda client: client.get(PVCS, Key("default", "doomed")))["spec"].get(
                "volumeName"
            )
        )
        self.doomed = fill(self.claim_dir("doomed"))

    def run(self):
        try:
            self.api(lambda client: client.delete(PVCS, Key("default", "doomed")))
        except NotFound:
            pass
        except CoveyError as error:
            return CompletedProcess("delete", 1, "", str(error))
        until(lambda: not (self.doomed.exists() and self.directory.is_running() and not self.is_full()))
        return CompletedProcess("delete", 0, "", "")

    def is_full(self):
        return (self.machine.disk / "filler").exists()

    def check_cut(self, cut, done):
        self.resume_after(cut)

    def check(self):
        super().check()
        assert not self.doomed.exists()
        assert [name_of(each) for each in self.api(lambda client: client.list(PVCS)).items] == ["kept"]


class Purge(WithCluster):
    def prepare(self):
        if not self.machine.cluster.exists():
            self.start()
        (self.kept / "outside").symlink_to(fill(self.machine.scratch / "outside"))

    def run(self):
        return self.machine.covey("down", "--purge", code=None)

    def check_cut(self, cut, done):
        assert cut.how != FULL_DISK or done.returncode == 0
        if self.directory.purge_marker.exists():
            assert "partly removed" in self.machine.covey("up", "--offline", "--detach", code=1).stderr
        elif self.directory.has_cluster():
            assert is_whole(self.kept)

    def check(self):
        assert not self.machine.cluster.exists()
        assert is_whole(self.machine.scratch / "outside")
        self.machine.assert_nothing_is_left()


class Snapshot(WithCluster):
    ways = Scenario.ways + _CLUSTER_WAYS

    def __init__(self, machine):
        super().__init__(machine)
        self.snapshot, self.path = machine.disk / "snapshot", machine.scratch / "disk/snapshot"

    def prepare(self):
        shutil.rmtree(self.snapshot, ignore_errors=True)

    def run(self):
        return self.machine.covey("snapshot", self.path, code=None)

    def check_cut(self, cut, done):
        self.resume_after(cut)

    def run_again(self):
        done = self.run()  # the cluster finishes a snapshot even if the command has gone
        assert done.returncode == 0 or "exists" in done.stderr, done.stderr

    def check(self):
        super().check()
        assert self.kept.name in [entry.name for entry in read_snapshot(self.snapshot).entries]
        assert not list(self.machine.disk.glob(".snapshot*"))


class UpFromSnapshot(WithCluster):
    ways = Up.ways

    def __init__(self, machine):
        super().__init__(machine)
        machine.covey("snapshot", machine.scratch / "snapshot")

    def prepare(self):
        self.machine.covey("down", "--purge")

    def run(self):
        return self.machine.covey("up", "--detach", "--from", self.machine.scratch / "snapshot", code=None)

    def run_again(self):
        self.machine.covey("down")
        if "holds a cluster" in self.run().stderr:
            self.machine.covey("up", "--detach")


class ImageLoad(Scenario):
    """The cache holds one loaded image, which cannot be pulled again."""

    def __init__(self, machine):
        super().__init__(machine)
        self.cache = ImageCache(machine.cache)
        for name in ("kept", "new"):
            image = images.build(*(images.tar(images.file(name, str(n))) for n in range(2)))
            (machine.scratch / name).write_bytes(images.oci_archive(image, f"r.invalid/{name}:1"))
        machine.covey("image", "load", machine.scratch / "kept")
        shutil.copytree(machine.cache, machine.scratch / "cache")

    def prepare(self):
        shutil.rmtree(self.machine.cache)
        shutil.copytree(self.machine.scratch / "cache", self.machine.cache)

    def run(self):
        return self.machine.covey("image", "load", self.machine.scratch / "new", code=None)

    def whole_images(self):
        for record in (records := self.cache.records()):
            for blob in record.manifest.blobs:
                assert blob.digest.endswith(hashlib.sha256(self.cache.blob(blob).read_bytes()).hexdigest())
        return [record.name for record in records]

    def check_cut(self, cut, done):
        assert "r.invalid/kept:1" in self.whole_images()

    def check(self):
        assert self.whole_images() == ["r.invalid/kept:1", "r.invalid/new:1"]
        assert not os.listdir(self.cache.leases)

    def finish(self):
        self.machine.assert_nothing_is_left()


class ImagePrune(ImageLoad):
    def __init__(self, machine):
        super().__init__(machine)
        machine.covey("image", "load", machine.scratch / "new")
        record = self.cache.record_path("r.invalid/new:1")
        record.write_text(json.dumps(json.loads(record.read_text()) | {"loaded": False}))  # as if pulled
        fill(self.cache.layers / "unused-layer/fs")
        shutil.copytree(machine.cache, machine.scratch / "cache", dirs_exist_ok=True)

    def run(self):
        return self.machine.covey("image", "prune", code=None)

    def check_cut(self, cut, done):
        super().check_cut(cut, done)
        assert cut.how != FULL_DISK or done.returncode == 0
        assert all(is_whole(layer / "fs") for layer in self.cache.layers.iterdir())

    def check(self):
        assert self.whole_images() == ["r.invalid/kept:1"]
        assert len(os.listdir(self.cache.blobs)) == 3
        assert not os.listdir(self.cache.layers) + os.listdir(self.cache.leases)


SCENARIOS = (FirstUp, Up, Apply, Delete, Purge, Snapshot, UpFromSnapshot, ImageLoad, ImagePrune)

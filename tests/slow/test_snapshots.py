import os
import stat
from urllib.parse import urlsplit

import pytest

from covey import Cluster
from covey.client.kubeconfig import load_kubeconfig
from tests.e2e.pods.namespace import PodNamespace, claim, core_object, mounts, pod, sh
from tests.support.command import covey
from tests.support.waiting import until

#: `b` is never ahead of `a`, nor more than one behind, though they are in two volumes.
COUNT = """
[ -e /data/a ] && exec sleep 600
while :; do echo >>/data/a; echo >>/scratch/b; done
"""
SEED = """
cd /data; mkdir -m 2750 d; echo seeded >d/f; ln d/f hard; ln -s /etc/passwd soft; mkfifo pipe
truncate -s 1G sparse; touch "$(printf 'not\\377utf8')"; chown 999:999 d/f 2>/dev/null; chmod 400 d/f
"""
LIST = "cd /data; stat -c '%n %F %a %u:%g %h %s %Y' d d/f hard soft pipe sparse not* | cat -v; cat hard"


def counter():
    volumes = [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "s", "emptyDir": {}}]
    container = sh(COUNT, volumeMounts=mounts(d="/data", s="/scratch"))
    return claim("data"), pod(container, volumes=volumes)


def lines(ns):
    return [int(ns.sh(f"cat {path} | wc -l")) for path in ("/data/a", "/scratch/b")]


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    path = tmp_path_factory.mktemp("snapshots") / "a seeded one"
    with Cluster(offline=True, nodes=2) as cluster:
        ns = PodNamespace(cluster)
        ns.start(core_object("ConfigMap", "kept", data={"a": "b"}), *counter())
        ns.sh(SEED)
        cluster.snapshot(path)
        before = lines(ns)
        until(lambda: lines(ns) > before)  # it was thawed
        yield ns, path


def test_a_copy_has_the_objects_flags_and_files_of_one_instant(seeded):
    original, path = seeded
    with Cluster(snapshot=path) as cluster:
        cluster.wait()
        ns = PodNamespace(cluster)
        assert ns.get("configmap/kept")["data"] == {"a": "b"}
        assert len(cluster.list("nodes")) == 2
        assert ns.sh(LIST) == original.sh(LIST)
        a, b = lines(ns)
        assert 0 < b <= a <= b + 1
        assert int(ns.sh("du -k /data/sparse | cut -f1")) < 1024


def test_copies_share_no_port_address_credential_or_file(seeded):
    original, path = seeded
    with Cluster(snapshot=path) as one, Cluster(snapshot=path) as other:
        clusters = (original.cluster, one, other)
        ports = {urlsplit(load_kubeconfig(each.kubeconfig).server).port for each in clusters}
        addresses = {each.get("node/node-0")["status"]["addresses"][0]["address"] for each in clusters}
        for each in clusters:
            each.wait()
        account = "/var/run/secrets/kubernetes.io/serviceaccount"
        tokens = {each.exec("p", "cat", f"{account}/token").stdout for each in clusters}
        assert len(ports) == len(addresses) == len(tokens) == 3
        ask = f'curl -s --cacert {account}/ca.crt -H "Authorization: Bearer $(cat {account}/token)"'
        until(lambda: "gitVersion" in PodNamespace(one).sh(f"{ask} https://kubernetes/version", check=False))
        one.exec("p", "rm", "/data/hard")
        assert other.exec("p", "cat", "/data/hard").stdout == "seeded\n"


def test_its_files_are_the_users_own_and_private(seeded):
    _, path = seeded
    assert stat.S_IMODE(path.stat().st_mode) == 0o700
    assert {each.lstat().st_uid for each in path.rglob("*")} == {os.getuid()}


def test_it_overwrites_nothing(seeded, tmp_path):
    original, path = seeded
    with pytest.raises(Cluster.Error, match="exists: remove it"):
        original.cluster.snapshot(path)
    with pytest.raises(Cluster.Error, match="in the cluster's directory"):
        original.cluster.snapshot(original.cluster.dir / "s")
    (tmp_path / "file").touch()
    with pytest.raises(Cluster.Error, match="cannot write the snapshot"):
        original.cluster.snapshot(tmp_path / "file/s")
    assert "holds a cluster" in covey("up", "--from", path, "--dir", original.cluster.dir, code=1).stderr
    assert "not a snapshot" in covey("up", "--from", tmp_path, "--dir", tmp_path / "new", code=1).stderr
    assert not (tmp_path / "new").exists()


def test_a_paused_pod_stays_paused(seeded, tmp_path):
    original, _ = seeded
    (file,) = original.cluster.dir.glob("claims/v1/*/a")
    with original.cluster.faults.pause("p"):
        original.cluster.snapshot(tmp_path / "first")
        size = file.stat().st_size
        original.cluster.snapshot(tmp_path / "second")
        assert file.stat().st_size == size


def test_the_commands(tmp_path):
    first, second = ("--dir", tmp_path / "first"), ("--dir", tmp_path / "second")
    with Cluster(first[1], simulate=True, offline=True) as cluster:
        cluster.apply(*counter())
        assert "up --from s " in covey("snapshot", "s", *first, cwd=tmp_path).stderr
    try:
        covey("up", "--wait", "--from", "s", "--nodes", 4, *second, cwd=tmp_path)
        with Cluster.attach(second[1]) as copy:
            assert (len(copy.list("nodes")), len(copy.list("pods"))) == (4, 1)
    finally:
        covey("down", "--purge", *second)
    assert covey("run", "--from", tmp_path / "s", "--", "echo", "ran").stdout == "ran\n"


@pytest.mark.skipif(not os.access("/dev/fuse", os.W_OK), reason="needs /dev/fuse")
def test_unsynced_and_mapped_writes_are_kept_under_disk_faults(tmp_path):
    script = (
        "import mmap, time; f = open('/data/m', 'w+b'); f.truncate(6); "
        "m = mmap.mmap(f.fileno(), 6); m[:] = b'mapped'; print('done', flush=True); time.sleep(600)"
    )
    with Cluster(offline=True, disk_faults=True) as cluster:
        ns = PodNamespace(cluster)
        claimed, writer = counter()
        writer["spec"]["containers"][0]["command"][2] = (
            f'[ -e /data/m ] && exec sleep 600; python3 -c "{script}"'
        )
        ns.start(claimed, writer)
        until(ns.logs)
        cluster.snapshot(tmp_path / "s")
    with Cluster(snapshot=tmp_path / "s") as cluster:
        cluster.wait()
        assert cluster.exec("p", "cat", "/data/m").stdout == "mapped"

import pytest

from tests.e2e.pods.namespace import claim, core_object, mounts, pod, sh
from tests.support.waiting import until


def test_projected_files_have_their_modes_and_follow_the_api_except_through_sub_path(ns):
    labels = {"path": "meta/labels", "fieldRef": {"fieldPath": "metadata.labels"}}
    sources = [{"secret": {"name": "s"}}, {"downwardAPI": {"items": [labels]}}]
    volumes = [
        {"name": "c", "configMap": {"name": "c", "defaultMode": 0o555}},
        {"name": "all", "projected": {"sources": sources, "defaultMode": 0o400}},
    ]
    fixed = {"name": "c", "mountPath": "/fixed", "subPath": "a"}
    container = sh(volumeMounts=[*mounts(c="/config", all="/config/nested"), fixed])
    ns.apply(
        core_object("Secret", "s", stringData={"key": "k"}),
        pod(container, volumes=volumes, labels={"v": "1"}),
    )
    assert ns.waiting_reason('configmap "c" not found') == "ContainerCreating"
    ns.apply(core_object("ConfigMap", "c", data={"a": "1", "b": "2"}))
    ns.ready()
    assert ns.sh("cd /config; stat -Lc %a a nested/key; cat nested/meta/labels").split() == [
        "555",
        "400",
        'v="1"',
    ]
    assert "Read-only" in ns.exec("touch", "/config/x", check=False).stderr

    ns.apply(core_object("ConfigMap", "c", data={"a": "new", "c": "3"}))
    ns.kubectl("label", "pod/p", "v=2", "--overwrite")
    until(lambda: ns.sh("cat /config/a /config/nested/meta/labels") == 'newv="2"')
    assert ns.sh("ls /config; cat /fixed").split() == ["a", "c", "nested", "1"]


def test_containers_share_empty_dirs_and_shared_memory(ns):
    volumes = [{"name": "disk", "emptyDir": {}}, {"name": "ram", "emptyDir": {"medium": "Memory"}}]
    shared = mounts(disk="/disk", ram="/ram")
    init = sh("echo 1 > /disk/f; echo 2 > /ram/f; echo 3 > /dev/shm/f", "init", volumeMounts=shared)
    ns.start(pod(sh(volumeMounts=shared), initContainers=[init], volumes=volumes))
    assert ns.sh("cat /disk/f /ram/f /dev/shm/f; stat -fc %T /ram").split() == ["1", "2", "3", "tmpfs"]


def test_a_claim_outlives_its_pod_and_its_files_go_with_it(ns):
    volumes = [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]
    env = [{"name": "WHERE", "value": "x/y"}]
    mount = {"name": "d", "mountPath": "/data", "subPathExpr": "$(WHERE)"}
    manifest = pod(sh("echo run >> /data/f; sleep 600", volumeMounts=[mount], env=env), volumes=volumes)
    for expected in ("run\n", "run\nrun\n"):
        uid = ns.start(claim("data"), manifest)["metadata"]["uid"]
        until(lambda text=expected: ns.exec("cat", "/data/f", check=False).stdout == text)
        ns.delete()
        until(lambda gone=uid: not ns.names() and not list(ns.cluster.dir.glob(f"pods/*/{gone}")))
    (directory,) = ns.cluster.dir.glob(f"claims/*/{ns.namespace}_data_*")
    assert (directory / "x/y/f").exists()
    ns.delete("pvc/data")
    until(lambda: not directory.exists())


@pytest.mark.parametrize(
    ("sub_path", "cause"), [({"subPath": "link/new"}, "leads out"), ({"subPathExpr": "$(UP)/new"}, "'..'")]
)
def test_a_sub_path_cannot_leave_its_volume(ns, tmp_path, sub_path, cause):
    init = sh(f"ln -s {tmp_path} /v/link", "init", volumeMounts=mounts(v="/v"))
    main = sh(
        volumeMounts=[{"name": "v", "mountPath": "/v", **sub_path}], env=[{"name": "UP", "value": ".."}]
    )
    ns.apply(pod(main, initContainers=[init], volumes=[{"name": "v", "emptyDir": {}}]))
    assert ns.waiting_reason(cause) == "CreateContainerConfigError"
    assert not list(tmp_path.iterdir())


def test_a_host_path_is_checked_and_never_shows_the_clusters_directory(ns, tmp_path):
    def with_host_path(name, **source):
        mount = {"name": "h", "mountPath": "/h", "readOnly": True}
        return pod(sh(volumeMounts=[mount]), name=name, volumes=[{"name": "h", "hostPath": source}])

    state = ns.cluster.dir
    ns.apply(with_host_path("typed", path=str(tmp_path), type="File"), with_host_path("in", path=str(state)))
    ns.waiting_reason("is not a file", "typed")
    ns.waiting_reason("the cluster's own directory", "in")
    ns.start(with_host_path("p", path=str(state.parent)))
    assert ns.sh(f"ls -A /h/{state.name}") == ""


def test_an_unsupported_volume_is_named(ns):
    volumes = [{"name": "v", "nfs": {"server": "example.test", "path": "/"}}]
    ns.apply(pod(sh(volumeMounts=mounts(v="/v")), volumes=volumes))
    ns.waiting_reason("cannot mount volumes of type nfs")

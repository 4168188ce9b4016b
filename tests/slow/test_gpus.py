"""Real pods on stand-in GPUs."""

import os
from contextlib import closing
from itertools import count

import pytest

from covey import Cluster
from covey.api.objects import condition_of, dig
from covey.api.well_known import GPU, HOST_GPUS
from tests.e2e.pods.namespace import IDLE, PodNamespace, core_object, mounts, pod, sh
from tests.support import images
from tests.support.command import covey
from tests.support.gpus import LIBRARY, StandInHost, limits
from tests.support.waiting import until

SHOW = "cat /dev/nvidia[0-9] 2>/dev/null | xargs"
_numbers = count()


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gpus")
    with closing(StandInHost(directory, 3)) as host, pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVEY_CDI_DIRS", f"{directory / 'absent'}:{host.file.parent}")
        (directory / "image.tar").write_bytes(
            images.oci_archive(images.build(images.busybox_layer()), "gpu:1")
        )
        covey("image", "load", directory / "image.tar")
        yield host


@pytest.fixture(scope="module")
def cluster(host):
    with Cluster(offline=True, fast_probes=True) as cluster:
        yield cluster
        assert "Traceback" not in (cluster.dir / "covey.log").read_text()


@pytest.fixture
def ns(cluster):
    ns = PodNamespace(cluster, f"test-{next(_numbers)}")
    cluster.apply(core_object("Namespace", ns.namespace))
    yield ns
    cluster.delete(f"namespace/{ns.namespace}")
    until(lambda: not ns.names())


def wanting(gpus, name="p", script=IDLE, **spec):
    return pod(sh(script, resources=limits(gpus)), name=name, **spec)


def gpus_in(ns, name="p", **options):
    return ns.sh(SHOW, name=name, **options).split()


def refusal(ns, name="p"):
    return until(lambda: dig(condition_of(ns.get(name), "PodScheduled"), "message"))


def offered(cluster):
    return [node["status"]["allocatable"].get(GPU) for node in cluster.list("nodes")]


@pytest.mark.parametrize("image", ["host", "gpu:1"])
@pytest.mark.parametrize(
    "security", [{}, {"runAsUser": 1000, "readOnlyRootFilesystem": True}], ids=["root", "user"]
)
def test_a_container_gets_its_gpus_and_the_driver_and_its_neighbour_nothing(ns, host, image, security):
    (host.directory / "hook.log").write_text("")
    fields = {"image": image, "securityContext": security}
    variables = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]
    main = sh(f"{SHOW}; {IDLE}", resources=limits(2), env=variables, **fields)
    ns.start(pod(main, sh(name="other", **fields)))
    assert until(lambda: ns.logs(container="main")) == "gpu-0 gpu-1\n"
    assert ns.sh("echo /dev/nvidia*") == "/dev/nvidia0 /dev/nvidia1 /dev/nvidiactl"
    assert ns.sh(f"cat {LIBRARY}; echo $NVIDIA_VISIBLE_DEVICES") == "the driver\nvoid"
    ns.sh("printf hello > /dev/nvidiactl")
    assert os.read(host.terminal, 100) == b"hello"
    for change in ("chmod 600 /dev/nvidiactl", f"echo >> {LIBRARY}"):
        assert ns.exec("sh", "-c", change, check=False).returncode
    assert (" ro," in ns.sh("grep ' / ' /proc/mounts")) == bool(security)
    assert (host.directory / "hook.log").read_text() == "ran\n"
    assert ns.sh("echo /usr/lib/stand-in/*").count("libcuda") == (1 if image == "host" else 2)
    nothing = ns.sh("echo /dev/nvidia* /usr/lib/stand-in/* $NVIDIA_VISIBLE_DEVICES", container="other")
    assert nothing == "/dev/nvidia* /usr/lib/stand-in/*"
    assert not ns.events("FailedScheduling")


def test_init_containers_pass_their_gpus_on_and_a_restart_keeps_them(ns):
    ns.start(wanting(1, "first"))
    sidecar = sh(name="sidecar", resources=limits(1), restartPolicy="Always")
    ns.start(wanting(1, initContainers=[sh(SHOW, "init", resources=limits(2)), sidecar]))
    assert ns.logs(container="init") == "gpu-1 gpu-2\n"
    assert (gpus_in(ns, container="sidecar"), gpus_in(ns)) == (["gpu-1"], ["gpu-2"])
    ns.delete("first")
    until(lambda: ns.names() == ["p"])
    ns.cluster.faults.kill("p", container="main", namespace=ns.namespace)
    until(lambda: ns.status("restartCount") == 1 and ns.status("ready"))
    assert gpus_in(ns) == ["gpu-2"]


def test_the_count_holds_across_nodes_and_a_waiting_pod_says_why(ns, host):
    ns.apply(*(wanting(1, name) for name in "abc"))
    assert len({ns.ready(name)["spec"]["nodeName"] for name in "abc"}) == 3
    held = {name: gpus_in(ns, name) for name in "abc"}
    assert sorted(held.values()) == [["gpu-0"], ["gpu-1"], ["gpu-2"]]
    assert offered(ns.cluster) == ["3"] * 3
    ns.apply(wanting(4, "greedy"), wanting(1))
    shared = f"3 Insufficient {GPU}. All nodes share the host's 3 GPUs, from {host.file}."
    assert refusal(ns).endswith(shared)
    assert until(lambda: ns.events("FailedScheduling"))[0].endswith(shared)
    why = ns.cluster.why("p", namespace=ns.namespace)
    assert all(text in why for text in (shared, f"pod/b (in {ns.namespace}) has 1", "end a pod")), why
    assert "ask for at most 3" in ns.cluster.why("greedy", namespace=ns.namespace)
    ns.apply(core_object("Node", "declared", status={"capacity": {GPU: "8"}}))
    until(lambda: "0/4 nodes are available: 4 Insufficient" in refusal(ns))
    ns.cluster.delete("node/declared")
    ns.delete("b")
    ns.ready()
    assert gpus_in(ns) == held["b"]


def test_a_pod_deleted_by_force_keeps_its_gpus_until_it_is_dead(ns, tmp_path):
    volumes, at = [{"name": "v", "hostPath": {"path": str(tmp_path)}}], mounts(v="/v")
    stubborn = "trap : TERM; exec 9>/v/lock; flock 9; echo locked; while :; do sleep 1; done"
    ns.start(pod(sh(stubborn, resources=limits(3), volumeMounts=at), name="old", volumes=volumes))
    until(lambda: ns.logs("old"))
    successor = sh("flock -n /v/lock true", resources=limits(1), volumeMounts=at)
    ns.apply(pod(successor, volumes=volumes, restartPolicy="Never"))
    refusal(ns)
    ns.delete("old", force=True)
    assert ns.finished()["phase"] == "Succeeded"
    ns.start(wanting(3, "after-it-finished"))


@pytest.mark.filterwarnings("ignore:unsynced writes survive")
def test_a_pod_without_power_keeps_its_gpus_until_its_node_goes_down(ns):
    ns.start(wanting(2, "old", nodeName="node-0"))
    with ns.cluster.faults.power_off("old", namespace=ns.namespace):
        ns.apply(wanting(2, nodeName="node-1"))  # so that only the kubelet stands in its way
        ns.waiting_reason(f"waiting for 2 {GPU}: the host has 3, in use by pod {ns.namespace}/old")
    until(lambda: ns.status("restartCount", name="old") and ns.status("ready", name="old"))
    assert gpus_in(ns, "old") == ["gpu-0", "gpu-1"]
    assert ns.get()["status"]["phase"] == "Pending"
    with ns.cluster.faults.node_down("node-0"):
        ns.ready()
        assert gpus_in(ns) == ["gpu-0", "gpu-1"]


def test_two_clusters_never_share_one(ns):
    ns.start(wanting(2))
    with Cluster(offline=True, nodes=1) as second:
        other = PodNamespace(second)
        other.start(wanting(1, "a"))
        assert gpus_in(other, "a") == ["gpu-2"]
        other.apply(wanting(1, "b"))
        other.waiting_reason("in use by another covey cluster and pod default/a", "b")
        assert "another covey cluster" in until(lambda: other.events("FailedAllocateGPU"))[0]
        assert "end a pod that has some" in second.why("b")
        ns.delete()
        other.ready("b")
    ns.start(wanting(3, "all"))


def test_a_broken_specification_is_named_and_the_pod_starts_once_it_is_mended(ns, host):
    host.file.write_text(f"kind: {GPU}\ncdiVersion: 0.5.0\ndevices:\n- containerEdits: {{}}\n")
    cause = f"{host.file}: devices[0].name is missing"
    try:
        ns.apply(wanting(1), wanting(1, "placed", nodeName="node-0"))
        assert cause in refusal(ns)
        ns.waiting_reason(cause, "placed")
        assert "covey doctor" in ns.cluster.why("p", namespace=ns.namespace)
        assert condition_of(ns.cluster.get("node/node-0"), HOST_GPUS)["status"] == "False"
    finally:
        host.save()
    ns.ready()
    ns.ready("placed")


def test_a_hook_that_fails_is_named_with_what_it_said(ns, host):
    hooks = host.spec["containerEdits"]["hooks"]
    hooks.append(
        {"hookName": "createContainer", "path": "/bin/sh", "args": ["sh", "-c", "echo no >&2; false"]}
    )
    try:
        host.save()
        ns.apply(wanting(1, restartPolicy="Never"))
        assert ns.finished()["phase"] == "Failed"
    finally:
        hooks.pop()
        host.save()
    why = ns.cluster.why("p", namespace=ns.namespace)
    assert "error executing hook /bin/sh: no\n    -> fix the CDI specification's hook" in why


def test_gpus_are_looked_for_on_demand_and_forgotten_with_the_specification(host, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with Cluster(tmp_path, offline=True, nodes=1) as cluster:
        ns, log = PodNamespace(cluster), tmp_path / "covey.log"
        ns.start(pod(sh(resources={"limits": {"cpu": 1}}), name="plain"))
        assert (offered(cluster), "kubelet.gpus" in log.read_text()) == ([None], False)
        ns.apply(wanting(4))
        refusal(ns)
        assert (offered(cluster), "kubelet.gpus" in log.read_text()) == (["3"], True)
    monkeypatch.setenv("COVEY_CDI_DIRS", str(tmp_path / "absent"))
    with Cluster(tmp_path) as cluster:
        ns = PodNamespace(cluster)
        until(lambda: refusal(ns) == f"0/1 nodes are available: 1 Insufficient {GPU}.")
        assert offered(cluster) == [None]
        ns.apply(core_object("Node", "declared", status={"capacity": {GPU: "8"}}))
        assert ns.ready()["spec"]["nodeName"] == "declared"
        assert ns.sh("echo /dev/nvidia*") == "/dev/nvidia*"


def test_a_simulated_cluster_ignores_the_hosts_gpus(host):
    with Cluster(simulate=True, offline=True) as cluster:
        ns = PodNamespace(cluster)
        ns.apply(wanting(1))
        assert refusal(ns) == f"0/3 nodes are available: 3 Insufficient {GPU}."

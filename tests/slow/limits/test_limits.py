"""Real runtimes under limits, and what takes seconds: measuring, evicting and recovering from a crash."""

import json
import os
import re
import shutil
import signal
import subprocess
import warnings
from pathlib import Path

import pytest

from covey import Cluster
from covey.api.objects import condition_of
from covey.embedded.directory import ClusterDirectory
from tests.e2e.limits.pods import MAX_PIDS, MI, SHOW_LIMITS, hold, limits, resize
from tests.e2e.pods.namespace import PodNamespace, core_object, mounts, pod, sh
from tests.support import images
from tests.support.command import covey
from tests.support.programs import ROOT
from tests.support.waiting import until

GO_PROGRAM = """package main

import (
	"os"
	"path/filepath"
	"runtime"
)

func main() {
	println("procs", runtime.GOMAXPROCS(0))
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		path, _ := os.Readlink(descriptor)
		if text, err := os.ReadFile(path); err == nil && filepath.Base(path)[:3] == "cpu" {
			print("follows ", string(text))
		}
	}
	var kept [][]byte
	for range 512 {
		block := make([]byte, 1<<20)
		for i := range block {
			block[i] = 1
		}
		kept = append(kept, block)
	}
	println("kept", len(kept))
}
"""


def optional_program(name):
    return shutil.which(name, path=f"{ROOT / '.tools/bin'}:{os.environ['PATH']}") or pytest.skip(f"no {name}")


def run(ns, *command, **resources):
    main = {"name": "main", "image": "host", "command": list(command), "resources": limits(**resources)}
    ns.apply(pod(main, restartPolicy="Never"))
    return ns.finished()["containerStatuses"][0]["state"]["terminated"]


def reason_of(ns, kind):
    return (condition_of(ns.get(), kind) or {}).get("reason")


def test_a_jvm_sizes_itself_by_its_limits(ns):
    options = "-XX:+PrintFlagsFinal", "-XshowSettings:system", "-version"
    assert run(ns, optional_program("java"), *options, memory="256Mi", cpu="1")["exitCode"] == 0
    assert int(re.search(r" MaxHeapSize += (\d+)", ns.logs())[1]) <= 128 * MI
    assert "Memory Limit: 256.00M" in ns.logs()
    assert "Effective CPU Count: 1\n" in ns.logs()


@pytest.fixture(scope="module")
def go_program(tmp_path_factory):
    go, directory = optional_program("go"), tmp_path_factory.mktemp("go")
    (directory / "main.go").write_text(GO_PROGRAM)
    (directory / "go.mod").write_text("module eater\n\ngo 1.25\n")
    environment = {**os.environ, "CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    built = subprocess.run([go, "build"], cwd=directory, env=environment, capture_output=True, text=True)
    if "requires go >=" in built.stderr:
        pytest.skip("Go reads its CPU limit from 1.25 on")
    assert built.returncode == 0, built.stderr
    return directory


def test_a_go_program_reads_its_cpu_limit_and_is_oom_killed(ns, go_program):
    main = sh("exec /go/eater", resources=limits(memory="64Mi", cpu="2"), volumeMounts=mounts(go="/go"))
    volume = {"name": "go", "hostPath": {"path": str(go_program)}}
    ns.apply(pod(main, restartPolicy="Never", volumes=[volume]))
    ended = ns.finished()["containerStatuses"][0]["state"]["terminated"]
    assert (ended["reason"], ended["exitCode"]) == ("OOMKilled", 137)
    assert ns.logs().startswith(f"procs {min(2, len(os.sched_getaffinity(0)))}\n")
    # Go never goes below two processors, but it keeps open the file in which it found its quota.
    assert "follows 200000" in ns.logs()


def test_cpu_and_pid_limits_are_enforced_by_a_cgroup_and_top_shows_usage(ns, mode):
    busy = sh(f"{hold(24)} & while :; do :; done", resources=limits(memory="64Mi", cpu="100m"))
    node = ns.start(pod(busy, sh(name="idle")))["spec"]["nodeName"]

    def top():
        rows = map(str.split, ns.kubectl("top", "pod", "p", "--containers", "--no-headers").splitlines())
        used = {name: (int(cpu[:-1]), int(memory[:-2])) for _, name, cpu, memory in rows}
        return used["main"][1] >= 24 and used

    used = until(top)
    assert used["main"][0] > 0
    assert used["main"][1] < 40
    assert used["idle"][0] == 0
    assert int(ns.kubectl("top", "node", node, "--no-headers").split()[3][:-2]) >= 24
    forked = ns.exec(
        "sh", "-c", f"for _ in $(seq {MAX_PIDS}); do sleep 9 >&- 2>&- & done", container="idle", check=False
    )
    assert bool(forked.returncode) == (mode == "cgroup")
    if mode == "cgroup":
        assert used["main"][0] < 200


def test_a_resize_follows_its_policy_and_waits_for_room(ns):
    policy = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]
    size = {**limits(memory="64Mi", cpu="1"), "requests": {"memory": "1Mi"}}
    main = sh(
        f"trap 'exit 0' TERM; {hold(24)} & sleep 600 & wait; sleep 600", resources=size, resizePolicy=policy
    )
    ns.start(pod(main, restartPolicy="OnFailure"))
    resize(ns, **limits(cpu="2"))
    until(lambda: ns.status("restartCount") == 1 and ns.status("ready"))
    assert ns.sh(SHOW_LIMITS) == f"{64 * MI} 200000 {MAX_PIDS}"

    until(lambda: int(ns.kubectl("top", "pod", "p", "--no-headers").split()[2][:-2]) >= 24)
    resize(ns, **limits(memory="16Mi"))
    until(lambda: reason_of(ns, "PodResizeInProgress") == "Error")
    assert ns.status("resources", "limits", "memory") == "64Mi"
    ns.sh("kill $(pidof dd)")
    until(lambda: ns.status("resources", "limits", "memory") == "16Mi")

    resize(ns, limits={"memory": "5Pi"}, requests={"memory": "5Pi"})
    until(lambda: reason_of(ns, "PodResizePending") == "Infeasible")
    assert (ns.status("allocatedResources", "memory"), ns.status("restartCount")) == ("1Mi", 1)


def test_a_container_that_gains_its_first_limit_is_held_to_it():
    with Cluster(offline=True) as cluster:
        ns = PodNamespace(cluster)
        ns.start(pod(sh(resources={"requests": {"memory": "1Mi"}}), restartPolicy="Never"))
        assert not (cluster.dir / "cgroups").exists()
        resize(ns, **limits(memory="32Mi"))
        until(lambda: ns.events("NoCgroup"))
        ns.exec("sh", "-c", hold(64), check=False)
        assert ns.finished()["containerStatuses"][0]["state"]["terminated"]["reason"] == "OOMKilled"


def test_a_pod_over_a_storage_limit_is_evicted(tmp_path):
    (tmp_path / "image.tar").write_bytes(images.oci_archive(images.build(images.busybox_layer()), "limits:1"))
    covey("image", "load", tmp_path / "image.tar")

    def writer(name, path, empty_dir, *others, **resources):
        main = sh(f"head -c {3 * MI} /dev/zero >{path}; exec sleep 600", volumeMounts=mounts(v="/v"))
        main |= {"image": "limits:1", "resources": limits(**resources)}
        return pod(main, *others, name=name, volumes=[{"name": "v", "emptyDir": empty_dir}])

    roomy = sh(name="roomy", resources=limits(ephemeral_storage="1Gi"))
    with Cluster(offline=True) as cluster, warnings.catch_warnings(action="error"):
        ns = PodNamespace(cluster)
        cluster.apply(
            writer("fits", "/v/a", {"sizeLimit": "4Mi"}, ephemeral_storage="4Mi"),
            writer("volume", "/v/a", {"sizeLimit": "2Mi"}),
            writer("total", "/v/a", {}, ephemeral_storage="2Mi"),
            writer("layer", "/a", {}, roomy, ephemeral_storage="2Mi"),
        )
        for name, message in {
            "volume": 'Usage of EmptyDir volume "v" exceeds the limit "2Mi". ',
            "total": "Pod ephemeral local storage usage exceeds the total limit of containers 2Mi. ",
            "layer": 'Container main exceeded its local ephemeral storage limit "2Mi". ',
        }.items():
            status = ns.finished(name)
            assert (status["phase"], status["reason"], status["message"]) == ("Failed", "Evicted", message)
        assert ns.get("fits")["status"]["phase"] == "Running"


@pytest.mark.parametrize("mode", ["cgroup"], indirect=True)
def test_cgroups_are_removed_even_after_a_crash(mode, tmp_path):
    directory, manifest = ClusterDirectory.at(tmp_path / "cluster"), tmp_path / "pod.json"
    manifest.write_text(json.dumps(pod(sh(resources=limits(memory="32Mi")))))

    def start():
        covey("up", "--detach", "--offline", "--wait", "-f", manifest, "--dir", directory.path)
        made = list(map(Path, (directory.path / "cgroups").read_text().splitlines()))
        assert made
        assert all(list(path.glob("pod*/main-0")) for path in made)
        return made

    try:
        for stop in (signal.SIGKILL, signal.SIGTERM):
            made = start()
            assert directory.last_process().wait(30, stop)
            if stop == signal.SIGKILL:
                covey("down", "--dir", directory.path)
            until(lambda made=made: not any(path.exists() for path in made))
    finally:
        covey("down", "--purge", "--dir", directory.path)


def test_a_resize_is_deferred_until_another_pod_leaves(ns, limited_cluster):
    limited_cluster.apply(core_object("Node", "small", status={"capacity": {"cpu": "2"}}))
    for name in ("other", "p"):
        ns.start(pod(sh(resources={"requests": {"cpu": "1"}}), name=name, nodeName="small"))
    resize(ns, requests={"cpu": "2"})
    until(lambda: reason_of(ns, "PodResizePending") == "Deferred")
    ns.delete("other")
    until(lambda: ns.status("resources") == {"requests": {"cpu": "2"}})
    assert not condition_of(ns.get(), "PodResizePending")
    limited_cluster.delete("node/small")


def test_a_pods_own_limit_holds_for_a_container_with_none(ns):
    ns.apply(pod(sh(hold(64)), resources=limits(memory="32Mi"), restartPolicy="Never"))
    assert ns.finished()["containerStatuses"][0]["state"]["terminated"]["reason"] == "OOMKilled"


@pytest.mark.parametrize("mode", ["cgroup"], indirect=True)
def test_a_limit_too_low_to_start_under_is_named(ns):
    ended = run(ns, "true", memory="100m")
    assert (ended["reason"], "memory limit too low" in ended["message"]) == ("StartError", True), ended

from covey.api.objects import condition_of
from tests.e2e.limits.pods import MAX_PIDS, MI, SHOW_LIMITS, hold, limits, resize
from tests.e2e.pods.namespace import mounts, pod, sh
from tests.support.waiting import until


def test_a_container_sees_its_limits_and_is_resized_in_place(ns):
    started = ns.start(pod(sh(resources=limits(memory="64Mi", cpu="1500m"))))
    assert started["status"]["qosClass"] == "Guaranteed"
    assert ns.sh(SHOW_LIMITS) == f"{64 * MI} 150000 {MAX_PIDS}"
    assert ns.exec("sh", "-c", "cd /sys/fs/cgroup; cd pids; echo 9 >pids.max", check=False).returncode

    size = {"memory": "128Mi", "cpu": "2"}
    resize(ns, limits=size, requests=size)
    until(lambda: ns.status("resources") == {"limits": size, "requests": size})
    assert (ns.status("allocatedResources"), ns.status("restartCount")) == (size, 0)
    assert not condition_of(ns.get(), "PodResizeInProgress")
    assert ns.sh(SHOW_LIMITS) == f"{128 * MI} 200000 {MAX_PIDS}"


def test_an_empty_dir_in_memory_is_as_large_as_its_size_limit(ns):
    volume = {"name": "v", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}
    fill = sh(f"head -c {2 * MI} /dev/zero >/v/a; wc -c </v/a", volumeMounts=mounts(v="/v"))
    ns.apply(pod(fill, volumes=[volume], restartPolicy="Never"))
    assert ns.finished()["phase"] == "Succeeded"
    assert "No space left" in ns.logs()
    assert str(MI) in ns.logs().split()


def test_past_its_memory_limit_a_whole_container_is_oom_killed(ns):
    small = limits(memory="32Mi")
    ns.apply(
        pod(sh(f"{hold(64)}; sleep 600", resources=small), name="child", restartPolicy="Never"),
        # Each is under the limit, and their sum is not.
        pod(sh(f"for _ in 1 2 3; do {hold(16)} & done; sleep 600", resources=small), name="sum"),
        pod(
            sh("dd if=/dev/zero of=/dev/null bs=16M count=1", resources=small),
            name="fits",
            restartPolicy="Never",
        ),
        pod(
            sh("dd if=/dev/zero of=/dev/null bs=200M count=1; true", resources=small),
            name="spike",
            restartPolicy="Never",
        ),
    )
    for name in ("child", "spike"):
        ended = ns.finished(name)["containerStatuses"][0]["state"]["terminated"]
        assert (name, ended["reason"], ended["exitCode"]) == (name, "OOMKilled", 137)
    assert until(lambda: ns.status("lastState", "terminated", "reason", name="sum")) == "OOMKilled"
    assert ns.finished("fits")["phase"] == "Succeeded"

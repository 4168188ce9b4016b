import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from covey.api.objects import condition_of, has_condition
from tests.e2e.pods.namespace import exec_action, mounts, pod, sh
from tests.support.programs import program
from tests.support.waiting import until


@pytest.fixture
def out_volume(tmp_path):
    """A host directory that containers see at /out."""
    tmp_path.chmod(0o777)
    return {"volumes": [{"name": "out", "hostPath": {"path": str(tmp_path)}}]}


def sh_with_out_volume(script, name="main", **fields):
    return sh(script, name, volumeMounts=mounts(out="/out"), **fields)


def until_stopped(name):
    return (
        f"trap 'echo stop {name} >> /out/log; exit 0' TERM; echo start {name} >> /out/log; sleep 600 & wait"
    )


def test_containers_start_in_order_and_sidecars_stop_last(ns, out_volume, tmp_path):
    def sidecar(name):
        probe = exec_action(f"grep -q 'start {name}' /out/log")
        return sh_with_out_volume(until_stopped(name), name, restartPolicy="Always", startupProbe=probe)

    hooks = {
        "postStart": exec_action(
            "until grep -q 'start main' /out/log; do sleep 0.01; done; echo post >> /out/log"
        ),
        "preStop": exec_action("echo pre >> /out/log"),
    }
    inits = [sidecar("a"), sh_with_out_volume("echo init >> /out/log", "init"), sidecar("b")]
    ns.start(
        pod(sh_with_out_volume(until_stopped("main"), lifecycle=hooks), initContainers=inits, **out_volume)
    )
    ns.delete()
    until(lambda: not ns.names())
    expected = ["start a", "init", "start b", "start main", "post", "pre", "stop main", "stop b", "stop a"]
    assert (tmp_path / "log").read_text().splitlines() == expected


def test_each_command_is_pid_1_and_a_pod_shares_one_ipc_namespace(ns):
    script = "echo $$$$; grep NoNewPrivs /proc/self/status; readlink /proc/self/ns/ipc; sleep 600"
    ns.start(pod(sh(script, "a"), sh(script, "b", securityContext={"allowPrivilegeEscalation": False})))
    until(lambda: all("ipc" in ns.logs(container=name) for name in "ab"))
    a, b = (ns.logs(container=name).split() for name in "ab")
    assert (a[:3], b[:3]) == (["1", "NoNewPrivs:", "0"], ["1", "NoNewPrivs:", "1"])
    assert a[3] == b[3] != os.readlink("/proc/self/ns/ipc")


SIGWAIT = "import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [15]); print('up', flush=True); s.sigwait([15])"


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["sh", "-c", "echo up; exec sleep 600"], 143),  # Kubernetes would wait out the grace period
        (["sh", "-c", "trap 'exit 7' TERM; echo up; sleep 600 & wait"], 7),
        ([sys.executable, "-Sc", SIGWAIT], 0),  # as tini does
    ],
)
def test_sigterm_reaches_a_command_that_expects_it_and_ends_any_other(ns, command, code):
    held = pod(sh(command=command), terminationGracePeriodSeconds=600)
    held["metadata"]["finalizers"] = ["example.test/hold"]
    ns.start(held)
    until(ns.logs)
    ns.delete()
    assert until(lambda: ns.status("state", "terminated"))["exitCode"] == code


def test_a_pod_succeeds_although_its_sidecar_would_run_on(ns):
    ns.apply(pod(sh("true"), initContainers=[sh(name="side", restartPolicy="Always")], restartPolicy="Never"))
    status = ns.finished()
    assert status["phase"] == "Succeeded"
    assert status["initContainerStatuses"][0]["state"]["terminated"]["exitCode"] == 143


def test_a_failed_init_container_fails_a_pod_that_never_restarts(ns):
    ns.apply(pod(sh(), initContainers=[sh("exit 3", "init")], restartPolicy="Never"))
    assert ns.finished()["phase"] == "Failed"
    assert ns.status("state") == {"waiting": {"reason": "PodInitializing"}}


def test_the_first_restart_is_at_once_and_the_next_backs_off(ns, out_volume):
    ns.apply(
        pod(
            sh_with_out_volume("echo x >> /out/n; wc -l < /out/n; echo why > /dev/termination-log; exit 7"),
            **out_volume,
        )
    )
    assert ns.waiting_reason("back-off 10s") == "CrashLoopBackOff"
    last = ns.status("lastState", "terminated")
    assert (ns.status("restartCount"), last["exitCode"], last["message"]) == (1, 7, "why\n")
    assert ns.get()["status"]["phase"] == "Running"
    assert ns.logs() == ns.logs(previous=True) == "2\n"


def test_on_failure_retries_until_success(ns, out_volume):
    script = "test -e /out/again && exit; touch /out/again; echo broke; exit 1"
    container = sh_with_out_volume(script, terminationMessagePolicy="FallbackToLogsOnError")
    ns.apply(pod(container, restartPolicy="OnFailure", **out_volume))
    assert ns.finished()["phase"] == "Succeeded"
    assert ns.status("lastState", "terminated", "message") == ns.logs(previous=True) == "broke\n"


def test_what_ignores_sigterm_is_killed_when_the_grace_period_ends(ns):
    script = "trap '' TERM; sleep 600"
    ns.apply(pod(sh(script), activeDeadlineSeconds=2, terminationGracePeriodSeconds=1))
    status = ns.finished()
    assert (status["phase"], status["reason"]) == ("Failed", "DeadlineExceeded")
    assert ns.status("state", "terminated", "exitCode") == 137


def test_readiness_follows_the_probe_and_the_gates(ns):
    probe = exec_action("cat /tmp/ok") | {"failureThreshold": 1}
    ns.apply(pod(sh(readinessProbe=probe), readinessGates=[{"conditionType": "example.test/go"}]))
    until(lambda: any("No such file" in message for message in ns.events("Unhealthy")))
    ns.sh("touch /tmp/ok")
    until(lambda: has_condition(ns.get(), "ContainersReady"))
    assert condition_of(ns.get(), "Ready")["reason"] == "ReadinessGatesNotReady"
    gate = {"status": {"conditions": [{"type": "example.test/go", "status": "True"}]}}
    ns.kubectl("patch", "pod/p", "--subresource=status", "-p", json.dumps(gate))
    ns.ready()
    ns.sh("rm /tmp/ok")
    until(lambda: not has_condition(ns.get(), "Ready"))


SERVER = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        allowed = self.headers["X-Key"] == "k" and self.headers["User-Agent"].startswith("kube-probe")
        self.send_response({"/moved": 302, "/ok?a=1": 200 if allowed else 403}.get(self.path, 500))
        self.send_header("Location", "/gone")
        self.end_headers()
http.server.HTTPServer((sys.argv[1], 80), Handler).serve_forever()
"""


def test_network_probes_come_from_outside_the_pod(ns):
    def server(name, address="0.0.0.0", **probe):
        ports = [{"name": "web", "containerPort": 80}]
        container = sh(
            command=[sys.executable, "-S", "-c", SERVER, address], ports=ports, readinessProbe=probe
        )
        return pod(container, name=name)

    headers = [{"name": "X-Key", "value": "k"}]
    ns.apply(
        server("http", httpGet={"port": "web", "path": "ok?a=1", "httpHeaders": headers}),
        server("tcp", tcpSocket={"port": 80}),
        server("redirected", httpGet={"port": 80, "path": "/moved"}),
        server("loopback", "127.0.0.1", tcpSocket={"port": 80}),
    )
    ns.ready("http")
    ns.ready("tcp")
    until(lambda: "Readiness probe failed: HTTP probe failed with statuscode: 500" in ns.events("Unhealthy"))
    refused = f"dial tcp {ns.get('loopback')['status']['podIP']}:80: connect: connection refused"
    until(lambda: f"Readiness probe failed: {refused}" in ns.events("Unhealthy"))
    assert not ns.status("ready", name="redirected")
    assert not ns.status("ready", name="loopback")


def test_a_grpc_probe_asks_a_real_health_service(ns):
    urls = ["--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://localhost:2379"]
    command = [
        program("etcd"),
        "--data-dir=/tmp/etcd",
        "--heartbeat-interval=10",
        "--election-timeout=50",
        *urls,
    ]
    server = sh(command=command, readinessProbe={"grpc": {"port": 2379}})
    other = sh(name="other", readinessProbe={"grpc": {"port": 2379, "service": "absent"}})
    ns.apply(pod(server, other))
    until(lambda: ns.status("ready"))
    until(lambda: any('status for service "absent"' in message for message in ns.events("Unhealthy")))


def test_a_hung_liveness_probe_is_killed_and_restarts_the_container(ns, out_volume):
    probe = exec_action("test -e /out/again || { touch /out/again; sleep 600; }")
    ns.apply(
        pod(
            sh_with_out_volume(
                "sleep 600", livenessProbe=probe | {"periodSeconds": 1, "failureThreshold": 1}
            ),
            **out_volume,
        )
    )
    until(lambda: ns.status("restartCount") == 1)
    assert ns.events("Unhealthy") == ["Liveness probe failed: timed out after 1s"]


def test_fast_probes_do_not_fail_a_slow_starter(ns):
    probe = exec_action("test -e /tmp/up") | {"initialDelaySeconds": 300, "failureThreshold": 1}
    ns.apply(pod(sh(startupProbe=probe)))
    until(lambda: ns.events("Unhealthy"))
    assert not ns.status("started")
    ns.sh("touch /tmp/up")
    ns.ready()
    assert ns.status("restartCount") == 0


def test_sleep_and_http_hooks_run_and_the_stop_signal_follows(ns, out_volume, tmp_path):
    serve = f"{sys.executable} -Sum http.server 80 2>> /out/log"
    lifecycle = {
        "postStart": {"sleep": {"seconds": 0}},
        "preStop": {"httpGet": {"port": 80, "path": "/drain"}},
        "stopSignal": "SIGUSR1",
    }
    script = f"trap 'echo USR1 >> /out/log; exit' USR1; {serve} & wait"
    main = sh_with_out_volume(script, lifecycle=lifecycle, readinessProbe={"tcpSocket": {"port": 80}})
    ns.start(pod(main, os={"name": "linux"}, **out_volume))
    ns.delete()
    until(lambda: not ns.names())
    assert (tmp_path / "log").read_text().endswith('"GET /drain HTTP/1.1" 404 -\nUSR1\n')


def test_a_failed_post_start_hook_kills_the_container(ns):
    ns.apply(pod(sh(lifecycle={"postStart": exec_action("echo no; false")}), restartPolicy="Never"))
    assert ns.finished()["phase"] == "Failed"
    assert ns.events("FailedPostStartHook") == ["PostStart hook of container main failed: no"]


def test_a_new_image_restarts_the_container_in_place(ns):
    ns.start(pod(sh(), restartPolicy="Never"))
    ns.kubectl("set", "image", "pod/p", "main=example.test/mapped:2")
    until(lambda: ns.status("ready") and ns.status("image") == "example.test/mapped:2")
    assert ns.status("restartCount") == 1


def test_exec_has_stdin_an_exit_code_and_leaves_background_work_alive(ns):
    ns.start(pod(sh()))
    text = "line\n" * 100_000
    done = ns.exec("sh", "-c", "cat; echo e >&2; exit 9", input=text, check=False)
    assert (done.stdout, done.stderr, done.returncode) == (text, "e\n", 9)
    ns.sh("(until test -e /tmp/go; do echo tick; sleep 0.01; done; echo tock; touch /tmp/done) &")
    ns.sh("touch /tmp/go")
    until(lambda: ns.sh("ls /tmp/done; true"))
    with pytest.raises(ns.cluster.Error, match="executable file not found"):
        ns.exec("no-such-program")


def test_a_pause_stops_every_process_and_a_paused_pod_can_still_be_deleted(ns, out_volume, tmp_path):
    ns.start(pod(sh_with_out_volume("sleep 600"), terminationGracePeriodSeconds=1, **out_volume))
    marker = f"pause-{ns.namespace}-{tmp_path.name}"
    ns.sh(f"sh -c 'sleep 600; true' {marker} >/dev/null 2>&1 &")
    try:
        ns.cluster.faults.pause("p", namespace=ns.namespace)
        until(lambda: states_of(marker) == ["T"])
        ns.cluster.faults.heal()
        until(lambda: states_of(marker) == ["S"])
        ns.cluster.faults.pause("p", namespace=ns.namespace)
        ns.delete()
        until(lambda: not ns.names())
        assert states_of(marker) == []
    finally:
        ns.cluster.faults.heal()


def states_of(marker):
    states = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if marker.encode() in (process / "cmdline").read_bytes().split(b"\0"):
                states.append((process / "stat").read_text().rpartition(")")[2].split()[0])
    return states

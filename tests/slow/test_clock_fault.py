"""The clock fault, seen from pods."""

import os
import shutil
import subprocess
import sys
import time
from datetime import datetime

import pytest

from covey import Cluster
from covey.linux.clock.vdso import clock_problem
from tests.e2e.pods.namespace import PodNamespace, exec_action, mounts, pod, sh
from tests.support.command import covey
from tests.support.programs import program
from tests.support.waiting import until

pytestmark = pytest.mark.skipif(bool(clock_problem()), reason=str(clock_problem()))
HOUR, DAY = 3600, 86400
#: Threads and children read every clock flat out. A connection gets the readings of the moment.
SERVER = """
import ctypes, os, socket, threading, time, warnings
warnings.simplefilter("ignore", DeprecationWarning)  # of fork with threads
libc = ctypes.CDLL(None)
libc.time.restype = ctypes.c_long
def read():
    value, zone = (ctypes.c_long * 2)(), (ctypes.c_int * 2)()
    assert libc.gettimeofday(value, zone) == 0 and value[1] < 10**6
    return time.time(), time.clock_gettime(5), value[0] + value[1] / 1e6, libc.time(None), time.monotonic()
def spin():
    while True:
        if not os.fork():
            os._exit(0)
        assert os.wait()[1] == 0 and read()
if os.fork():  # the server is a child that never called exec
    os._exit(os.wait()[1] > 0)
threading.Thread(target=spin).start()
with socket.create_server(("127.0.0.1", 7000)) as server:
    while True:
        with server.accept()[0] as client:
            client.sendall(" ".join(map(str, read())).encode())
"""
#: A program with no libc, whose clock covey cannot move.
BARE = 'void _start(void) { for (;;) __asm__ volatile("syscall" :: "a"(34) : "rcx", "r11"); }'


@pytest.fixture(scope="module")
def ns():
    with Cluster(offline=True, fast_probes=True, clock_faults=True) as cluster:
        yield PodNamespace(cluster)
        assert "Traceback" not in (cluster.dir / "covey.log").read_text()


def is_off_by(offset, read):
    """Whether each time that `read` prints, less the offset, is within the call."""
    before, found, after = time.time(), read().split(), time.time()
    assert found
    assert all(before - 1.1 <= float(number) - offset <= after for number in found), (found, before)
    return True


def date(ns, name, *command):
    return lambda: ns.exec(*command, "date", "+%s", name=name).stdout


def test_running_processes_jump_and_come_back_while_other_pods_and_clocks_stay(ns):
    server = {"name": "main", "image": "host", "command": [sys.executable, "-SIc", SERVER]}
    ns.start(pod(sh(), name="other"), pod(server, name="running", restartPolicy="Never"))
    ask, busybox = ["nc", "127.0.0.1", "7000"], program("busybox")

    def wall():
        before = time.monotonic()
        *clocks, monotonic = ns.exec(busybox, *ask, name="running").stdout.split()
        assert before < float(monotonic) < time.monotonic()
        return " ".join(clocks)

    until(lambda: ns.exec(busybox, *ask, name="running", check=False).stdout)
    assert is_off_by(0, wall)
    with ns.cluster.faults.clock("running", offset=HOUR):
        assert is_off_by(HOUR, wall)
        assert is_off_by(0, date(ns, "other"))
        assert "clock running: +1h" in ns.cluster.why("running")
        for step in range(1, 11):
            with ns.cluster.faults.clock("running", offset=-step * DAY - 0.999):
                assert is_off_by(HOUR - step * DAY - 0.999, wall)
        assert is_off_by(HOUR, wall)
    assert is_off_by(0, wall)
    assert not ns.logs("running")
    ns.delete("running")


def test_later_programs_probes_and_replacement_pods_have_the_offset(ns):
    future = f"test $(date +%s) -gt {int(time.time()) + DAY}"
    main = sh("date +%s; exec sleep 600", readinessProbe={**exec_action(future), "periodSeconds": 1})
    side = sh("date +%s; exec sleep 600", name="side", securityContext={"runAsUser": 999})
    security = {"seccompProfile": {"type": "RuntimeDefault"}}
    manifest = pod(main, side, name="later", shareProcessNamespace=True, securityContext=security)
    manifest["spec"]["terminationGracePeriodSeconds"] = 0
    ns.apply(manifest)
    until(lambda: ns.status("started", name="later"))
    assert not ns.status("ready", name="later")
    covey("fault", "clock", "later", "--offset", "2d", "--dir", ns.cluster.dir)
    ns.ready("later")
    assert is_off_by(2 * DAY, date(ns, "later"))
    assert is_off_by(2 * DAY, date(ns, "later", program("busybox")))  # static
    assert ns.sh("grep NoNewPrivs /proc/self/status", name="later").split()[1] == "0"
    ns.delete("later")

    def first_lines():
        ns.start(manifest)
        return " ".join(until(lambda c=c: ns.logs("later", container=c)) for c in ("main", "side"))

    assert is_off_by(2 * DAY, first_lines)
    ns.cluster.faults.heal()
    until(lambda: not ns.status("ready", name="later"))
    assert is_off_by(0, lambda: ns.sh("date +%s", name="later", container="side"))


def test_a_running_go_program_jumps(ns):
    ns.start(pod({"name": "main", "image": "host", "command": [program("etcd"), "--data-dir=/tmp/etcd"]}))
    ask = program("busybox"), "wget", "-SO/dev/null", "http://127.0.0.1:2379/version"

    def header():
        text = ns.exec(*ask, check=False).stderr.partition("Date: ")[2].partition(" GMT")[0]
        return text and str(datetime.strptime(f"{text} Z", "%a, %d %b %Y %X %z").timestamp())

    until(header)
    covey("fault", "clock", "p", "--offset", "-1h", "--dir", ns.cluster.dir)
    assert is_off_by(-HOUR, header)
    ns.cluster.faults.heal()
    assert is_off_by(0, header)
    assert ns.status("restartCount") == 0


def test_a_program_that_keeps_the_true_time_is_named(ns, tmp_path):
    build = [shutil.which("cc") or pytest.skip("no cc"), "-nostdlib", "-static", "-xc", "-", "-o", "bare"]
    subprocess.run(build, input=BARE, text=True, cwd=tmp_path, check=True)
    main = {"name": "main", "image": "host", "command": ["/v/bare"], "volumeMounts": mounts(v="/v")}
    ns.start(pod(main, name="bare", volumes=[{"name": "v", "hostPath": {"path": str(tmp_path)}}]))
    with pytest.warns(UserWarning, match="the clock of 'bare' in bare did not move"):
        ns.cluster.faults.clock("bare", offset=1).heal()


def test_ended_commands_leave_no_listener(ns):
    ns.start(pod(sh(), name="listeners"))
    init = (ns.cluster.dir / "covey.pid").read_text().split()[0]
    with open(f"/proc/{init}/task/{init}/children") as children:
        descriptors = f"/proc/{children.read().split()[0]}/fd"
    before = len(os.listdir(descriptors))
    for _ in range(20):
        ns.exec("true", name="listeners")
    until(lambda: len(os.listdir(descriptors)) < before + 10)


def test_it_is_refused_without_the_flag_and_for_bad_input():
    with Cluster(offline=True) as cluster:
        PodNamespace(cluster).start(pod(sh()))
        with pytest.raises(Cluster.Error, match="--clock-faults"):
            cluster.faults.clock("p", offset=HOUR)
        with pytest.raises(Cluster.Error, match="nobody"):
            cluster.faults.clock("nobody", offset=HOUR)
        assert "--offset" in covey("fault", "clock", "p", "--dir", cluster.dir, code=2).stderr


def test_another_processor_is_named(tmp_path):
    def as_i686(*arguments):
        command = [program("setarch"), "i686", shutil.which("covey", path=os.path.dirname(sys.executable))]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, cwd=tmp_path)
        return done.returncode, done.stdout + done.stderr

    cause = "covey moves clocks on x86-64 only, and this processor is i686. Use an x86-64 machine"
    code, output = as_i686("run", "--offline", "--clock-faults", "--", "true")
    assert (code != 0, f"{cause}, or pass --no-clock-faults" in output) == (True, True), output
    assert f"note    clocks, for --clock-faults: {cause}" in as_i686("doctor")[1]

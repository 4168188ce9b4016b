"""`covey debug`, with the real tcpdump and gdb."""

import json
import os

import pytest

from covey import Cluster
from tests.slow.test_new_user import from_wheel, install, shelf, shell_of_ordinary_user  # noqa: F401
from tests.support.command import COVEY, covey
from tests.support.manifests import container, pod
from tests.support.programs import program

SENDER = """
import socket, time
while True:
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"knock", ("127.0.0.1", 4711))
    time.sleep(0.05)
"""
SECOND = container(name="second", securityContext={"runAsUser": 1000})
PAIR = pod("pair", spec={"containers": [container(["python3", "-c", SENDER]), SECOND]})
TCPDUMP = "pair -- tcpdump -c 1 -n -i lo -w caught.pcap udp port 4711"
GDB = "pair -c second -- gdb -nx -batch -p 1 -ex bt"


@pytest.fixture(scope="module")
def debug(cluster):
    cluster.apply(PAIR, pod("unstarted", ["no-such-program"]))
    cluster.wait("pair")
    return lambda *words, **options: covey("debug", "--dir", cluster.dir, *words, **options)


def test_tcpdump_sees_the_pods_packets_and_writes_to_the_host(debug, tmp_path):
    program("tcpdump")
    debug(*TCPDUMP.split(), cwd=tmp_path)
    assert b"knock" in (tmp_path / "caught.pcap").read_bytes()


def test_gdb_attaches_to_the_container_of_another_user(debug):
    program("gdb")
    assert "nanosleep" in debug(*GDB.split()).stdout


def test_the_command_has_the_pods_devices_and_dns_and_its_own_exit_code(debug):
    script = "ls /sys/class/net; getent hosts kubernetes.default; cat /proc/1/root/etc/hostname; exit 5"
    shown = debug("pair", "--", "sh", "-c", script, code=5).stdout.split()
    assert shown == ["eth0", "lo", "10.96.0.1", "kubernetes.default.svc.cluster.local", "pair"]


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("piar -- true", 1, "did you mean pair"),
        ("pair -c third -- true", 1, "container third is not valid"),
        ("unstarted -- true", 1, "is not running"),
        ("pair -- no-such-tool", 127, "command not found"),
    ],
)
def test_what_cannot_be_debugged_is_named(debug, line, code, message):
    assert message in debug(*line.split(), code=code).stderr


def test_a_simulation_has_nothing_to_debug():
    with Cluster(simulate=True) as cluster:
        cluster.apply(PAIR)
        assert "--simulate" in covey("debug", "pair", "--dir", cluster.dir, "--", "true", code=1).stderr


@pytest.mark.skipif(
    os.geteuid() != 0, reason="an ordinary user's command has left the cluster's capabilities"
)
def test_root_can_debug_under_run():
    inner = (COVEY, "debug", "pair", "-c", "second", "--", "cat", "/proc/1/comm")
    assert covey("run", "--offline", "-f", "-", "--", *inner, input=json.dumps(PAIR)).stdout == "sleep\n"


@pytest.mark.parametrize("subordinate_ids", [False, True])
def test_an_ordinary_user_needs_no_root(shelf, subordinate_ids):  # noqa: F811
    program("tcpdump"), program("gdb")
    (home := shelf / f"debug-{subordinate_ids}").mkdir()
    install(shelf, home, from_wheel)
    (home / "pair.json").write_text(json.dumps(PAIR))
    shell = shell_of_ordinary_user(home, subordinate_ids)
    try:
        shell("covey up --detach --wait --offline -f pair.json")
        assert "nanosleep" in shell(f"covey debug {GDB}")
        shell(f"covey debug {TCPDUMP}")
    finally:
        shell("covey down --purge")
    assert b"knock" in (home / "caught.pcap").read_bytes()
    assert (home / "caught.pcap").stat().st_uid == home.stat().st_uid
    shell("! covey run --simulate --artifacts saved -- false && test -s saved/timeline.html")

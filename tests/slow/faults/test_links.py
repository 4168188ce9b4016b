"""Links, seen from real connections. Times are only bounded below, or by a delay that is far longer."""

import os
import signal
import sys
from pathlib import Path

import pytest
import yaml

from covey import Cluster
from covey.api.well_known import API_IP, DNS_IP
from tests.support.command import covey, process_tree
from tests.support.manifests import SERVE, probe, service, stateful_set
from tests.support.waiting import until


def relays(cluster):
    pids = (pid for pid, _ in process_tree(int((cluster.dir / "covey.pid").read_text())))
    return [pid for pid in pids if b"covey.faults.link.relay" in command_line(pid)]


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


def test_delays_apply_to_open_connections_and_services_and_add_up(cluster, shell):
    client = shell("db-0")
    client("(direct := connect('db-1.db'), proxied := connect('one'), spared := connect('db-2.db'))")
    assert relays(cluster) == []
    with cluster.faults.link("db-0", "db-1", delay=0.05):
        assert min(client("[round_trip(direct), round_trip(proxied), round_trip(connect('one'))]")) >= 0.1
        with cluster.faults.link("db-1", "app=db", delay="100ms", one_way=True):
            assert min(client("[round_trip(direct), round_trip(proxied)]")) >= 0.2
        client("echo(proxied, 2_000_000)")
    with cluster.faults.link("db-0", "db-1", delay="1h"):
        client("[echo(spared), direct.send(b'held')]")
        assert client("hear(direct, 0.2)") == "TimeoutError"
    assert client("hear(direct, 10)") == b"held"
    assert relays(cluster) == []


def test_one_way_means_packets_whoever_connected(cluster, shell):
    client, server = shell("db-0"), shell("db-1")
    server("(listener := socket.create_server(('', 9000)))")
    client("(own := connect('one', 9000))")
    server("(own := listener.accept()[0])")
    cluster.faults.link("db-1", "db-0", loss=1, one_way=True)
    client("own.send(b'there')")
    server("own.send(b'back')")
    assert [server("hear(own, 10)"), client("hear(own, 0.3)")] == [b"there", "TimeoutError"]


def test_loss_jitter_and_rate(cluster, shell):
    client = shell("db-0")
    with cluster.faults.link("db-0", "db-1", loss="50%", one_way=True):
        assert 30 < len(client("echoed_datagrams('one', 150)")) < 120
    with cluster.faults.link("db-0", "db-1", delay=0.02, jitter=0.02):
        assert client("echoed_datagrams('one', 100)") == list(range(100))
    with cluster.faults.link("db-0", "db-1", rate="8mbit"):
        assert client("timed(echo, connect('one'), 500_000)") >= 0.5


@pytest.mark.parametrize(("side", "address"), [("@dns", (DNS_IP, 53)), ("@api", (API_IP, 443))])
def test_links_and_partitions_to_the_control_plane(cluster, shell, side, address):
    client = shell("db-0")
    with cluster.faults.link("db-0", side, delay=0.1):
        assert client(f"timed(connect, *{address})") >= 0.2
        assert side != "@dns" or client("timed(socket.gethostbyname, 'one')") >= 0.2
    with cluster.faults.partition(side, "db-0"):
        assert client(f"outcome(connect, *{address}, 0.3)") == "TimeoutError"
        assert shell("db-1")(f"outcome(connect, *{address})") is None
    assert client(f"outcome(connect, *{address})") is None


def test_a_partition_cuts_a_link_and_a_link_follows_a_replaced_pod(cluster, shell):
    client = shell("db-0")
    cluster.faults.link("db-0", "db-1", delay=0.05)
    with cluster.faults.partition("db-0", "db-1"):
        assert client("outcome(connect, 'one', 8080, 0.5)") == "TimeoutError"
    cluster.delete("db-1", force=True)
    cluster.wait("statefulset/db")
    assert client("round_trip(connect('one'))") >= 0.1


def test_a_relay_that_dies_is_reported_and_replaced(cluster, shell):
    cluster.faults.link("db-0", "db-1", delay=0.05)
    (relay,) = relays(cluster)
    os.kill(relay, signal.SIGKILL)
    until(lambda: "relay process died with signal 9" in covey("status", "--dir", cluster.dir).stdout)
    assert shell("db-0")("round_trip(connect('one'))") >= 0.1


@pytest.mark.filterwarnings("ignore:unsynced writes survive")
def test_pods_on_a_link_lose_power_together(cluster):
    cluster.faults.link("app=db", "app=db", delay=0.05)
    before = relays(cluster)
    for _ in range(5):
        cluster.faults.power_off("app=db").heal()
    assert relays(cluster) == before


OUTSIDE = """
import socket, time
from covey import Cluster
cluster, address = Cluster.attach(), (socket.gethostbyname("web"), 8080)
with cluster.faults.link("@outside", "web-0", delay=0.1):
    start = time.monotonic()
    socket.create_connection(address).close()
    print(time.monotonic() - start >= 0.2)
with cluster.faults.partition("@outside", "web-0"):
    try:
        socket.create_connection(address, 0.3)
    except TimeoutError:
        print("cut")
socket.create_connection(address, 10).close()
"""


def test_the_command_of_run_is_a_side(tmp_path):
    web = stateful_set("web", 1, SERVE, readinessProbe=probe(tcpSocket={"port": 8080}))
    (tmp_path / "web.yaml").write_text(yaml.safe_dump_all([web, service("web")]))
    done = covey("run", "--offline", "-f", tmp_path / "web.yaml", "--", sys.executable, "-c", OUTSIDE)
    assert done.stdout.split() == ["True", "cut"]


@pytest.mark.parametrize(
    ("other", "arguments", "message"),
    [
        ("db-1", {}, "needs a delay, jitter, loss or rate"),
        ("db-1", {"loss": 2}, "loss: 2 is not a percentage"),
        ("db-1", {"rate": "fast"}, "rate: 'fast' is not a rate"),
        ("db-1", {"delay": -1}, "delay: -1 is negative"),
        ("db-1", {"delay": 1, "duration": "soon"}, "duration: 'soon' is not a time"),
        ("@moon", {"delay": 1}, "there is @api, @dns, @outside"),
        ("@outside", {"delay": 1}, "nothing has joined"),
    ],
)
def test_a_bad_link_is_refused(cluster, other, arguments, message):
    with pytest.raises(Cluster.Error, match=message):
        cluster.faults.link("db-0", other, **arguments)
    assert cluster.list("faults") == []

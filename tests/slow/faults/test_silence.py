"""What a dead or cut-off pod would never deliver is never delivered."""

import pytest

from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore:unsynced writes survive")
#: Longer than the gaps between TCP's first retransmissions.
LISTEN = 2


@pytest.fixture
def ends(shell):
    """db-0 has the connections `direct` and `proxied` to db-1, which has them in `accepted`."""
    client, server = shell("db-0"), shell("db-1")
    server("(listener := socket.create_server(('', 9000)))")
    client("(direct := connect('db-1.db', 9000), proxied := connect('one', 9000))")
    server("len(accepted := [listener.accept()[0] for _ in 'ab'])")
    return client, server


def assert_silence(client):
    assert client(f"[hear(direct, {LISTEN}), hear(proxied, 0.1)]") == ["TimeoutError"] * 2


def node_down(cluster):
    cluster.faults.node_down(cluster.get("db-1")["spec"]["nodeName"])


@pytest.mark.parametrize(
    "end",
    [
        lambda cluster: cluster.delete("db-1"),
        lambda cluster: cluster.delete("db-1", force=True),
        node_down,
    ],
    ids=["deleted", "force-deleted", "node-down"],
)
def test_a_pod_that_ends_behind_a_partition_is_never_heard(cluster, ends, end):
    client, server = ends
    cluster.faults.partition("db-1", "db-0")
    server("[each.send(b'late') for each in accepted]")
    uid = cluster.get("db-1")["metadata"]["uid"]
    end(cluster)
    until(lambda: cluster.get("db-1")["metadata"]["uid"] != uid)
    cluster.wait("statefulset/db")
    cluster.faults.heal()
    client("[direct.send(b'?'), proxied.send(b'?')]")
    assert_silence(client)


def test_live_connections_resume_after_a_partition(cluster, ends):
    client, server = ends
    with cluster.faults.partition("db-1", "db-0"):
        server("[each.send(b'late') for each in accepted]")
        assert client("hear(direct, 0.3)") == "TimeoutError"
    assert client("[hear(direct, 20), hear(proxied, 20)]") == [b"late"] * 2


def test_a_node_goes_down_in_silence(cluster, ends):
    client, _ = ends
    address = cluster.get("db-1")["status"]["podIP"]
    node_down(cluster)
    cluster.wait("statefulset/db")
    client("[direct.send(b'?'), proxied.send(b'?')]")
    assert_silence(client)
    assert client(f"outcome(connect, {address!r}, 8080, 0.3)") == "TimeoutError"


def test_a_pod_is_powered_off_in_silence_and_resets_old_connections_once_it_is_back(cluster, ends):
    client, server = ends
    before = cluster.get("db-1")
    cluster.faults.link("db-1", "db-0", delay=1.5, one_way=True)
    server("[each.send(b'on its way') for each in accepted]")
    with cluster.faults.power_off("db-1"):
        assert client("outcome(connect, 'db-1.db', 8080, 0.3)") == "TimeoutError"
    cluster.wait("statefulset/db")
    assert_silence(client)
    cluster.faults.heal()
    client("[direct.send(b'?'), proxied.send(b'?')]")
    assert client("[hear(direct, 10), hear(proxied, 10)]") == ["ConnectionResetError"] * 2
    after = cluster.get("db-1")
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert after["status"]["podIP"] == before["status"]["podIP"]


def test_a_killed_process_closes_its_connections(cluster, ends):
    client, _ = ends
    cluster.faults.kill("db-1", hold=True)
    assert client("[hear(direct, 10), hear(proxied, 10)]") == [b""] * 2

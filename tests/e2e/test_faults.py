"""Faults, seen from real connections and processes."""

import json

import pytest

from covey import Cluster
from covey.api.well_known import ZONE
from tests.support.command import covey
from tests.support.manifests import probe, service, stateful_set
from tests.support.waiting import until

ECHO = """
import socket, socketserver
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.wfile.write(socket.gethostname().encode() + b"\\n")
socketserver.ThreadingTCPServer.allow_reuse_address = True
socketserver.ThreadingTCPServer(("", 8080), Echo).serve_forever()
"""
ASK = """
import socket, sys
for host in sys.argv[2:]:
    try:
        peer = socket.create_connection((host, 8080), float(sys.argv[1]))
        peer.send(b"who\\n")
        print(peer.recv(99).decode().strip())
    except OSError:
        print("-")
"""
PODS = ("db-0", "db-1", "db-2")


@pytest.fixture(scope="module")
def shared():
    parallel = {"podManagementPolicy": "Parallel"}
    ready = probe(tcpSocket={"port": 8080})
    only_db_1 = service("one", selector={"statefulset.kubernetes.io/pod-name": "db-1"})
    with Cluster(offline=True, fast_probes=True) as cluster:
        cluster.apply(
            stateful_set("db", 3, ["python3", "-c", ECHO], parallel, readinessProbe=ready),
            service("db", clusterIP="None", publishNotReadyAddresses=True),
            only_db_1,
        )
        yield cluster


@pytest.fixture
def cluster(shared):
    shared.wait()
    yield shared
    shared.faults.heal()


def reaches(cluster, pod, host):
    return cluster.exec(pod, "python3", "-c", ASK, "10", host).stdout.strip() != "-"


def cut_off(cluster, pod, *hosts):
    return set(cluster.exec(pod, "python3", "-c", ASK, "0.3", *hosts).stdout.split()) == {"-"}


def test_a_partition_cuts_both_ways_and_through_services_until_healed(cluster):
    cluster.faults.partition("db-1", "app=db")
    assert cut_off(cluster, "db-0", "db-1.db", "one")
    assert cut_off(cluster, "db-1", "db-0.db", "db-2.db")
    assert reaches(cluster, "db-0", "db-2.db")
    assert reaches(cluster, "db-1", "one"), "a pod on both sides still reaches itself"
    assert "fault: partition db-1 <-x-> app=db" in covey("status", "--dir", cluster.dir).stdout
    assert "under a fault" in cluster.why("db-1")
    cluster.faults.heal()
    assert reaches(cluster, "db-0", "one")
    assert "fault" not in covey("status", "--dir", cluster.dir).stdout


def test_one_way(cluster):
    covey("fault", "partition", "--one-way", "db-0", "db-1", "--dir", cluster.dir)
    assert cut_off(cluster, "db-0", "db-1.db")
    assert reaches(cluster, "db-1", "db-0.db")
    assert covey("fault", "heal", "--dir", cluster.dir).stdout == "healed partition db-0 -x-> db-1\n"


def test_a_zone_is_cut_off(cluster):
    zone = cluster.get(f"node/{cluster.get('db-0')['spec']['nodeName']}")["metadata"]["labels"][ZONE]
    cluster.faults.partition(f"{ZONE}={zone}", f"{ZONE}!={zone}")
    assert cut_off(cluster, "db-0", "db-1.db", "db-2.db")
    assert reaches(cluster, "db-1", "db-2.db")


def test_a_partition_by_name_holds_for_the_pods_successor(cluster):
    cluster.faults.partition("db-0", "db-2")
    address = cluster.get("db-2")["status"]["podIP"]
    cluster.delete("db-2", force=True)
    cluster.wait()
    assert cluster.get("db-2")["status"]["podIP"] != address
    assert cut_off(cluster, "db-2", "db-0.db")
    assert reaches(cluster, "db-2", "db-1.db")


def test_pause_freezes_and_heal_thaws_the_same_process(cluster):
    before = cluster.get("db-1")["status"]["containerStatuses"][0]["containerID"]
    cluster.faults.pause("db-1")
    assert cut_off(cluster, "db-0", "db-1.db")
    cluster.faults.heal()
    assert reaches(cluster, "db-0", "db-1.db")
    assert cluster.get("db-1")["status"]["containerStatuses"][0]["containerID"] == before


def test_kill_restarts_the_container_in_the_same_pod(cluster):
    uid = cluster.get("db-0")["metadata"]["uid"]
    cluster.faults.kill("db-0")
    cluster.wait()
    pod = cluster.get("db-0")
    (status,) = pod["status"]["containerStatuses"]
    assert (pod["metadata"]["uid"], status["restartCount"]) == (uid, 1)
    assert status["lastState"]["terminated"]["exitCode"] == 137
    assert cluster.list("faults") == []


def test_a_down_nodes_pods_are_replaced_elsewhere(cluster):
    before = {name: cluster.get(name) for name in PODS}
    node = before["db-1"]["spec"]["nodeName"]
    cluster.faults.node_down(node)
    cluster.wait()
    for name, old in before.items():
        new = cluster.get(name)
        assert new["spec"]["nodeName"] != node
        assert (new["metadata"]["uid"] != old["metadata"]["uid"]) == (old["spec"]["nodeName"] == node)
    status = json.loads(covey("status", "--dir", cluster.dir, "-o", "json").stdout)
    assert [n["name"] for n in status["nodes"] if not n["ready"]] == [node]
    assert status["faults"] == [f"node-down {node}"]
    cluster.faults.heal()
    until(lambda: cluster.why(f"node/{node}") == f"node/{node} is ready")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("kill", "db-7"), "there is no pod 'db-7'; did you mean db-0, db-1, db-2?"),
        (("pause", "app=bd"), "no pod matches 'app=bd'; did you mean app=db?"),
        (("node-down", "node-9"), "did you mean node-0, node-1, node-2?"),
        (("partition", "db-0", "db-0"), "a pod always reaches itself"),
        (("partition", "db-0", "app=db; flush ruleset"), "is not a label selector"),
        (("kill", ""), "not empty text"),
    ],
)
def test_a_bad_target_is_an_error(cluster, arguments, message):
    assert message in covey("fault", *arguments, "--dir", cluster.dir, code=1).stderr
    assert cluster.list("faults") == []
